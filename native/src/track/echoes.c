/* Which of a step's possible echoes are echoes. */
#include "track.h"

enum { FAR_REACH = 256 }; /* pulses back: a quarter of a millisecond at the full rate */

/* A possible echo is one if it has its parent's RF and either fits no gate, or fits one that gets many more such
 * pulses than chance explains. It then goes with its parent. */
void place_echoes(nt_tracker *tracker, const nt_pulses *p, const nt_verdicts *v, size_t followers, float seconds)
{
    const nt_tuning *k = &tracker->tuning;
    nt_mode *modes = tracker->modes;
    if (!followers)
        return;
    for (int32_t track = 0; track < tracker->track_count; track++)
        tracker->headings[track].count = tracker->headings[track].suspects = 0;
    for (int32_t m = 0; m < tracker->mode_count; m++)
        if (modes[m].count)
            tracker->headings[modes[m].track].count += modes[m].count;
    uint32_t *alike = tracker->rows, count = 0;
    for (size_t n = 0; n < followers; n++) {
        uint32_t i = tracker->followers[n];
        if (!(v->lag[i] & NT_ORPHAN))
            continue;
        uint16_t own = v->mode[i], of_parent = v->mode[i - (v->lag[i] - NT_ORPHAN)];
        if (of_parent == NT_NO_MODE)
            continue;
        v4 offset = {p->rf[i] - modes[of_parent].centre[RF], 0, 0, 0};
        if (distance(offset, modes + of_parent, V(tracker->errors.variance[v->level[i]])) < k->gate) {
            alike[count++] = i;
            if (own != NT_NO_MODE)
                tracker->headings[modes[own].track].suspects++;
        } else if (own == NT_NO_MODE) {
            v->lag[i] = 0;
        }
    }
    for (uint32_t n = 0; n < count; n++) {
        uint32_t i = alike[n];
        uint16_t own = v->mode[i], of_parent = v->mode[i - (v->lag[i] - NT_ORPHAN)];
        if (own != NT_NO_MODE) {
            const nt_mode *parent = modes + of_parent;
            const nt_heading *heading = tracker->headings + modes[own].track;
            float delay_s = (parent->centre[PD] + k->echo_delay_ns) * 1e-9f;
            float chance = (float)heading->count * (float)tracker->headings[parent->track].count * delay_s / seconds;
            if (!((float)heading->suspects > k->echo_surplus * chance))
                continue; /* it keeps its mark, and so stays out of the estimates */
            modes[own].count--;
        }
        v->lag[i] -= NT_ORPHAN, v->mode[i] = of_parent;
    }
}

void nt_follow_parents(uint16_t *owner, const uint8_t *lag, size_t count)
{
    enum { TILE = 4096 };
    uint32_t rows[TILE];
    for (size_t first = 0; first < count; first += TILE)
        for (size_t n = 0, found = list_set(lag, first, count - first < TILE ? count : first + TILE, rows); n < found;
             n++)
            owner[rows[n]] = owner[rows[n] - (lag[rows[n]] < NT_ORPHAN ? lag[rows[n]] : 0)];
}

int32_t far_parent(const nt_tracker *tracker, const nt_pulses *p, const nt_verdicts *v, size_t row)
{
    const nt_tuning *k = &tracker->tuning;
    const v4 error = V(tracker->errors.variance[v->level[row]]);
    const float within = sqrtf(2 * k->gate * error[RF]), reach_ns = 1.5f * p->pd[row] + k->echo_delay_ns;
    for (size_t end = row - NT_ECHO_REACH; row >= NT_ECHO_REACH && end >= 4 && row - end < FAR_REACH; end -= 4) {
        if (between(p->toa[end - 1], p->toa[row]) > reach_ns)
            break;
        i4 alike = magnitude(V(p->rf + end - 4) - p->rf[row]) <= within;
        for (size_t lane = (alike[0] | alike[1] | alike[2] | alike[3]) ? 4 : 0; lane--;) {
            size_t j = end - 4 + lane;
            if (!alike[lane] || v->mode[j] == NT_NO_MODE)
                continue;
            float since = between(p->toa[j], p->toa[row]), open_ns = p->pd[j] + k->echo_delay_ns;
            if (since <= (p->amp[row] > p->amp[j] - k->echo_drop_db ? p->pd[j] : open_ns) &&
                !(fabsf(wrapped(v->bearing[row] - v->bearing[j])) > k->echo_bearing_deg))
                return v->mode[j];
        }
    }
    return -1;
}

int nt_is_echo(const nt_tracker *tracker, const float *parents, const uint32_t *members, const nt_cluster *cluster)
{
    const uint32_t *rows = members + cluster->first;
    float commonest = -1; /* if any has a majority, it is left standing */
    for (uint32_t i = 0, lead = 0; i < cluster->count; i++)
        commonest = lead ? commonest : parents[rows[i]], lead = parents[rows[i]] == commonest ? lead + 1 : lead - 1;
    uint32_t following = 0;
    for (uint32_t i = 0; i < cluster->count; i++)
        following += parents[rows[i]] == commonest;
    if (commonest < 0)
        return 0;
    /* It must be nearer to all of them than to the share of time in which that mode could pass for a parent. */
    const nt_tuning *k = &tracker->tuning;
    const nt_mode *parent = tracker->modes + (size_t)commonest;
    float chance = least(parent->usual * (parent->centre[PD] + k->echo_delay_ns) / (k->step_s * 1e9f), 1);
    return (float)following >= (1 + chance) / 2 * (float)cluster->count;
}
