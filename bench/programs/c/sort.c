/* Sorting: quicksort, heapsort and radix sort on numbers, and merge sort on records through a callback.
   run(11) => 0x447336bae0fb08d2 */
#include "bench.h"

enum { COUNT = 6000 };

typedef struct { u32 key; u16 group, place; } Record;
typedef int Order(const Record *, const Record *);

static u32 input[COUNT], quick[COUNT], heap[COUNT], radix[COUNT], spare[COUNT];
static Record records[COUNT], scratch[COUNT];

static void swap(u32 *a, u32 *b) {
    u32 kept = *a;
    *a = *b;
    *b = kept;
}

static void insertion_sort(u32 *items, int count) {
    for (int i = 1; i < count; i++) {
        u32 item = items[i];
        int j = i;
        for (; j && items[j - 1] > item; j--) items[j] = items[j - 1];
        items[j] = item;
    }
}

static u32 median(u32 a, u32 b, u32 c) {
    return a < b ? (b < c ? b : a < c ? c : a) : (a < c ? a : b < c ? c : b);
}

static void quicksort(u32 *items, int count) {
    while (count > 12) {
        u32 pivot = median(items[0], items[count / 2], items[count - 1]);
        int low = 0, high = count - 1;
        while (low <= high) {
            while (items[low] < pivot) low++;
            while (items[high] > pivot) high--;
            if (low <= high) swap(items + low++, items + high--);
        }
        quicksort(items, high + 1);
        items += low, count -= low;
    }
    insertion_sort(items, count);
}

static void sift(u32 *items, int root, int count) {
    u32 item = items[root];
    for (int child; (child = 2 * root + 1) < count; root = child) {
        if (child + 1 < count && items[child + 1] > items[child]) child++;
        if (item >= items[child]) break;
        items[root] = items[child];
    }
    items[root] = item;
}

static void heapsort(u32 *items, int count) {
    for (int root = count / 2; root--;) sift(items, root, count);
    while (--count > 0) {
        swap(items, items + count);
        sift(items, 0, count);
    }
}

static void radix_sort(u32 *items, u32 *other, int count) {
    for (int shift = 0; shift < 32; shift += 8) {
        u32 starts[257] = {0}, *sorted = other;
        for (int i = 0; i < count; i++) starts[(items[i] >> shift & 255) + 1]++;
        for (int i = 1; i < 256; i++) starts[i] += starts[i - 1];
        for (int i = 0; i < count; i++) sorted[starts[items[i] >> shift & 255]++] = items[i];
        other = items, items = sorted;
    }
}

static void merge_sort(Record *items, int count, Order *order) {
    if (count < 2) return;
    int half = count / 2, left = 0, right = half, out = 0;
    merge_sort(items, half, order);
    merge_sort(items + half, count - half, order);
    while (left < half && right < count)
        scratch[out++] = order(items + right, items + left) < 0 ? items[right++] : items[left++];
    while (left < half) scratch[out++] = items[left++];
    for (int i = 0; i < out; i++) items[i] = scratch[i];
}

static int by_key(const Record *a, const Record *b) { return (a->key > b->key) - (a->key < b->key); }
static int by_group(const Record *a, const Record *b) { return a->group - b->group; }

u64 run(u32 rounds) {
    u32 seed = 3;
    u64 sum = 1;
    for (u32 round = 0; round < rounds; round++) {
        for (u32 i = 0; i < COUNT; i++) { /* random, few distinct, or nearly in order */
            u32 r = next_random(&seed);
            input[i] = quick[i] = heap[i] = radix[i] = round % 3 == 0 ? r : round % 3 == 1 ? r % 97 : 16 * i + r % 200;
            records[i] = (Record){input[i], (u16)(r >> 26), (u16)i};
        }
        quicksort(quick, COUNT);
        heapsort(heap, COUNT);
        radix_sort(radix, spare, COUNT);
        merge_sort(records, COUNT, by_key);
        for (int i = 0; i < COUNT; i++)
            if (quick[i] != heap[i] || quick[i] != radix[i] || quick[i] != input[records[i].place]) return 0;
        merge_sort(records, COUNT, by_group);
        for (int i = 0; i < COUNT; i += 5) sum = mix(sum, records[i].place);
    }
    return sum;
}
