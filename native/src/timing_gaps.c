/* The gaps of a pulse train, and how alike the analyzer lets equal ones be. */
#include "timing_pri.h"

enum { BINS = 64, RANKED = 128 };

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* The gap below which pulses are carriers of one. */
static float together(const float *gap, int gaps, double pd)
{
    float limit = (float)(pd > TOGETHER_NS ? pd : TOGETHER_NS), apart[RANKED];
    int count = 0, first = MAX(gaps - RANKED, 0);
    for (int i = first; i < gaps; i++) {
        apart[count] = gap[i];
        count += gap[i] > limit;
    }
    if (count == gaps - first || (count + 1) * MOST_CARRIERS < gaps - first || !count)
        return 0;
    nt_sort_gaps(apart, count);
    return MIN(limit, (float)TOGETHER_SHARE * apart[(int)(TYPICAL_RANK * count)]);
}

train nt_train(const int64_t *toa, int count, double pd, train_store *store)
{
    for (int i = 0; i < count; i++)
        store->time[i] = (double)(int64_t)((uint64_t)toa[i] - (uint64_t)toa[0]);
    for (int i = 0; i + 1 < count; i++)
        store->gap[i] = (float)(store->time[i + 1] - store->time[i]);
    float least = together(store->gap, MAX(count - 1, 0), pd);
    int kept = count > 0;
    double previous = 0;
    for (int i = 1; i < count; i++) {
        double time = store->time[i];
        store->gap[kept - 1] = (float)(time - previous);
        store->time[kept] = time;
        int apart = time - previous > least;
        previous = apart ? time : previous;
        kept += apart;
    }
    return (train){store->time, store->gap, kept};
}

/* Differences between gaps, in bins of half an octave from `finest` up. */
typedef struct {
    int below[BINS]; /* pairs in this bin or a lower one */
    float one[BINS]; /* a difference that fell in it */
    int pairs, ties;
    float finest;
} differences;

static double top_of(const differences *d, int bin)
{
    return ldexp(d->finest * (bin & 1 ? 1.5 : 1), bin / 2);
}

static void compare(const float *gap, int count, differences *d)
{
    float scale = 1 / d->finest, tie = MAX((float)FINEST_NS, d->finest * 1e-3f);
    int counts[4][BINS] = {{0}}, ties = 0;
    for (int i = 1; i < count; i++) {
        int32_t bin[PAIRED_GAPS];
        for (int j = 0; j < i; j++) {
            float difference = fabsf(gap[i] - gap[j]);
            int32_t at = (int32_t)(bits_of(difference * scale) >> 22) - 253;
            bin[j] = MIN(MAX(at, 0), BINS - 1);
            ties += difference <= tie;
        }
        for (int j = 0; j < i; j++)
            counts[j & 3][bin[j]]++;
        for (int j = MAX(i - 8, 0); j < i; j++)
            d->one[bin[j]] = fabsf(gap[i] - gap[j]);
    }
    for (int bin = 0; bin < BINS; bin++)
        d->below[bin] = d->pairs += counts[0][bin] + counts[1][bin] + counts[2][bin] + counts[3][bin];
    d->ties = ties;
}

/* The first bin from `bin` on beyond which a wider tolerance finds few more equal pairs, or -1. */
static int plateau(const differences *d, int bin, double typical)
{
    for (; bin + 6 < BINS && top_of(d, bin) < 1.5 * COARSEST_SHARE * typical; bin++) {
        int within = d->below[bin], more = d->below[bin + 2] - within;
        int clear = within - more >= 3.5 * sqrt(within + more) || (within >= 6 && d->below[bin + 6] == within);
        if (within >= LEAST_PAIRS * d->pairs && more <= PLATEAU * within && clear)
            return bin;
    }
    return -1;
}

/* Among smooth gaps, twice the tolerance finds twice the equal pairs. Among levels, the count stops growing once the
 * tolerance covers the analyzer's errors. */
grain nt_grain(train pulses)
{
    grain found = {0};
    train ranked = last_of(pulses, RANKED + 1);
    float gap[RANKED];
    if (ranked.count < 2)
        return found;
    memcpy(gap, ranked.gap, (size_t)(ranked.count - 1) * sizeof *gap);
    nt_sort_gaps(gap, ranked.count - 1);
    found.typical = gap[(int)(TYPICAL_RANK * (ranked.count - 1))];

    int count = 0;
    for (int i = pulses.count - 2; i >= 0 && count < PAIRED_GAPS; i--) {
        gap[count] = pulses.gap[i];
        count += pulses.gap[i] <= NEAR * found.typical;
    }
    differences d = {.finest = (float)(FINEST_SHARE * found.typical + FINEST_NS)};
    compare(gap, count, &d);
    int bin = plateau(&d, 0, found.typical);
    if (bin < 0)
        return found;
    found.tolerance = 2 * top_of(&d, bin);
    found.commonest = (double)d.below[bin] / d.pairs;
    if (bin > 0 || d.ties < 0.9 * d.below[0])
        return found;

    int step = 1;
    while (step < BINS && (d.below[step] - d.below[step - 1] < MAX(0.04 * d.ties, 2) || !d.one[step]))
        step++;
    if (step < BINS && d.one[step] <= COARSEST_SHARE * found.typical) {
        found.tick = d.one[step];
        int wider = plateau(&d, step, found.typical);
        found.coarse = wider < 0 ? 0 : wider == step ? 1.02 * found.tick : 1.02 * top_of(&d, wider);
    }
    return found;
}
