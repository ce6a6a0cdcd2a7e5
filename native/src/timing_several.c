/* Several trains in one track: which tracks may be, and the lags at which their pulses recur. */
#include "quads.h"
#include "timing_history.h"

enum { OCTAVE_BITS = 11, OCTAVE = 1 << OCTAVE_BITS, BINS = 10 * OCTAVE, PEAKS = 24, MOST_LOST = 3 };

int32_t nt_history_suspects(nt_history *history, const nt_pulses *pulses, const uint16_t *owner, int64_t *slots,
                            float *doubt)
{
    const int64_t *toa = pulses->toa;
    watch *watches = history->watches;
    size_t limit = (size_t)history->slots, end = 0;
    size_t count = pulses->count, watched = MAX(WATCHED_PULSES, WATCHED_A_TRACK * (size_t)history->used);
    for (size_t i = count - MIN(count, watched); i < count; i++) {
        size_t index = place_of(owner[i], limit);
        watch *w = watches + index;
        float gap = (float)(int64_t)((uint64_t)toa[i] - (uint64_t)w->previous);
        /* With no PRI to go by, a short gap is one well below the last. Far shorter ones lie between carriers. */
        const float bounds[] = {SHORT_SHARE * w->shortest, w->gap / 4}, bound = bounds[!(w->shortest > 0)];
        w->too_short += (gap < bound) & (gap > bound / 16);
        w->previous = toa[i], w->gap = gap, w->pulses++;
        end = MAX(end, index);
    }
    int32_t found = 0;
    for (size_t index = 1; index <= end; index++) {
        watch *w = watches + index;
        if (!w->pulses)
            continue;
        float share = (float)w->too_short / (float)w->pulses;
        int crowded = w->too_short >= LEAST_SHORT && share >= LEAST_DOUBT, suspect = crowded || w->restless;
        slots[found] = (int64_t)index - 1, doubt[found] = crowded ? share : 0;
        found += suspect;
        if (suspect || share < LEAST_DOUBT) /* a slow track's short gaps add up over batches */
            w->pulses = w->too_short = w->restless = 0;
    }
    return found;
}

typedef struct {
    double lag, half, evidence, surplus, chance;
    double rank; /* the evidence, marked down for width, so that two sharp peaks side by side stay two */
} peak;

/* A float's bits rise with its logarithm, so they serve as bins. */
static int32_t bin_of(float lag)
{
    return bits_of(lag) >> (23 - OCTAVE_BITS);
}

static double lag_of(int32_t bin)
{
    float lag;
    bin <<= 23 - OCTAVE_BITS;
    memcpy(&lag, &bin, sizeof lag);
    return lag;
}

/* Keeps the stronger of two peaks that overlap, and the strongest PEAKS in all. */
static int keep_peak(peak *peaks, int count, peak more)
{
    int kept = 0, weakest = 0;
    for (int i = 0; i < count; i++)
        if (fabs(peaks[i].lag - more.lag) < peaks[i].half + more.half && peaks[i].rank >= more.rank)
            return count;
    for (int i = 0; i < count; i++)
        if (fabs(peaks[i].lag - more.lag) >= peaks[i].half + more.half) {
            peaks[kept] = peaks[i];
            weakest = peaks[kept].rank < peaks[weakest].rank ? kept : weakest;
            kept++;
        }
    if (kept < PEAKS)
        peaks[kept++] = more;
    else if (more.rank > peaks[weakest].rank)
        peaks[weakest] = more;
    return kept;
}

/* Spans of lags, of every width, that hold far more pairs of pulses than the spans on each side. */
static int find_peaks(train pulses, peak *peaks)
{
    float sorted[LAG_PULSES];
    uint16_t below[BINS + 1] = {0};
    memcpy(sorted, pulses.gap, (size_t)(pulses.count - 1) * sizeof *sorted);
    nt_sort_gaps(sorted, pulses.count - 1);
    int32_t first = bin_of(sorted[pulses.count / 3] / 4), count = 0;
    for (int i = 0; i < pulses.count; i++)
        for (int j = i + 1; j < MIN(i + 1 + LAG_ORDERS, pulses.count); j++) {
            uint32_t bin = (uint32_t)(bin_of((float)(pulses.time[j] - pulses.time[i])) - first);
            below[bin < BINS ? bin + 1 : 0]++;
        }
    below[0] = 0;
    for (int bin = 0; bin < BINS; bin++)
        below[bin + 1] = (uint16_t)(below[bin + 1] + below[bin]);

    for (int width = 2; width <= OCTAVE; width += width < 64 ? width : width & (width - 1) ? width / 3 : width / 2) {
        int flank = MIN(MAX(4 * width, OCTAVE / 8), OCTAVE / 2), step = width < 64 ? width / 2 : width / 8;
        for (int from = flank, to = from + width; to + flank <= BINS; from += step, to += step) {
            int inside = below[to] - below[from];
            if (inside < LEAST_LINKS)
                continue;
            double low = lag_of(first + from), high = lag_of(first + to);
            double left = (below[from] - below[from - flank] + 1) * (high - low) / (low - lag_of(first + from - flank));
            double right = (below[to + flank] - below[to] + 1) * (high - low) / (lag_of(first + to + flank) - high);
            double expected = (left + right) / 2, surplus = inside - expected;
            if (surplus <= 0 || surplus * surplus < 2 * LAG_EVIDENCE * expected || inside < 1.1 * MAX(left, right))
                continue;
            double evidence = inside * log(inside / expected) - surplus;
            peak more = {(low + high) / 2, (high - low) / 2, evidence, surplus, expected / pulses.count,
                         evidence / sqrt(sqrt(width))};
            if (evidence >= LAG_EVIDENCE)
                count = keep_peak(peaks, count, more);
        }
    }
    return count;
}

