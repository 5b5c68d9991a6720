/* Hash tables: Robin Hood probing on integers, with deletion and growth, and chains of strings from malloc.
   run(13) => 0x817594bd8eb207d1 */
#include <stdlib.h>

#include "bench.h"

enum { TEXT = 1 << 15, BUCKETS = 1024, OPERATIONS = 20000 };

typedef struct { u32 key, value; } Slot; /* the key 0 is an empty slot */
typedef struct { Slot *slots; u32 mask, count; } Map;
typedef struct Phrase { struct Phrase *next; u32 hash, count, size; u8 text[]; } Phrase;

static u8 text[TEXT];
static Phrase *buckets[BUCKETS];

static u32 home(const Map *map, u32 key) {
    key *= 0x9e3779b1;
    return (key ^ key >> 15) & map->mask;
}

static u32 distance(const Map *map, u32 at) { return (at - home(map, map->slots[at].key)) & map->mask; }

static Slot *find(const Map *map, u32 key) {
    for (u32 at = home(map, key), steps = 0;; at = (at + 1) & map->mask, steps++) {
        if (map->slots[at].key == key) return map->slots + at;
        if (!map->slots[at].key || distance(map, at) < steps) return NULL;
    }
}

static void place(Map *map, Slot slot) {
    u32 at = home(map, slot.key);
    for (u32 steps = 0; map->slots[at].key; at = (at + 1) & map->mask, steps++) {
        u32 theirs = distance(map, at);
        if (theirs < steps) {
            Slot evicted = map->slots[at];
            map->slots[at] = slot;
            slot = evicted, steps = theirs;
        }
    }
    map->slots[at] = slot;
    map->count++;
}

static void insert(Map *map, u32 key, u32 value) {
    if (5 * map->count > 4 * map->mask) {
        Map larger = {calloc(2 * (map->mask + 1), sizeof(Slot)), 2 * map->mask + 1, 0};
        for (u32 at = 0; at <= map->mask; at++)
            if (map->slots[at].key) place(&larger, map->slots[at]);
        free(map->slots);
        *map = larger;
    }
    place(map, (Slot){key, value});
}

static void erase(Map *map, Slot *slot) {
    u32 at = (u32)(slot - map->slots);
    for (u32 next; map->slots[next = (at + 1) & map->mask].key && distance(map, next); at = next)
        map->slots[at] = map->slots[next];
    map->slots[at].key = 0;
    map->count--;
}

static u64 churn(u32 seed) {
    Map map = {calloc(16, sizeof(Slot)), 15, 0};
    u64 sum = 0;
    for (u32 i = 0; i < OPERATIONS; i++) {
        u32 r = next_random(&seed), key = 1 + r % 9001;
        Slot *slot = find(&map, key);
        if (!slot) insert(&map, key, i);
        else if (r >> 30) sum += slot->value++;
        else erase(&map, slot);
    }
    free(map.slots);
    return mix(sum, map.count);
}

static void count_phrase(const u8 *start, u32 size) {
    u32 hash = 2166136261u;
    for (u32 i = 0; i < size; i++) hash = (hash ^ start[i]) * 16777619;
    Phrase **link = buckets + hash % BUCKETS;
    for (; *link; link = &(*link)->next) {
        if ((*link)->hash != hash || (*link)->size != size) continue;
        u32 same = 0;
        while (same < size && (*link)->text[same] == start[same]) same++;
        if (same == size) {
            (*link)->count++;
            return;
        }
    }
    *link = malloc(sizeof(Phrase) + size);
    **link = (Phrase){NULL, hash, 1, size};
    memcpy((*link)->text, start, size);
}

static u64 count_pairs_of_words(void) {
    u64 sum = 0;
    for (u32 at = 0, first = 0, second = 0; at < TEXT; at++) {
        if (text[at] > ' ') continue;
        count_phrase(text + first, at - first);
        first = second, second = at + 1;
    }
    for (u32 i = 0; i < BUCKETS; i++)
        for (Phrase *phrase; (phrase = buckets[i]); free(phrase)) {
            sum = mix(sum, (u64)phrase->hash * phrase->count);
            buckets[i] = phrase->next;
        }
    return sum;
}

u64 run(u32 rounds) {
    u64 sum = 1;
    make_text(text, TEXT, 13);
    for (u32 round = 0; round < rounds; round++) sum = mix(mix(sum, churn(round + 1)), count_pairs_of_words());
    return sum;
}
