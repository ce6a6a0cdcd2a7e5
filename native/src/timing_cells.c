/* Sums a track's AMP up in a few numbers for each quarter second in which it was heard. */
#include "quads.h"
#include "timing_history.h"

#define LOUDEST_DB 1e6f /* beyond it, an AMP is no measurement */

enum { LANES = 4 };

void nt_beam_absorb(beam *b, cell *cells, cell more, int in_order)
{
    int at = b->cells;
    b->changed = 1;
    while (at && index_of(cells[at - 1].at) > index_of(more.at))
        at--;
    if (at && index_of(cells[at - 1].at) == index_of(more.at)) {
        cell *c = &cells[at - 1];
        c->rough = isnan(more.first) ? (more.level > c->level ? more.rough : c->rough) : c->rough + more.rough;
        if (more.level > c->level)
            c->level = more.level, c->at = more.at;
        c->first = in_order ? c->first : fminf(c->first, more.first);
        c->last = in_order ? more.last : fminf(c->last, more.last);
        c->count += more.count;
        return;
    }
    if (b->cells == CELLS) {
        int dropped = CELLS / 32;
        if (at < dropped)
            return;
        b->cells -= dropped, at -= dropped;
        memmove(cells, cells + dropped, (size_t)b->cells * sizeof *cells);
    }
    memmove(cells + at + 1, cells + at, (size_t)(b->cells++ - at) * sizeof *cells);
    cells[at] = more;
}

/* Without AMP, the main lobe shows as the longest run of pulses that none is missing from. */
static cell by_runs(beam *b, const int64_t *toa, int count)
{
    cell c = {.at = toa[0], .first = NAN, .last = NAN, .count = count};
    int longest = 1;
    for (int i = 0; i < count; i++) {
        double gap = elapsed(b->previous_at, toa[i]), length = elapsed(b->run_from, b->previous_at);
        if (b->run && gap < TOGETHER_NS)
            continue;
        double expected = gap * (b->run - 1);
        if (!b->run || expected > RUN_BREAK * length)
            b->run = 0, b->run_from = toa[i];
        else if (expected * RUN_BREAK < length)
            b->run = 1, b->run_from = b->previous_at;
        b->run = MIN(b->run + 1, 1 << 29), b->previous_at = toa[i];
        if (b->run > longest)
            longest = b->run, c.at = toa[i], c.rough = (float)elapsed(b->run_from, toa[i]);
    }
    c.level = 20 * log10f((float)longest);
    return c;
}

/* The AMPs to look at: thinned, with the strongest of simultaneous carriers, and without those not measured. */
static int gather(const int64_t *toa, const float *amp, size_t step, int count, float *values, int16_t *from)
{
    double span = elapsed(toa[0], toa[count - 1]);
    double dense = count * LOOK_NS / (span + 1); /* a short flash keeps 8 pulses, and a sparser one 48 */
    int stride = (int)MAX(MAX(MIN(dense / 6, count / 8), MIN(dense, count / 48)), 1), found = 0, carriers = 0;
    for (int i = 1; i < MIN(count, 8); i++)
        carriers |= elapsed(toa[i - 1], toa[i]) < TOGETHER_NS;
    if (!carriers) { /* the usual case, in which no pulse waits for the one before */
        int measured = 1;
        for (int i = 0; i < count; i += stride, found++) {
            values[found] = amp[(size_t)i * step], from[found] = (int16_t)i;
            measured &= fabsf(values[found]) < LOUDEST_DB;
        }
        if (measured)
            return found;
        found = 0;
    }
    for (int i = 0; i < count; i += stride) {
        float here = amp[(size_t)i * step];
        if (carriers)
            for (int end = MIN(i + MOST_CARRIERS, count); i + 1 < end && elapsed(toa[i], toa[i + 1]) < TOGETHER_NS;)
                here = fmaxf(here, amp[(size_t)++i * step]);
        values[found] = here, from[found] = (int16_t)i;
        found += fabsf(here) < LOUDEST_DB;
    }
    return found;
}

/* The first pulse has an AMP. */
static cell by_amp(beam *b, const int64_t *toa, const float *amp, size_t step, int count)
{
    float padded[NT_LATEST + 2 + LANES], *values = padded + 2;
    int16_t from[NT_LATEST];
    int found = gather(toa, amp, step, count, values, from), peak = 0;
    if (!found)
        values[found++] = amp[0], from[0] = 0;
    int joined = b->cells && fabs(elapsed(b->previous_at, toa[0])) < (1 << CELL_BITS);
    values[-2] = joined ? b->previous[0] : values[0], values[-1] = joined ? b->previous[1] : values[0];
    cell c = {.level = -INFINITY, .first = values[0], .last = values[found - 1], .count = found};
    b->previous[0] = values[found - 2], b->previous[1] = c.last, b->previous_at = toa[count - 1];

    v4 rough = {0}, level = rough - INFINITY;
    i4 index = {0, 1, 2, 3}, peaks = {0};
    *(v4 *)(values + found) = rough;
    for (const float *at = values; at < values + found; at += LANES, index += LANES) {
        v4 here = *(const v4 *)at, previous = *(const v4 *)(at - 1);
        v4 both = lesser(here, previous), bend = here - 2 * previous + *(const v4 *)(at - 2);
        i4 inside = index < found, higher = inside & (index >= !joined) & (both > level);
        level = pick(higher, both, level), peaks = (higher & index) | (~higher & peaks);
        rough += (v4)(inside & (i4)(bend * bend));
    }
    for (int lane = 0; lane < LANES; lane++) {
        c.rough += rough[lane];
        peak = level[lane] > c.level ? peaks[lane] : peak;
        c.level = MAX(level[lane], c.level);
    }
    c.at = toa[from[peak]];
    return c;
}

void nt_beam_add(beam *b, cell *cells, const int64_t *toa, const float *amp, size_t step, int count)
{
    for (int first = 0, end; first < count; first = end) {
        end = first + 1;
        for (int leap = NT_LATEST; leap; leap /= 2)
            end += end + leap <= count && index_of(toa[end + leap - 1]) == index_of(toa[first]) ? leap : 0;
        int in_order = !b->cells || toa[first] >= b->previous_at, heard = first;
        while (heard < end && !(fabsf(amp[(size_t)heard * step]) < LOUDEST_DB))
            heard++;
        if (heard == end && b->cells && !isnan(cells[b->cells - 1].first))
            continue; /* an analyzer that measures AMP has left a few out */
        beam late = {0}, *from = in_order ? b : &late;
        cell more = heard < end ? by_amp(from, toa + heard, amp + (size_t)heard * step, step, end - heard)
                                : by_runs(from, toa + first, end - first);
        if (b->cells && isnan(more.first) != isnan(cells[b->cells - 1].first))
            b->cells = 0;
        nt_beam_absorb(b, cells, more, in_order);
    }
}
