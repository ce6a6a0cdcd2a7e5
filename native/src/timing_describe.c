/* The end of a track's window: its medians, its PRI and its beam. */
#include "quads.h"
#include "timing_history.h"

static inline void order(row *restrict a, row *restrict b)
{
    row low, high;
    for (int i = 0; i < 4; i++) {
        low.of[i] = a->of[i] < b->of[i] ? a->of[i] : b->of[i];
        high.of[i] = a->of[i] > b->of[i] ? a->of[i] : b->of[i];
    }
    *a = low, *b = high;
}

/* Sorts each of the four columns at once, with a bitonic network. What is not finite goes last, and is not counted. */
static void sort_columns(row *rows, int count, int *finite)
{
    int size = 4, counts[4] = {0};
    for (int i = 0; i < count; i++)
        for (int column = 0; column < 4; column++) {
            int good = fabsf(rows[i].of[column]) < INFINITY;
            rows[i].of[column] = good ? rows[i].of[column] : INFINITY;
            counts[column] += good;
        }
    memcpy(finite, counts, sizeof counts);
    while (size < count)
        size *= 2;
    for (int i = count; i < size; i++)
        rows[i] = (row){{INFINITY, INFINITY, INFINITY, INFINITY}};
    for (row *r = rows; r < rows + count; r += 4)
        order(r, r + 1), order(r + 2, r + 3), order(r, r + 2), order(r + 1, r + 3), order(r + 1, r + 2);
    for (int block = 8; block <= size; block *= 2) {
        for (row *r = rows; r < rows + count; r += block)
            for (int i = 0; i < block / 2; i++)
                order(r + i, r + block - 1 - i);
        for (int half = block / 4; half >= 4; half /= 2)
            for (row *r = rows; r < rows + count; r += 2 * half)
                for (int i = 0; i < half; i++)
                    order(r + i, r + half + i);
        for (row *r = rows; r < rows + count; r += 4)
            order(r, r + 2), order(r + 1, r + 3), order(r, r + 1), order(r + 2, r + 3);
    }
}

/* Puts the latest bearings in the rows, as offsets from the one of them that it returns. */
static float latest_bearings(const track *t, row *rows, int count)
{
    float some[MEDIAN_PULSES], facing = 0, least = INFINITY;
    int found = 0, recent = MIN(count, MEDIAN_PULSES);
    for (int leap = NT_LATEST / 2; leap; leap /= 2)
        if (recent + leap <= count && elapsed(toa_back(t, recent + leap - 1), toa_back(t, 0)) <= DOA_SPAN_NS)
            recent += leap;
    for (int i = 0; i < recent && found < MEDIAN_PULSES; i++)
        if (isfinite(row_back(t, i)->of[DOA]))
            some[found++] = row_back(t, i)->of[DOA];
    for (int i = 0; i < found; i++) {
        float distance = 0;
        for (int j = 0; j < found; j++)
            distance += fabsf(wrapped(some[i] - some[j]));
        if (distance < least)
            least = distance, facing = some[i];
    }
    for (int i = 0; i < count; i++)
        rows[i].of[DOA] = i < recent ? wrapped(row_back(t, i)->of[DOA] - facing) : NAN;
    return facing;
}

static int latest_rows(const track *t, int most, row *rows)
{
    int count = MIN(kept(t), most);
    for (int i = 0; i < count; i++)
        rows[i] = *row_back(t, i);
    return count;
}

static double middle(const row *sorted, int column, int count)
{
    return count ? ((double)sorted[(count - 1) / 2].of[column] + sorted[count / 2].of[column]) / 2 : NAN;
}

/* Its mean, which strays move as little as a median, and noise less. */
static double middle_half(const row *sorted, int column, int count)
{
    int first = (count + 2) / 4 - (count == 2), end = count - first;
    double sum = 0;
    for (int i = first; i < end; i++)
        sum += sorted[i].of[column];
    return count ? sum / (end - first) : NAN;
}

