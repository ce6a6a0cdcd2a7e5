/* Splits loose pulses into clusters. It needs no scale: it cuts wherever one axis shows a valley or a peak, and stops
 * at pulses that take turns as one transmitter's do. Each axis is sorted once, and a cut keeps the order in its pieces.
 */
#include "track.h"

enum {
    TIME = AXES,
    MOST_DEPTH = 48,
    HALVINGS = 3, /* a featureless piece is halved this often, to bring out what no projection of the whole shows */
    MOST_CHANNELS = 32,  /* that get a gate each, */
    CHANNEL_PULSES = 16, /* if each has this many, so that none is likely to have been missed */
};

typedef struct {
    nt_tracker *tracker;
    const nt_pulses *p;
    float *value[AXES + 1];    /* by row, blurred by the analyzer's step */
    uint32_t *order[AXES + 1]; /* rows: each piece's, by that axis */
    uint32_t *piece, *spare;
    float *sorted;
    int axes, families;
    nt_cluster *clusters;
    uint32_t found;
} splitter;

typedef struct {
    uint32_t first, count;
    int depth, halvings;
    int family;
    unsigned open; /* a bit for each axis along which it was cut from something no sparser */
} piece;

static void sort_axis(splitter *s, int axis)
{
    for (uint32_t i = 0; i < s->p->count; i++)
        s->order[axis][i] = i, s->piece[i] = sortable(s->value[axis][i]);
    sort_keys(s->piece, s->order[axis], s->p->count, s->spare);
}

/* The piece's values in order. The circle of bearings is first opened at its widest gap. */
static const float *gather(splitter *s, int axis, uint32_t first, uint32_t count)
{
    uint32_t *rows = s->order[axis] + first, opening = 0;
    float *x = s->sorted, *value = s->value[axis];
    for (uint32_t i = 0; i < count; i++)
        x[i] = value[rows[i]];
    if (axis != BEARING || x[count - 1] - x[0] < 180)
        return x;
    float widest = x[0] + 360 - x[count - 1];
    for (uint32_t i = 1; i < count; i++)
        if (x[i] - x[i - 1] > widest)
            widest = x[i] - x[i - 1], opening = i;
    if (!opening)
        return x;
    for (uint32_t i = 0; i < opening; i++)
        value[rows[i]] += 360;
    memcpy(s->spare, rows, opening * sizeof *rows);
    memmove(rows, rows + opening, (count - opening) * sizeof *rows);
    memcpy(rows + count - opening, s->spare, opening * sizeof *rows);
    for (uint32_t i = 0; i < count; i++)
        x[i] = value[rows[i]];
    return x;
}

static uint8_t root_of(uint8_t *linked, uint32_t part)
{
    while (linked[part] != part)
        part = linked[part] = linked[linked[part]];
    return (uint8_t)part;
}

