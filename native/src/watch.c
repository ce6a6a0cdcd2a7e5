/* Spot checks that a named track's gaps still fit its label. */
#include "noctule.h"

#define CHECK_EVERY 37u /* a prime, so that the checks do not keep step with a stagger */
#define CHECK_FIRST 32u

/* How many of these rising edges the gap has reached. There is at least one. */
static int64_t edges_reached(const int64_t *edges, int64_t count, size_t stride, int64_t gap)
{
    int64_t first = 0;
    for (int64_t half; (half = count / 2); count -= half)
        first += edges[(size_t)(first + half - 1) * stride] <= gap ? half : 0;
    return first + (edges[(size_t)first * stride] <= gap);
}

static void check_gap(nt_watch *watch, int64_t gap, int64_t echo)
{
    watch->checked++;
    if (edges_reached(watch->fitting, watch->fitting_count, 1, gap) % 2)
        return;
    const nt_step *step = watch->steps + edges_reached(&watch->steps->edge, watch->count, sizeof *step / sizeof gap, gap);
    watch->misfits++;
    watch->near_misses += step->edge - gap <= echo || (step > watch->steps && gap - step[-1].edge <= echo);
}

void nt_watch_gaps(nt_watch *watches, nt_latest *latest, const int64_t *toa, const uint16_t *owner, int32_t pulses)
{
    for (int32_t i = 0; i < pulses; i++) {
        nt_latest *own = latest + owner[i];
        int64_t gap = (int64_t)((uint64_t)toa[i] - (uint64_t)own->toa);
        int is_echo = (uint64_t)gap <= (uint64_t)own->echo;
        own->toa = is_echo ? own->toa : toa[i], own->row = i;
        if (__builtin_expect(++own->heard < own->check_at, 1))
            continue;
        nt_watch *watch = watches + owner[i];
        if (watch->count && !is_echo && gap > 0 && gap <= watch->reach)
            check_gap(watch, gap, own->echo);
        watch->thorough -= watch->thorough > 0;
        if (!watch->count)
            own->check_at = UINT32_MAX;
        else if (own->heard >= CHECK_FIRST && !watch->thorough)
            own->check_at = (own->heard / CHECK_EVERY + 1) * CHECK_EVERY;
    }
}
