/* Each mode's centre and spread, and the analyzer's errors, learned from the pulses that the modes are given. */
#include "track.h"

enum { PRIOR_PULSES = 6 }; /* what a neighbouring level's error counts for */

/* No variance is smaller than rounding to the analyzer's step, or to a float, would make it. */
static v4 finest(const nt_tracker *tracker) { return V(tracker->errors.step) * V(tracker->errors.step) / 12 + 1e-8f; }

/* A level with few pulses borrows from the next one towards the best known, and is taken to be worse if it is weaker.
 */
void tabulate_errors(nt_tracker *tracker)
{
    nt_errors *e = &tracker->errors;
    const nt_tuning *k = &tracker->tuning;
    v4 floor = finest(tracker);
    for (int axis = 0; axis < AXES; axis++) {
        int anchor = NT_LEVELS / 2;
        for (int level = 0; level < NT_LEVELS; level++)
            anchor = e->seen[level][axis] > e->seen[anchor][axis] ? level : anchor;
        float start = e->seen[anchor][axis] > 0 ? e->mean[anchor][axis] : e->first[axis];
        for (int way = -1; way <= 1; way += 2) {
            float prior = start, known = start;
            for (int level = anchor; level >= 0 && level <= NT_LEVELS; level += way) {
                float seen = e->seen[level][axis];
                prior = level == NT_LEVELS ? start : prior;
                prior = (seen * e->mean[level][axis] + PRIOR_PULSES * prior) / (seen + PRIOR_PULSES);
                e->variance[level][axis] = most(least(prior, k->worst_error * most(start, floor[axis])), floor[axis]);
                known = seen > PRIOR_PULSES ? prior : known;
                prior = way > 0 ? least(prior * k->weak_growth, known * k->most_growth) : prior;
            }
        }
    }
    for (int level = 0; level <= NT_LEVELS; level++)
        e->variance[level][AXES] = 1;
}

void note_levels(const nt_tracker *tracker, const float *restrict amp, uint8_t *restrict level, size_t count)
{
    const float top = tracker->errors.top_db, step = tracker->tuning.level_step_db;
    for (size_t i = 0; i < count; i++)
        level[i] = (uint8_t)level_below(top, step, amp[i]);
}

int weakest_level(const nt_tracker *tracker, const nt_pulses *pulses)
{
    v4 weakest[2] = {{INFINITY, INFINITY, INFINITY, INFINITY}, {INFINITY, INFINITY, INFINITY, INFINITY}};
    size_t i = 0;
    for (; i + 8 <= pulses->count; i += 8)
        for (int half = 0; half < 2; half++)
            weakest[half] = lesser(V(pulses->amp + i + 4 * half), weakest[half]);
    v4 both = lesser(weakest[0], weakest[1]);
    float amp = least(least(both[0], both[1]), least(both[2], both[3]));
    for (; i < pulses->count; i++)
        amp = least(pulses->amp[i], amp);
    return level_of(tracker, most(amp, -1e9f));
}

/* Excess spread of the order of the analyzer's error is Gaussian. Beyond that it is mostly a flat top. */
void shape_gate(nt_tracker *tracker, nt_mode *mode)
{
    const nt_motion *bearing = &tracker->headings[mode->track].bearing;
    v4 excess = positive(V(mode->excess));
    v4 flat = positive(excess - V(mode->typical)) * (1 - tracker->tuning.soft_edge);
    mode->centre[BEARING] = bearing->value;
    mode->doubt[BEARING] = bearing->variance + tracker->turn.variance + squared(tracker->tuning.bearing_floor_deg);
    V(mode->slack) = excess - flat + V(mode->doubt) + V(mode->centre) * V(mode->centre) * 1e-13f;
    V(mode->flat) = root(flat * (v4){3, 3, 3, 0});
    nt_outlines *outlines = &tracker->outlines;
    ptrdiff_t m = mode - tracker->modes;
    outlines->track[m] = mode->track;
    for (int side = 0, axis = RF; side < 2; side++, axis = BEARING)
        outlines->centre[side][m] = mode->centre[axis], outlines->flat[side][m] = mode->flat[axis],
        outlines->slack[side][m] = mode->slack[axis];
}

