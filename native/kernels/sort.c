/* nt_sort_gaps: sorts up to NT_TOAS numbers, with a bitonic network, which has no branch to mispredict. */
#include <math.h>

#include "kernel.h"

static inline vfloat lesser(vfloat a, vfloat b) { return (vfloat)vselect(a < b, (vint)a, (vint)b); }
static inline vfloat greater(vfloat a, vfloat b) { return (vfloat)vselect(a < b, (vint)b, (vint)a); }

static inline vint lanes(void)
{
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vint some;
    memcpy(&some, numbers, sizeof some);
    return some;
}

/* Each lane has the value of the one whose number differs from its own in these bits. */
static inline __attribute__((always_inline)) vfloat swapped(vfloat a, int bits)
{
#ifdef __clang__
    return __builtin_shufflevector(a, lanes() ^ bits);
#else
    return __builtin_shuffle(a, lanes() ^ bits);
#endif
}

/* Of each pair of such lanes, the one that has the `highest` of those bits gets the greater value. */
static inline __attribute__((always_inline)) vfloat exchanged(vfloat a, int bits, int highest)
{
    vfloat other = swapped(a, bits);
    return (vfloat)vselect((a < other) ^ ((lanes() & highest) != 0), (vint)a, (vint)other);
}

/* Sorts runs of 2 * `half` lanes that each rise and then fall. */
static inline __attribute__((always_inline)) vfloat merged(vfloat a, int half)
{
#pragma GCC unroll 4
    for (int step = NT_LANES / 2; step; step /= 2)
        a = step <= half ? exchanged(a, step, step) : a;
    return a;
}

NT_KERNEL(void, nt_sort_gaps, (float *values, int count), (values, count))
{
    vfloat v[NT_TOAS / NT_LANES];
    int vectors = (count + NT_LANES - 1) / NT_LANES;
    if (!count)
        return;
    v[vectors - 1] = (vfloat){0} + INFINITY;
    memcpy(v, values, (size_t)count * sizeof *values);
    for (int i = 0; i < vectors; i++) {
        vfloat a = v[i];
#pragma GCC unroll 4
        for (int run = 2; run <= NT_LANES; run *= 2)
            a = merged(exchanged(a, run - 1, run / 2), run / 4);
        v[i] = a;
    }
    /* Vectors beyond the last would hold infinities, which no exchange moves. */
    for (int run = 2; run < 2 * vectors; run *= 2) {
        for (int first = 0; first < vectors; first += run)
            for (int high = first + run / 2, low = high - 1; low >= first && high < vectors; low--, high++) {
                vfloat a = v[low], b = swapped(v[high], NT_LANES - 1);
                v[low] = lesser(a, b), v[high] = swapped(greater(a, b), NT_LANES - 1);
            }
        for (int step = run / 4; step; step /= 2)
            for (int high = step; high < vectors; high = (high + 1) | step) {
                vfloat a = v[high - step], b = v[high];
                v[high - step] = lesser(a, b), v[high] = greater(a, b);
            }
        for (int i = 0; i < vectors; i++)
            v[i] = merged(v[i], NT_LANES / 2);
    }
    memcpy(values, v, (size_t)count * sizeof *values);
}
