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

void nt_pool_loose(const nt_pulses *p, const nt_verdicts *v, int64_t number, size_t each, size_t every,
                   const nt_pool *pool, size_t at)
{
    enum { RUN = 128 };
    size_t place = 0; /* among the `every` that the next loose pulse is one of */
    for (size_t first = 0; first < p->count && at < pool->count; first += RUN) {
        size_t end = p->count - first < RUN ? p->count : first + RUN, found = nt_count_loose(v, first, end), count = 0;
        if (!found || (place >= each && place + found < every)) {
            place += found;
            continue;
        }
        uint32_t rows[RUN];
        for (size_t i = first; i < end; i++)
            rows[count] = (uint32_t)i, count += (size_t)is_loose(v, i);
        for (const uint32_t *row = rows; row < rows + count && at < pool->count; row++) {
            if (place < each) {
                const float values[] = {p->rf[*row], p->pd[*row], p->amp[*row], v->bearing[*row], p->doa[*row]};
                pool->times[at] = p->toa[*row], pool->times[pool->count + at] = number + *row;
                for (size_t column = 0; column < sizeof values / sizeof *values; column++)
                    pool->values[column * pool->count + at] = values[column];
                at++;
            }
            place = place + 1 < every ? place + 1 : 0;
        }
    }
}
