/* Signals: a picture through an integer DCT and back, an FFT and its inverse, and an FIR filter on samples.
   held out
   run(37) => 0xd68123f505666165 */
#include "bench.h"

enum { SIDE = 96, POINTS = 1024, TAPS = 31, SCALE_BITS = 12 };

typedef struct { float real, imaginary; } Complex;

static const double PI = 3.14159265358979323846;
static u8 picture[SIDE][SIDE], restored[SIDE][SIDE];
static int basis[8][8];
static Complex roots[POINTS / 2], wave[POINTS];
static int16_t samples[POINTS + TAPS], filtered[POINTS], taps[TAPS];

static double cosine(double x) {
    double term = 1, total = 1;
    while (x > PI) x -= 2 * PI;
    for (int i = 2; i < 24; i += 2) total += term *= -x * x / (i * (i - 1));
    return total;
}

static int clamp(int value, int low, int high) { return value < low ? low : value > high ? high : value; }

static void make_tables(void) {
    for (int u = 0; u < 8; u++)
        for (int x = 0; x < 8; x++)
            basis[u][x] = (int)((u ? 0.5 : __builtin_sqrt(0.125)) * cosine((2 * x + 1) * u * PI / 16) * (1 << SCALE_BITS));
    for (int i = 0; i < POINTS / 2; i++)
        roots[i] = (Complex){(float)cosine(2 * PI * i / POINTS), (float)cosine(2 * PI * i / POINTS + PI / 2)};
    for (int i = 0; i < TAPS; i++) taps[i] = (int16_t)(1000 - 1000 * cosine(2 * PI * i / (TAPS - 1)));
}

/* Transforms the rows and transposes, so that twice does the whole block. */
static void transform(int out[8][8], int in[8][8], int inverse) {
    for (int row = 0; row < 8; row++)
        for (int u = 0; u < 8; u++) {
            int total = 1 << (SCALE_BITS - 1);
            for (int x = 0; x < 8; x++) total += in[row][x] * (inverse ? basis[x][u] : basis[u][x]);
            out[u][row] = total >> SCALE_BITS;
        }
}

static u32 code_block(int top, int left, int coarseness) {
    int block[8][8], half[8][8];
    u32 bits = 0;
    for (int y = 0; y < 8; y++)
        for (int x = 0; x < 8; x++) block[y][x] = picture[top + y][left + x] - 128;
    transform(half, block, 0);
    transform(block, half, 0);
    for (int y = 0; y < 8; y++)
        for (int x = 0; x < 8; x++) {
            int step = 2 + (x + y) * coarseness, level = block[y][x] / step;
            bits += level ? 33 - (u32)__builtin_clz((u32)(level < 0 ? -level : level)) : 0;
            block[y][x] = level * step;
        }
    transform(half, block, 1);
    transform(block, half, 1);
    for (int y = 0; y < 8; y++)
        for (int x = 0; x < 8; x++) restored[top + y][left + x] = (u8)clamp(block[y][x] + 128, 0, 255);
    return bits;
}

static void fft(Complex *data) {
    for (u32 i = 1, j = 0; i < POINTS; i++) {
        u32 bit = POINTS >> 1;
        for (; j & bit; bit >>= 1) j ^= bit;
        if (i < (j |= bit)) {
            Complex kept = data[i];
            data[i] = data[j], data[j] = kept;
        }
    }
    for (int half = 1; half < POINTS; half *= 2)
        for (int start = 0, stride = POINTS / 2 / half; start < POINTS; start += 2 * half)
            for (int k = 0; k < half; k++) {
                Complex w = roots[k * stride], a = data[start + k], b = data[start + k + half];
                Complex t = {w.real * b.real - w.imaginary * b.imaginary, w.real * b.imaginary + w.imaginary * b.real};
                data[start + k] = (Complex){a.real + t.real, a.imaginary + t.imaginary};
                data[start + k + half] = (Complex){a.real - t.real, a.imaginary - t.imaginary};
            }
}

static void filter(void) {
    for (int i = 0; i < POINTS; i++) {
        int total = 0;
        for (int k = 0; k < TAPS; k++) total += samples[i + k] * taps[k];
        filtered[i] = (int16_t)clamp(total >> 13, -32768, 32767);
    }
}

u64 run(u32 rounds) {
    u32 seed = 31;
    u64 sum = 1;
    make_tables();
    for (u32 round = 0; round < rounds; round++) {
        u32 bits = 0, error = 0;
        for (u32 y = 0; y < SIDE; y++)
            for (u32 x = 0; x < SIDE; x++) picture[y][x] = (u8)(x + x * y / 80 + next_random(&seed) % 16);
        for (int y = 0; y < SIDE; y += 8)
            for (int x = 0; x < SIDE; x += 8) bits += code_block(y, x, 1 + (int)(round % 3));
        for (int y = 0; y < SIDE; y++)
            for (int x = 0; x < SIDE; x++) error += (u32)((picture[y][x] - restored[y][x]) * (picture[y][x] - restored[y][x]));
        if (error > 64 * SIDE * SIDE) return 0;

        for (int i = 0; i < POINTS + TAPS; i++) samples[i] = (int16_t)next_random(&seed);
        filter();
        for (int i = 0; i < POINTS; i++) wave[i] = (Complex){filtered[i], 0};
        fft(wave);
        sum = mix_double(mix(mix(sum, bits), error), wave[5].real);
        for (int i = 0; i < POINTS; i++) wave[i].imaginary = -wave[i].imaginary;
        fft(wave);
        for (int i = 0; i < POINTS; i++)
            if (__builtin_fabsf(wave[i].real / POINTS - filtered[i]) > 0.5f) return 0;
    }
    return sum;
}
