/* Uses what most C programs do: arguments, the heap, a callback, formatted output and an exit status. */
#include <stdio.h>
#include <stdlib.h>

static int ascending(const void *a, const void *b) {
    int x = *(const int *)a, y = *(const int *)b;
    return (x > y) - (x < y);
}

int main(int argc, char **argv) {
    int count = argc - 1, *numbers = malloc(sizeof(int) * count + (1 << 20));
    double sum = 0;
    for (int i = 0; i < count; i++) sum += numbers[i] = atoi(argv[i + 1]);
    qsort(numbers, count, sizeof(int), ascending);
    for (int i = 0; i < count; i++) printf("%d ", numbers[i]);
    printf("mean %.3f\n", count ? sum / count : 0);
    fprintf(stderr, "%s\n", getenv("PATH") ? "environment" : "no environment");
    free(numbers);
    return count;
}
