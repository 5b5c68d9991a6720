/* Prints what each call into library.air gives. It is valid C and C++. */
#include "library.h"

#include <stdio.h>

static void report(uint32_t status) {
    library_trap trap = library_trap_of(status);
    printf("%s\n", trap.kind ? trap.kind : status == library_ABORTED ? "aborted" : "ok");
}

static int ask(library_instance *self, bool negative, double x, int32_t *whole, float *half) {
    int32_t rest;
    report(library_divide(self, 1, 0, whole, &rest)); /* a trap in a nested call ends only that call */
    *whole = *(int *)self->user;
    *half = (float)(x / 2);
    return negative;
}

int main(void) {
    library_instance *one = library_new(), *other = library_new();
    int32_t a = 0, b = 0;
    int64_t wide = 0;
    int8_t byte = 0;
    float half = 0;
    bool flag = false;
    size_t size = 0;
    int secret = 42;
    char text[] = "abc";
    library_ptr_bounds bounded = {text, text, text + 3};
    library_trap trap;

    report(library_divide(one, -7, 2, &a, &b));
    report(library_divide(one, INT32_MIN, -1, &a, &b));
    printf("%d %d\n", a, b);

    trap = library_trap_of(library_get(one, 13, &a));
    printf("%s %s:%u:%u\n", trap.kind, trap.file, trap.line, trap.column);
    library_more(one, 8, &wide);
    library_ram(one, &size)[20] = 9;
    library_get(one, 20, &a);
    library_get(one, 8, &b);
    printf("%d %d %d %d %d\n", (int)wide, (int)size, a, b, library_rom(one, NULL)[0]);
    report(library_get(other, 20, &a));

    library_bump(one, bounded, 2, &byte);
    report(library_bump(one, bounded, 3, &byte));
    printf("%s %d\n", text, byte);

    report(library_relay(one, 3.0, &a, &half));
    one->library_env_ask = ask;
    one->user = &secret;
    report(library_relay(one, 3.0, &a, &half));
    report(library_relay(one, -3.0, &a, &half));
    printf("%d %g\n", a, half);

    report(library_deep(one));
    report(library_divide_entry(one));
    one->thread_pointer = 8;
    library_new_2(one, &wide);
    library_a____b(one, &flag);
    printf("%d %d\n", (int)wide, flag);
    library_free(one);
    library_free(other);
    return 0;
}
