/* A library's stable merge sort of pointers, with the comparison chosen at run time. It sorts records
   by keys in random order, and by one that is nearly in order already. run(8) => 0x285b3c20674cb2a4 */
#include "../c/bench.h"

enum { COUNT = 8192 };

typedef struct {
    u32 account, time, amount;
} Payment;
typedef int (*Compare)(const void *, const void *);

static int order(u32 a, u32 b) { return (a > b) - (a < b); }
static int by_account(const void *a, const void *b) { return order(((const Payment *)a)->account, ((const Payment *)b)->account); }
static int by_time(const void *a, const void *b) { return order(((const Payment *)a)->time, ((const Payment *)b)->time); }
static int by_amount(const void *a, const void *b) { return order(((const Payment *)b)->amount, ((const Payment *)a)->amount); }
static const Compare comparisons[] = {by_account, by_time, by_amount};

static Payment payments[COUNT];
static const void *items[COUNT], *spare[COUNT];

__attribute__((noinline)) static const void **sort(const void **from, const void **to, u32 count, Compare compare) {
    for (u32 width = 1; width < count; width *= 2) {
        for (u32 start = 0; start < count; start += 2 * width) {
            u32 middle = start + width < count ? start + width : count;
            u32 end = middle + width < count ? middle + width : count;
            u32 left = start, right = middle, at = start;
            while (left < middle && right < end) {
                int later = compare(from[left], from[right]) > 0;
                to[at++] = from[later ? right : left];
                right += (u32)later, left += (u32)!later;
            }
            while (left < middle) to[at++] = from[left++];
            while (right < end) to[at++] = from[right++];
        }
        const void **swap = from;
        from = to, to = swap;
    }
    return from;
}

u64 run(u32 rounds) {
    u32 seed = 521288629u;
    u64 sum = 1;
    for (u32 round = 0; round < rounds; round++) {
        for (u32 i = 0; i < COUNT; i++)
            payments[i] = (Payment){next_random(&seed) % 1000, 8 * i + next_random(&seed) % 20, next_random(&seed) % 50000};
        for (u32 key = round; key < round + 2; key++) {
            Compare compare = comparisons[key % 3];
            for (u32 i = 0; i < COUNT; i++) items[i] = &payments[i];
            const void **sorted = sort(items, spare, COUNT, compare);
            for (u32 i = 1; i < COUNT; i++)
                if (compare(sorted[i - 1], sorted[i]) > 0) return 0;
            for (u32 i = 0; i < COUNT; i += 64) sum = mix(sum, (u64)((const Payment *)sorted[i] - payments));
        }
    }
    return sum;
}
