/* A rotating beam's flashes and period, from a track's cells. */
#include "timing_history.h"

typedef struct {
    int64_t at;
    float drop;  /* dB from the peak to the higher of its two ends; NaN without AMP */
    float end;   /* that end's AMP if the track is dark beyond it, else -infinity */
    float noise; /* of AMP, in dB; without AMP, the flash's length in ns */
} flash;

/* The latest peaks that are nearly as strong as any, newest first. */
static int find_flashes(const beam *b, const cell *cells, flash *flashes)
{
    int count = 0, last = b->cells - 1;
    float strongest = -INFINITY;
    for (int i = last; i >= 0 && elapsed(cells[i].at, cells[last].at) < STRONGEST_NS; i--)
        strongest = cells[i].count >= FLASH_PULSES ? MAX(strongest, cells[i].level) : strongest;
    for (int i = last; i >= 0 && count < NT_FLASHES; i--) {
        const cell *c = cells + i, *from = c, *to = c;
        int peak = c->level >= strongest - MAIN_LOBE_DB;
        for (int j = i - 1; peak && j >= 0 && elapsed(cells[j].at, c->at) < FLASH_APART_NS; j--)
            peak = cells[j].level < c->level;
        for (int j = i + 1; peak && j <= last && elapsed(c->at, cells[j].at) < FLASH_APART_NS; j++)
            peak = cells[j].level <= c->level;
        if (!peak)
            continue;
        from -= i > 0 && index_of(c[-1].at) + 1 == index_of(c->at);
        to += i < last && index_of(c[1].at) - 1 == index_of(c->at);
        float rough = 0, pulses = 0;
        for (const cell *near = from; near <= to; near++)
            rough += near->rough, pulses += (float)near->count;
        if (pulses < FLASH_PULSES || (isnan(c->first) && c->level < 20 * log10f(FLASH_PULSES)))
            continue;
        float end = MAX(from->first, to->last), noise = isnan(c->first) ? c->rough : sqrtf(rough / pulses / 6);
        flashes[count++] = (flash){c->at, c->level - end, to - from < 2 ? end : -INFINITY, noise};
    }
    return count;
}

static float median(float *values, int count)
{
    nt_sort_gaps(values, count);
    return values[count / 2];
}

static int is_often_dark(const beam *b, const cell *cells)
{
    return b->cells < 0.7 * elapsed(cells->at, cells[b->cells - 1].at) / (1 << CELL_BITS);
}

/* Whether AMP falls away on both sides of the peaks. On a flat top, noise alone puts them 1.4 sigma above the ends.
 * A beam fades out at the weakest AMP that is ever heard, whereas a receiver that moves on cuts it off anywhere. */
static int are_shaped(const beam *b, const cell *cells, const flash *flashes, int count)
{
    float drops[NT_FLASHES], noises[NT_FLASHES], weakest = INFINITY;
    int cut = 0;
    for (int i = 0; i < b->cells; i++)
        weakest = MIN(weakest, MAX(cells[i].first, cells[i].last));
    for (int i = 0; i < count; i++) {
        drops[i] = flashes[i].drop > 0 ? flashes[i].drop : 0, noises[i] = flashes[i].noise;
        cut += flashes[i].end - weakest > MAX(flashes[i].drop, CUT_OFF_DB);
    }
    float least = 0.5f + median(noises, count) * (1.2f + 2.5f / sqrtf((float)count)), usual = median(drops, count);
    /* With no other track to show a receiver's sweep, flashes must be alike, as side lobes cut at random are not. */
    int alike = !b->alone || !is_often_dark(b, cells) || drops[count / 5] > 0.6f * usual;
    return 2 * cut < count && usual > least && alike;
}

/* The time between flashes, some of which are missing and a few false, or 0. */
static double find_rhythm(const flash *flashes, int count)
{
    double best = 0;
    int most = 0, intervals = count - 1;
    for (int i = 0; i < intervals; i++) {
        double guess = elapsed(flashes[i + 1].at, flashes[i].at), span = 0;
        double within = (intervals < 3 ? FIRST_TURNS_SHARE : TURN_SHARE) * guess;
        int links = 0, singles = 0, turns = 0, newest = count;
        for (int at = 0; at < intervals; at++)
            for (int next = at + 1; next <= MIN(at + 2, intervals); next++) {
                double gap = elapsed(flashes[next].at, flashes[at].at), times = (double)(int64_t)(gap / guess + 0.5);
                if (times >= 1 && times <= MOST_MISSED + 1 && fabs(gap - times * guess) <= within * sqrt(times)) {
                    links++, singles += times == 1, turns += (int)times, span += gap;
                    newest = MIN(newest, at), at = next - 1;
                    break;
                }
            }
        if (singles >= 2 && 3 * singles >= links && links >= 0.75 * intervals && newest <= 2 && links + singles > most)
            most = links + singles, best = span / turns;
        if (singles == intervals)
            break;
    }
    return best;
}

