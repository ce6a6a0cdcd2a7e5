/* How tracks lie to each other in RF, PD and bearing, and the joining of two. */
#include "track.h"

static v4 spread(const nt_mode *mode) { return V(mode->typical) + positive(V(mode->excess)); }

/* The squared difference of two modes' centres, in standard deviations of what one transmitter would show. */
static v4 separation(const nt_tracker *tracker, const nt_mode *a, const nt_mode *b)
{
    v4 offset = offset_from(V(a->centre), b->centre);
    v4 doubt = V(a->doubt) + V(b->doubt), allowed = (spread(a) + spread(b)) * (v4){0.05f, 0.05f, 0.02f, 1};
    doubt[BEARING] = most(doubt[BEARING] - 2 * tracker->turn.variance, 0);
    return offset * offset / (doubt + allowed + 1e-12f);
}

static int gates_touch(const nt_tracker *tracker, const nt_mode *a, const nt_mode *b)
{
    v4 offset = magnitude(offset_from(V(a->centre), b->centre));
    for (int axis = 0; axis < AXES; axis++) {
        float edges = sqrtf(a->typical[axis] + a->slack[axis]) + sqrtf(b->typical[axis] + b->slack[axis]);
        if (offset[axis] > a->flat[axis] + b->flat[axis] + sqrtf(tracker->tuning.gate) * edges)
            return 0;
    }
    return 1;
}

static void note(nt_relative *relatives, int32_t *count, nt_relative found)
{
    int32_t furthest = 0;
    for (int32_t i = 0; i < *count; i++) {
        nt_relative *known = relatives + i;
        if (known->track == found.track) {
            known->bearing |= found.bearing, known->rf |= found.rf, known->pd |= found.pd, known->twin |= found.twin;
            known->touch |= found.touch, known->echo |= found.echo, known->in_step |= found.in_step,
                known->paced |= found.paced, known->same_pace |= found.same_pace;
            known->remoteness = least(known->remoteness, found.remoteness);
            return;
        }
        furthest = known->remoteness > relatives[furthest].remoteness ? i : furthest;
    }
    if (*count < NT_RELATIVES)
        relatives[(*count)++] = found;
    else if (found.remoteness < relatives[furthest].remoteness)
        relatives[furthest] = found;
}

/* Lists the modes in the band of this one that are anywhere near it in RF or in bearing. Returns their number. */
static size_t list_near(nt_tracker *tracker, const nt_mode *a)
{
    const nt_outlines *o = &tracker->outlines;
    const float gate = 4 * tracker->tuning.gate, ratio = tracker->tuning.band_ratio;
    const v4 centre = V(a->centre), flat = V(a->flat), own = V(a->slack) + V(a->typical);
    uint8_t is_near[NT_MODES];
    for (int32_t m = 0, count = tracker->mode_count; m < count; m++) {
        float rf = most(fabsf(centre[RF] - o->centre[0][m]) - flat[RF] - o->flat[0][m], 0);
        float bearing = most(fabsf(wrapped(centre[BEARING] - o->centre[1][m])) - flat[BEARING] - o->flat[1][m], 0);
        is_near[m] = (centre[RF] <= ratio * o->centre[0][m]) & (ratio * centre[RF] >= o->centre[0][m]) &
                     ((rf * rf < gate * (own[RF] + o->slack[0][m])) |
                      (bearing * bearing < gate * (own[BEARING] + o->slack[1][m])));
    }
    return list_set(is_near, 0, (size_t)tracker->mode_count, tracker->rows);
}

/* Lists the modes of either track. An outline may be that of a mode which has since been freed. */
static size_t list_own(const nt_tracker *tracker, int32_t track, int32_t other, uint32_t *own)
{
    uint8_t is_own[NT_MODES];
    size_t kept = 0;
    for (int32_t m = 0, count = tracker->mode_count; m < count; m++)
        is_own[m] = (tracker->outlines.track[m] == track) | (tracker->outlines.track[m] == other);
    for (size_t n = 0, count = list_set(is_own, 0, (size_t)tracker->mode_count, own); n < count; n++)
        own[kept] = own[n], kept += tracker->modes[own[n]].track >= 0;
    return kept;
}