/* On the axes that are `taught`. */
static void learn_error(nt_tracker *tracker, int level, i4 taught, v4 square)
{
    nt_errors *e = &tracker->errors;
    v4 seen = lesser(V(e->seen[level]) + 1, (v4){0} + tracker->tuning.error_memory), mean = V(e->mean[level]);
    square = lesser(square, tracker->tuning.outlier * V(e->variance[level]));
    V(e->mean[level]) = pick(taught, mean + (square - mean) / seen, mean);
    V(e->seen[level]) = pick(taught, seen, V(e->seen[level]));
}

/* On which axes its spread may be the analyzer's. Patches of a crowd, cut apart by chance, spread as far as their gates
 * let them, and would widen every gate without end. */
static i4 is_narrow(const nt_tuning *k, const nt_mode *mode)
{
    v4 widest = (V(k->widest_error) + V(k->widest_error_share) * V(mode->centre)) * V(k->widest_taught);
    return (V(mode->excess) < k->narrow_excess * V(mode->typical)) &
           (V(mode->typical) + V(mode->excess) < widest * widest);
}

void learn_modes(nt_tracker *tracker, const nt_pulses *p, const nt_verdicts *v, uint32_t hits)
{
    const nt_tuning *k = &tracker->tuning;
    nt_mode *modes = tracker->modes, *end = modes + tracker->mode_count;
    for (nt_mode *mode = modes; mode < end; mode++)
        if (mode->trusted > 0 && mode->hits > 0) {
            nt_heading *heading = tracker->headings + mode->track;
            heading->weight += mode->weight[BEARING], heading->sum += mode->sum[BEARING];
            for (int axis = RF; axis <= PD; axis++) {
                float offset = mode->sum[axis] / mode->weight[axis];
                float total = most(mode->doubt[axis] + 1 / mode->weight[axis], offset * offset / k->outlier);
                float gain = mode->doubt[axis] / total, *wander = tracker->errors.wander + axis;
                if (!(mode->flat[axis] > 0) && mode->hits >= k->least_plot)
                    *wander = least(
                        most((1 + *wander) * (1 + k->wander_gain * gain * (offset * offset / total - 1.5f)) - 1, 0),
                        1e6f);
                mode->centre[axis] += gain * offset;
                mode->doubt[axis] *= 1 - gain;
            }
            heading->rf = mode->centre[RF], heading->rf_doubt = mode->flat[RF] > 0 ? 0 : mode->doubt[RF];
        }
    /* A transmitter's idle modes drift with the one that is heard. */
    for (nt_mode *mode = modes; mode < end; mode++)
        if (mode->track >= 0 && mode->trusted <= 0 && !(mode->flat[RF] > 0)) {
            const nt_heading *heading = tracker->headings + mode->track;
            if (heading->rf_doubt > 0 && heading->heard_at - mode->heard_at > k->flash_s &&
                squared(heading->rf - mode->centre[RF]) < k->outlier * (heading->rf_doubt + mode->doubt[RF]))
                mode->centre[RF] = heading->rf, mode->doubt[RF] = least(mode->doubt[RF], 2 * heading->rf_doubt);
        }
    correct_bearings(tracker);

    for (uint32_t h = 0; h < hits; h++) {
        uint32_t i = tracker->hits[h];
        if (v->mode[i] == NT_NO_MODE || modes[v->mode[i]].trusted <= 0)
            continue;
        nt_mode *mode = modes + v->mode[i];
        const nt_heading *heading = tracker->headings + mode->track;
        int level = v->level[i];
        v4 pulse = {p->rf[i], p->pd[i], v->bearing[i] - heading->sum, 0}, offset = offset_from(pulse, mode->centre);
        v4 error = V(tracker->errors.variance[level]), weight = 1 / (error + positive(V(mode->excess)));
        /* A pulse has drawn the centre towards itself by its leverage. */
        v4 leverage = weight * (v4){mode->doubt[RF], mode->doubt[PD], heading->weight > 0 ? 1 / heading->weight : 0, 0};
        i4 counts = (leverage < 0.6f) & (pulse == pulse) & (i4){-1, -1, -1, 0};
        v4 square = offset * offset / (1 - leverage), worth = weight * V(mode->typical) * (weight * V(mode->typical));
        V(mode->square_weight) += (v4)(counts & (i4)worth);
        V(mode->square_sum) += (v4)(counts & (i4)(worth * (square - error)));
        if (h % 2 == 0)
            learn_error(tracker, level, counts & is_narrow(k, mode), square);
        V(mode->typical) += (error - V(mode->typical)) / k->shape_memory;
    }
    for (nt_mode *mode = modes; mode < end; mode++)
        if (mode->trusted > 0 && mode->hits > 0) {
            float worth = least(mode->hits, k->shape_memory / 8);
            mode->seen = least(mode->seen + worth, k->shape_memory);
            for (int axis = 0; axis < AXES; axis++)
                if (mode->square_weight[axis] > 0)
                    mode->excess[axis] +=
                        worth / mode->seen * (mode->square_sum[axis] / mode->square_weight[axis] - mode->excess[axis]);
            V(mode->excess) = pick(V(mode->excess) < V(mode->widest), V(mode->excess), V(mode->widest));
            V(mode->square_weight) = V(mode->square_sum) = (v4){0};
        }
    for (int32_t track = 0; track < tracker->track_count; track++)
        tracker->headings[track].weight = tracker->headings[track].sum = tracker->headings[track].rf_doubt = 0;
}