/* Whether the pieces take turns as one transmitter's channels do: promptly, and never too soon. */
static int one_train(splitter *s, uint32_t first, uint32_t count, uint32_t pieces)
{
    const nt_tuning *k = &s->tracker->tuning;
    uint32_t timed = count < NT_RHYTHM ? count : NT_RHYTHM;
    const uint32_t *rows = s->order[TIME] + first + count - timed;
    int64_t toa[NT_RHYTHM], pair[2][NT_RHYTHM];
    float pd[NT_RHYTHM], gaps[NT_RHYTHM];
    for (uint32_t i = 0; i < timed; i++) {
        toa[i] = s->p->toa[rows[i]], pd[i] = s->p->pd[rows[i]];
        toa[i] = i && toa[i] < toa[i - 1] ? toa[i - 1] : toa[i];
        gaps[i] = (float)(toa[i] - toa[i ? i - 1 : 0]);
    }
    nt_sort_gaps(gaps, (int)timed);
    /* Keys are nearly logarithms, so adding to one multiplies its gap. */
    uint32_t soon = sortable(gaps[timed / 2]) - sortable(1) + sortable(0.3f),
             late = sortable(gaps[timed / 2]) - sortable(1) + sortable(4);
    uint32_t whole_gap = sortable(gaps[timed / 2]) - sortable(1) + sortable(1.3f);
    uint32_t changes = 0, prompt = 0, clashes = 0, seen[MOST_CUTS + 1] = {0}, most_seen = 0, runner_up = 0;
    uint8_t linked[MOST_CUTS + 1];
    for (uint32_t part = 0; part < pieces; part++)
        linked[part] = (uint8_t)part;
    for (uint32_t i = 1; i < timed; i++) {
        uint32_t gap = sortable((float)(toa[i] - toa[i - 1])), changed = s->piece[rows[i]] != s->piece[rows[i - 1]];
        changes += changed, clashes += changed && gap < soon, prompt += changed && gap >= soon && gap <= late;
        seen[s->piece[rows[i]]]++;
        int is_stray = 0; /* a pulse that costs the train around it none of its own */
        for (uint32_t at = i > 1 ? i - 1 : 1; at <= i && at + 1 < timed; at++)
            is_stray |= s->piece[rows[at - 1]] == s->piece[rows[at + 1]] &&
                        sortable((float)(toa[at + 1] - toa[at - 1])) < whole_gap;
        if (changed && gap >= soon && gap <= late && !is_stray)
            linked[root_of(linked, s->piece[rows[i]])] = root_of(linked, s->piece[rows[i - 1]]);
    }
    uint32_t joined[MOST_CUTS + 1] = {0}, most_joined = 0;
    for (uint32_t part = 0; part < pieces; part++) {
        uint32_t size = joined[root_of(linked, part)] += seen[part];
        most_joined = size > most_joined ? size : most_joined;
    }
    if (most_joined + (uint32_t)k->least_pulses <= timed - timed / 32)
        return 0;
    /* Noise on other bearings could hide among the gaps that are not regular. */
    const uint32_t *bearings = s->order[BEARING] + first;
    int is_placed = s->axes > BEARING &&
                    s->value[BEARING][bearings[count - 1 - count / 16]] - s->value[BEARING][bearings[count / 16]] <
                        k->echo_bearing_deg;
    if (count < 2 * k->least_pulses || prompt < 2 || 5 * prompt < 2 * changes || 32 * clashes > changes ||
        nt_pause(toa, pd, timed, is_placed ? k->channel_share / 2 : k->channel_share) < k->one_train)
        return 0;
    /* Trains of nearly one PRI may have met earlier on. */
    clashes = changes = 0;
    for (const uint32_t *row = s->order[TIME] + first + 1; row <= rows; row++)
        if (s->piece[row[0]] != s->piece[row[-1]])
            changes++, clashes += sortable((float)(s->p->toa[row[0]] - s->p->toa[row[-1]])) < soon;
    if (32 * clashes > changes + 32)
        return 0;

    /* Separate trains of nearly one PRI keep clear of each other too. The two fullest pieces would show it. */
    for (uint32_t piece = 1; piece < pieces; piece++)
        most_seen = seen[piece] > seen[most_seen] ? piece : most_seen;
    runner_up = !most_seen;
    for (uint32_t piece = 1; piece < pieces; piece++)
        runner_up = piece != most_seen && seen[piece] > seen[runner_up] ? piece : runner_up;
    size_t taken[2] = {0, 0};
    for (uint32_t i = 0; i < timed; i++)
        for (int side = 0; side < 2; side++)
            if (s->piece[rows[i]] == (side ? runner_up : most_seen))
                pair[side][taken[side]++] = toa[i];
    if (8 * taken[1] < taken[0] || !taken[1])
        return pieces > MOST_CHANNELS;
    nt_kinship kin;
    nt_compare(pair[0], taken[0], pair[1], taken[1], 0, &kin);
    int is_even = sortable(gaps[timed / 2]) - sortable(gaps[timed / 8]) < (1 << 23) / 64;
    return !kin.glides && (is_even || s->axes > BEARING || !kin.locked) &&
           (pieces > 2 || most(kin.side[0].unbroken, kin.side[1].unbroken) < k->unbroken);
}

/* Moves the pulses that lie far from the piece's densest half (or, with channels, nearly all of it) to the end of its
 * order of time. Returns how many stay. */
static uint32_t trim(splitter *s, uint32_t first, uint32_t count, int has_channels)
{
    uint32_t *rows = s->order[TIME] + first, kept = 0, strays = 0;
    uint32_t half = has_channels ? count - 1 - count / 16 : count / 2 + 1;
    float times = s->tracker->tuning.stray_reach / (has_channels ? 3 : 1);
    for (uint32_t i = 0; i < count; i++)
        s->piece[rows[i]] = 0;
    for (int axis = 0; axis < s->axes; axis++) {
        const float *x = gather(s, axis, first, count);
        uint32_t start = 0;
        for (uint32_t i = 1; i + half < count; i++)
            start = x[i + half] - x[i] < x[start + half] - x[start] ? i : start;
        float middle = (x[start] + x[start + half]) / 2, reach = times * (x[start + half] - x[start]);
        for (uint32_t i = 0; i < count && reach > 0; i++)
            s->piece[s->order[axis][first + i]] |= fabsf(x[i] - middle) > reach;
    }
    for (uint32_t i = 0; i < count; i++)
        if (s->piece[rows[i]])
            s->spare[strays++] = rows[i];
        else
            rows[kept++] = rows[i];
    memcpy(rows + kept, s->spare, strays * sizeof *rows);
    return kept;
}

