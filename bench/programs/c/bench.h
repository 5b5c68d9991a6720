/* What the C programs share. Each has one entry, `run`, whose result depends only on its argument:
   not on earlier calls, the size of a pointer, or the C library. A result of 0 means that the
   program's check of itself failed. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;

u64 run(u32 rounds);

static inline u32 next_random(u32 *state) {
    u32 x = *state;
    x ^= x << 13;
    x ^= x >> 17;
    x ^= x << 5;
    return *state = x;
}

static inline u64 mix(u64 sum, u64 value) {
    sum = (sum ^ value) * 0x100000001b3ull;
    return sum ^ sum >> 29;
}

static inline u64 mix_double(u64 sum, double value) {
    u64 bits;
    memcpy(&bits, &value, sizeof bits);
    return mix(sum, bits);
}

/* Words and punctuation, with the skewed frequencies of prose. */
static inline void make_text(u8 *text, u32 size, u32 seed) {
    static const char *const words[] = {
        "the", "of", "and", "a", "to", "in", "is", "that", "value", "block", "register", "memory",
        "pointer", "branch", "compiler", "function", "overflow", "argument", "1024", "0x7f", "3.25",
        "instruction", "allocation", "specification", "quickly", "jumping", "zero", "exit", "whose",
    };
    u32 at = 0, count = sizeof words / sizeof *words;
    while (at < size) {
        u32 r = next_random(&seed), a = r % count, b = (r >> 8) % count;
        for (const char *c = words[a < b ? a : b]; *c && at < size; c++) text[at++] = (u8)*c;
        if (at < size && (r >> 16) % 9 == 0) text[at++] = r >> 24 & 1 ? ',' : '.';
        if (at < size) text[at++] = (r >> 20) % 13 ? ' ' : '\n';
    }
}
