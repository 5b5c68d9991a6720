/* Dense matrices of floats, in plain loops that clang vectorises.
   run(12) => 0xfcbde46eac6e3d23 */
#include "../c/bench.h"

enum { N = 192 };

static float a[N][N], b[N][N], c[N][N];

static void multiply(void) {
    memset(c, 0, sizeof c);
    for (int i = 0; i < N; i++)
        for (int k = 0; k < N; k++)
            for (int j = 0; j < N; j++) c[i][j] += a[i][k] * b[k][j];
}

u64 run(u32 rounds) {
    u32 seed = 1;
    u64 sum = 1;
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++) a[i][j] = next_random(&seed) % 200 / 100.0f, b[i][j] = next_random(&seed) % 100 / 9600.0f;
    for (u32 round = 0; round < rounds; round++) {
        multiply();
        for (int i = 0; i < N; i++)
            for (int j = 0; j < N; j++) a[i][j] = 0.5f * (a[i][j] + c[i][j]);
        sum = mix_double(sum, c[round % N][N - 1]);
    }
    return sum;
}
