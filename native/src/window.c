/* Counting is a scatter and a search waits on memory, so wider vectors would not help: these are built once. */
#include "noctule.h"

void nt_tally(const uint16_t *value, size_t count, uint32_t *counts)
{
    for (size_t i = 0; i < count; i++)
        counts[value[i]]++;
}

void nt_group(const uint16_t *value, size_t count, const uint16_t *group_of, uint32_t groups, uint32_t *scratch,
              uint32_t *starts, int64_t *rows)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        scratch[found] = (uint32_t)i, found += group_of[value[i]] < groups;
    for (size_t n = 0; n < found; n++)
        starts[group_of[value[scratch[n]]] + 2]++;
    for (uint32_t group = 0, sum = 0; group < groups; group++)
        starts[group + 2] = sum += starts[group + 2];
    for (size_t n = 0; n < found; n++)
        rows[starts[group_of[value[scratch[n]]] + 1]++] = scratch[n];
}

size_t nt_first_outside(const int64_t *value, size_t from, size_t count, int64_t low, int64_t high)
{
    enum { RUN = 64 };
    for (uint64_t signs = 0; from + RUN <= count; from += RUN) {
        for (size_t i = from; i < from + RUN; i++)
            signs |= ((uint64_t)value[i] - (uint64_t)low) | ((uint64_t)high - (uint64_t)value[i]);
        if (signs >> 63)
            break;
    }
    while (from < count && value[from] >= low && value[from] <= high)
        from++;
    return from;
}

size_t nt_select(const uint16_t *value, size_t count, const uint8_t *is_wanted, int64_t *rows)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        rows[found] = (int64_t)i, found += is_wanted[value[i]];
    return found;
}
