/* A plot is the pulses that a mode gets in one step. Its mean is several times as exact as a pulse, and it has a pace
 * and a place in the beam's turn, so it tells apart emitters whose gates overlap. */
#include "track.h"

/* Pulses running that a plot is measured on, with about as many again from the rest of it. */
enum { FLASH_HITS = 24, STEADY_HITS = 6 };
enum { MOST_TURNS = 8 }; /* steps from one measurement of a steady mode to the next, in a crowd */

int is_off_beam(const nt_tracker *tracker, const nt_heading *heading, double t, float within_s)
{
    if (!(heading->period_s > 0))
        return 0;
    double turns = (t - heading->flash_at) / heading->period_s,
           slack = tracker->tuning.beam_phase * (1 + fabs(turns) / 6);
    return fabs(turns - rint(turns)) > slack + within_s / heading->period_s;
}

/* Clears the step's counts, and says how unlikely the mode is to be heard at time t. */
void open_step(const nt_tracker *tracker, nt_mode *mode, double t)
{
    const nt_tuning *k = &tracker->tuning;
    mode->count = mode->plotted = 0, mode->hits = mode->share = mode->gain = mode->prior = 0;
    mode->gate = mode->track < 0 ? -1 : k->gate + 2 * most(rough_log(mode->usual / k->busy_plot), 0);
    if (mode->track < 0 || t - mode->plotted_at < 1.5 * k->step_s)
        return;
    const nt_heading *heading = tracker->headings + mode->track;
    /* A wide gate that has lost its bearing would take in everything. Its emitter will be found anew. */
    if (mode->flat[RF] > 0 && heading->has_bearing && heading->bearing.variance > squared(k->lost_bearing_deg))
        mode->gate = -1;
    if (heading->heard_at - mode->heard_at > k->flash_s)
        mode->prior += k->waking;
    if (is_off_beam(tracker, heading, t, k->step_s + heading->flash_s))
        mode->prior += least(-logf(heading->off_beam + 1e-9f), k->off_beam);
}

/* Sums each mode's offsets, over its first pulses and then a sample, unless it has the pulses that it had when that was
 * last done in this step. Takes and returns the number of rows in `hits`. */
uint32_t measure_plots(nt_tracker *tracker, const nt_pulses *p, const nt_verdicts *v, size_t from, size_t to,
                       uint32_t hits)
{
    nt_mode *modes = tracker->modes;
    const uint16_t *mode_of = v->mode;
    uint16_t *wait = tracker->by_mode; /* pulses of each mode to pass over */
    uint32_t kept = 0, any = 0, turns = 1;
    while ((float)turns * tracker->tuning.plots_a_step < (float)tracker->mode_count && turns < MOST_TURNS)
        turns *= 2;
    for (int32_t m = 0; m < tracker->mode_count; m++) {
        nt_mode *mode = modes + m;
        int continues = tracker->t - mode->plotted_at < 1.5 * tracker->tuning.step_s;
        int is_known = mode->seen >= tracker->tuning.shape_memory && mode->usual >= 2 * tracker->tuning.least_plot;
        if (continues && is_known && ((uint32_t)m + tracker->steps) & (turns - 1))
            mode->plotted = mode->count;
        wait[m] = mode->count == mode->plotted ? UINT16_MAX : 0;
        if (wait[m])
            continue;
        any |= mode->count, mode->hits = 0, mode->peak_db = mode->count ? -INFINITY : mode->peak_db;
        mode->peak_s = mode->hop_sum = 0;
        V(mode->weight) = V(mode->sum) = (v4){0};
        mode->unbroken = continues ? STEADY_HITS : FLASH_HITS;
    }
    wait[NT_NO_MODE] = UINT16_MAX;
    for (uint32_t h = 0; h < hits; h++)
        tracker->hits[kept] = tracker->hits[h], kept += wait[mode_of[tracker->hits[h]]] != 0;
    hits = kept;
    for (size_t i = from; i < to && any; i++) {
        if (__builtin_expect(wait[mode_of[i]]--, 1))
            continue;
        if (mode_of[i] == NT_NO_MODE || hits == NT_HITS || modes[mode_of[i]].count == modes[mode_of[i]].plotted)
            continue;
        nt_mode *mode = modes + mode_of[i];
        wait[mode_of[i]] = 0;
        if (v->lag[i])
            continue;
        uint32_t number = (uint32_t)mode->hits++;
        if (number + 1 >= mode->unbroken) /* uneven, so as not to keep step with a cycle of channels */
            wait[mode_of[i]] = (uint16_t)least((float)(mode->count / mode->unbroken + (uint32_t)(i & 3)), UINT16_MAX);
        if (number && number <= NT_GAPS)
            mode->gaps[number - 1] = (float)(p->toa[i] - mode->latest_toa);
        mode->hop_sum += number ? squared(p->rf[i] - mode->latest_rf) : 0;
        mode->latest_toa = p->toa[i], mode->latest_rf = p->rf[i];
        if (p->amp[i] > mode->peak_db)
            mode->peak_db = p->amp[i], mode->peak_s = (float)((double)p->toa[i] * 1e-9 - tracker->t);
        v4 pulse = {p->rf[i], p->pd[i], v->bearing[i], 0}, error = V(tracker->errors.variance[v->level[i]]);
        v4 weight = (v4)((pulse == pulse) & (i4)(1 / (error + positive(V(mode->excess)))));
        V(mode->weight) += weight;
        V(mode->sum) += weight * offset_from(pulse, mode->centre);
        tracker->hits[hits++] = (uint32_t)i;
    }
    for (int32_t m = 0; m < tracker->mode_count; m++)
        modes[m].plotted = modes[m].count;
    return hits;
}

