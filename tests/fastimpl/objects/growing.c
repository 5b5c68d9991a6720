/* Grows the spaces of growing.air. It is run with 200 MB of writable memory. */
#include "growing.h"

#include <assert.h>

int main(void) {
    for (int round = 0; round < 3; round++) {
        growing_instance *instance = growing_new();
        int64_t old, size = 1 << 20;
        size_t present;
        assert(instance);
        assert(growing_extend(instance, 1 << 30, &old) == growing_OK && old == -1);
        for (int64_t amount = 1; amount < 100000000; size += amount, amount *= 3)
            assert(growing_extend(instance, amount, &old) == growing_OK && old == size);
        assert(growing_ram(instance, &present)[size - 1] == 7 && present == (size_t)size);
        assert(growing_extend(instance, 1 << 28, &old) == growing_OK && old == -1);
        assert(growing_extend_tagged(instance, &old) == growing_OK && old == 0);
        growing_free(instance);
    }
}
