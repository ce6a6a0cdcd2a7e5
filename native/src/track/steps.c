/* Learns the steps in which the analyzer reports RF, PD and DOA. */
#include "track.h"

/* The analyzer's step, if equal values are common and the others lie on a fine lattice. */
static void learn_step(nt_tracker *tracker, int axis, const float *column, size_t pulses)
{
    enum { SAMPLE = 256 };
    uint32_t count = 0, equal = 0, on_lattice = 0, least_ones = 0;
    float x[SAMPLE];
    for (size_t i = pulses; i-- && count < SAMPLE;)
        x[count] = column[i], count += fabsf(column[i]) < INFINITY;
    nt_sort_gaps(x, (int)count);
    float step = INFINITY;
    for (uint32_t i = 1; i < count; i++)
        equal += x[i] == x[i - 1], step = least(step, x[i] == x[i - 1] ? INFINITY : x[i] - x[i - 1]);
    if (equal < 4 || step > tracker->tuning.finest_step[axis])
        return;
    for (uint32_t i = 1; i < count; i++) {
        float steps = (x[i] - x[i - 1]) / step;
        on_lattice += steps > 8 || fabsf(steps - rintf(steps)) < 0.2f;
        least_ones += rintf(steps) == 1;
    }
    if (on_lattice + 1 + count / 50 >= count && least_ones >= 2)
        tracker->errors.step[axis] = step;
}

void nt_learn_steps(nt_tracker *tracker, const nt_pulses *pulses, const float *doa)
{
    learn_step(tracker, RF, pulses->rf, pulses->count);
    learn_step(tracker, PD, pulses->pd, pulses->count);
    learn_step(tracker, BEARING, doa, pulses->count);
}