/* The mean of the gaps that no lost pulse has lengthened, and its variance as a share. 0 if there are too few. */
float pace_of(float *gaps, uint32_t count, float *variance)
{
    float shortest = INFINITY, second = INFINITY, kept = 0, sum = 0, squares = 0;
    for (uint32_t i = 0; i < count; i++)
        second = least(second, most(shortest, gaps[i])), shortest = least(shortest, gaps[i]);
    for (uint32_t i = 0; i < count && second > 0; i++) {
        float ratio = gaps[i] / second - 1;
        if (fabsf(ratio) < 0.4f)
            kept++, sum += ratio, squares += ratio * ratio;
    }
    if (kept < 4)
        return 0;
    *variance = most(squares - sum * sum / kept, 0) / (kept - 1) / kept;
    return second * (1 + sum / kept);
}

static float plot_pace(nt_mode *mode, float *variance)
{
    return mode->hits > 1
               ? pace_of(mode->gaps, (uint32_t)least(least(mode->hits, (float)mode->unbroken) - 1, NT_GAPS), variance)
               : 0;
}

/* Bars each mode whose plot is likelier another emitter's. Returns whether there is any. */
int bar_misfits(nt_tracker *tracker)
{
    const nt_tuning *k = &tracker->tuning;
    int any = 0;
    for (nt_mode *mode = tracker->modes; mode < tracker->modes + tracker->mode_count; mode++) {
        if (mode->hits >= 2 * k->least_plot && mode->flat[RF] > 0 && mode->hop > mode->excess[RF] / 2 &&
            mode->hop_sum < k->least_hop * mode->hop * mode->hits)
            mode->gate = -1, mode->count = 0, any = 1;
        if (mode->hits < k->least_plot || tracker->t - mode->plotted_at < 1.5 * k->step_s)
            continue;
        float against = mode->prior, variance = 0, pace = plot_pace(mode, &variance);
        for (int axis = 0; axis < AXES; axis++)
            if (mode->weight[axis] > 0 && !(mode->flat[axis] > 0)) {
                float offset = mode->sum[axis] / mode->weight[axis];
                float allowed = mode->doubt[axis] + 1 / mode->weight[axis] + squared(tracker->errors.step[axis]) / 12;
                against += offset * offset / (allowed + mode->typical[axis] / 100) / 2;
            }
        if (pace > 0 && mode->pace > 0)
            against += least(squared(pace / mode->pace - 1) /
                                 (variance + mode->pace_variance + squared(k->least_pace_error)) / 2,
                             mode->flat[RF] > 0 ? k->wide_off_pace : k->off_pace);
        const nt_heading *heading = tracker->headings + mode->track;
        if (mode->peak_db > heading->flash_db - k->main_beam_db &&
            is_off_beam(tracker, heading, tracker->t + mode->peak_s, heading->flash_s))
            against += k->off_main_beam;
        if (against > k->misfit)
            mode->gate = -1, mode->count = 0, any = 1;
    }
    return any;
}

