/* Images of bytes: a blur, a blend and a difference, in plain loops that clang widens and narrows.
   run(60) => 0xfc6487b56748ba1d */
#include "../c/bench.h"

enum { WIDTH = 512, HEIGHT = 256, SIZE = WIDTH * HEIGHT };

static u8 photo[SIZE], blurred[SIZE], alpha[SIZE];

static void blur(void) {
    for (int at = WIDTH; at < SIZE - WIDTH; at++)
        blurred[at] = (u8)((u16)(photo[at - WIDTH] + photo[at - 1] + 4 * photo[at] + photo[at + 1] + photo[at + WIDTH]) >> 3);
}

static void blend(void) {
    for (int at = 0; at < SIZE; at++) photo[at] = (u8)((u16)(photo[at] * alpha[at] + blurred[at] * (256 - alpha[at])) >> 8);
}

static u32 difference(void) {
    u32 total = 0;
    for (int at = 0; at < SIZE; at++) total += (u8)((photo[at] > blurred[at] ? photo[at] : blurred[at]) - (photo[at] < blurred[at] ? photo[at] : blurred[at]));
    return total;
}

u64 run(u32 rounds) {
    u32 seed = 2;
    u64 sum = 1;
    memset(blurred, 0, sizeof blurred);
    for (int at = 0; at < SIZE; at++) photo[at] = (u8)next_random(&seed), alpha[at] = (u8)(seed >> 9);
    for (u32 round = 0; round < rounds; round++) blur(), blend(), sum = mix(sum, difference());
    return sum;
}
