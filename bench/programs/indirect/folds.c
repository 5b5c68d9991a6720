/* Generic array routines that take their callbacks at run time: a report of several statistics, each a
   fold with a selector and a step that a table names. run(50) => 0x120ad82d04970d02 */
#include "../c/bench.h"

enum { COUNT = 8192 };

typedef struct {
    u32 sensor, time;
    int32_t value;
    u32 flags;
} Reading;

typedef int (*Test)(const void *item, const void *context);
typedef int64_t (*Selector)(const void *item);
typedef int64_t (*Step)(int64_t state, int64_t value);

__attribute__((noinline)) static int64_t fold(
    const void *items, u32 count, u32 size, Test keep, const void *context, Selector select, Step step, int64_t state
) {
    for (const u8 *item = items; count--; item += size)
        if (keep(item, context)) state = step(state, select(item));
    return state;
}

static int is_valid(const void *item, const void *mask) { return !(((const Reading *)item)->flags & *(const u32 *)mask); }
static int is_recent(const void *item, const void *since) { return ((const Reading *)item)->time >= *(const u32 *)since; }
static int64_t value_of(const void *item) { return ((const Reading *)item)->value; }
static int64_t sensor_of(const void *item) { return ((const Reading *)item)->sensor; }
static int64_t add(int64_t state, int64_t value) { return state + value; }
static int64_t add_square(int64_t state, int64_t value) { return state + value * value; }
static int64_t greatest(int64_t state, int64_t value) { return value > state ? value : state; }
static int64_t add_member(int64_t state, int64_t value) { return (int64_t)((u64)state | 1ull << (value & 63)); }

static const struct {
    Test keep;
    Selector select;
    Step step;
} statistics[] = {
    {is_valid, value_of, add}, {is_valid, value_of, add_square}, {is_recent, value_of, greatest},
    {is_recent, sensor_of, add_member},
};
static Reading readings[COUNT];

u64 run(u32 rounds) {
    u32 seed = 88172645u;
    for (u32 i = 0; i < COUNT; i++) {
        u32 r = next_random(&seed);
        readings[i] = (Reading){r % 48, i, (int32_t)(r >> 8 & 4095) - 1000, next_random(&seed) % 100 == 0};
    }
    u64 sum = 1;
    for (u32 round = 0; round < rounds; round++)
        for (u32 i = 0; i < sizeof statistics / sizeof *statistics; i++) {
            u32 k = (i + round) % 4, context = statistics[k].keep == is_valid ? 1 : 500 + round;
            sum = mix(sum, (u64)fold(readings, COUNT, sizeof *readings, statistics[k].keep, &context,
                                     statistics[k].select, statistics[k].step, 0));
        }
    return sum;
}
