/* Which of a step's possible echoes are echoes. */
#include "track.h"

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
