/* nt_sieve: gives a step's pulses their levels and bearings, and places those that need no weighing.
 *
 * Those are the pulses in a cell of the grid with no gate, or with one gate in whose core they lie. The rest get no
 * mode, and their rows go to the tracker's `rows`. Returns their number. */
#include "../src/track/track.h"
#include "kernel.h"

enum { TILE = 512 };

typedef int64_t halves __attribute__((vector_size(16)));

NT_KERNEL(size_t, nt_sieve,
          (nt_tracker * tracker, const nt_pulses *pulses, const nt_verdicts *verdicts, size_t from, size_t to,
           float turn, float pace),
          (tracker, pulses, verdicts, from, to, turn, pace))
{
    nt_grid *grid = &tracker->grid;
    const nt_ruler rf_ruler = grid->ruler[RF], pd_ruler = grid->ruler[PD];
    const float top = tracker->errors.top_db, step = tracker->tuning.level_step_db;
    uint32_t *left = tracker->rows;
    for (size_t first = from; first < to; first += TILE) {
        const int32_t count = (int32_t)(to - first < TILE ? to - first : TILE), done = (int32_t)(first - from);
        const float *rf = pulses->rf + first, *pd = pulses->pd + first, *amp = pulses->amp + first;
        const float *doa = pulses->doa + first;
        float pulse[4 * TILE], *bearing = verdicts->bearing + first;
        int32_t tick[AXES][TILE];
        uint8_t *level = verdicts->level + first;
        uint16_t sole[TILE];
#pragma GCC ivdep
        for (int32_t i = 0; i < count; i++) {
            bearing[i] = fabsf(doa[i]) < 1e5f ? doa[i] - turn - pace * (float)(done + i) : NAN;
            int32_t own = level_below(top, step, amp[i]);
            level[i] = (uint8_t)own;
            tick[RF][i] = tick_of(rf_ruler, rf[i]), tick[PD][i] = tick_of(pd_ruler, pd[i]);
            tick[BEARING][i] = bearing_tick(bearing[i]);
            pulse[4 * i] = rf[i], pulse[4 * i + 1] = pd[i], pulse[4 * i + 2] = wrapped(bearing[i]);
            pulse[4 * i + 3] = (float)own;
        }
        for (int32_t i = 0; i < count; i++)
            sole[i] = grid->sole[grid->place[RF][tick[RF][i]] + grid->place[PD][tick[PD][i]] +
                                 grid->place[BEARING][tick[BEARING][i]]];
        uint16_t *mode = verdicts->mode + first;
        for (int32_t i = 0; i < count; i++) {
            nt_core *core = grid->cores + sole[i];
            halves beyond = (halves)((V(pulse + 4 * i) < V(core->low)) | (V(pulse + 4 * i) > V(core->high)));
            uint32_t is_left = (beyond[0] | beyond[1]) != 0;
            grid->counts[sole[i]] += 1 - is_left;
            mode[i] = (uint16_t)((sole[i] - FIRST_CORE) | -is_left);
            *left = (uint32_t)first + (uint32_t)i, left += is_left;
        }
    }
    return (size_t)(left - tracker->rows);
}
