#include <stdint.h>
#include <string.h>

enum { SIZE = 200000 };
static uint8_t marks[SIZE];

uint64_t run(uint32_t n) {
    uint64_t count = 0;
    for (uint32_t round = 0; round < n; round++) {
        memset(marks, 0, SIZE);
        for (uint64_t i = 2; i < SIZE; i++) {
            if (marks[i]) continue;
            count++;
            for (uint64_t j = i + i; j < SIZE; j += i) marks[j] = 1;
        }
    }
    return count;
}
