/* The ChaCha20 stream cipher, on four blocks at once. Its sixteen vectors do not all fit in registers.
   run(400) => 0xf35a3c6820565513 */
#include "../c/bench.h"

enum { BLOCKS = 256 };

typedef u32 Words __attribute__((vector_size(16)));

static Words stream[BLOCKS][16];

#define STEP(a, b, d, by) (x[a] += x[b], x[d] ^= x[a], x[d] = x[d] << by | x[d] >> (32 - by))
#define QUARTER(a, b, c, d) (STEP(a, b, d, 16), STEP(c, d, b, 12), STEP(a, b, d, 8), STEP(c, d, b, 7))

static void encrypt(const Words *state, Words *out) {
    Words x[16];
    for (int i = 0; i < 16; i++) x[i] = state[i];
    for (int round = 0; round < 10; round++) {
        QUARTER(0, 4, 8, 12), QUARTER(1, 5, 9, 13), QUARTER(2, 6, 10, 14), QUARTER(3, 7, 11, 15);
        QUARTER(0, 5, 10, 15), QUARTER(1, 6, 11, 12), QUARTER(2, 7, 8, 13), QUARTER(3, 4, 9, 14);
    }
    for (int i = 0; i < 16; i++) out[i] ^= x[i] + state[i];
}

u64 run(u32 rounds) {
    Words state[16];
    u32 seed = 3;
    u64 sum = 1;
    memset(stream, 0, sizeof stream);
    for (int i = 0; i < 16; i++) state[i] = (Words){0} + next_random(&seed);
    state[12] = (Words){0, 1, 2, 3};
    for (u32 round = 0; round < rounds; round++) {
        for (int block = 0; block < BLOCKS; block++, state[12] += 4) encrypt(state, stream[block]);
        sum = mix(sum, stream[round % BLOCKS][round % 16][round % 4]);
    }
    return sum;
}
