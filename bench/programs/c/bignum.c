/* Big numbers: long multiplication and division, modular powers, Fibonacci numbers and decimal digits.
   held out
   run(10) => 0x388952a680755c45 */
#include "bench.h"

enum { LIMBS = 160 };

typedef struct { int size; u32 limb[LIMBS]; } Big;

static void trim(Big *x) {
    while (x->size && !x->limb[x->size - 1]) x->size--;
}

static void set_small(Big *x, u32 value) {
    x->limb[0] = value;
    x->size = value != 0;
}

static void set_random(Big *x, int size, u32 *seed) {
    for (int i = 0; i < size; i++) x->limb[i] = next_random(seed);
    x->size = size;
}

static int compare(const Big *x, const Big *y) {
    if (x->size != y->size) return x->size < y->size ? -1 : 1;
    for (int i = x->size; i--;)
        if (x->limb[i] != y->limb[i]) return x->limb[i] < y->limb[i] ? -1 : 1;
    return 0;
}

static void add(Big *x, const Big *y) {
    u64 carry = 0;
    int i = 0;
    for (; i < y->size || i < x->size || carry; i++, carry >>= 32) {
        carry += (u64)(i < x->size ? x->limb[i] : 0) + (i < y->size ? y->limb[i] : 0);
        x->limb[i] = (u32)carry;
    }
    x->size = i;
}

static void multiply(Big *product, const Big *x, const Big *y) {
    product->size = x->size + y->size;
    for (int i = 0; i < y->size; i++) product->limb[i] = 0;
    for (int i = 0; i < x->size; i++) {
        u64 carry = 0;
        for (int j = 0; j < y->size; j++, carry >>= 32) {
            carry += (u64)x->limb[i] * y->limb[j] + product->limb[i + j];
            product->limb[i + j] = (u32)carry;
        }
        product->limb[i + y->size] = (u32)carry;
    }
    trim(product);
}

static u32 divide_small(Big *x, u32 divisor) {
    u64 rest = 0;
    for (int i = x->size; i--; rest %= divisor) {
        rest = rest << 32 | x->limb[i];
        x->limb[i] = (u32)(rest / divisor);
    }
    trim(x);
    return (u32)rest;
}

/* Knuth's algorithm D. The divisor has two limbs or more, and its top bit is set. */
static void divide(Big *quotient, Big *rest, const Big *divisor) {
    int n = divisor->size;
    const u32 *v = divisor->limb;
    quotient->size = rest->size < n ? 0 : rest->size - n + 1;
    rest->limb[rest->size] = 0;
    for (int j = quotient->size; j--;) {
        u32 *u = rest->limb + j;
        u64 top = (u64)u[n] << 32 | u[n - 1], guess = top / v[n - 1], over = top % v[n - 1], borrow = 0;
        while (!(over >> 32) && (guess >> 32 || guess * v[n - 2] > (over << 32 | u[n - 2]))) guess--, over += v[n - 1];
        for (int i = 0; i < n; i++) {
            u64 part = guess * v[i] + borrow;
            borrow = (part >> 32) + (u[i] < (u32)part);
            u[i] -= (u32)part;
        }
        if (u[n] < borrow) {
            u64 carry = 0;
            for (int i = 0; i < n; i++, carry >>= 32) u[i] = (u32)(carry += (u64)u[i] + v[i]);
            guess--;
        }
        u[n] = 0;
        quotient->limb[j] = (u32)guess;
    }
    trim(quotient);
    trim(rest);
}

static void multiply_modulo(Big *x, const Big *y, const Big *modulus) {
    Big product, quotient;
    multiply(&product, x, y);
    divide(&quotient, &product, modulus);
    for (int i = 0; i < product.size; i++) x->limb[i] = product.limb[i];
    x->size = product.size;
}

static void power_modulo(Big *result, const Big *base, const Big *exponent, const Big *modulus) {
    set_small(result, 1);
    for (int bit = 32 * exponent->size; bit--;) {
        multiply_modulo(result, result, modulus);
        if (exponent->limb[bit / 32] >> bit % 32 & 1) multiply_modulo(result, base, modulus);
    }
}

static u32 fibonacci_digit_sum(u32 index) {
    Big pair[2];
    u32 total = 0;
    set_small(&pair[0], 0);
    set_small(&pair[1], 1);
    for (u32 i = 0; i < index; i++) add(&pair[i & 1], &pair[~i & 1]);
    while (pair[index & 1].size)
        for (u32 digits = divide_small(&pair[index & 1], 1000000000); digits; digits /= 10) total += digits % 10;
    return total;
}

u64 run(u32 rounds) {
    u32 seed = 5;
    u64 sum = 1;
    Big modulus, base, mine, yours, sent, received, first, second;
    for (u32 round = 0; round < rounds; round++) { /* a key exchange, whose two sides must agree */
        set_random(&modulus, 24, &seed);
        modulus.limb[23] |= 1u << 31;
        set_random(&base, 23, &seed);
        set_random(&mine, 4, &seed);
        set_random(&yours, 4, &seed);
        power_modulo(&sent, &base, &mine, &modulus);
        power_modulo(&received, &base, &yours, &modulus);
        power_modulo(&first, &received, &mine, &modulus);
        power_modulo(&second, &sent, &yours, &modulus);
        if (compare(&first, &second)) return 0;
        sum = mix(mix(sum, first.limb[0]), fibonacci_digit_sum(4000 + round % 100));
    }
    return sum;
}
