/* Compression: LZ77 with hash chains, then canonical Huffman codes, and back again.
   run(13) => 0x9e1ecbad0bf59800 */
#include "bench.h"

enum { SIZE = 1 << 15, WINDOW_BITS = 12, WINDOW = 1 << WINDOW_BITS, HASHES = 1 << 12 };
enum { SHORTEST = 3, LONGEST = 34, SYMBOLS = 256 + LONGEST - SHORTEST + 1, DEEPEST = 32 };

typedef struct { u16 symbol, distance; } Token;
typedef struct { u8 *at; u64 held; u32 count; } Bits;

static u8 text[SIZE], packed[2 * SIZE], unpacked[SIZE];
static Token tokens[SIZE];
static int head[HASHES], earlier[WINDOW];
static u8 lengths[SYMBOLS];
static u32 codes[SYMBOLS];
static u16 per_length[DEEPEST], by_code[SYMBOLS];

static u32 hash(const u8 *p) { return (p[0] | p[1] << 8 | (u32)p[2] << 16) * 2654435761u >> 20; }

static void remember(int at) {
    if (at + SHORTEST > SIZE) return;
    u32 h = hash(text + at);
    earlier[at % WINDOW] = head[h];
    head[h] = at;
}

static int longest_match(int at, int *distance) {
    int best = 0, most = SIZE - at < LONGEST ? SIZE - at : LONGEST;
    if (most < SHORTEST) return 0;
    int from = head[hash(text + at)];
    for (int tries = 24; tries && from >= 0 && at - from < WINDOW; tries--) {
        int length = 0;
        while (length < most && text[from + length] == text[at + length]) length++;
        if (length > best) best = length, *distance = at - from;
        from = earlier[from % WINDOW];
    }
    return best;
}

static int tokenise(void) {
    int count = 0;
    for (int i = 0; i < HASHES; i++) head[i] = -1;
    for (int at = 0; at < SIZE;) {
        int distance = 0, length = longest_match(at, &distance);
        if (length < SHORTEST) length = 1, tokens[count++] = (Token){text[at], 0};
        else tokens[count++] = (Token){(u16)(256 + length - SHORTEST), (u16)distance};
        while (length--) remember(at++);
    }
    return count;
}

static void choose_lengths(int count) {
    u32 weight[2 * SYMBOLS] = {0};
    int parent[2 * SYMBOLS] = {0}, nodes = SYMBOLS;
    for (int i = 0; i < count; i++) weight[tokens[i].symbol]++;
    for (;;) {
        int least = -1, second = -1;
        for (int i = 0; i < nodes; i++) {
            if (!weight[i] || parent[i]) continue;
            if (least < 0 || weight[i] < weight[least]) second = least, least = i;
            else if (second < 0 || weight[i] < weight[second]) second = i;
        }
        if (second < 0) break;
        weight[nodes] = weight[least] + weight[second];
        parent[least] = parent[second] = nodes++;
    }
    for (int i = 0; i < SYMBOLS; i++) {
        lengths[i] = 0;
        for (int node = i; parent[node]; node = parent[node]) lengths[i]++;
    }
}

static void assign_codes(void) {
    u32 code = 0, place = 0;
    for (int length = 1; length < DEEPEST; length++, code <<= 1) {
        per_length[length] = 0;
        for (int i = 0; i < SYMBOLS; i++)
            if (lengths[i] == length) codes[i] = code++, by_code[place++] = (u16)i, per_length[length]++;
    }
}

static void put(Bits *bits, u32 value, u32 count) {
    bits->held = bits->held << count | value;
    for (bits->count += count; bits->count >= 8; bits->count -= 8) *bits->at++ = (u8)(bits->held >> (bits->count - 8));
}

static u32 get(Bits *bits, u32 count) {
    for (; bits->count < count; bits->count += 8) bits->held = bits->held << 8 | *bits->at++;
    bits->count -= count;
    return (u32)(bits->held >> bits->count) & ((1u << count) - 1);
}

static u32 encode(int count) {
    Bits bits = {packed, 0, 0};
    for (int i = 0; i < count; i++) {
        put(&bits, codes[tokens[i].symbol], lengths[tokens[i].symbol]);
        if (tokens[i].symbol >= 256) put(&bits, tokens[i].distance, WINDOW_BITS);
    }
    put(&bits, 0, 7);
    return (u32)(bits.at - packed);
}

static u32 read_symbol(Bits *bits) {
    u32 code = 0, first = 0, place = 0;
    for (int length = 1; length < DEEPEST; length++) {
        code |= get(bits, 1);
        if (code - first < per_length[length]) return by_code[place + code - first];
        place += per_length[length];
        first = (first + per_length[length]) << 1;
        code <<= 1;
    }
    return 0;
}

static void decode(void) {
    Bits bits = {packed, 0, 0};
    for (u32 at = 0; at < SIZE;) {
        u32 symbol = read_symbol(&bits);
        if (symbol < 256) {
            unpacked[at++] = (u8)symbol;
            continue;
        }
        u32 distance = get(&bits, WINDOW_BITS);
        for (u32 left = symbol - 256 + SHORTEST; left; left--, at++) unpacked[at] = unpacked[at - distance];
    }
}

u64 run(u32 rounds) {
    u64 sum = 1;
    for (u32 round = 0; round < rounds; round++) {
        make_text(text, SIZE, round + 1);
        int count = tokenise();
        choose_lengths(count);
        assign_codes();
        u32 size = encode(count);
        decode();
        for (u32 i = 0; i < SIZE; i++)
            if (text[i] != unpacked[i]) return 0;
        for (u32 i = 0; i < size; i += 7) sum = mix(sum, packed[i]);
    }
    return sum;
}
