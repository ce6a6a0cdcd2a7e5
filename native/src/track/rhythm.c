/* Tests on pulse timing. One transmitter leaves a pause after each pulse; noise and separate transmitters do not. */
#include "track.h"

enum {
    MOST = 2 * NT_RHYTHM,
    RUN = 16,   /* pulses whose span measures the rate */
    PROMPT = 4, /* paces within which one pulse follows another promptly */
    VISIT_NS = 200000000,
    SURE_COINCIDENCE = 12, /* nats */
    DARK = 30,             /* paces without a pulse that end a burst */
};

_Static_assert(MOST <= (int)NT_TOAS, "the sort takes no more");

static void sort_floats(float *values, size_t count) { nt_sort_gaps(values, (int)count); }

/* Among unrelated pulses a shorter gap is never rarer than a longer one. So of the m shortest gaps, at least the share
 * x should lie below x times the longest. This is -log of the chance of as few as there are, for the most telling m
 * and share of strays. Sorts the gaps. */
static float pause_of(float *gaps, size_t count, float least_share)
{
    static const float strays[] = {0, 0.03f, 0.1f, 0.25f};
    sort_floats(gaps, count);
    float tick = INFINITY, evidence = 0;
    for (size_t i = 1; i < count; i++)
        tick = gaps[i] > gaps[i - 1] ? least(tick, gaps[i] - gaps[i - 1]) : tick;
    tick = tick < INFINITY ? tick : 1;
    for (size_t m = count - count / 10; m >= 4 && (float)m >= least_share * (float)count; m = m * 2 / 3)
        for (size_t s = 0, last = count; s < sizeof strays / sizeof *strays; s++) {
            size_t k = (size_t)(strays[s] * (float)m + 0.5f);
            if (k == last)
                continue;
            last = k;
            float x = least((gaps[k] - tick / 2) / (gaps[m - 1] + tick / 2), 0.9995f),
                  share = (float)k / (float)(m - 2);
            if (x > 0.3f + share)
                evidence = most(evidence, (float)(m - 2) * ((k ? share * logf(share / x) : 0) +
                                                            (1 - share) * logf((1 - share) / (1 - x))));
        }
    return evidence;
}

float nt_pause(const int64_t *toa, const float *pd, size_t count, float least_share)
{
    float gaps[NT_RHYTHM];
    size_t first = count > NT_RHYTHM ? count - NT_RHYTHM : 0, kept = 0, overlaps = 0;
    for (size_t i = first + 1; i < count; i++)
        overlaps += between(toa[i - 1], toa[i]) < 0.8f * pd[i - 1];
    float mean_pd = 0;
    for (size_t i = first; i < count; i++)
        mean_pd += pd[i] / (float)(count - first);
    /* An analyzer that hears nothing during a pulse gives a pause of that length to noise too. */
    int deaf = overlaps * 50 <= count - first && count > 1 &&
               between(toa[first], toa[count - 1]) < 20 * mean_pd * (float)(count - first);
    for (size_t i = first + 1; i < count; i++)
        gaps[kept++] = fabsf(between(toa[i - 1], toa[i]) - (deaf ? pd[i - 1] : 0));
    return pause_of(gaps, kept, least_share);
}

float nt_steadiness(const int64_t *toa, size_t count)
{
    float runs[MOST];
    size_t made = 0;
    for (size_t i = RUN; i < count && made < MOST; i += RUN)
        runs[made++] = fabsf(between(toa[i - RUN], toa[i]));
    sort_floats(runs, made);
    /* A run across a gap in the listening is left out. By chance, one in 100,000 is this long. */
    double spans = 0, sum = 0, squares = 0;
    for (size_t i = 0; i < made && runs[i] < 2.5f * runs[made / 2]; i++)
        spans++, sum += runs[i], squares += (double)runs[i] * runs[i];
    /* At under 10 µs a pulse, the analyzer's own dead time evens the rate. */
    if (spans < 20 || sum < spans * RUN * 1e4)
        return 0;
    double variance = fmax((squares * spans / (sum * sum) - 1) * RUN, 1e-3); /* 1 for random times */
    return variance < 0.6 ? (float)((spans - 1) / 2 * (variance - 1 - log(variance))) : 0;
}