static void describe(splitter *s, uint32_t first, uint32_t count, int is_closed, nt_cluster *cluster)
{
    const nt_pulses *p = s->p;
    const uint32_t *rows = s->order[TIME] + first;
    const float *columns[AXES] = {p->rf, p->pd, p->doa};
    *cluster = (nt_cluster){.first = first, .count = count, .variance = {0, 0, UNKNOWN_BEARING}};
    for (int axis = 0; axis < s->axes; axis++) {
        const float *column = columns[axis];
        float middle = s->value[axis][rows[count / 2]], distinct[3];
        double sum = 0, squares = 0, known = 0;
        int32_t values = 0;
        for (uint32_t i = 0; i < count; i++) {
            float value = column[rows[i]], offset = axis == BEARING ? wrapped(value - middle) : value - middle;
            if (offset == offset) {
                known++, sum += offset, squares += (double)offset * offset;
                if (values < 3 && (values < 1 || value != distinct[0]) && (values < 2 || value != distinct[1]))
                    distinct[values++] = value;
            }
        }
        if (known > 1) {
            cluster->centre[axis] = middle + (float)(sum / known);
            cluster->variance[axis] = (float)fmin(fmax(squares - sum * sum / known, 0) / (known - 1), 1e30);
            cluster->values[axis] = values;
        }
    }
    enum { TIMED = 128 };
    int64_t toa[TIMED] = {0};
    float pd[TIMED] = {0};
    uint32_t timed = count < TIMED ? count : TIMED;
    for (uint32_t i = 0; i < timed; i++)
        toa[i] = p->toa[rows[count - timed + i]], pd[i] = p->pd[rows[count - timed + i]];
    /* A PD that stands apart from all else holds no noise, so its long gaps are only pulses that were missed. */
    const nt_tuning *k = &s->tracker->tuning;
    int is_apart = is_closed && cluster->variance[PD] < squared(k->widest_error_share[PD] * cluster->centre[PD]);
    cluster->pause = nt_pause(toa, pd, timed, k->train_share / (is_apart ? 3 : 1));
    /* A flash can fill the end of a cluster of noise, so a cluster that is wide in bearing must be regular earlier too.
     */
    for (uint32_t part = 0; part < 2 && count > TIMED && cluster->pause > k->one_train && cluster->values[BEARING] &&
                            cluster->variance[BEARING] > squared(k->widest_error[BEARING]);
         part++) {
        int64_t earlier[TIMED];
        for (uint32_t i = 0; i < TIMED; i++) {
            uint32_t row = rows[part * (count - TIMED) / 2 + i];
            earlier[i] = p->toa[row], pd[i] = p->pd[row];
        }
        cluster->pause = least(cluster->pause, nt_pause(earlier, pd, TIMED, k->train_share / (is_apart ? 3 : 1)));
    }
    int64_t longer[4 * NT_RHYTHM];
    uint32_t kept = count < 4 * NT_RHYTHM ? count : 4 * NT_RHYTHM;
    for (uint32_t i = 0; i < kept && kept > 2 * TIMED; i++)
        longer[i] = p->toa[rows[count - kept + i]];
    cluster->steadiness = kept > 2 * TIMED ? nt_steadiness(longer, kept) : 0;
    /* It began with the first three pulses that came as closely as its latest do. */
    int64_t closest = INT64_MAX;
    for (uint32_t i = 2; i < timed; i++)
        closest = toa[i] - toa[i - 2] < closest ? toa[i] - toa[i - 2] : closest;
    uint32_t opening = 0;
    while (opening + 3 < count &&
           (double)(p->toa[rows[opening + 2]] - p->toa[rows[opening]]) > 8 * (double)closest + 1e4)
        opening++;
    cluster->span_ns = (float)(p->toa[rows[count - 1]] - p->toa[rows[0]]);
    cluster->opening = (double)p->toa[rows[opening]];
}

