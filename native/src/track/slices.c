/* What a review reads of tracks' timing, besides their latest TOAs. */
#include "track.h"

float nt_regularity(void *history, int32_t slot, float least_share)
{
    int64_t toa[NT_TOAS];
    float columns[4 * NT_LATEST];
    size_t count = (size_t)nt_history_latest(history, slot, toa, columns);
    float pause = nt_pause(toa, columns + NT_LATEST, count, least_share);
    return most(pause, nt_steadiness(toa, (size_t)nt_history_train(history, slot, toa)));
}

/* The first of the rows from `from` on that is not before `row`. */
static size_t first_from(const int64_t *rows, size_t from, size_t count, int64_t row)
{
    size_t leap = 1;
    while (from + leap <= count && rows[from + leap - 1] < row)
        from += leap, leap *= 2;
    while (leap /= 2)
        from += from + leap <= count && rows[from + leap - 1] < row ? leap : 0;
    return from;
}

static size_t take(const int64_t *toa, const int64_t *rows, size_t from, size_t to, int64_t *taken, size_t count)
{
    for (size_t i = from; i < to && count < NT_RHYTHM; i++)
        if (!count || taken[count - 1] <= toa[rows[i]])
            taken[count++] = toa[rows[i]];
    return count;
}

int32_t nt_slice(const nt_pulses *p, const int64_t *slow, size_t slow_count, const int64_t *fast, size_t fast_count,
                 int64_t *toa, size_t *taken)
{
    enum { HALF = 6, SLICES = NT_RHYTHM / (2 * HALF) };
    size_t slow_at = 0, fast_at = 0;
    taken[0] = taken[1] = 0;
    for (size_t slice = 0; slice < SLICES && fast_at <= fast_count; slice++) {
        size_t anchor = first_from(slow, slow_at, slow_count, (int64_t)(slice * p->count / SLICES));
        if (anchor == slow_count)
            break;
        size_t after = first_from(fast, fast_at, fast_count, slow[anchor]), from = fast_at;
        if (after >= fast_at + HALF)
            from = after - HALF, slow_at = first_from(slow, slow_at, slow_count, fast[from]);
        fast_at = from + 2 * HALF;
        size_t slow_end = fast_at <= fast_count ? first_from(slow, slow_at, slow_count, fast[fast_at - 1]) : slow_count;
        taken[0] = take(p->toa, slow, slow_at, slow_end, toa, taken[0]);
        taken[1] = take(p->toa, fast, from, fast_at < fast_count ? fast_at : fast_count, toa + NT_RHYTHM, taken[1]);
        slow_at = slow_end;
    }
    if (!taken[1])
        return 0;
    return (int32_t)(first_from(toa, 0, taken[0], toa[NT_RHYTHM + taken[1] - 1]) -
                     first_from(toa, 0, taken[0], toa[NT_RHYTHM]));
}
