/* A batch of pulses, taken a step at a time: predict, associate, correct. */
#include "track.h"

enum { OFFERS = 3 }; /* times that a plot which its mode refuses is offered to the others */

static const float SPARE_ROOM = 1.25f; /* times their size that gates are listed at, since they move a little */

/* The first row after `from` at which two pulses running have reached `toa`, so that one wild TOA ends no step. */
static size_t step_end(const nt_pulses *p, size_t from, int64_t toa)
{
    size_t i = from + 1;
    while (i + 64 < p->count && p->toa[i + 64] < toa && p->toa[i + 63] < toa)
        i += 64;
    while (i < p->count && (p->toa[i] < toa || (i + 1 < p->count && p->toa[i + 1] < toa)))
        i++;
    return i;
}

/* Moves the estimates on to a step at time t, and opens it. */
static void advance(nt_tracker *tracker, double t)
{
    const nt_tuning *k = &tracker->tuning;
    float seconds = (float)(t - tracker->t);
    tracker->t = t, tracker->steps++;
    predict_bearings(tracker, seconds);
    const v4 wander = 1 + V(tracker->errors.wander), drift = V(k->drift) * V(k->drift) * seconds;
    const float faded = 1 + seconds / k->creep_memory_s;
    for (nt_mode *mode = tracker->modes; mode < tracker->modes + tracker->mode_count; mode++) {
        if (mode->track >= 0) {
            v4 scale = V(mode->typical) * wander + k->soft_edge * k->soft_edge * positive(V(mode->excess));
            v4 doubt = V(mode->doubt) + drift * scale, limit = k->most_drift * k->most_drift * scale;
            V(mode->doubt) = pick(doubt < limit, doubt, pick(V(mode->doubt) < limit, limit, V(mode->doubt)));
            mode->lone_rate /= faded, mode->pulses /= faded;
            shape_gate(tracker, mode);
        }
        open_step(tracker, mode, t);
    }
}

/* An echo is nobody's until its parent's owner is settled. */
static void name_owners(nt_tracker *tracker, const nt_verdicts *v, size_t count)
{
    const uint16_t *restrict mode = v->mode, nobody = tracker->nobody;
    const uint8_t *restrict lag = v->lag;
    uint16_t *restrict owner = v->owner, *restrict track_of = tracker->by_mode;
    for (int32_t m = 0; m < tracker->mode_count; m++)
        track_of[m] = tracker->modes[m].track < 0 ? nobody : (uint16_t)tracker->modes[m].track;
    track_of[NT_NO_MODE] = nobody;
    for (size_t i = 0; i < count; i++)
        owner[i] = track_of[mode[i]];
    for (size_t i = 0; i < count; i++)
        owner[i] = (uint8_t)(lag[i] - 1) < NT_ECHO_REACH ? nobody : owner[i];
}

/* Lists in the tracker's `rows` the pulses whose mode is flagged in its `by_mode`, and takes it from them. */
static size_t take_back(nt_tracker *tracker, uint16_t *mode, size_t from, size_t to)
{
    uint32_t *restrict rows = tracker->rows;
    const uint16_t *restrict is_flagged = tracker->by_mode;
    size_t count = 0;
    for (size_t i = from; i < to; i++)
        rows[count] = (uint32_t)i, count += is_flagged[mode[i]];
    for (size_t n = 0; n < count; n++)
        mode[rows[n]] = NT_NO_MODE;
    return count;
}

/* Offers the plots that their modes refuse to the others. Returns the rows in `hits`. */
static uint32_t offer(nt_tracker *tracker, const nt_pulses *p, const nt_verdicts *v, size_t from, size_t to,
                      size_t followers, float seconds)
{
    for (uint32_t round = 0, hits = 0;; round++) {
        place_echoes(tracker, p, v, followers, seconds);
        hits = measure_plots(tracker, p, v, from, to, hits);
        if (round == OFFERS || !bar_misfits(tracker))
            return hits;
        for (int32_t m = 0; m < tracker->mode_count; m++)
            tracker->by_mode[m] = tracker->modes[m].gate < 0, tracker->modes[m].share = tracker->modes[m].gain = 0;
        tracker->by_mode[NT_NO_MODE] = 0;
        size_t refused = take_back(tracker, v->mode, from, to);
        for (const uint32_t *row = tracker->rows; row < tracker->rows + refused; row++)
            v->lag[*row] |= v->lag[*row] ? NT_ORPHAN : 0;
        associate(tracker, p, v, refused);
    }
}

