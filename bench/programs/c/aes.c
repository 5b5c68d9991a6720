/* A block cipher: AES-128 in CBC mode. It encrypts with word tables, and decrypts byte by byte.
   run(50) => 0xb2025b7b3b55e6f5 */
#include "bench.h"

enum { SIZE = 1 << 13, ROUNDS = 10 };

static u8 sbox[256], inverse[256], plain[SIZE], cipher[SIZE], again[SIZE];
static u32 columns[256];

static u8 twice(u8 x) { return (u8)(x << 1 ^ (x >> 7) * 0x1b); }
static u8 rotate_byte(u8 x, int by) { return (u8)(x << by | x >> (8 - by)); }
static u32 rotate(u32 x, int by) { return x << by | x >> (32 - by); }
static u32 word(const u8 *p) { return p[0] | p[1] << 8 | p[2] << 16 | (u32)p[3] << 24; }

static void make_tables(void) {
    u8 powers[256], logs[256], x = 1;
    for (int i = 0; i < 256; i++, x ^= twice(x)) powers[i] = x, logs[x] = (u8)i;
    for (int i = 0; i < 256; i++) {
        u8 r = i ? powers[255 - logs[i]] : 0;
        u8 s = r ^ rotate_byte(r, 1) ^ rotate_byte(r, 2) ^ rotate_byte(r, 3) ^ rotate_byte(r, 4) ^ 0x63;
        sbox[i] = s, inverse[s] = (u8)i;
        columns[i] = twice(s) | s << 8 | s << 16 | (u32)(twice(s) ^ s) << 24;
    }
}

static u32 substitute(u32 a, u32 b, u32 c, u32 d) {
    return sbox[a & 255] | sbox[b >> 8 & 255] << 8 | sbox[c >> 16 & 255] << 16 | (u32)sbox[d >> 24] << 24;
}

static u32 column(u32 a, u32 b, u32 c, u32 d) {
    return columns[a & 255] ^ rotate(columns[b >> 8 & 255], 8) ^ rotate(columns[c >> 16 & 255], 16) ^ rotate(columns[d >> 24], 24);
}

static void expand(const u8 key[16], u32 *keys) {
    u8 constant = 1;
    for (int i = 0; i < 4; i++) keys[i] = word(key + 4 * i);
    for (int i = 4; i < 4 * (ROUNDS + 1); i++) {
        u32 t = keys[i - 1];
        if (i % 4 == 0) t = rotate(substitute(t, t, t, t), 24) ^ constant, constant = twice(constant);
        keys[i] = keys[i - 4] ^ t;
    }
}

static void encrypt_block(const u32 *keys, u8 block[16]) {
    u32 a = word(block) ^ keys[0], b = word(block + 4) ^ keys[1];
    u32 c = word(block + 8) ^ keys[2], d = word(block + 12) ^ keys[3];
    for (int round = 1; round < ROUNDS; round++) {
        keys += 4;
        u32 p = column(a, b, c, d), q = column(b, c, d, a), r = column(c, d, a, b), s = column(d, a, b, c);
        a = p ^ keys[0], b = q ^ keys[1], c = r ^ keys[2], d = s ^ keys[3];
    }
    u32 last[4] = {substitute(a, b, c, d), substitute(b, c, d, a), substitute(c, d, a, b), substitute(d, a, b, c)};
    for (int i = 0; i < 16; i++) block[i] = (u8)((last[i / 4] ^ keys[4 + i / 4]) >> i % 4 * 8);
}

static void add_key(u8 block[16], const u32 *keys) {
    for (int i = 0; i < 16; i++) block[i] ^= (u8)(keys[i / 4] >> i % 4 * 8);
}

static void unmix(u8 *c) {
    u8 even = twice(twice(c[0] ^ c[2])), odd = twice(twice(c[1] ^ c[3]));
    u8 p = c[0] ^ even, q = c[1] ^ odd, r = c[2] ^ even, s = c[3] ^ odd, all = p ^ q ^ r ^ s;
    c[0] = p ^ all ^ twice(p ^ q), c[1] = q ^ all ^ twice(q ^ r);
    c[2] = r ^ all ^ twice(r ^ s), c[3] = s ^ all ^ twice(s ^ p);
}

static void decrypt_block(const u32 *keys, u8 block[16]) {
    add_key(block, keys + 4 * ROUNDS);
    for (int round = ROUNDS - 1; round >= 0; round--) {
        u8 shifted[16];
        for (int i = 0; i < 16; i++) shifted[(i + i % 4 * 4) % 16] = inverse[block[i]];
        memcpy(block, shifted, 16);
        add_key(block, keys + 4 * round);
        for (int i = 0; round && i < 16; i += 4) unmix(block + i);
    }
}

static void encrypt_chain(const u32 *keys, const u8 *chain) {
    for (int at = 0; at < SIZE; chain = cipher + at, at += 16) {
        for (int i = 0; i < 16; i++) cipher[at + i] = plain[at + i] ^ chain[i];
        encrypt_block(keys, cipher + at);
    }
}

static void decrypt_chain(const u32 *keys, const u8 *chain) {
    for (int at = 0; at < SIZE; chain = cipher + at, at += 16) {
        memcpy(again + at, cipher + at, 16);
        decrypt_block(keys, again + at);
        for (int i = 0; i < 16; i++) again[at + i] ^= chain[i];
    }
}

u64 run(u32 rounds) {
    u8 key[16], vector[16];
    u32 keys[4 * (ROUNDS + 1)];
    u64 sum = 1;
    make_tables();
    make_text(plain, SIZE, 11);
    for (int i = 0; i < 16; i++) key[i] = (u8)i, vector[i] = (u8)(17 * i);
    expand(key, keys);
    encrypt_block(keys, vector);
    if (word(vector) != 0xd8e0c469) return 0; /* the standard's example */
    for (u32 round = 0; round < rounds; round++) {
        encrypt_chain(keys, vector);
        decrypt_chain(keys, vector);
        for (int i = 0; i < SIZE; i++)
            if (plain[i] != again[i]) return 0;
        expand(cipher + SIZE - 16, keys);
        sum = mix(sum, keys[43]);
    }
    return sum;
}
