/* The grid: which modes' gates may hold a pulse, by cells of RF, PD and bearing.
 *
 * Each axis is cut into equal ticks, and runs of ticks make its buckets. The runs end at the edges of gates, so the
 * cells are small where gates are many. A grid lists each gate with room to spare, and serves until one outgrows it. */
#include "track.h"

enum {
    BUCKETS_A_GATE = 3, /* along an axis, for a gate of the mean width: finer ones part few more gates */
    TOLERATED = 256,    /* modes, for each that may have outgrown its room, and so lose a few pulses at its edge */
    REPAID = 16,        /* pulses for each cell and entry, after which a grid is made anew for gates that have shrunk */
};

/* Half the size of a gate, on each axis. */
static v4 reach_of(const nt_tracker *tracker, const nt_mode *mode, v4 error)
{
    error = lesser(error, tracker->grid.growth * V(mode->typical));
    return V(mode->flat) + root(most(mode->gate, tracker->tuning.gate) * (error + V(mode->slack)));
}

static int is_listed(const nt_mode *mode, double founded_since)
{
    return mode->track >= 0 && mode->founded_at >= founded_since;
}

/* The greatest errors that a pulse can have, down to this level. */
static v4 worst_error(const nt_tracker *tracker, int weakest)
{
    v4 worst = V(tracker->errors.variance[NT_LEVELS]);
    for (int level = 0; level <= weakest; level++)
        worst = greater(V(tracker->errors.variance[level]), worst);
    return worst;
}

static void lay_ticks(nt_tracker *tracker, int32_t ticks, double founded_since)
{
    v4 low = {INFINITY, INFINITY}, high = {0};
    for (int32_t m = 0; m < tracker->mode_count; m++)
        if (is_listed(tracker->modes + m, founded_since)) {
            const nt_room *room = tracker->grid.rooms + m;
            low = lesser(greater(V(room->centre) - V(room->reach), V(room->centre) / 4), low);
            high = greater(V(room->centre) + V(room->reach), high);
        }
    for (int axis = RF; axis <= PD; axis++) {
        int32_t first = bits_of(least(low[axis], high[axis])) & INT32_MAX;
        float scale = (float)(ticks - 3) / most((float)(bits_of(high[axis]) - first), 1);
        tracker->grid.ruler[axis] = (nt_ruler){first, scale, (float)(ticks - 1)};
    }
}

/* The ticks of a gate's two edges. The later bearing may be up to a turn on. */
static void note_ticks(const nt_grid *grid, nt_box *box)
{
    const nt_room *room = grid->rooms + box->mode;
    v4 low = V(room->centre) - V(room->reach), high = V(room->centre) + V(room->reach);
    for (int axis = RF; axis <= PD; axis++) {
        box->first[axis] = (uint16_t)tick_of(grid->ruler[axis], most(low[axis], 0));
        box->last[axis] = (uint16_t)tick_of(grid->ruler[axis], high[axis]);
    }
    int is_all = !(room->reach[BEARING] < 150);
    int32_t first = is_all ? 0 : bearing_tick(low[BEARING] - 1), last = bearing_tick(high[BEARING] + 1);
    box->first[BEARING] = (uint16_t)first;
    box->last[BEARING] = (uint16_t)(is_all ? NT_BEARING_TICKS - 1 : last + (last < first) * NT_BEARING_TICKS);
}

/* Gives each tick the number of gates' edges up to it. Returns the buckets that would part the gates well. */
static float rank_ticks(nt_grid *grid, int axis, int32_t ticks, uint32_t gates)
{
    uint32_t *rank = grid->place[axis], widths = 0;
    const nt_box *end = grid->boxes + gates;
    memset(rank, 0, ((size_t)ticks + 1) * sizeof *rank);
    for (const nt_box *box = grid->boxes; box < end; box++)
        rank[box->first[axis]] = rank[(box->last[axis] + 1) & (ticks - 1)] = 1;
    for (int32_t tick = 0, sum = -(int32_t)rank[0]; tick < ticks; tick++)
        rank[tick] = (uint32_t)(sum += (int32_t)rank[tick]);
    uint32_t ranks = rank[ticks - 1] + 1;
    for (const nt_box *box = grid->boxes; box < end; box++)
        widths += rank[box->last[axis] & (ticks - 1)] + (box->last[axis] >= ticks) * ranks - rank[box->first[axis]] + 1;
    return least((float)ranks, BUCKETS_A_GATE * (float)ranks * (float)gates / most((float)widths, 1));
}

