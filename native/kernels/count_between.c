/* nt_count_between: counts the values of many slices that lie in a range. The compiler vectorises the inner loop. */
#include "kernel.h"

NT_KERNEL(void, nt_count_between,
          (const float *value, const int64_t *start, const int64_t *end, const float *low, const float *high,
           size_t count, uint32_t *counts),
          (value, start, end, low, high, count, counts))
{
    for (size_t k = 0; k < count; k++) {
        uint32_t inside = 0;
        for (int64_t i = start[k]; i < end[k]; i++)
            inside += (value[i] > low[k]) & (value[i] <= high[k]);
        counts[k] = inside;
    }
}