static v4 mean_error(const nt_tracker *tracker, const nt_pulses *loose, const uint32_t *rows, uint32_t count)
{
    v4 sum = {0};
    for (uint32_t i = 0; i < count; i++)
        sum += error_at(tracker, loose->amp[rows[i]]);
    return sum / (float)count;
}

void nt_bound_errors(nt_tracker *tracker, const nt_pulses *loose, const uint32_t *members, const nt_cluster *cluster)
{
    nt_errors *e = &tracker->errors;
    const nt_tuning *k = &tracker->tuning;
    const uint32_t *rows = members + cluster->first;
    v4 found = V(cluster->variance) + finest(tracker);
    if (!e->started) {
        float amp = loose->amp[rows[cluster->count / 2]];
        v4 widest = V(k->widest_error) + V(k->widest_error_share) * V(cluster->centre);
        e->started = 1;
        e->top_db = (fabsf(amp) < 1e6f ? amp : 0) + k->level_step_db * (NT_LEVELS / 2 + 0.5f);
        V(e->first) = pick(found < widest * widest, found, widest * widest);
        tabulate_errors(tracker);
        return;
    }
    v4 error = mean_error(tracker, loose, rows, cluster->count);
    for (int axis = 0; axis < AXES; axis++)
        if (cluster->values[axis] >= 3 && !cluster->open && cluster->count >= 4 * k->least_pulses &&
            k->far_tighter * found[axis] < error[axis]) {
            float ratio = 4 * found[axis] / error[axis];
            e->first[axis] *= ratio;
            for (int level = 0; level <= NT_LEVELS; level++)
                e->mean[level][axis] *= ratio;
            for (nt_mode *mode = tracker->modes; mode < tracker->modes + tracker->mode_count; mode++) {
                float handed = mode->typical[axis] * (1 - ratio);
                mode->excess[axis] += handed, mode->widest[axis] += handed, mode->typical[axis] -= handed;
            }
            tabulate_errors(tracker);
        }
}

