/* nt_echo_lags: which pulses may be an echo or a second hearing of one just before them.
 *
 * An echo has its parent's RF, is weaker and no longer, and starts soon after the parent's end. A second hearing starts
 * inside its parent, at any level. A pulse whose parent is itself a candidate is not one: that is a fast train. */
#include <math.h>

#include "kernel.h"

enum { TILE = 1024, LEAD = 16 };

_Static_assert(LEAD >= 2 * NT_ECHO_REACH, "a tile must see its first pulse's parent, and that one's");

/* The tile's part of a column, after LEAD earlier values. Before the first pulse those are NaN, which nothing is like.
 */
static inline const float *with_lead(const float *column, size_t start, int count, float *room)
{
    if (start)
        return column + start - LEAD;
    for (int i = 0; i < LEAD; i++)
        room[i] = NAN;
    memcpy(room + LEAD, column, (size_t)count * sizeof *room);
    return room;
}

NT_KERNEL(void, nt_echo_lags, (const nt_pulses *pulses, const nt_tuning *tuning, uint8_t *lag), (pulses, tuning, lag))
{
    const float delay = tuning->echo_delay_ns, drop = tuning->echo_drop_db, share = tuning->echo_rf_share;
    for (size_t start = 0; start < pulses->count; start += TILE) {
        const int count = (int)(pulses->count - start < TILE ? pulses->count - start : TILE);
        float room[3][LEAD + TILE], gap[LEAD + TILE];
        const float *rf = with_lead(pulses->rf, start, count, room[0]),
                    *pd = with_lead(pulses->pd, start, count, room[1]);
        const float *amp = with_lead(pulses->amp, start, count, room[2]);
        const int64_t *toa = pulses->toa + start;
        uint8_t found[LEAD + TILE];
        memset(gap, 0, (LEAD + 1) * sizeof *gap);
        for (int i = start ? 1 - LEAD : 1; i < count; i++) {
            uint64_t step = (uint64_t)toa[i] - (uint64_t)toa[i - 1];
            gap[LEAD + i] = (float)((uint32_t)(step >> 31) | (uint32_t)(step >> 63) ? INT32_MAX : (int32_t)step);
        }
        for (int i = NT_ECHO_REACH; i < LEAD + count; i++) {
            float since = 0;
            int32_t furthest = 0;
#pragma GCC unroll 4
            for (int back = 1; back <= NT_ECHO_REACH; back++) {
                int j = i - back;
                since += gap[j + 1];
                int soon = (since <= pd[j]) | ((since <= pd[j] + delay) & !(amp[i] > amp[j] - drop));
                int alike = (fabsf(rf[i] - rf[j]) <= share * rf[j]) & (pd[i] <= 1.5f * pd[j] + 150);
                furthest = soon & alike ? back : furthest;
            }
            found[i] = (uint8_t)furthest;
        }
        for (int i = LEAD; i < LEAD + count; i++) {
            uint8_t own = found[i], of_parent = 0;
#pragma GCC unroll 4
            for (int back = 1; back <= NT_ECHO_REACH; back++)
                of_parent |= found[i - back] & (uint8_t)-(own == back);
            lag[start + (size_t)(i - LEAD)] = of_parent ? 0 : own;
        }
    }
}