static void update(beam *b, const cell *cells)
{
    flash flashes[NT_FLASHES];
    int count = find_flashes(b, cells, flashes), has_amp = count && !isnan(flashes->drop);
    int64_t now = cells[b->cells - 1].at;
    int peaked = has_amp && are_shaped(b, cells, flashes, count), shaped = count >= 3 && peaked;
    int dark = is_often_dark(b, cells), found = count;
    b->flat_at = has_amp && !shaped && !dark && !b->period && count >= NT_FLASHES / 2 ? now : 0;
    b->changed = 0, b->rhythm = 0, b->flashes = (int8_t)(dark * count);
    if (shaped || (count >= 3 + !has_amp && (!has_amp || dark))) {
        b->rhythm = find_rhythm(flashes, count);
        if (!b->rhythm && count > NT_FLASHES / 2) /* it may have changed its speed */
            b->rhythm = find_rhythm(flashes, count = 6);
    }
    if (b->rhythm && elapsed(flashes->at, now) > (MOST_MISSED + 1) * b->rhythm)
        b->rhythm = 0;

    b->shaped = b->rhythm && shaped, b->has_amp = (int8_t)has_amp;
    float lengths[NT_FLASHES];
    for (int i = 0; i < count; i++)
        lengths[i] = flashes[i].noise;
    if (b->shaped || (b->rhythm && !has_amp && median(lengths, count) <= WIDEST_FLASH * b->rhythm))
        b->period = b->rhythm, b->found_at = now;
    else if (elapsed(b->found_at, now) > KEPT_TURNS * b->period)
        b->period = 0;
    b->peaks = (has_amp ? peaked : dark || b->period) ? found : 0;
    for (int i = 0; i < b->peaks; i++)
        b->peak_at[i] = flashes[i].at;
}

double nt_beam_period(beam *b, const cell *cells, double sweep)
{
    if (b->changed && !(b->flat_at && fabs(elapsed(b->flat_at, cells[b->cells - 1].at)) < FLAT_REST_NS))
        update(b, cells);
    /* Through a sweeping receiver, only what keeps step with the sweep can seem regular. */
    double sweeps = sweep ? rint(b->period / sweep) : 0;
    int aliased = sweeps && fabs(b->period - sweeps * sweep) <= 2 * TURN_SHARE * sweep;
    return b->period && !aliased ? b->period / 1e9 : NAN;
}

int nt_beam_flashes(const beam *b, const cell *cells, int64_t *toa)
{
    beam now = *b;
    if (now.changed)
        update(&now, cells);
    for (int i = 0; i < now.peaks; i++)
        toa[i] = now.peak_at[now.peaks - 1 - i];
    return now.peaks;
}

/* The rhythm that most tracks with flat flashes share, or 0. */
double nt_sweep(float *rhythms, int count, double share)
{
    nt_sort_gaps(rhythms, count);
    int alike = 0;
    for (int i = 0; i < count; i++)
        alike += fabsf(rhythms[i] - rhythms[count / 2]) <= share * rhythms[count / 2];
    return alike >= 2 && 2 * alike > count ? rhythms[count / 2] : 0;
}

/* The period that most stretches of the capture agree on. */
double nt_scan_period(const int64_t *toa, const float *amp, size_t count, int any_cause)
{
    beam b = {.alone = 1};
    cell cells[CELLS];
    float periods[NT_TOAS];
    int found = 0, agreed = 0;
    double every = count ? MAX(elapsed(toa[0], toa[count - 1]) / (NT_TOAS - 2), 1e10) : 0;
    for (size_t first = 0, from = 0, end; first < count; first = end) {
        for (end = first + 1; end < MIN(first + NT_LATEST, count) && elapsed(toa[from], toa[end]) < every;)
            end++;
        nt_beam_add(&b, cells, toa + first, amp + first, 1, (int)(end - first));
        if (end == count || elapsed(toa[from], toa[end]) >= every) {
            double period = nt_beam_period(&b, cells, 0);
            period = any_cause ? b.rhythm / 1e9 : period;
            if (period > 0 && found < NT_TOAS)
                periods[found++] = (float)period;
            from = end;
        }
    }
    double middle = found ? median(periods, found) : NAN;
    for (int i = 0; i < found; i++)
        agreed += fabs(periods[i] - middle) <= TURN_SHARE * middle;
    return 2 * agreed > found ? middle : NAN;
}
