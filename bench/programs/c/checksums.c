/* Checksums: CRC-32 by bytes and by slices, Adler-32, MurmurHash3 and SHA-256.
   run(38) => 0xc6359ca3e588bd32 */
#include "bench.h"

enum { SIZE = 1 << 15 };

static u8 text[SIZE];
static u32 crc_table[4][256], round_constants[64], initial_state[8];

static u32 rotate(u32 x, int by) { return x >> by | x << (32 - by); }
static u32 little(const u8 *p) { return p[0] | p[1] << 8 | p[2] << 16 | (u32)p[3] << 24; }
static u32 big(const u8 *p) { return p[3] | p[2] << 8 | p[1] << 16 | (u32)p[0] << 24; }

/* The first 32 bits of the fraction of a square or cube root, by Newton's method. */
static u32 root_fraction(u32 number, int degree) {
    double x = number;
    for (int i = 0; i < 40; i++) x = ((degree - 1) * x + number / (degree == 2 ? x : x * x)) / degree;
    return (u32)((x - (u32)x) * 4294967296.0);
}

static void make_tables(void) {
    for (u32 i = 0; i < 256; i++) {
        u32 crc = i;
        for (int bit = 0; bit < 8; bit++) crc = crc & 1 ? crc >> 1 ^ 0xedb88320 : crc >> 1;
        crc_table[0][i] = crc;
    }
    for (int slice = 1; slice < 4; slice++)
        for (int i = 0; i < 256; i++)
            crc_table[slice][i] = crc_table[slice - 1][i] >> 8 ^ crc_table[0][crc_table[slice - 1][i] & 255];
    for (u32 number = 2, found = 0; found < 64; number++) {
        u32 divisor = 2;
        while (number % divisor) divisor++;
        if (divisor < number) continue;
        if (found < 8) initial_state[found] = root_fraction(number, 2);
        round_constants[found++] = root_fraction(number, 3);
    }
}

static u32 crc_by_bytes(const u8 *data, u32 size, u32 crc) {
    crc = ~crc;
    while (size--) crc = crc >> 8 ^ crc_table[0][(crc ^ *data++) & 255];
    return ~crc;
}

static u32 crc_by_slices(const u8 *data, u32 size) {
    u32 crc = ~0u;
    for (; size >= 4; size -= 4, data += 4) {
        crc ^= little(data);
        crc = crc_table[3][crc & 255] ^ crc_table[2][crc >> 8 & 255] ^ crc_table[1][crc >> 16 & 255] ^ crc_table[0][crc >> 24];
    }
    return crc_by_bytes(data, size, ~crc);
}

static u32 adler(const u8 *data, u32 size) {
    u32 low = 1, high = 0;
    while (size) {
        u32 stretch = size < 5552 ? size : 5552;
        for (size -= stretch; stretch; stretch--) high += low += *data++;
        low %= 65521, high %= 65521;
    }
    return high << 16 | low;
}

static u32 murmur(const u8 *data, u32 size, u32 h) {
    u32 at = 0, tail = 0;
    for (; at + 4 <= size; at += 4)
        h = rotate(h ^ rotate(little(data + at) * 0xcc9e2d51, 17) * 0x1b873593, 19) * 5 + 0xe6546b64;
    for (u32 i = size; i > at; i--) tail = tail << 8 | data[i - 1];
    h ^= rotate(tail * 0xcc9e2d51, 17) * 0x1b873593 ^ size;
    h = (h ^ h >> 16) * 0x85ebca6b;
    h = (h ^ h >> 13) * 0xc2b2ae35;
    return h ^ h >> 16;
}

static void sha_block(u32 state[8], const u8 *block) {
    u32 w[64];
    for (int i = 0; i < 16; i++) w[i] = big(block + 4 * i);
    for (int i = 16; i < 64; i++) {
        u32 x = w[i - 15], y = w[i - 2];
        w[i] = w[i - 16] + (rotate(x, 7) ^ rotate(x, 18) ^ x >> 3) + w[i - 7] + (rotate(y, 17) ^ rotate(y, 19) ^ y >> 10);
    }
    u32 a = state[0], b = state[1], c = state[2], d = state[3], e = state[4], f = state[5], g = state[6], h = state[7];
    for (int i = 0; i < 64; i++) {
        u32 first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + round_constants[i] + w[i];
        u32 second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

static void sha256(const u8 *data, u32 size, u32 state[8]) {
    u8 tail[128] = {0};
    u32 rest = size % 64, end = rest < 56 ? 64 : 128;
    memcpy(state, initial_state, sizeof initial_state);
    for (u32 at = 0; at + 64 <= size; at += 64) sha_block(state, data + at);
    memcpy(tail, data + size - rest, rest);
    tail[rest] = 0x80;
    for (u32 i = 0; i < 8; i++) tail[end - 1 - i] = (u8)((u64)size * 8 >> 8 * i);
    for (u32 at = 0; at < end; at += 64) sha_block(state, tail + at);
}

u64 run(u32 rounds) {
    u64 sum = 1;
    u32 digest[8];
    make_tables();
    make_text(text, SIZE, 7);
    sha256((const u8 *)"abc", 3, digest);
    if (digest[0] != 0xba7816bf || crc_by_slices((const u8 *)"123456789", 9) != 0xcbf43926) return 0;
    for (u32 round = 0; round < rounds; round++) {
        u32 size = SIZE - round % 61, crc = crc_by_bytes(text, size, 0);
        if (crc != crc_by_slices(text, size)) return 0;
        sha256(text, size, digest);
        sum = mix(mix(mix(sum, crc), adler(text, size)), murmur(text, size, round));
        for (int i = 0; i < 8; i++) sum = mix(sum, digest[i]);
        text[digest[0] % SIZE] ^= (u8)crc;
    }
    return sum;
}
