/* Text, sixteen bytes at a time: classes of characters by table look-up, counts by masks, and hexadecimal.
   run(600) => 0x7f4b18885345f1c5 */
#include "../c/bench.h"
#include <wasm_simd128.h>

enum { SIZE = 1 << 16 };

static u8 text[SIZE], hexadecimal[2 * SIZE];

static u32 count_words(void) {
    const v128_t by_low = wasm_i8x16_make(1, 0, 0, 0, 0, 0, 0, 0, 0, 2, 2, 0, 1, 2, 1, 0);
    const v128_t by_high = wasm_i8x16_make(2, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
    u32 words = 0, carry = 1;
    for (int at = 0; at < SIZE; at += 16) {
        v128_t bytes = wasm_v128_load(text + at);
        v128_t low = wasm_i8x16_swizzle(by_low, wasm_v128_and(bytes, wasm_i8x16_splat(15)));
        v128_t high = wasm_i8x16_swizzle(by_high, wasm_u8x16_shr(bytes, 4));
        u32 gaps = wasm_i8x16_bitmask(wasm_i8x16_ne(wasm_v128_and(low, high), wasm_i8x16_splat(0)));
        words += __builtin_popcount(~gaps & (gaps << 1 | carry) & 0xffff);
        carry = gaps >> 15;
    }
    return words;
}

static void encode(void) {
    const v128_t digits = wasm_v128_load("0123456789abcdef");
    for (int at = 0; at < SIZE; at += 16) {
        v128_t bytes = wasm_v128_load(text + at);
        v128_t high = wasm_i8x16_swizzle(digits, wasm_u8x16_shr(bytes, 4));
        v128_t low = wasm_i8x16_swizzle(digits, wasm_v128_and(bytes, wasm_i8x16_splat(15)));
        wasm_v128_store(hexadecimal + 2 * at, wasm_i8x16_shuffle(high, low, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23));
        wasm_v128_store(hexadecimal + 2 * at + 16, wasm_i8x16_shuffle(high, low, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31));
    }
}

u64 run(u32 rounds) {
    u64 sum = 1;
    make_text(text, SIZE, 4);
    for (u32 round = 0; round < rounds; round++) {
        encode();
        text[round * 97 % SIZE] = hexadecimal[round * 131 % SIZE];
        sum = mix(sum, count_words());
    }
    return sum;
}