/* Marks the pulses that lie in a row of `least` recurrences, and returns their number. Refines the lag. */
static int mark(train pulses, peak *p, int least, uint8_t *member)
{
    int16_t next[NT_TOAS], before[NT_TOAS] = {0}, after[NT_TOAS] = {0};
    int members = 0;
    memset(next, 0, sizeof next);
    for (int lags = 1; lags <= MOST_LOST + 1; lags++) {
        double sum = 0, within = 1.5 * p->half * sqrt(lags);
        int hits = 0;
        for (int i = 0, j = 1; i < pulses.count; i++) {
            double due = pulses.time[i] + lags * p->lag;
            while (j + 1 < pulses.count && pulses.time[j + 1] - due < due - pulses.time[j])
                j++;
            if (!next[i] && j > i && fabs(pulses.time[j] - due) <= within)
                next[i] = (int16_t)j, sum += pulses.time[j] - due, hits++;
        }
        p->lag += lags == 1 && hits ? sum / hits : 0;
    }
    /* Only a recurrence with no loss counts: the levels of a stagger can add up to a multiple of one of them. */
    for (int i = 0; i < pulses.count; i++)
        if (next[i]) {
            int links = before[i] + (pulses.time[next[i]] - pulses.time[i] < 1.5 * p->lag);
            before[next[i]] = (int16_t)MAX(before[next[i]], links);
        }
    for (int i = pulses.count - 1; i >= 0; i--) {
        if (next[i])
            after[i] = (int16_t)(after[next[i]] + (pulses.time[next[i]] - pulses.time[i] < 1.5 * p->lag));
        members += member[i] = before[i] + after[i] >= least;
    }
    return members;
}

/* Whether the pulses that recur at a loose lag do so twice running, as those at one level of a stagger do not. */
static int runs_on(train pulses, peak p)
{
    uint8_t ends[LAG_PULSES] = {0};
    int twice = 0;
    for (int i = 0, first = 0; i < pulses.count; i++) {
        while (first < pulses.count && pulses.time[first] < pulses.time[i] + p.lag - p.half)
            first++;
        for (int j = first; j < pulses.count && pulses.time[j] <= pulses.time[i] + p.lag + p.half; j++)
            twice += ends[i], ends[j]++;
    }
    return twice > pulses.count * p.chance * p.chance + p.surplus * (2 * p.chance + 0.3);
}

void nt_find_recurrence(const int64_t *toa, int32_t count, nt_recurrence *found, uint8_t *member)
{
    train_store store;
    peak peaks[PEAKS];
    *found = (nt_recurrence){0};
    memset(member, 0, (size_t)count);
    if (count <= LEAST_LINKS)
        return;
    for (int i = 0; i < count; i++) {
        store.time[i] = elapsed(toa[0], toa[i]);
        store.gap[i] = i + 1 < count ? (float)MIN(MAX(elapsed(toa[i], toa[i + 1]), 1), 1e15) : 0;
    }
    train pulses = {store.time, store.gap, count};
    int left = find_peaks(last_of(pulses, LAG_PULSES), peaks), best = 0;
    if (!left)
        return;
    for (int i = 0; i < left; i++)
        best = peaks[i].evidence > peaks[best].evidence ? i : best;
    peak strongest = peaks[best];

    /* A shorter lag comes first, since the strongest may be a common multiple of two trains'. */
    while (left) {
        int shortest = 0;
        for (int i = 0; i < left; i++)
            shortest = peaks[i].lag < peaks[shortest].lag ? i : shortest;
        peak p = peaks[shortest];
        peaks[shortest] = peaks[--left];
        int is_strongest = p.lag == strongest.lag;
        if (p.evidence < strongest.evidence / 3)
            continue;
        if (p.chance > SHARP_CHANCE) {
            if (!is_strongest && !runs_on(last_of(pulses, LAG_PULSES), p))
                continue;
            strongest = p;
            break;
        }
        int members = mark(pulses, &p, is_strongest && p.chance < SHARP_CHANCE / 8 ? 2 : 4, member);
        if (members > LEAST_LINKS && members >= 0.7 * p.surplus) {
            *found = (nt_recurrence){p.lag, p.half, members};
            return;
        }
    }
    memset(member, 0, (size_t)count);
    *found = (nt_recurrence){strongest.lag, strongest.half, 0};
}