int32_t nt_relatives(nt_tracker *tracker, int32_t track, nt_relative *relatives)
{
    const nt_tuning *k = &tracker->tuning;
    int32_t count = 0, most_channels = 0;
    for (size_t m = 0, modes = list_own(tracker, track, track, tracker->followers); m < modes; m++) {
        const nt_mode *a = tracker->modes + tracker->followers[m];
        int32_t channels = 0;
        for (size_t n = 0, near = list_near(tracker, a); n < near; n++) {
            const nt_mode *b = tracker->modes + tracker->rows[n];
            if (b->track < 0)
                continue;
            float ratio = a->centre[RF] / b->centre[RF];
            v4 apart = separation(tracker, a, b);
            nt_relative found = {.track = b->track, .rf = apart[RF] < k->alike, .pd = apart[PD] < k->alike};
            found.bearing = apart[BEARING] < k->alike;
            found.has_bearing = a->doubt[BEARING] + b->doubt[BEARING] - 2 * tracker->turn.variance < 30 * 30;
            found.in_step = found.bearing && found.has_bearing && a->pace > 0 &&
                            fabsf(a->pace - b->pace) < k->least_pace_error / 4 * a->pace;
            channels += found.bearing && (found.pd || found.in_step);
            if (b->track == track)
                continue;
            found.paced = found.pd && a->pace > 0 && b->pace > 0;
            if (found.paced) {
                float variance =
                    a->pace_variance / a->plots + b->pace_variance / b->plots + squared(k->least_pace_error);
                found.same_pace =
                    squared(a->pace / b->pace - 1) < least(k->outlier * variance, squared(k->most_pace_error));
            }
            found.twin = found.rf && found.pd;
            float degrees = fabsf(wrapped(a->centre[BEARING] - b->centre[BEARING]));
            if (!found.bearing && !found.twin && degrees > k->echo_bearing_deg)
                continue;
            float busiest = most(a->usual, b->usual) * (a->centre[PD] + k->echo_delay_ns) / (k->step_s * 1e9f);
            found.echo = found.twin && degrees <= k->echo_bearing_deg && busiest > k->blind_share;
            found.touch = (uint8_t)gates_touch(tracker, a, b);
            if (!(found.touch || found.rf || (found.bearing && (found.pd || found.has_bearing))))
                continue;
            for (int axis = 0; axis < AXES; axis++)
                found.remoteness += (axis == BEARING ? 2 : 1) * least(apart[axis], 2 * k->alike);
            found.remoteness +=
                fabsf(ratio - 1) - 2 * k->alike * (found.touch + found.in_step + (found.bearing && found.rf));
            note(relatives, &count, found);
        }
        most_channels = channels > most_channels ? channels : most_channels;
    }
    const nt_heading *own = tracker->headings + track;
    for (int32_t i = 0; i < count; i++) {
        const nt_heading *other = tracker->headings + relatives[i].track;
        double apart = fmin(fabs(own->steady_from - other->steady_until), fabs(other->steady_from - own->steady_until));
        relatives[i].steady_relay = own->steady_until > 0 && other->steady_until > 0 && apart < 2 * k->step_s;
        relatives[i].channels = most_channels;
        for (nt_relative *at = relatives + i; at > relatives && at[-1].remoteness > at->remoteness; at--) {
            nt_relative nearer = *at;
            *at = at[-1], at[-1] = nearer;
        }
    }
    return count;
}

/* One mode takes the other's pulses as its own, with the mean and the variance of both together. */
static void fuse(nt_mode *into, nt_mode *gone)
{
    float share = (gone->pulses + 1e-3f) / (into->pulses + gone->pulses + 2e-3f);
    v4 offset = offset_from(V(gone->centre), into->centre) * (v4){1, 1, 0, 0};
    V(into->centre) += share * offset;
    V(into->excess) += share * (V(gone->excess) - V(into->excess) + (1 - share) * offset * offset);
    V(into->widest) = pick(V(into->widest) > 2 * V(into->excess), V(into->widest), 2 * V(into->excess));
    V(into->doubt) += share * (V(gone->doubt) - V(into->doubt));
    into->pulses += gone->pulses;
    if (gone->heard_at > into->heard_at + 1)
        into->pace = gone->pace, into->pace_variance = gone->pace_variance, into->plots = gone->plots;
    into->plotted_at = fmax(into->plotted_at, gone->plotted_at);
    into->hop = least(into->hop, gone->hop + into->hop * (1 - share));
    into->usual = most(into->usual, gone->usual);
    into->heard_at = fmax(into->heard_at, gone->heard_at);
    gone->track = -1;
}

static void fuse_if_same(const nt_tracker *tracker, nt_mode *mode, nt_mode *other)
{
    v4 offset = V(mode->centre) - V(other->centre), a = spread(mode), b = spread(other);
    i4 near = offset * offset < tracker->tuning.alike * pick(a > b, a, b);
    nt_mode *larger = mode->pulses > other->pulses ? mode : other, *smaller = larger == mode ? other : mode;
    i4 comparable = spread(smaller) < 4 * tracker->tuning.alike * spread(larger);
    if (near[RF] && near[PD] && comparable[RF] && comparable[PD])
        fuse(larger, smaller);
}

int32_t nt_join(nt_tracker *tracker, int32_t into, int32_t gone, uint32_t *fused)
{
    nt_mode *modes = tracker->modes;
    uint32_t *own = tracker->followers, *end = own + list_own(tracker, into, gone, own);
    double heard_at[2] = {-1, -1};
    float pulses[2] = {0, 0};
    for (const uint32_t *m = own; m < end; m++) {
        heard_at[modes[*m].track == gone] = fmax(heard_at[modes[*m].track == gone], modes[*m].heard_at);
        pulses[modes[*m].track == gone] += modes[*m].pulses;
    }
    /* The bearing is that of the one heard later or, if both are being heard, of the busier. */
    if (heard_at[1] > heard_at[0] + 1 || (heard_at[1] > heard_at[0] - 1 && pulses[1] > pulses[0]))
        tracker->headings[into].bearing = tracker->headings[gone].bearing;
    nt_heading *kept = tracker->headings + into, *other = tracker->headings + gone;
    if (other->period_s > 0 && (!(kept->period_s > 0) || other->flash_at > kept->flash_at))
        kept->period_s = other->period_s, kept->flash_at = other->flash_at, kept->flash_db = other->flash_db,
        kept->flash_s = other->flash_s;
    tracker->headings[into].heard_at = fmax(heard_at[0], heard_at[1]);
    for (const uint32_t *m = own; m < end; m++) {
        nt_mode *mode = modes + *m;
        if (mode->track != gone)
            continue;
        mode->track = into;
        for (const uint32_t *n = own; n < end && mode->track >= 0; n++)
            if (modes[*n].track == into && n != m)
                fuse_if_same(tracker, mode, modes + *n);
    }
    int32_t count = 0;
    for (const uint32_t *m = own; m < end; m++)
        if (modes[*m].track == into)
            shape_gate(tracker, modes + *m);
        else
            fused[count++] = *m;
    return count;
}