static void measure(const track *t, double *out)
{
    row rows[SAMPLE];
    int count = (int)t->is.sampled, finite[4];
    if (count >= RANGE_PULSES && (t->is.stride == 1 || count >= SAMPLE_AIM / 2))
        memcpy(rows, t->sample, (size_t)count * sizeof *rows);
    else
        count = latest_rows(t, (int)MIN(MAX(t->is.fresh, MEDIAN_PULSES), NT_LATEST), rows);
    float facing = latest_bearings(t, rows, count);
    sort_columns(rows, count, finite);
    /* RF and PD often sit on a few levels, and the mean of the middle two would be none of them. */
    out[NT_RF] = finite[RF] ? rows[(finite[RF] - 1) / 2].of[RF] : NAN;
    out[NT_PD] = finite[PD] ? rows[(finite[PD] - 1) / 2].of[PD] : NAN;
    out[NT_AMP] = middle(rows, AMP, finite[AMP]);
    double doa = fmod(facing + middle_half(rows, DOA, finite[DOA]), 360);
    out[NT_DOA] = doa < 0 ? fmod(doa + 360, 360) : doa;

    if (count < MIN(RANGE_PULSES, kept(t)))
        sort_columns(rows, latest_rows(t, RANGE_PULSES, rows), finite);
    out[NT_RF_MIN] = out[NT_RF_MAX] = NAN;
    if (!finite[RF])
        return;
    int last = finite[RF] - 1, trim = (last + RANGE_TRIM / 2) / RANGE_TRIM;
    float least = rows[trim].of[RF], most = rows[last - trim].of[RF], fence = (most - least) / 4;
    float floor = least - fence, ceiling = most + fence;
    for (int i = trim; i >= 0 && rows[i].of[RF] >= floor; i--)
        least = rows[i].of[RF];
    for (int i = last - trim; i <= last && rows[i].of[RF] <= ceiling; i++)
        most = rows[i].of[RF];
    int latest = t->is.fresh > t->is.sampled ? (int)MIN(t->is.fresh, NT_LATEST) : 0; /* see what the sample missed */
    for (int i = 0; i < latest; i++) {
        float rf = row_back(t, i)->of[RF];
        if (__builtin_expect((rf < least) | (rf > most), 0) && rf >= floor && rf <= ceiling)
            least = MIN(least, rf), most = MAX(most, rf);
    }
    out[NT_RF_MIN] = MIN(least, out[NT_RF]), out[NT_RF_MAX] = MAX(most, out[NT_RF]);
}

static void end_window(nt_history *history, track *t, int32_t slot)
{
    state *s = &t->is;
    watch *w = &history->watches[slot + 1];
    double shortest = s->pri.kind == NT_JITTER ? s->pri.mean - s->pri.tolerance : s->pri.level[0];
    w->shortest = s->pri.kind ? (float)shortest : 0;
    /* Two beams that flash in turn change the PRI, or leave none, and have no one period. */
    s->changes += !s->pri.kind && s->fresh > LEAST_LINKS;
    if (s->changes >= RESTLESS_CHANGES)
        w->restless = !s->beam.period && !s->beam.rhythm && s->beam.flashes >= NT_FLASHES / 2, s->changes = 0;
    /* Two constant PRIs in a simple ratio make a stagger with a very short level. */
    w->restless |= s->pri.kind == NT_STAGGER && s->pri.levels > 4 && !s->windows && shortest < s->pri.mean / 2;
    s->stuck = s->advanced ? 0 : s->stuck + (s->fresh > 0);
    s->stride = (uint32_t)MIN((s->fresh + SAMPLE_AIM - 1) / SAMPLE_AIM, 1u << 30);
    s->fresh = s->sampled = 0, s->advanced = 0;
    if (s->stuck >= STUCK_WINDOWS)
        nt_history_clear(history, slot);
}

static void find_sweep(nt_history *history)
{
    float rhythms[NT_TOAS];
    int count = 0, flat = 0;
    for (int32_t slot = 0; slot < history->used && count < NT_TOAS; slot++) {
        const beam *b = &((const track *)(history->tracks + ((size_t)slot + 1) * TRACK_BYTES))->is.beam;
        if (history->written[slot + 1] && b->rhythm && !b->shaped)
            rhythms[count++] = (float)b->rhythm, flat += b->has_amp;
    }
    double sweep = nt_sweep(rhythms, count, 2 * flat > count ? TURN_SHARE : SWEEP_SHARE);
    history->sweep_age = sweep ? 0 : MIN(history->sweep_age + 1, SWEEP_WINDOWS);
    if (sweep || history->sweep_age == SWEEP_WINDOWS)
        history->sweep = sweep;
}

size_t nt_history_describe(nt_history *history, const int64_t *slots, size_t count, int last, double *measures,
                           int32_t *kinds, double *levels_us)
{
    size_t levels = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t slot = (int32_t)slots[i];
        track *t = nt_track(history, slot);
        double *out = measures + i * NT_MEASURES;
        const nt_pri *pri = &t->is.pri;
        measure(t, out);
        nt_follow_pri(t, out[NT_PD], slot, last);
        out[NT_PRI_US] = pri->kind ? pri->mean / 1e3 : NAN;
        kinds[2 * i] = pri->kind;
        kinds[2 * i + 1] = pri->kind == NT_STAGGER || pri->kind == NT_DWELL ? pri->levels : 0;
        for (int level = 0; level < kinds[2 * i + 1]; level++)
            levels_us[levels++] = pri->level[level] / 1e3;
        out[NT_SCAN_S] = nt_history_scan(history, slot);
        end_window(history, t, slot);
    }
    find_sweep(history);
    for (size_t i = 0; history->sweep && i < count; i++)
        measures[i * NT_MEASURES + NT_SCAN_S] = nt_history_scan(history, (int32_t)slots[i]);
    return levels;
}