static void describe(const int64_t *toa, size_t count, float overlap_ns, nt_side_of *side)
{
    float gaps[NT_RHYTHM];
    size_t kept = 0;
    for (size_t i = 1; i < count; i++)
        if (between(toa[i - 1], toa[i]) > overlap_ns)
            gaps[kept++] = between(toa[i - 1], toa[i]);
    sort_floats(gaps, kept);
    *side = (nt_side_of){.pace_ns = kept ? gaps[kept / 4] : 0, .first = toa[0], .last = toa[count - 1]};
    for (size_t i = 0; i < kept; i++)
        side->on_pace += (float)(fabsf(gaps[i] - side->pace_ns) < 0.002f * side->pace_ns) / (float)kept;
    if (kept)
        side->pace_error = (gaps[kept * 2 / 5] - gaps[kept / 10]) / sqrtf((float)kept);
    for (size_t start = 0, end = 1; end <= count; end++)
        if (end == count || between(toa[end - 1], toa[end]) > DARK * side->pace_ns) {
            if (end - start >= 3) {
                if (side->bursts++)
                    side->pause_ns = most(side->pause_ns, between(side->last, toa[start]));
                else
                    side->first = toa[start];
                side->last = toa[end - 1];
            }
            start = end;
        }
}

/* Whether a run of one train ends just before pulse `at`, and a run of the other carries on from it in step. */
static int is_relay(const int64_t *toa, const uint8_t *of, size_t count, size_t at, float prompt)
{
    enum { EACH = 3 };
    if (at < EACH || at + EACH > count)
        return 0;
    float shortest = INFINITY;
    for (size_t i = at - EACH + 1; i < at + EACH; i++) {
        float gap = between(toa[i - 1], toa[i]);
        if (gap > prompt || (i != at && of[i] != of[i - 1]))
            return 0;
        shortest = i != at ? least(shortest, gap) : shortest;
    }
    return between(toa[at - 1], toa[at]) > shortest / 2;
}

/* A pace between these is slower than a radar's PRI and quicker than a beacon's, so it may be an analyzer's sweep. */
static const float REVISIT_NS = 8e6f, SLOWEST_REVISIT_NS = 1e8f;

/* A quick sweep catches a pulse or two of a channel at each dwell, so the channel's pace is the sweep's. Handovers
 * from one dwell to the next say nothing of the transmitter. Sorts them, and returns how many lie within a dwell. */
static size_t within_dwells(float *handovers, size_t count, float revisit_ns)
{
    sort_floats(handovers, count);
    size_t within = 0;
    while (within < count && handovers[within] < revisit_ns / 4)
        within++;
    int is_parted = within >= 4 && within < count && handovers[within] > 3 * handovers[within - 1];
    return is_parted ? within : count;
}