int nt_is_tail(const nt_tracker *tracker, const nt_cluster *cluster)
{
    v4 centre = {cluster->centre[RF], cluster->centre[PD], cluster->values[BEARING] ? cluster->centre[BEARING] : NAN,
                 0};
    for (const nt_mode *mode = tracker->modes; mode < tracker->modes + tracker->mode_count; mode++)
        if (mode->track >= 0 && mode->founded_at == tracker->t &&
            (float)cluster->count < tracker->tuning.fringe * mode->pulses &&
            distance(offset_from(centre, mode->centre), mode, V(mode->typical) + V(cluster->variance)) <
                tracker->tuning.gate)
            return 1;
    return 0;
}

void nt_found(nt_tracker *tracker, const nt_pulses *loose, const uint32_t *members, const nt_cluster *cluster,
              int32_t number, int32_t track, int is_first)
{
    const nt_tuning *k = &tracker->tuning;
    const uint32_t *rows = members + cluster->first;
    float count = (float)cluster->count, steps = 1;
    nt_mode *mode = tracker->modes + number;
    *mode =
        (nt_mode){.track = track, .seen = least(count, k->shape_memory / 8), .pulses = count, .founded_at = tracker->t};
    uint32_t gaps = cluster->count - 1 < NT_GAPS ? cluster->count - 1 : NT_GAPS,
             middle = (cluster->count - gaps - 1) / 2;
    for (uint32_t i = 0; i < gaps; i++)
        mode->gaps[i] = (float)(loose->toa[rows[middle + i + 1]] - loose->toa[rows[middle + i]]);
    mode->pace = pace_of(mode->gaps, gaps, &mode->pace_variance), mode->plots = mode->pace > 0;
    mode->heard_at = mode->plotted_at = (double)loose->toa[rows[cluster->count - 1]] * 1e-9;
    mode->peak_db = loose->amp[rows[cluster->count - 1]];
    V(mode->typical) = mean_error(tracker, loose, rows, cluster->count);
    V(mode->centre) = V(cluster->centre);
    /* Few pulses, cut from their surroundings, understate a spread. */
    V(mode->excess) = V(cluster->variance) * (1 + 4 / count) - V(mode->typical);
    V(mode->widest) = k->most_widening * V(cluster->variance) * (1 + 4 / count);
    v4 weight = {0}, sum = {0};
    for (uint32_t i = 0; i < cluster->count; i++) {
        v4 pulse = {loose->rf[rows[i]], loose->pd[rows[i]], loose->doa[rows[i]], 0};
        v4 own = 1 / (error_at(tracker, loose->amp[rows[i]]) + positive(V(mode->excess)));
        weight += own, sum += own * offset_from(pulse, mode->centre);
        mode->hop += i ? squared(pulse[RF] - loose->rf[rows[i - 1]]) / (count - 1) : 0;
        steps += i && (float)loose->toa[rows[i]] - (float)loose->toa[rows[i - 1]] > k->step_s * 1e9f;
    }
    V(mode->centre) += sum / weight;
    V(mode->doubt) = 2 / weight;
    mode->usual = least(count / steps,
                        k->step_s * 1e9f * count /
                            most((float)loose->toa[rows[cluster->count - 1]] - (float)loose->toa[rows[0]], 1) * 30);

    tracker->grid.life = 0;
    regauge(tracker);
    float age = most((float)(tracker->t - (double)loose->toa[rows[cluster->count / 2]] * 1e-9), 0);
    /* Until the turn has been measured, the aircraft may have turned since these pulses came. */
    float variance = mode->doubt[BEARING] + tracker->turn.variance + squared(k->creep_rate * age) +
                     tracker->turn.rate_variance * squared(least(age, 1)) / 4;
    if (is_first)
        tracker->headings[track] =
            (nt_heading){.bearing = {mode->centre[BEARING], 0, cluster->values[BEARING] ? variance : UNKNOWN_BEARING, 0,
                                     squared(k->creep_rate)},
                         .has_bearing = cluster->values[BEARING] > 0,
                         .run_from = cluster->opening * 1e-9,
                         .steady_from = -1,
                         .steady_until = -2,
                         .off_beam = 0.03f,
                         .flash_db = NAN,
                         .woke_at = tracker->t,
                         .heard_at = mode->heard_at};
    shape_gate(tracker, mode);
}