static void note_plot(nt_tracker *tracker, nt_mode *mode)
{
    nt_heading *heading = tracker->headings + mode->track;
    int continues = tracker->t - mode->plotted_at < 1.5 * tracker->tuning.step_s;
    float variance = 0, pace = plot_pace(mode, &variance);
    if (pace > 0) {
        float change = mode->pace > 0 ? pace / mode->pace - 1 : 0;
        mode->plots = least(mode->plots + 1, 8);
        mode->pace = mode->pace > 0 ? mode->pace * (1 + change / mode->plots) : pace;
        mode->pace_variance += (least(most(change * change, variance), 1) - mode->pace_variance) / mode->plots;
    }
    if (mode->hits >= 2 * tracker->tuning.least_plot)
        mode->hop += (mode->hop_sum / (mode->hits - 1) - mode->hop) / 8;
    int is_off = is_off_beam(tracker, heading, tracker->t, tracker->tuning.step_s + heading->flash_s);
    if (!continues && heading->period_s > 0)
        heading->off_beam += ((float)is_off - heading->off_beam) / 16;
    if (!is_off && mode->peak_db - mode->peak_db == 0) {
        float above = mode->peak_db - heading->flash_db;
        int is_main = above > -tracker->tuning.main_beam_db;
        heading->flash_db = heading->flash_db - heading->flash_db == 0 ? heading->flash_db + above / (above > 0 ? 2
                                                                                                      : is_main ? 16
                                                                                                                : 128)
                                                                       : mode->peak_db;
        if (!continues || !is_main)
            heading->woke_at = tracker->t;
        float lit_s = least((float)(tracker->t - heading->woke_at), heading->period_s / 4);
        heading->flash_s = most(lit_s, heading->flash_s * (continues ? 1 : 0.9f));
    }
    mode->plotted_at = tracker->t;
}

/* Decides which modes were heard in this step. A few pulses in the gate of a mode that usually has many move no
 * estimate, and they are nobody's where clutter explains them. Returns whether any mode gives its pulses up. */
int judge_plots(nt_tracker *tracker, float seconds)
{
    const nt_tuning *k = &tracker->tuning;
    int any = 0;
    for (nt_mode *mode = tracker->modes; mode < tracker->modes + tracker->mode_count; mode++) {
        float count = (float)mode->count, clutter = mode->clutter * seconds;
        mode->trusted = 0;
        if (!mode->count)
            continue;
        mode->pulses += count;
        if (count >= least(k->least_plot, mode->usual / 3) && count > 2 * clutter + 3 * sqrtf(clutter)) {
            mode->trusted = 1;
            mode->usual += (count - mode->usual) / 8;
            nt_heading *heading = tracker->headings + mode->track;
            if (tracker->t - heading->heard_at > 1.6 * k->step_s)
                heading->run_from = tracker->t;
            if (tracker->t - heading->run_from > k->flash_s && count >= k->least_plot)
                heading->steady_from = heading->run_from, heading->steady_until = tracker->t;
            mode->heard_at = heading->heard_at = tracker->t;
            if (count >= k->least_plot)
                note_plot(tracker, mode);
        } else if (tracker->t - mode->heard_at > 1.5 * k->step_s) {
            mode->lone_rate += count / k->creep_memory_s;
            mode->trusted = -(mode->lone_rate < k->lone_clutter * mode->clutter);
            any |= mode->trusted;
        }
    }
    return any;
}
