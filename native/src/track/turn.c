/* The common turn and each track's bearing. Each is a two-state Kalman filter; their errors are taken as independent,
 * so a step costs time in proportion to the tracks. */
#include "track.h"

/* The rate is a random walk of `noise` a root second, which fades over `memory_s` and has a bounded variance. */
static void predict(nt_motion *m, float seconds, float noise, float memory_s, float most_rate)
{
    float kept = 1 / (1 + seconds / memory_s), span = seconds * kept, added = noise * noise * seconds;
    added = least(added, most(most_rate * most_rate - kept * kept * m->rate_variance, 0));
    m->value = wrapped(m->value + span * m->rate);
    m->rate *= kept;
    m->variance += span * (2 * m->cross + span * m->rate_variance) + added * seconds * seconds / 3;
    m->cross = kept * (m->cross + span * m->rate_variance) + added * seconds / 2;
    m->rate_variance = kept * kept * m->rate_variance + added;
    if (m->variance > UNKNOWN_BEARING)
        m->variance = UNKNOWN_BEARING, m->cross = 0;
}

/* Returns how far the value moved. A surprising measurement is believed less. */
static float correct(nt_motion *m, float innovation, float noise, float outlier)
{
    float total = most(m->variance + noise, innovation * innovation / outlier);
    float gain = m->variance / total, rate_gain = m->cross / total;
    m->value += gain * innovation;
    m->rate += rate_gain * innovation;
    m->rate_variance = most(m->rate_variance - rate_gain * m->cross, 0);
    m->cross *= 1 - gain;
    m->variance *= 1 - gain;
    return gain * innovation;
}

void predict_bearings(nt_tracker *tracker, float seconds)
{
    const nt_tuning *k = &tracker->tuning;
    predict(&tracker->turn, seconds, k->turn_noise, k->turn_memory_s, k->most_turn_rate);
    for (int32_t track = 0; track < tracker->track_count; track++)
        predict(&tracker->headings[track].bearing, seconds, k->creep_noise, k->creep_memory_s, k->creep_rate);
}

/* Uses the headings' sums, and leaves in `sum` each track's mean offset from its predicted DOA. Returns the change
 * in the turn. */
float correct_bearings(nt_tracker *tracker)
{
    const nt_tuning *k = &tracker->tuning;
    float turned = 0, floor = squared(k->bearing_floor_deg);
    nt_heading *end = tracker->headings + tracker->track_count;
    for (nt_heading *h = tracker->headings; h < end; h++)
        if (h->weight > 0) {
            h->sum /= h->weight;
            turned += correct(&tracker->turn, h->sum - turned, h->bearing.variance + 1 / h->weight + floor, k->outlier);
        }
    for (nt_heading *h = tracker->headings; h < end; h++)
        if (h->weight > 0)
            correct(&h->bearing, h->sum - turned, tracker->turn.variance + 1 / h->weight + floor, k->outlier);
    return turned;
}

/* A track born while the turn is in doubt defines the frame, and the doubt passes to the older bearings. */
void regauge(nt_tracker *tracker)
{
    nt_motion *turn = &tracker->turn;
    float kept = squared(tracker->tuning.regauge_deg);
    if (turn->variance <= kept)
        return;
    for (int32_t track = 0; track < tracker->track_count; track++)
        tracker->headings[track].bearing.variance += turn->variance - kept;
    turn->cross *= sqrtf(kept / turn->variance);
    turn->variance = kept;
}

void nt_publish_bearings(const nt_tracker *tracker, int32_t used, const int64_t *host, double *bearing, double *reach)
{
    for (int32_t track = 0; track < used; track++)
        bearing[track] = NAN, reach[track] = 0;
    for (const nt_mode *mode = tracker->modes; mode < tracker->modes + tracker->mode_count; mode++)
        if (mode->track >= 0 && tracker->headings[mode->track].bearing.variance < UNKNOWN_BEARING / 4) {
            float edge = sqrtf(tracker->tuning.outlier * (mode->typical[BEARING] + mode->slack[BEARING]));
            bearing[mode->track] = tracker->headings[mode->track].bearing.value;
            reach[mode->track] = most((float)reach[mode->track], mode->flat[BEARING] + edge);
        }
    for (int32_t track = 0; track < used; track++)
        bearing[track] = bearing[host[track]], reach[track] = reach[host[track]];
}
