/* Sound in fixed point: a filter of 32 taps by dot products, then gain and mixing that saturate.
   run(100) => 0x4ae6462d4eae2602 */
#include "../c/bench.h"
#include <wasm_simd128.h>

enum { SAMPLES = 1 << 15, TAPS = 32 };

static int16_t input[SAMPLES + TAPS], output[SAMPLES], taps[TAPS];

static v128_t partial_sums(const int16_t *window) {
    v128_t sums = wasm_i32x4_splat(0);
    for (int at = 0; at < TAPS; at += 8)
        sums = wasm_i32x4_add(sums, wasm_i32x4_dot_i16x8(wasm_v128_load(window + at), wasm_v128_load(taps + at)));
    return sums;
}

static v128_t add_pairs(v128_t x, v128_t y) {
    return wasm_i32x4_add(wasm_i32x4_shuffle(x, y, 0, 2, 4, 6), wasm_i32x4_shuffle(x, y, 1, 3, 5, 7));
}

static v128_t four_samples(const int16_t *window) {
    v128_t first = add_pairs(partial_sums(window), partial_sums(window + 1));
    return wasm_i32x4_shr(add_pairs(first, add_pairs(partial_sums(window + 2), partial_sums(window + 3))), 15);
}

u64 run(u32 rounds) {
    u32 seed = 5;
    u64 sum = 1;
    for (int at = 0; at < TAPS; at++) taps[at] = (int16_t)(next_random(&seed) % 4000) - 1000;
    for (int at = 0; at < SAMPLES + TAPS; at++) input[at] = (int16_t)next_random(&seed);
    for (u32 round = 0; round < rounds; round++) {
        for (int at = 0; at < SAMPLES; at += 8)
            wasm_v128_store(output + at, wasm_i16x8_narrow_i32x4(four_samples(input + at), four_samples(input + at + 4)));
        for (int at = 0; at < SAMPLES; at += 8) {
            v128_t quieter = wasm_i16x8_q15mulr_sat(wasm_v128_load(input + at), wasm_i16x8_splat(-20000));
            wasm_v128_store(input + at, wasm_i16x8_add_sat(quieter, wasm_v128_load(output + at)));
        }
        sum = mix(sum, (u16)output[round * 37 % SAMPLES]);
    }
    return sum;
}
