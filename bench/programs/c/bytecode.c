/* A bytecode interpreter: a stack machine with frames and a heap, and a compiler to it from a small Forth.
   run(27) => 0x9000f90154da5c2a */
#include "bench.h"

enum { CODE = 1024, STACK = 256, FRAMES = 64, LOCALS = 4, HEAP = 4096 };

typedef enum {
    PUSH, GET, SET, JUMP, UNLESS, CALL, RETURN, HALT,
    ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, AND, XOR, LESS, EQUAL, DUPLICATE, SWAP, DROP, LOAD, STORE,
} Opcode;
typedef struct { const u8 *resume; int locals[LOCALS]; } Frame;

/* `:X ... ;` defines X. a to d are locals, and >a sets one. `c ( ... )` is if, and `[ c ? ... ]` is while. */
static const char SOURCE[] =
    ":F >a a 2 < ( a ; ) a 1 - F a 2 - F + ;"
    ":G >b >a [ b ? a b % b >a >b ] a ;"
    ":S >a 0 >b [ b a < ? 1 b ! b 1 + >b ] 0 >d 2 >b"
    "  [ b a < ? b @ ( d 1 + >d b b * >c [ c a < ? 0 c ! c b + >c ] ) b 1 + >b ] d ;"
    ":C >a 0 >b [ 1 a < ? a 1 & $ ( a 3 * 1 + >a ) 0 = ( a 2 / >a ) b 1 + >b ] b ;"
    ":M >d 0 >b 1 >a [ a 120 < ? a d + C a 5040 G ^ b + >b a 1 + >a ] 17 F 3000 S ~ - b + ;";
static const char OPERATORS[] = "+-*/%&^<=$~_@!";

static u8 code[CODE];
static int heap[HEAP];

static u8 *emit(u8 *out, Opcode opcode, int operand) {
    out[0] = (u8)opcode, out[1] = (u8)operand, out[2] = (u8)(operand >> 8);
    return out + 3;
}

static int compile(const char *source) {
    u8 *out = code, *pending[16], **open = pending;
    int words[26] = {0};
    for (char c; (c = *source++);) {
        int number = c - '0';
        if (c >= '0' && c <= '9') {
            while (*source >= '0' && *source <= '9') number = number * 10 + *source++ - '0';
            out = emit(out, PUSH, number);
        } else if (c >= 'a' && c <= 'd') *out++ = GET, *out++ = (u8)(c - 'a');
        else if (c >= 'A' && c <= 'Z') out = emit(out, CALL, words[c - 'A']);
        else if (c == '>') *out++ = SET, *out++ = (u8)(*source++ - 'a');
        else if (c == ':') words[*source++ - 'A'] = (int)(out - code);
        else if (c == ';') *out++ = RETURN;
        else if (c == '[') *open++ = out;
        else if (c == '(' || c == '?') *open++ = out, out += 3;
        else if (c == ')') emit(*--open, UNLESS, (int)(out - code));
        else if (c == ']') {
            open -= 2;
            out = emit(out, JUMP, (int)(open[0] - code));
            emit(open[1], UNLESS, (int)(out - code));
        } else
            for (int i = 0; OPERATORS[i]; i++)
                if (OPERATORS[i] == c) *out++ = (u8)(ADD + i);
    }
    *emit(out, CALL, words['M' - 'A']) = HALT;
    return (int)(out - code);
}

static int operand(const u8 *at) { return at[0] | at[1] << 8; }

/* The result, or -1 at a fault. */
static int interpret(int entry, int argument) {
    int stack[STACK], *top = stack, kept;
    Frame frames[FRAMES], *frame = frames;
    const u8 *at = code + entry;
    *top = argument;
    for (;;) {
        switch ((Opcode)*at++) {
        case PUSH: *++top = operand(at), at += 2; break;
        case GET: *++top = frame->locals[*at++]; break;
        case SET: frame->locals[*at++] = *top--; break;
        case JUMP: at = code + operand(at); break;
        case UNLESS: at = *top-- ? at + 2 : code + operand(at); break;
        case CALL:
            if (++frame == frames + FRAMES || top > stack + STACK - 16) return -1;
            frame->resume = at + 2, at = code + operand(at);
            break;
        case RETURN: at = frame--->resume; break;
        case HALT: return *top;
        case ADD: top--, top[0] += top[1]; break;
        case SUBTRACT: top--, top[0] -= top[1]; break;
        case MULTIPLY: top--, top[0] *= top[1]; break;
        case DIVIDE:
            if (!*top--) return -1;
            top[0] /= top[1];
            break;
        case REMAINDER:
            if (!*top--) return -1;
            top[0] %= top[1];
            break;
        case AND: top--, top[0] &= top[1]; break;
        case XOR: top--, top[0] ^= top[1]; break;
        case LESS: top--, top[0] = top[0] < top[1]; break;
        case EQUAL: top--, top[0] = top[0] == top[1]; break;
        case DUPLICATE: top++, top[0] = top[-1]; break;
        case SWAP: kept = top[0], top[0] = top[-1], top[-1] = kept; break;
        case DROP: top--; break;
        case LOAD:
            if ((u32)*top >= HEAP) return -1;
            *top = heap[*top];
            break;
        case STORE:
            if ((u32)*top >= HEAP) return -1;
            heap[top[0]] = top[-1], top -= 2;
            break;
        default: return -1;
        }
    }
}

u64 run(u32 rounds) {
    int entry = compile(SOURCE);
    u64 sum = 1;
    for (u32 round = 0; round < rounds; round++) {
        int result = interpret(entry, (int)(round % 50 * 10));
        if (result < 0) return 0;
        sum = mix(sum, (u32)result);
    }
    return sum;
}
