/* A machine that calls one of 48 small handlers for each instruction of a fixed program. No target is
   common, so the tier gives its traces up. run(3000) => 0xc76a021f3ffa3abe */
#include "../c/bench.h"

enum { HANDLERS = 48, LENGTH = 1024 };

typedef u64 (*Handler)(u64);

#define HANDLER(k) static u64 handler_##k(u64 x) { return x * (2 * k + 3) ^ (77 * k + 1); }
#define NAME(k) handler_##k,
#define EIGHT(each, k) each(k##0) each(k##1) each(k##2) each(k##3) each(k##4) each(k##5) each(k##6) each(k##7)
#define ALL(each) EIGHT(each, 1) EIGHT(each, 2) EIGHT(each, 3) EIGHT(each, 4) EIGHT(each, 5) EIGHT(each, 6)

ALL(HANDLER)
static const Handler handlers[HANDLERS] = {ALL(NAME)};
static u8 program[LENGTH];

u64 run(u32 rounds) {
    u64 sum = 1;
    for (u32 i = 0; i < LENGTH; i++) program[i] = (u8)(i * 7 % HANDLERS);
    for (u32 round = 0; round < rounds; round++) {
        u64 x = round;
        for (u32 i = 0; i < LENGTH; i++) x = handlers[program[i]](x);
        sum = mix(sum, x);
    }
    return sum;
}