/* Turns ranks into buckets, `stride` cells apart. */
static void join_ranks(nt_grid *grid, int axis, int32_t ticks, uint32_t buckets, uint32_t stride, uint32_t gates)
{
    uint32_t *place = grid->place[axis], ranks = place[ticks - 1] + 1;
    uint32_t share = buckets == ranks ? 1 << 16 : (buckets << 16) / ranks;
    for (nt_box *box = grid->boxes; box < grid->boxes + gates; box++) {
        uint32_t first = place[box->first[axis]] * share >> 16;
        uint32_t last = (place[box->last[axis] & (ticks - 1)] * share >> 16) + (box->last[axis] >= ticks) * buckets;
        box->first[axis] = (uint16_t)first,
        box->last[axis] = (uint16_t)(last < first + buckets ? last : first + buckets - 1);
    }
    for (int32_t tick = 0; tick < ticks; tick++)
        place[tick] = (place[tick] * share >> 16) * stride;
}

/* Beyond the planes of bearing is one for the pulses that have none, and every gate is in it. */
static inline void enter_gates(nt_grid *grid, const uint32_t *buckets, uint32_t gates, int is_counting)
{
    uint32_t planes = buckets[BEARING];
    for (const nt_box *box = grid->boxes; box < grid->boxes + gates; box++)
        for (uint32_t turn = box->first[BEARING]; turn <= box->last[BEARING] + (planes > 1 ? 1u : 0u); turn++) {
            uint32_t plane = turn > box->last[BEARING] ? planes : turn - (turn >= planes) * planes;
            for (uint32_t pd = box->first[PD]; pd <= box->last[PD]; pd++) {
                uint32_t *row = grid->start + (plane * buckets[PD] + pd) * buckets[RF];
                for (uint32_t rf = box->first[RF], last = box->last[RF]; rf <= last; rf++)
                    if (is_counting)
                        row[rf + 2]++;
                    else
                        grid->entries[row[rf + 1]++] = box->mode;
            }
        }
}

/* False if it would take more than `most_entries`. */
static int fill_grid(nt_tracker *tracker, size_t most_cells, size_t most_entries, double founded_since)
{
    nt_grid *grid = &tracker->grid;
    int32_t ticks[AXES] = {64, 0, NT_BEARING_TICKS};
    while (ticks[RF] < NT_TICKS && (size_t)ticks[RF] < most_cells)
        ticks[RF] *= 2;
    ticks[PD] = ticks[RF];
    lay_ticks(tracker, ticks[RF], founded_since);
    uint32_t gates = 0, buckets[AXES], cells = 1;
    for (int32_t m = 0; m < tracker->mode_count; m++)
        if (is_listed(tracker->modes + m, founded_since)) {
            grid->boxes[gates].mode = (uint16_t)m;
            note_ticks(grid, grid->boxes + gates++);
        }
    grid->gates = gates;
    float wanted[AXES];
    for (int axis = 0; axis < AXES; axis++)
        wanted[axis] = most(rank_ticks(grid, axis, ticks[axis], gates), 1);
    while (wanted[RF] * wanted[PD] * (wanted[BEARING] + 1) > (float)most_cells)
        for (int axis = 0; axis < AXES; axis++)
            wanted[axis] = most(0.9f * wanted[axis], 1);
    for (int axis = 0; axis < AXES; cells *= buckets[axis++])
        join_ranks(grid, axis, ticks[axis], buckets[axis] = (uint32_t)wanted[axis], cells, gates);
    uint32_t has_planes = buckets[BEARING] > 1;
    grid->place[BEARING][NT_BEARING_TICKS] = has_planes * cells;
    cells += has_planes * buckets[RF] * buckets[PD];

    size_t entries = 0;
    for (const nt_box *box = grid->boxes; box < grid->boxes + gates; box++)
        entries += (size_t)(box->last[RF] - box->first[RF] + 1) * (size_t)(box->last[PD] - box->first[PD] + 1) *
                   ((size_t)(box->last[BEARING] - box->first[BEARING] + 1) + has_planes);
    if (entries > most_entries)
        return 0;
    memset(grid->start, 0, (cells + 2) * sizeof *grid->start);
    enter_gates(grid, buckets, gates, 1);
    for (uint32_t cell = 2, sum = 0; cell < cells + 2; cell++)
        grid->start[cell] = sum += grid->start[cell];
    enter_gates(grid, buckets, gates, 0);
    for (uint32_t cell = 0; cell < cells; cell++) {
        uint32_t first = grid->start[cell], count = grid->start[cell + 1] - first;
        grid->sole[cell] = (uint16_t)((grid->entries[first] + FIRST_CORE) * (count == 1) + NO_GATE * !count);
    }
    grid->life = REPAID * (int64_t)(cells + entries + (size_t)ticks[RF]);
    return 1;
}

