#include <stdint.h>
#include <string.h>

enum { ROWS = 8192, KEYS = 4096 };
uint64_t keys[ROWS];
uint32_t counts[ROWS];

static uint64_t mix(uint64_t x) {
    x = (x ^ x >> 33) * 0xff51afd7ed558ccd;
    x = (x ^ x >> 33) * 0xc4ceb9fe1a85ec53;
    return x ^ x >> 33;
}

static uint64_t insert(uint64_t key) {
    for (uint64_t place = mix(key), probes = 1;; place++, probes++) {
        uint64_t index = place % ROWS;
        if (keys[index] != key) {
            if (keys[index]) continue;
            keys[index] = key;
        }
        counts[index]++;
        return probes;
    }
}

uint64_t run(uint32_t n) {
    uint64_t total = 0, state = 1;
    for (uint32_t round = 0; round < n; round++) {
        memset(keys, 0, sizeof keys);
        memset(counts, 0, sizeof counts);
        for (uint32_t i = 0; i < KEYS; i++) {
            state = state * 6364136223846793005 + 1442695040888963407;
            total += insert((state >> 51) + 1);
        }
    }
    return total;
}