static void split(splitter *s, piece whole);

/* Marks each pulse with the part that these cuts put it in. */
static void mark(splitter *s, piece whole, int axis, uint32_t *cuts, uint32_t found)
{
    cuts[found] = whole.count;
    for (uint32_t i = 0, part = 0; i < whole.count; i++)
        s->piece[s->order[axis][whole.first + i]] = part += i == cuts[part];
}

/* Parts from `closed` to before `closed_end` are denser than what lies on both sides of them along the axis. */
static void cut(splitter *s, piece whole, int axis, uint32_t *cuts, uint32_t found, uint32_t closed,
                uint32_t closed_end, int are_channels)
{
    mark(s, whole, axis, cuts, found);
    for (int other = 0; other <= TIME; other++)
        if (other != axis && (other < s->axes || other == TIME)) {
            uint32_t *rows = s->order[other] + whole.first, place[MOST_CUTS + 1];
            place[0] = 0;
            memcpy(place + 1, cuts, found * sizeof *cuts);
            for (uint32_t i = 0; i < whole.count; i++)
                s->spare[place[s->piece[rows[i]]]++] = rows[i];
            memcpy(rows, s->spare, whole.count * sizeof *rows);
        }
    for (uint32_t part = 0, start = 0; part <= found; start = cuts[part++]) {
        int is_closed = part >= closed && part < closed_end;
        unsigned open = !is_closed ? whole.open | 1u << axis : axis == TIME ? 0 : whole.open & ~(1u << axis);
        int family = are_channels || (axis == RF && whole.count > NT_RHYTHM) || 2 * (cuts[part] - start) > whole.count
                         ? whole.family
                         : 0;
        split(s, (piece){whole.first + start, cuts[part] - start, whole.depth + 1, whole.halvings, family, open});
    }
}

/* Whether a piece, strays apart, lies in one band, and on one bearing however coarsely that is measured. */
static int is_one_place(splitter *s, piece whole, int axis)
{
    const nt_tuning *k = &s->tracker->tuning;
    uint32_t from = whole.first + whole.count / 32, last = whole.first + whole.count - 1 - whole.count / 32;
    const uint32_t *rows = s->order[RF];
    for (uint32_t i = from; i + 3 <= last; i++)
        if (s->value[RF][rows[i + 3]] > k->band_ratio * s->value[RF][rows[i]])
            return 0;
    rows = s->order[BEARING];
    return axis != BEARING || s->value[BEARING][rows[last]] - s->value[BEARING][rows[from]] < k->echo_bearing_deg;
}

