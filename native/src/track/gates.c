/* Association: which modes' gates hold each pulse, and which of those it goes to.
 *
 * Pulses go a tile at a time through passes of which none branches on a pulse: list their candidates from the grid,
 * gate those, and part the pulses that one gate holds from those that several contest. */
#include "track.h"

enum { TILE = 256 };

typedef uint16_t copied __attribute__((vector_size(2 * NT_COPIED), aligned(2), may_alias));

typedef struct {
    const uint32_t *row;
    v4 pulse[TILE];
    int32_t tick[AXES][TILE];
    uint8_t level[TILE];
    uint32_t count;
} tile;

static void lay_out(const nt_grid *grid, tile *restrict t, const float *restrict rf, const float *restrict pd,
                    const float *restrict bearing)
{
    const nt_ruler rf_ruler = grid->ruler[RF], pd_ruler = grid->ruler[PD];
    float *restrict pulse = (float *)t->pulse;
    for (size_t i = 0, count = t->count; i < count; i++) {
        t->tick[RF][i] = tick_of(rf_ruler, rf[i]), t->tick[PD][i] = tick_of(pd_ruler, pd[i]);
        t->tick[BEARING][i] = bearing_tick(bearing[i]);
        pulse[4 * i] = rf[i], pulse[4 * i + 1] = pd[i], pulse[4 * i + 2] = bearing[i], pulse[4 * i + 3] = 0;
    }
}

static void load_tile(const nt_grid *grid, tile *t, const nt_pulses *p, const nt_verdicts *v, const uint32_t *rows,
                      size_t left)
{
    float rf[TILE], pd[TILE], bearing[TILE];
    t->row = rows, t->count = (uint32_t)(left < TILE ? left : TILE);
    for (size_t i = 0, count = t->count; i < count; i++)
        rf[i] = p->rf[rows[i]], pd[i] = p->pd[rows[i]], bearing[i] = v->bearing[rows[i]],
        t->level[i] = v->level[rows[i]];
    lay_out(grid, t, rf, pd, bearing);
}

/* Pairs the tile's pulses from `*next` on with their candidates, for as long as there is room. */
static size_t list_pairs(nt_tracker *tracker, const tile *t, uint32_t *next)
{
    const nt_grid *grid = &tracker->grid;
    uint16_t *restrict of_pulse = tracker->pairs.pulse + 1, *restrict of_mode = tracker->pairs.mode;
    size_t pairs = 0, i = *next;
    for (; i < t->count && pairs < NT_PAIRS / 2; i++) {
        const uint32_t *cell = grid->start + grid->place[RF][t->tick[RF][i]] + grid->place[PD][t->tick[PD][i]] +
                               grid->place[BEARING][t->tick[BEARING][i]];
        size_t first = cell[0], count = cell[1] - first, done = 0;
        do {
            *(copied *)(of_mode + pairs + done) = *(const copied *)(grid->entries + first + done);
            *(copied *)(of_pulse + pairs + done) = (copied){0} + (uint16_t)i;
        } while (__builtin_expect((done += NT_COPIED) < count, 0));
        pairs += count;
    }
    *next = (uint32_t)i, tracker->grid.pairs += pairs;
    return pairs;
}

/* Keeps the pairs whose pulse lies in the mode's gate, each with its distance. */
static size_t gate_pairs(nt_tracker *tracker, const tile *t, size_t pairs)
{
    uint16_t *restrict of_pulse = tracker->pairs.pulse + 1, *restrict of_mode = tracker->pairs.mode;
    float *restrict far = tracker->pairs.far;
    const nt_mode *modes = tracker->modes;
    memset(of_pulse + pairs, 0, 4 * sizeof *of_pulse), memset(of_mode + pairs, 0, 4 * sizeof *of_mode);
    for (size_t n = 0; n < pairs; n += 4) {
        v4 terms[4], barred;
        for (size_t lane = 0; lane < 4; lane++) {
            const nt_mode *mode = modes + of_mode[n + lane];
            size_t i = of_pulse[n + lane];
            terms[lane] =
                distances(offset_from(t->pulse[i], mode->centre), mode, V(tracker->errors.variance[t->level[i]]));
            barred[lane] = mode->gate;
        }
        v4 sum = sums_of(terms);
        V(far + n) = pick(sum < barred, sum, (v4){0} - 1);
    }
    size_t kept = 0;
    for (size_t n = 0; n < pairs; n++) {
        float own = far[n];
        of_pulse[kept] = of_pulse[n], of_mode[kept] = of_mode[n], far[kept] = own;
        kept += bits_of(own) >= 0;
    }
    return kept;
}