/* Pulses are taken as evenly spread over the `span` of their step, which is within half a step of the truth. */
static void place(nt_tracker *tracker, const nt_pulses *p, const nt_verdicts *v, size_t from, size_t to, float span)
{
    if (!are_gates_listed(tracker))
        list_gates(tracker, tracker->grid.pulses, SPARE_ROOM, -INFINITY);
    tracker->grid.life -= (int64_t)(to - from), tracker->grid.pairs = 0;
    shape_cores(tracker);
    float turned = tracker->turn.rate * span;
    size_t left = nt_sieve(tracker, p, v, from, to, tracker->turn.value - turned / 2, turned / (float)(to - from));
    for (int32_t m = 0; m < tracker->mode_count; m++)
        tracker->modes[m].count = tracker->grid.counts[FIRST_CORE + m];
    associate(tracker, p, v, left);
    note_pairs(tracker);
    tracker->tried += tracker->grid.pairs, tracker->mode_steps += (size_t)tracker->mode_count;
}

void nt_associate(nt_tracker *tracker, const nt_pulses *pulses, const nt_verdicts *verdicts, double until)
{
    const nt_pulses p = *pulses;
    const nt_verdicts v = *verdicts;
    tabulate_errors(tracker);
    tracker->tried = tracker->mode_steps = 0;
    tracker->grid.pulses = p.count > tracker->grid.pulses / 2 ? p.count : tracker->grid.pulses / 2;
    tracker->grid.weakest = weakest_level(tracker, pulses);
    for (size_t from = 0, to; from < p.count; from = to) {
        int64_t first = from + 1 < p.count && p.toa[from + 1] < p.toa[from] ? p.toa[from + 1] : p.toa[from];
        double start = fmin(fmax((double)first * 1e-9, tracker->t), until),
               end = fmin(start + tracker->tuning.step_s, until);
        to = end < until ? step_end(pulses, from, (int64_t)(end * 1e9)) : p.count;
        advance(tracker, (start + fmin(fmax((double)p.toa[to - 1] * 1e-9, start), end)) / 2);
        float seconds = most((float)(end - start), 1e-4f);
        size_t followers = list_set(v.lag, from, to, tracker->followers);
        for (size_t n = 0; n < followers; n++)
            v.lag[tracker->followers[n]] |= NT_ORPHAN;
        place(tracker, pulses, verdicts, from, to, 2 * (float)(tracker->t - start));
        uint32_t hits = offer(tracker, pulses, verdicts, from, to, followers, seconds);
        if (judge_plots(tracker, seconds)) {
            for (int32_t m = 0; m < tracker->mode_count; m++)
                tracker->by_mode[m] = tracker->modes[m].trusted < 0;
            tracker->by_mode[NT_NO_MODE] = 0;
            for (size_t n = 0, given_up = take_back(tracker, v.mode, from, to); n < given_up; n++)
                v.lag[tracker->rows[n]] = 0;
        }
        float before = tracker->turn.value;
        learn_modes(tracker, pulses, verdicts, hits);
        float turned = tracker->turn.value - before;
        for (size_t i = from; i < to; i++)
            v.bearing[i] -= turned;
    }
    name_owners(tracker, verdicts, p.count);
}

void nt_reassociate(nt_tracker *tracker, const nt_pulses *pulses, const nt_verdicts *verdicts)
{
    int64_t step_ns = (int64_t)(tracker->tuning.step_s * 1e9f);
    note_levels(tracker, pulses->amp, verdicts->level, pulses->count);
    tracker->grid.weakest = weakest_level(tracker, pulses);
    for (nt_mode *mode = tracker->modes; mode < tracker->modes + tracker->mode_count; mode++)
        open_step(tracker, mode, tracker->t);
    list_gates(tracker, pulses->count, 1, tracker->t);
    for (size_t from = 0, to; from < pulses->count; from = to) {
        to = step_end(pulses, from, (pulses->toa[from] < INT64_MAX / 2 ? pulses->toa[from] : 0) + step_ns);
        to = to - from < NT_STEP_PULSES ? to : from + NT_STEP_PULSES;
        for (const nt_box *box = tracker->grid.boxes; box < tracker->grid.boxes + tracker->grid.gates; box++)
            open_step(tracker, tracker->modes + box->mode,
                      (double)pulses->toa[from] * 1e-9 + tracker->tuning.step_s / 2);
        size_t loose = 0, followers = list_set(verdicts->lag, from, to, tracker->followers);
        for (size_t i = from; i < to; i++)
            tracker->rows[loose] = (uint32_t)i, loose += verdicts->mode[i] == NT_NO_MODE;
        associate(tracker, pulses, verdicts, loose);
        place_echoes(tracker, pulses, verdicts, followers, tracker->tuning.step_s);
    }
    name_owners(tracker, verdicts, pulses->count);
    tracker->grid.life = 0;
}
