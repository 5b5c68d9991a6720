/* A parser: JSON by recursive descent into a tree, which is then printed, parsed again and compared.
   held out
   run(310) => 0x453eccf9635ea401 */
#include "bench.h"

enum { TEXT = 1 << 17, NODES = 1 << 15 };

typedef enum { NOTHING, NO, YES, NUMBER, STRING, ARRAY, OBJECT } Kind;
typedef struct Node { Kind kind; int size, exponent; int64_t digits; char *text; struct Node *first, *next; } Node;
typedef struct { const char *at; Node *nodes; char *strings; } Parser;

static char source[TEXT], printed[TEXT], strings[2][TEXT];
static Node nodes[2][NODES];
static const char *const WORDS[] = {"null", "false", "true"};

static char *append(char *out, const char *text) {
    while (*text) *out++ = *text++;
    return out;
}

static char *append_number(char *out, int64_t value) {
    char reversed[20];
    int count = 0;
    if (value < 0) *out++ = '-', value = -value;
    do reversed[count++] = (char)('0' + value % 10);
    while (value /= 10);
    while (count) *out++ = reversed[--count];
    return out;
}

static char *generate(char *out, int depth, u32 *seed) {
    static const char *const texts[] = {
        "\"id\"", "\"name\"", "\"children\"", "\"two\\nlines\"", "\"caf\\u00e9\"", "\"a \\\"quoted\\\" word\"", "\"position\"",
    };
    u32 r = next_random(seed), kind = depth > 3 ? 5 + r % 2 : depth ? r % 7 : r % 5;
    if (kind == 0) return append(out, WORDS[(r >> 8) % 3]);
    if (kind == 1) return append_number(out, (int)r >> (r >> 8) % 24);
    if (kind == 2) return append(append_number(append(append_number(out, r % 1000), "."), r >> 20), r & 256 ? "e-3" : "");
    if (kind < 5) return append(out, texts[(r >> 8) % 7]);
    *out++ = kind == 5 ? '[' : '{';
    for (u32 left = 2 + (r >> 8) % 5; left--; out = append(out, left ? ",\n  " : " ")) {
        if (kind == 6) out = append(append(out, texts[next_random(seed) % 7]), ": ");
        out = generate(out, depth - 1, seed);
    }
    return append(out, kind == 5 ? "]" : "}");
}

static int is_digit(char c) { return c >= '0' && c <= '9'; }

static int accept(Parser *p, char wanted) {
    while (*p->at == ' ' || *p->at == '\n' || *p->at == '\t' || *p->at == '\r') p->at++;
    return *p->at == wanted ? p->at++, 1 : 0;
}

static Node *new_node(Parser *p, Kind kind) {
    *p->nodes = (Node){.kind = kind};
    return p->nodes++;
}

static Node *parse_string(Parser *p) {
    Node *node = new_node(p, STRING);
    char *out = node->text = p->strings;
    for (char c; (c = *p->at++) != '"'; *out++ = c) {
        if (!c) return NULL;
        if (c != '\\') continue;
        u32 code = 0;
        switch (c = *p->at++) {
        case 'n': c = '\n'; break;
        case 't': c = '\t'; break;
        case 'r': c = '\r'; break;
        case '"': case '\\': case '/': break;
        case 'u':
            for (int i = 0; i < 4; i++, p->at++) code = code << 4 | (u32)(is_digit(*p->at) ? *p->at - '0' : (*p->at | 32) - 'a' + 10);
            if (code >= 0x800) *out++ = (char)(0xe0 | code >> 12), *out++ = (char)(0x80 | (code >> 6 & 63));
            else if (code >= 0x80) *out++ = (char)(0xc0 | code >> 6);
            c = (char)(code < 0x80 ? code : 0x80 | (code & 63));
            break;
        default: return NULL;
        }
    }
    node->size = (int)(out - node->text);
    p->strings = out;
    return node;
}

static Node *parse_number(Parser *p) {
    Node *node = new_node(p, NUMBER);
    int negative = accept(p, '-');
    if (!is_digit(*p->at)) return NULL;
    while (is_digit(*p->at)) node->digits = node->digits * 10 + (*p->at++ - '0');
    if (*p->at == '.')
        for (p->at++; is_digit(*p->at); node->exponent--) node->digits = node->digits * 10 + (*p->at++ - '0');
    if ((*p->at | 32) == 'e') {
        int sign = *++p->at == '-' ? p->at++, -1 : 1, power = 0;
        while (is_digit(*p->at)) power = power * 10 + (*p->at++ - '0');
        node->exponent += sign * power;
    }
    if (negative) node->digits = -node->digits;
    return node;
}

static Node *parse_value(Parser *p);

static Node *parse_members(Parser *p, Kind kind, char closer) {
    Node *node = new_node(p, kind), **link = &node->first;
    if (accept(p, closer)) return node;
    do {
        if (kind == OBJECT) {
            if (!accept(p, '"') || !(*link = parse_string(p)) || !accept(p, ':')) return NULL;
            link = &(*link)->next;
        }
        if (!(*link = parse_value(p))) return NULL;
        link = &(*link)->next;
        node->size++;
    } while (accept(p, ','));
    return accept(p, closer) ? node : NULL;
}

static Node *parse_value(Parser *p) {
    if (accept(p, '"')) return parse_string(p);
    if (accept(p, '[')) return parse_members(p, ARRAY, ']');
    if (accept(p, '{')) return parse_members(p, OBJECT, '}');
    for (int kind = NOTHING; kind <= YES; kind++) {
        int same = 0;
        while (WORDS[kind][same] && WORDS[kind][same] == p->at[same]) same++;
        if (!WORDS[kind][same]) return p->at += same, new_node(p, (Kind)kind);
    }
    return parse_number(p);
}

static char *print(char *out, const Node *node) {
    int place = 0;
    switch (node->kind) {
    case NUMBER:
        out = append_number(out, node->digits);
        return node->exponent ? append_number(append(out, "e"), node->exponent) : out;
    case STRING:
        *out++ = '"';
        for (int i = 0; i < node->size; i++) {
            char c = node->text[i];
            if (c == '"' || c == '\\' || c == '\n') *out++ = '\\';
            *out++ = c == '\n' ? 'n' : c;
        }
        return append(out, "\"");
    case ARRAY:
    case OBJECT:
        *out++ = node->kind == ARRAY ? '[' : '{';
        for (const Node *each = node->first; each; each = each->next, place++) {
            if (place) *out++ = node->kind == OBJECT && place & 1 ? ':' : ',';
            out = print(out, each);
        }
        return append(out, node->kind == ARRAY ? "]" : "}");
    default:
        return append(out, WORDS[node->kind]);
    }
}

static u64 digest(const Node *node) {
    u64 sum = mix((u64)node->digits + node->kind, (u32)node->exponent);
    for (int i = 0; node->kind == STRING && i < node->size; i++) sum = sum * 31 + (u8)node->text[i];
    for (const Node *each = node->first; each; each = each->next) sum = mix(sum, digest(each));
    return sum;
}

u64 run(u32 rounds) {
    u32 seed = 23;
    u64 sum = 1;
    for (u32 round = 0; round < rounds; round++) {
        if (round % 4 == 0) *generate(source, 6, &seed) = 0;
        Node *tree = parse_value(&(Parser){source, nodes[0], strings[0]});
        if (!tree) return 0;
        *print(printed, tree) = 0;
        Node *copy = parse_value(&(Parser){printed, nodes[1], strings[1]});
        u64 found = digest(tree);
        if (!copy || digest(copy) != found) return 0;
        sum = mix(sum, found);
    }
    return sum;
}
