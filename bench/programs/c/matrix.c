/* Matrices: products of floats and of integers, LU decomposition, a stencil, and a sparse power iteration.
   run(20) => 0x024cace4f803920b */
#include "bench.h"

enum { N = 56, GRID = 64, ROWS = 800, PER_ROW = 9 };

static double a[N][N], b[N][N], product[N][N], lu[N][N];
static int left[N][N], right[N][N], whole[N][N];
static float grid[2][GRID][GRID];
static struct { u32 starts[ROWS + 1]; u16 columns[ROWS * PER_ROW]; double values[ROWS * PER_ROW]; } sparse;

static double unit(u32 *seed) { return (int)(next_random(seed) >> 8) / 16777216.0; }

static void multiply(int n, double out[][N], double x[][N], double y[][N]) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            double total = 0;
            for (int k = 0; k < n; k++) total += x[i][k] * y[k][j];
            out[i][j] = total;
        }
}

static void multiply_integers(int n) {
    memset(whole, 0, sizeof whole);
    for (int i = 0; i < n; i++)
        for (int k = 0; k < n; k++)
            for (int j = 0; j < n; j++) whole[i][j] += left[i][k] * right[k][j];
}

static void decompose(int n, int *order) {
    for (int i = 0; i < n; i++) order[i] = i;
    for (int k = 0; k < n; k++) {
        int pivot = k;
        for (int i = k + 1; i < n; i++)
            if (__builtin_fabs(lu[i][k]) > __builtin_fabs(lu[pivot][k])) pivot = i;
        for (int j = 0; j < n; j++) {
            double kept = lu[k][j];
            lu[k][j] = lu[pivot][j], lu[pivot][j] = kept;
        }
        int row = order[k];
        order[k] = order[pivot], order[pivot] = row;
        for (int i = k + 1; i < n; i++) {
            double factor = lu[i][k] /= lu[k][k];
            for (int j = k + 1; j < n; j++) lu[i][j] -= factor * lu[k][j];
        }
    }
}

/* Solves a x = a column of the product, which must give that column of b. */
static int solves(int n, const int *order, int column) {
    double x[N];
    for (int i = 0; i < n; i++) {
        x[i] = product[order[i]][column];
        for (int j = 0; j < i; j++) x[i] -= lu[i][j] * x[j];
    }
    for (int i = n; i--;) {
        for (int j = i + 1; j < n; j++) x[i] -= lu[i][j] * x[j];
        x[i] /= lu[i][i];
        if (__builtin_fabs(x[i] - b[i][column]) > 1e-6) return 0;
    }
    return 1;
}

static float relax(int steps, u32 *seed) {
    memset(grid, 0, sizeof grid);
    for (int i = 0; i < GRID * GRID; i++) grid[0][i / GRID][i % GRID] = (float)unit(seed);
    for (int step = 0; step < steps; step++) {
        float(*from)[GRID] = grid[step & 1], (*to)[GRID] = grid[~step & 1];
        for (int i = 1; i < GRID - 1; i++)
            for (int j = 1; j < GRID - 1; j++)
                to[i][j] = 0.2f * (from[i][j] + from[i - 1][j] + from[i + 1][j] + from[i][j - 1] + from[i][j + 1]);
    }
    return grid[steps & 1][GRID / 2][GRID / 3];
}

static double largest_eigenvalue(int steps, u32 *seed) {
    static double x[ROWS], y[ROWS];
    double norm = 0;
    for (u32 row = 0, at = 0; row < ROWS; sparse.starts[++row] = at) {
        for (u32 count = 1 + next_random(seed) % PER_ROW; count--; at++)
            sparse.columns[at] = (u16)(next_random(seed) % ROWS), sparse.values[at] = unit(seed);
        x[row] = 1;
    }
    while (steps--) {
        norm = 0;
        for (int row = 0; row < ROWS; row++) {
            double total = 0;
            for (u32 at = sparse.starts[row]; at < sparse.starts[row + 1]; at++)
                total += sparse.values[at] * x[sparse.columns[at]];
            y[row] = total, norm += total * total;
        }
        norm = __builtin_sqrt(norm);
        for (int row = 0; row < ROWS; row++) x[row] = y[row] / norm;
    }
    return norm;
}

u64 run(u32 rounds) {
    u32 seed = 17;
    u64 sum = 1;
    for (u32 round = 0; round < rounds; round++) {
        int n = N - (int)(round % 4), order[N];
        for (int i = 0; i < n; i++)
            for (int j = 0; j < n; j++) {
                lu[i][j] = a[i][j] = unit(&seed) - 0.5, b[i][j] = unit(&seed);
                left[i][j] = (int)(seed & 255) - 128, right[i][j] = (int)(seed >> 24);
            }
        multiply(n, product, a, b);
        multiply_integers(n);
        decompose(n, order);
        for (int i = 0; i < n; i++) {
            if (!solves(n, order, i)) return 0;
            sum = mix(mix_double(sum, product[i][i]), (u32)whole[i][n - 1 - i]);
        }
        sum = mix_double(sum, relax(20, &seed));
        sum = mix_double(sum, largest_eigenvalue(20, &seed));
    }
    return sum;
}
