/* The Mandelbrot set, four points at a time, with masks for those that have escaped.
   run(300) => 0xa064c7b5d3d22caf */
#include "../c/bench.h"
#include <wasm_simd128.h>

enum { SIDE = 384 };

static v128_t escape_times(v128_t real, v128_t imaginary, u32 most) {
    v128_t x = real, y = imaginary, counts = wasm_i32x4_splat(0);
    for (u32 step = 0; step < most; step++) {
        v128_t xx = wasm_f32x4_mul(x, x), yy = wasm_f32x4_mul(y, y), xy = wasm_f32x4_mul(x, y);
        v128_t inside = wasm_f32x4_le(wasm_f32x4_add(xx, yy), wasm_f32x4_splat(4));
        if (!wasm_v128_any_true(inside)) break;
        counts = wasm_i32x4_sub(counts, inside);
        x = wasm_v128_bitselect(wasm_f32x4_add(wasm_f32x4_sub(xx, yy), real), x, inside);
        y = wasm_v128_bitselect(wasm_f32x4_add(wasm_f32x4_add(xy, xy), imaginary), y, inside);
    }
    return counts;
}

u64 run(u32 most) {
    u64 sum = 1;
    v128_t step = wasm_f32x4_splat(2.5f / SIDE);
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column += 4) {
            v128_t places = wasm_f32x4_convert_i32x4(wasm_i32x4_add(wasm_i32x4_splat(column), wasm_i32x4_make(0, 1, 2, 3)));
            v128_t real = wasm_f32x4_sub(wasm_f32x4_mul(places, step), wasm_f32x4_splat(2));
            v128_t counts = escape_times(real, wasm_f32x4_splat(row * 2.5f / SIDE - 1.25f), most);
            sum = mix(sum, wasm_i64x2_extract_lane(wasm_u16x8_narrow_i32x4(counts, counts), 0));
        }
    return sum;
}