void nt_compare(const int64_t *a, size_t a_count, const int64_t *b, size_t b_count, float overlap_ns, nt_kinship *found)
{
    const int64_t *train[2] = {a, b};
    size_t count[2] = {a_count, b_count};
    *found = (nt_kinship){0};
    for (int s = 0; s < 2; s++) {
        if (count[s] > NT_RHYTHM)
            train[s] += count[s] - NT_RHYTHM, count[s] = NT_RHYTHM;
        describe(train[s], count[s], overlap_ns, found->side + s);
    }
    float shorter = least(found->side[0].pace_ns, found->side[1].pace_ns);
    float prompt = PROMPT * (shorter > 0 ? shorter : most(found->side[0].pace_ns, found->side[1].pace_ns));
    overlap_ns = least(overlap_ns, prompt / PROMPT / 16);

    /* Both trains in one order of time. A pulse that coincides with the one before it is counted and left out. */
    int64_t toa[MOST];
    uint8_t of[MOST];
    size_t total = 0, at[2] = {0, 0}, common[2] = {0, 0}, coincident = 0;
    while (at[0] < count[0] || at[1] < count[1]) {
        int s = at[0] == count[0] || (at[1] < count[1] && train[1][at[1]] < train[0][at[0]]);
        int64_t next = train[s][at[s]++];
        common[s] += between(train[!s][0], next) > -prompt;
        if (total && between(toa[total - 1], next) <= overlap_ns)
            coincident += of[total - 1] != s;
        else
            toa[total] = next, of[total++] = (uint8_t)s;
    }
    size_t rarer = common[0] < common[1] ? common[0] : common[1];
    double by_chance = (double)rarer * 2 * overlap_ns * PROMPT / most(prompt, 1) + 0.05;
    found->coincident = nt_surplus((double)coincident, by_chance) >= SURE_COINCIDENCE
                            ? least((float)coincident / most((float)rarer, 1), 1)
                            : 0;

    float handovers[MOST], own[2][NT_RHYTHM], broken[2][NT_RHYTHM], phases[NT_RHYTHM];
    size_t handed = 0, owned[2] = {0, 0}, breaks[2] = {0, 0}, phased = 0, beside[2] = {0, 0};
    ptrdiff_t previous[2] = {-1, -1}, counted = -1, visitor = -1;
    for (ptrdiff_t i = 0; i < (ptrdiff_t)total; i++) {
        int s = of[i];
        float gap = i ? between(toa[i - 1], toa[i]) : INFINITY;
        if (gap > VISIT_NS && between(train[!s][0], toa[i]) > (count[!s] < NT_RHYTHM ? -INFINITY : 0)) {
            found->switches += visitor >= 0 && visitor != s;
            found->visits++, found->side[s].visits++, visitor = s;
        }
        if (i && of[i - 1] == s)
            own[s][owned[s]++] = gap;
        else if (gap <= prompt) {
            handovers[handed++] = gap;
            found->relays += is_relay(toa, of, total, (size_t)i, prompt);
            beside[s]++, beside[!s] += counted != i - 1, counted = i;
            if (previous[s] >= 0 && between(toa[previous[s]], toa[previous[s] + 1]) <= prompt) {
                float span = broken[s][breaks[s]++] = between(toa[previous[s]], toa[i]);
                if (!s && previous[s] == i - 2)
                    phases[phased++] = gap / span;
            }
        }
        previous[s] = i;
    }
    for (int s = 0; s < 2; s++) {
        sort_floats(own[s], owned[s]);
        float pace = owned[s] >= 4 && 3 * owned[s] >= breaks[s] ? own[s][owned[s] / 4] : 0, matches = 0;
        for (size_t i = 0; i < breaks[s]; i++)
            matches += broken[s][i] < 1.2f * pace && broken[s][i] > 0.8f * pace;
        found->side[s].unbroken = breaks[s] >= 2 ? matches / (float)breaks[s] : 0;
        found->side[s].beside = (float)beside[s] / most((float)common[s], 1);
    }
    /* Unless the trains coincide as a rule, those that do are the shortest handovers of all. */
    for (size_t i = 0; i < coincident; i++)
        handovers[handed++] = overlap_ns * ((float)i + 0.5f) / (float)coincident;
    if (shorter > REVISIT_NS && shorter < SLOWEST_REVISIT_NS)
        handed = within_dwells(handovers, handed, shorter);
    found->handovers = (int32_t)handed;
    found->pause = pause_of(handovers, handed, 0.08f);
    size_t clashes = 0;
    while (clashes < handed && handovers[clashes] < 0.2f * handovers[handed * 3 / 4])
        clashes++;
    size_t collisions = 0;
    while (collisions < clashes && handovers[collisions] < 0.03f * handovers[handed / 2])
        collisions++;
    found->collisions = handed ? (float)collisions / (float)handed : 0;
    found->clashes = handed ? (float)clashes / (float)handed : 0;

    /* Trains of nearly one PRI keep clear of each other for a while, but the phase between them moves one way. */
    if (phased >= 6) {
        size_t stride = (phased + 7) / 8, rising = 0, falling = 0;
        float enough = fabsf(phases[phased - 1] - phases[0]) / 24;
        for (size_t i = stride; i < phased; i += stride)
            rising += phases[i] > phases[i - stride] + enough, falling += phases[i] < phases[i - stride] - enough;
        float moved = 0;
        for (size_t i = 1; i < phased; i++)
            moved += fabsf(phases[i] - phases[i - 1]);
        found->locked = moved < 0.01f * (float)phased && fabsf(phases[phased / 2] - 0.5f) > 0.01f;
        found->glides = (rising + falling >= 5) && (rising <= falling / 6 || falling <= rising / 6) &&
                        moved < 0.3f * (float)phased * fabsf(phases[phased - 1] - phases[0]);
    }
    /* Channels that each come at a constant interval share a frame, so one interval is a multiple of the other. */
    const nt_side_of *x = found->side, *y = found->side + 1;
    if (least(x->on_pace, y->on_pace) > 0.6f && most(x->beside, y->beside) > 0.6f && !found->relays && shorter > 0) {
        float ratio = most(x->pace_ns, y->pace_ns) / shorter;
        found->glides |= fabsf(ratio - rintf(ratio)) > ratio * (2e-4f + 20 * (x->pace_error + y->pace_error) / shorter);
    }
}