void list_gates(nt_tracker *tracker, size_t pulses, float stretch, double founded_since)
{
    v4 error = worst_error(tracker, tracker->grid.weakest);
    float side = 1; /* its cube is the volume */
    while (side * side * side * (float)(tracker->mode_count + 1) < tracker->tuning.crowd)
        side *= 1.1f;
    tracker->grid.growth = most(side * side / (1 + tracker->grid.thrift), tracker->tuning.least_growth),
    tracker->grid.laid_for = pulses;
    for (nt_mode *mode = tracker->modes; mode < tracker->modes + tracker->mode_count; mode++) {
        nt_room *room = tracker->grid.rooms + (mode - tracker->modes);
        V(room->centre) = V(mode->centre);
        V(room->reach) = stretch * reach_of(tracker, mode, error);
    }
    /* A grid is no larger than its pulses can repay. The smallest has one cell, and so an entry for each gate. */
    size_t cells = pulses / 2 < NT_GRID_CELLS ? pulses / 2 : NT_GRID_CELLS;
    size_t entries = pulses + 8 * (size_t)tracker->mode_count;
    entries = entries < NT_GRID_ENTRIES - NT_COPIED ? entries : NT_GRID_ENTRIES - NT_COPIED;
    while (!fill_grid(tracker, cells < 2 ? 2 : cells, entries, founded_since))
        cells /= 3;
}

void note_pairs(nt_tracker *tracker)
{
    nt_grid *grid = &tracker->grid;
    float allowed = tracker->tuning.pairs_a_second * tracker->tuning.step_s;
    if ((float)grid->pairs > allowed && grid->growth > tracker->tuning.least_growth)
        grid->thrift = 2 * grid->thrift + 1, grid->life = 0;
    else if ((float)grid->pairs < allowed / 2)
        grid->thrift *= 0.95f;
}

int are_gates_listed(const nt_tracker *tracker)
{
    v4 error = worst_error(tracker, tracker->grid.weakest);
    int32_t outgrown = 0;
    for (const nt_mode *mode = tracker->modes; mode < tracker->modes + tracker->mode_count; mode++)
        if (mode->track >= 0) {
            const nt_room *room = tracker->grid.rooms + (mode - tracker->modes);
            v4 reach = magnitude(offset_from(V(mode->centre), room->centre)) + reach_of(tracker, mode, error);
            i4 beyond = lesser(reach, (v4){INFINITY, INFINITY, 150, 0}) > V(room->reach);
            outgrown -= beyond[RF] | beyond[PD] | beyond[BEARING];
        }
    const nt_grid *grid = &tracker->grid;
    return grid->life > 0 && grid->pulses <= 4 * grid->laid_for && outgrown <= tracker->mode_count / TOLERATED;
}

/* A core holds for the levels from a little above its mode's latest peak downwards. */
void shape_cores(nt_tracker *tracker)
{
    const nt_tuning *k = &tracker->tuning;
    const v4 endless = {INFINITY, INFINITY, INFINITY, INFINITY};
    nt_core *cores = tracker->grid.cores;
    v4 finest[NT_LEVELS + 1]; /* of the errors at this level or a weaker one */
    for (int level = NT_LEVELS; level >= 0; level--) {
        v4 own = V(tracker->errors.variance[level]);
        finest[level] = level < NT_LEVELS - 1 ? lesser(own, finest[level + 1]) : own;
    }
    V(cores[SEVERAL_GATES].low) = V(cores[SEVERAL_GATES].high) = V(cores[NO_GATE].high) = endless;
    V(cores[NO_GATE].low) = -endless;
    for (int32_t m = 0; m < tracker->mode_count; m++) {
        const nt_mode *mode = tracker->modes + m;
        nt_core *core = cores + FIRST_CORE + m;
        int level = level_of(tracker, mode->peak_db + k->level_step_db / 2);
        v4 half = V(mode->flat) + root(0.33f * most(mode->gate, 0) * (finest[level] + V(mode->slack))),
           centre = V(mode->centre);
        centre[BEARING] = wrapped(centre[BEARING]);
        V(core->low) = centre - half, V(core->high) = centre + half;
        core->low[AXES] = mode->gate > 0 ? (float)level : INFINITY;
        core->high[AXES] = level < NT_LEVELS ? NT_LEVELS - 1 : NT_LEVELS;
        tracker->grid.counts[FIRST_CORE + m] = 0;
    }
}
