#include <stdint.h>

enum { COUNT = 2048 };
static uint32_t items[COUNT];

static void sort(int64_t low, int64_t last) {
    while (low < last) {
        uint32_t pivot = items[(uint64_t)(low + last) >> 1];
        int64_t i = low - 1, j = last + 1;
        for (;;) {
            uint32_t left, right;
            while ((left = items[++i]) < pivot) {}
            while ((right = items[--j]) > pivot) {}
            if (i >= j) break;
            items[i] = right;
            items[j] = left;
        }
        sort(low, j);
        low = j + 1;
    }
}

uint64_t run(uint32_t n) {
    uint64_t total = 0;
    uint32_t state = 1;
    for (uint32_t round = 0; round < n; round++) {
        for (uint64_t i = 0; i < COUNT; i++) items[i] = state = state * 1664525 + 1013904223;
        sort(0, COUNT - 1);
        total += items[COUNT / 2];
    }
    return total;
}
