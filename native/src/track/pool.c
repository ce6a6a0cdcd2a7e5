/* Takes a batch's loose pulses into the search's pool. */
#include "track.h"

static inline int is_loose(const nt_verdicts *v, size_t row) { return (v->mode[row] == NT_NO_MODE) & !v->lag[row]; }

size_t nt_count_loose(const nt_verdicts *verdicts, size_t from, size_t to)
{
    uint32_t count = 0;
    for (size_t i = from; i < to; i++)
        count += (uint32_t)is_loose(verdicts, i);
    return count;
}

void nt_pool_loose(const nt_tracker *tracker, const nt_pulses *p, const nt_verdicts *v, int64_t number, size_t each,
                   size_t every, const nt_pool *pool, size_t at)
{
    enum { RUN = 1024 };
    size_t place = 0; /* among the `every` that the next loose pulse is one of */
    for (size_t first = 0; first < p->count && at < pool->count; first += RUN) {
        size_t size = p->count - first < RUN ? p->count - first : RUN;
        uint8_t flags[RUN];
        uint16_t found = 0;
        uint32_t rows[RUN];
        for (size_t i = 0; i < size; i++)
            found += flags[i] = (uint8_t)is_loose(v, first + i);
        if (place >= each && place + found < every) {
            place += found;
            continue;
        }
        size_t count = list_set(flags, 0, size, rows);
        for (size_t n = 0; n < count && at < pool->count; n++) {
            size_t row = first + rows[n];
            if (place < each) {
                const float values[] = {p->rf[row],      p->pd[row],  p->amp[row],
                                        v->bearing[row], p->doa[row], (float)far_parent(tracker, p, v, row)};
                pool->times[at] = p->toa[row], pool->times[pool->count + at] = number + (int64_t)row;
                for (size_t column = 0; column < sizeof values / sizeof *values; column++)
                    pool->values[column * pool->count + at] = values[column];
                at++;
            }
            place = place + 1 < every ? place + 1 : 0;
        }
    }
}
