/* State machines: a lexer as a switch on its state, and regular expressions run both as an NFA and as a DFA.
   run(70) => 0xd116a1a1e4f55d97 */
#include "bench.h"

enum { TEXT = 1 << 14, POSITIONS = 64, STATES = 256 };

typedef enum { BETWEEN, WORD, ZERO, INTEGER, HEXADECIMAL, POINT, FRACTION, PUNCTUATION, KINDS } State;
/* Glushkov's construction: a state for each letter of the pattern, and sets of states as bits. */
typedef struct { u64 first, last; int may_be_empty; } Fragment;

static u8 text[TEXT], table[STATES][128];
static u64 follows[POSITIONS], accepts_letter[128], state_sets[STATES];
static const char *pattern;
static int positions;

static int is_digit(u8 c) { return c >= '0' && c <= '9'; }
static int is_letter(u8 c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }

static State begin_token(u8 c) {
    return c == '0' ? ZERO : is_digit(c) ? INTEGER : is_letter(c) ? WORD : c <= ' ' ? BETWEEN : PUNCTUATION;
}

static u64 lex(void) {
    u32 counts[KINDS] = {0}, value = 0, lines = 0;
    u64 sum = 0;
    State state = BETWEEN;
    for (int at = 0; at < TEXT; at++) {
        u8 c = text[at];
        switch (state) {
        case WORD:
            if (!is_letter(c) && !is_digit(c)) break;
            value = value * 33 + c;
            continue;
        case ZERO:
            if (c == 'x') {
                state = HEXADECIMAL;
                continue;
            }
            /* fall through */
        case INTEGER:
            if (c == '.') state = POINT;
            else if (is_digit(c)) state = INTEGER, value = value * 10 + c - '0';
            else break;
            continue;
        case HEXADECIMAL:
            if (is_digit(c)) value = value << 4 | (c - '0');
            else if (c >= 'a' && c <= 'f') value = value << 4 | (c - 'a' + 10);
            else break;
            continue;
        case POINT:
        case FRACTION:
            if (!is_digit(c)) break;
            state = FRACTION, value = value * 10 + c - '0';
            continue;
        default:
            break;
        }
        counts[state]++, sum += value, lines += c == '\n';
        state = begin_token(c), value = c & 15;
    }
    for (int kind = 0; kind < KINDS; kind++) sum = mix(sum, counts[kind]);
    return mix(sum, lines);
}

static void connect(u64 from, u64 to) {
    for (; from; from &= from - 1) follows[__builtin_ctzll(from)] |= to;
}

static Fragment alternatives(void);

static Fragment atom(void) {
    char c = *pattern++;
    if (c == '(') {
        Fragment inner = alternatives();
        pattern++;
        return inner;
    }
    u64 self = 1ull << positions++;
    int low = c, high = c;
    if (c == '[') low = pattern[0], high = pattern[2], pattern += 4;
    for (; low <= high; low++) accepts_letter[low] |= self;
    return (Fragment){self, self, 0};
}

static Fragment sequence(void) {
    Fragment all = {0, 0, 1};
    while (*pattern && *pattern != '|' && *pattern != ')') {
        Fragment next = atom();
        for (; *pattern == '*' || *pattern == '+' || *pattern == '?'; pattern++) {
            if (*pattern != '?') connect(next.last, next.first);
            if (*pattern != '+') next.may_be_empty = 1;
        }
        connect(all.last, next.first);
        if (all.may_be_empty) all.first |= next.first;
        all.last = next.may_be_empty ? all.last | next.last : next.last;
        all.may_be_empty &= next.may_be_empty;
    }
    return all;
}

static Fragment alternatives(void) {
    Fragment all = sequence();
    while (*pattern == '|') {
        pattern++;
        Fragment next = sequence();
        all = (Fragment){all.first | next.first, all.last | next.last, all.may_be_empty | next.may_be_empty};
    }
    return all;
}

static u64 step(const Fragment *whole, u64 active, u8 c) {
    u64 next = whole->first;
    for (; active; active &= active - 1) next |= follows[__builtin_ctzll(active)];
    return next & accepts_letter[c];
}

static void determinise(const Fragment *whole) {
    int count = 1;
    state_sets[0] = 0;
    for (int state = 0; state < count; state++)
        for (u8 c = 0; c < 128; c++) {
            u64 next = step(whole, state_sets[state], c);
            int known = 0;
            while (known < count && state_sets[known] != next) known++;
            if (known == count) state_sets[count++] = next;
            table[state][c] = (u8)known;
        }
}

/* How many matches end in the text, or -1 if the two machines disagree. */
static int count_matches(const char *expression) {
    int by_sets = 0, by_table = 0;
    memset(follows, 0, sizeof follows);
    memset(accepts_letter, 0, sizeof accepts_letter);
    pattern = expression, positions = 0;
    Fragment whole = alternatives();
    determinise(&whole);
    u64 active = 0;
    for (int at = 0; at < TEXT; at++) by_sets += ((active = step(&whole, active, text[at])) & whole.last) != 0;
    for (int at = 0, state = 0; at < TEXT; at++) by_table += (state_sets[state = table[state][text[at]]] & whole.last) != 0;
    return by_sets == by_table ? by_sets : -1;
}

u64 run(u32 rounds) {
    static const char *const expressions[] = {
        "(the|a) [a-z]+(tion|er)(,|.)? ",
        "0x([0-9]|[a-f])+|[0-9]+(.[0-9]+)?",
        "(of|in|to) (the )*(block|memory|register)",
        "[a-m][a-z]*[n-z] [a-f]",
    };
    u64 sum = 1;
    for (u32 round = 0; round < rounds; round++) {
        make_text(text, TEXT, round + 29);
        int matches = count_matches(expressions[round % 4]);
        if (matches <= 0) return 0;
        sum = mix(mix(sum, (u32)matches), lex());
    }
    return sum;
}