static void split(splitter *s, piece whole)
{
    const nt_tuning *k = &s->tracker->tuning;
    const uint32_t first = whole.first, count = whole.count, fewest = (uint32_t)k->least_pulses;
    const uint32_t scales[] = {64, 16, fewest - 1, 3};
    uint32_t cuts[MOST_CUTS + 1], peak_cuts[3], peak_found = 0, peak = 0;
    int peak_axis = 0, is_one = 0;
    if (count < fewest)
        return;
    /* RF last, since cutting there first would dice the agile emitters. */
    for (int axis = s->axes - 1; axis >= RF && whole.depth < MOST_DEPTH; axis--) {
        const float *x = gather(s, axis, first, count);
        uint32_t found = 0;
        for (int scale = 0; scale < (count < 16 * fewest ? 4 : 3) && !found; scale++)
            found = valleys(k, (float *)s->spare, x, count, scales[scale], cuts);
        if (found) {
            mark(s, whole, axis, cuts, found);
            if (!one_train(s, first, count, found + 1) || !is_one_place(s, whole, axis)) {
                unsigned ends = whole.open >> axis & 1;
                cut(s, whole, axis, cuts, found, ends, found + 1 - ends, 0);
                return;
            }
            is_one = found >= MOST_CHANNELS || axis == BEARING;
            for (uint32_t part = 0; part <= found; part++) {
                uint32_t size = cuts[part] - (part ? cuts[part - 1] : 0);
                const float *own = x + cuts[part] - size;
                float widest = k->widest_error[axis] + k->widest_error_share[axis] * own[0];
                is_one |= axis == RF && size >= fewest && own[size - 1 - size / 4] - own[size / 4] > 2 * widest;
                is_one |= size < CHANNEL_PULSES && (size >= 3 || count < 2 * CHANNEL_PULSES * found);
            }
            if (!is_one) {
                whole.family = whole.family ? whole.family : ++s->families;
                cut(s, whole, axis, cuts, found, 0, found + 1, 1);
                return;
            }
        }
        for (int scale = 1; scale < 3 && !found && !peak_found; scale++)
            peak_found = shoulders(k, (float *)s->spare, x, count, scales[scale], peak_cuts, &peak), peak_axis = axis;
    }
    if (peak_found) {
        cut(s, whole, peak_axis, peak_cuts, peak_found, peak, peak + 1, 0);
        return;
    }

    nt_cluster *cluster = s->clusters + s->found;
    describe(s, first, count, !whole.open, cluster);
    v4 widest = V(k->widest_error) + V(k->widest_error_share) * V(cluster->centre);
    i4 wide = V(cluster->variance) > widest * widest;
    int axis = s->axes > BEARING && wide[BEARING] ? BEARING : RF;
    int is_coarse = cluster->values[RF] < 3 && cluster->values[PD] < 3;
    if ((wide[axis] || is_coarse) && whole.depth < MOST_DEPTH &&
        most(cluster->pause, cluster->steadiness) < k->one_train) {
        /* Noise, it seems. A flash in it stands out in time, the more so in a part of it. */
        const float *x = gather(s, TIME, first, count);
        uint32_t found = shoulders(k, (float *)s->spare, x, count, fewest - 1, cuts, &peak);
        if (found) {
            cut(s, whole, TIME, cuts, found, peak, peak + 1, 0);
            return;
        }
        if (whole.halvings && !is_coarse && count >= 8 * fewest) {
            x = gather(s, axis, first, count);
            cuts[0] = count / 2;
            for (uint32_t i = count * 3 / 8; i < count * 5 / 8; i++)
                cuts[0] = x[i + 3] - x[i - 3] > x[cuts[0] + 3] - x[cuts[0] - 3] ? i : cuts[0];
            whole.halvings--;
            cut(s, whole, axis, cuts, 1, 0, 0, 0);
            return;
        }
    }
    uint32_t kept = trim(s, first, count, is_one);
    if (kept < count && kept >= fewest)
        describe(s, first, kept, !whole.open, cluster);
    cluster->family = whole.family;
    cluster->open = (whole.open & ~(1u << TIME)) != 0;
    s->found += kept >= fewest && (!cluster->open || most(cluster->pause, cluster->steadiness) >= k->one_train);
}

uint32_t nt_find_clusters(nt_tracker *tracker, const nt_pulses *loose, uint32_t *members, uint32_t *scratch,
                          nt_cluster *clusters)
{
    size_t count = loose->count, with_bearing = 0;
    splitter s = {.tracker = tracker, .p = loose, .clusters = clusters};
    for (int axis = 0; axis < AXES; axis++)
        s.value[axis] = (float *)scratch + (size_t)axis * count,
        s.order[axis] = scratch + (size_t)(AXES + axis) * count;
    s.piece = scratch + 6 * count, s.sorted = (float *)scratch + 7 * count, s.spare = scratch + 8 * count;
    s.order[TIME] = members, s.value[TIME] = (float *)scratch + 10 * count;
    for (uint32_t i = 0; i < count; i++)
        members[i] = i, with_bearing += loose->doa[i] == loose->doa[i];
    s.axes = 2 * with_bearing > count ? AXES : BEARING;
    const float *step = tracker->errors.step;
    for (uint32_t i = 0; i < count; i++) {
        float blur[AXES];
        for (uint32_t axis = 0; axis < AXES; axis++) {
            uint32_t lot = (AXES * i + axis + 1) * 0x9E3779B9u;
            lot = (lot ^ lot >> 15) * 0x85EBCA6Bu;
            blur[axis] = (float)((lot ^ lot >> 13) >> 8) / (1 << 24);
        }
        s.value[TIME][i] = most((float)(loose->toa[i] - loose->toa[count - 1]), i ? s.value[TIME][i - 1] : -INFINITY);
        s.value[RF][i] = loose->rf[i] + step[RF] * blur[RF];
        s.value[PD][i] = loose->pd[i] + step[PD] * blur[PD];
        s.value[BEARING][i] = loose->doa[i] == loose->doa[i] ? wrapped(loose->doa[i] + step[BEARING] * blur[BEARING])
                                                             : 360 * blur[BEARING] - 180;
    }
    for (int axis = 0; axis < s.axes; axis++)
        sort_axis(&s, axis);
    split(&s, (piece){0, (uint32_t)count, 0, HALVINGS, 0, 0});
    return s.found;
}
