#include <stdint.h>

enum { SIDE = 48 };
uint32_t a[SIDE * SIDE], b[SIDE * SIDE], c[SIDE * SIDE];

static void initialise(uint32_t state) {
    for (uint64_t i = 0; i < SIDE * SIDE; i++) {
        state = state * 1664525 + 1013904223;
        a[i] = state;
        b[i] = state >> 16;
    }
}

static uint64_t multiply(void) {
    uint64_t check = 0;
    for (uint64_t i = 0; i < SIDE; i++) {
        for (uint64_t j = 0; j < SIDE; j++) {
            uint32_t sum = 0;
            for (uint64_t k = 0; k < SIDE; k++) sum += a[i * SIDE + k] * b[k * SIDE + j];
            c[i * SIDE + j] = sum;
            check += sum;
        }
    }
    return check;
}

uint64_t run(uint32_t n) {
    uint64_t total = 0;
    for (uint32_t round = 0; round < n; round++) {
        initialise(round);
        total += multiply();
    }
    return total;
}
