/* Calls threads.air on stacks of many sizes, with nothing set. It is valid C and C++. */
#include "timer.h"

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#ifdef __GLIBC__ /* musl has no coroutines */
#include <ucontext.h>
#endif

enum { FLUSH_AND_ROUND_UP = 0xdfc0 };

static timer_instance *instance;
static uintptr_t deepest;

static void *overflow(void *calls) {
    int64_t result;
    const char *kind = timer_trap_of(timer_down(instance, 0, calls != NULL, &result)).kind;
    assert(kind && !strcmp(kind, "stack"));
    return NULL;
}

static void on_thread(size_t bytes, void *(*start)(void *), void *argument) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    assert(!pthread_attr_setstacksize(&attributes, bytes));
    assert(!pthread_create(&thread, &attributes, start, argument) && !pthread_join(thread, NULL));
}

static int measure(timer_instance *self) {
    char text[64];
    deepest = (uintptr_t)__builtin_frame_address(0);
    return snprintf(text, sizeof text, "%p", (void *)self) < 0;
}

static int reenter(timer_instance *self) {
    double result;
    return timer_scale(self, 1, &result) != timer_OK;
}

static int change_threads(timer_instance *self) {
    on_thread(64 << 10, overflow, NULL);
    return !self;
}

static int check_mode(timer_instance *self) {
    return !self || (__builtin_ia32_stmxcsr() & ~63u) != FLUSH_AND_ROUND_UP;
}

static void *overflow_every_way(void *unused) {
    double result;
    instance->timer_back = measure;
    overflow(NULL);
    overflow(instance);
    instance->timer_back = reenter;
    assert(timer_scale(instance, 1, &result) == timer_ABORTED);
    return unused;
}

#ifdef __GLIBC__
static void coroutine(void) {
    overflow_every_way(NULL);
}

/* What lies below its stack must stay as it was. */
static void on_coroutine(void) {
    static char memory[2 << 20];
    enum { bytes = 32 << 10 };
    ucontext_t caller, callee;
    getcontext(&callee);
    callee.uc_link = &caller;
    callee.uc_stack.ss_sp = memory + sizeof memory - bytes;
    callee.uc_stack.ss_size = bytes;
    makecontext(&callee, coroutine, 0);
    swapcontext(&caller, &callee);
    assert(!memory[0] && !memcmp(memory, memory + 1, sizeof memory - bytes - 1));
}
#endif

static unsigned used(int shift) {
    instance->timer_back = measure;
    overflow(instance);
    return (unsigned)(((uintptr_t)__builtin_frame_address(0) - deepest + (1u << shift) / 2) >> shift);
}

int main(int count, char **words) {
    static const double subnormal = 8e-323; /* 16 times the least */
    double result;
    size_t bytes;
    (void)words;
    instance = timer_new();
    overflow_every_way(NULL);
    for (bytes = 16 << 10; bytes <= 2 << 20; bytes *= 2)
        on_thread(bytes, overflow_every_way, NULL);
#ifdef __GLIBC__
    on_coroutine();
#endif
    instance->timer_back = change_threads;
    assert(timer_scale(instance, 1, &result) == timer_OK);

    instance->timer_back = check_mode;
    __builtin_ia32_ldmxcsr(FLUSH_AND_ROUND_UP);
    assert(timer_scale(instance, subnormal, &result) == timer_OK && !check_mode(instance));
    assert(!memcmp(&result, &subnormal, sizeof result));
    if (count > 1)
        return 0;

    printf("main thread: %u MiB\n", used(20));
    instance->stack_bytes = 64 << 10;
    printf("lowered: %u KiB\n", used(10));
    instance->stack_bytes = 4 << 20;
    printf("raised: %u MiB\n", used(20));
    return 0;
}