/* Each pulse goes to a mode that holds it. Where several do, they are entered as its rivals. */
static void place_pairs(nt_tracker *tracker, const tile *t, size_t held, uint16_t *restrict mode_of)
{
    uint16_t *of_pulse = tracker->pairs.pulse + 1, *of_mode = tracker->pairs.mode, *rivals = tracker->pairs.rivals;
    nt_mode *modes = tracker->modes;
    size_t contested = 0;
    of_pulse[-1] = of_pulse[held] = TILE;
    for (ptrdiff_t n = 0; n < (ptrdiff_t)held; n++) {
        uint32_t i = of_pulse[n], is_alone = (i != of_pulse[n - 1]) & (i != of_pulse[n + 1]);
        modes[mode_of[t->row[i]] = of_mode[n]].count += is_alone;
        rivals[contested] = (uint16_t)n, contested += !is_alone;
    }
    nt_contests *contests = &tracker->contests;
    uint32_t count = contests->count, entered = contests->entered, latest = TILE;
    for (size_t r = 0; r < contested; r++, entered++) {
        uint32_t n = rivals[r], i = of_pulse[n];
        contests->first[count] = entered, count += i != latest, latest = i;
        contests->rivals[entered] =
            (nt_rival){t->row[i], of_mode[n],
                       cost_of(modes + of_mode[n], tracker->pairs.far[n], V(tracker->errors.variance[t->level[i]]),
                               t->tick[BEARING][i] < NT_BEARING_TICKS)};
    }
    contests->count = count, contests->entered = entered;
}

void associate(nt_tracker *tracker, const nt_pulses *pulses, const nt_verdicts *verdicts, size_t count)
{
    tile t;
    for (size_t first = 0; first < count; first += TILE) {
        load_tile(&tracker->grid, &t, pulses, verdicts, tracker->rows + first, count - first);
        for (uint32_t next = 0; next < t.count;) {
            place_pairs(tracker, &t, gate_pairs(tracker, &t, list_pairs(tracker, &t, &next)), verdicts->mode);
            if (tracker->contests.count >= NT_CHUNK || tracker->contests.entered >= NT_PAIRS)
                settle(tracker, verdicts->mode);
        }
    }
    settle(tracker, verdicts->mode);
}

void nt_measure_clutter(nt_tracker *tracker, const nt_pulses *loose, float seconds)
{
    nt_mode *modes = tracker->modes;
    const uint16_t *of_pulse = tracker->pairs.pulse + 1, *of_mode = tracker->pairs.mode;
    tile t;
    tracker->grid.weakest = weakest_level(tracker, loose);
    list_gates(tracker, loose->count, 2, -INFINITY);
    tracker->grid.life = 0;
    for (int32_t m = 0; m < tracker->mode_count; m++)
        modes[m].clutter = 0;
    for (size_t first = 0; first < loose->count; first += TILE) {
        t.count = (uint32_t)(loose->count - first < TILE ? loose->count - first : TILE);
        lay_out(&tracker->grid, &t, loose->rf + first, loose->pd + first, loose->doa + first);
        note_levels(tracker, loose->amp + first, t.level, t.count);
        for (uint32_t next = 0; next < t.count;)
            for (size_t n = 0, pairs = list_pairs(tracker, &t, &next); n < pairs; n++) {
                nt_mode *mode = modes + of_mode[n];
                size_t i = of_pulse[n];
                /* A gate of twice the size has eight times the volume, or four without bearings. */
                float worth = 1 / ((t.tick[BEARING][i] < NT_BEARING_TICKS ? 7 : 3) * seconds);
                float far =
                    distance(offset_from(t.pulse[i], mode->centre) / 2, mode, V(tracker->errors.variance[t.level[i]]));
                mode->clutter += worth * (float)(far < tracker->tuning.gate);
            }
    }
    for (int32_t track = 0; track < tracker->track_count; track++)
        tracker->headings[track].clutter = 0;
    for (int32_t m = 0; m < tracker->mode_count; m++)
        if (modes[m].track >= 0)
            tracker->headings[modes[m].track].clutter += modes[m].clutter;
}
