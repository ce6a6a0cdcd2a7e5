/* Scatter passes over a window. Vectors do not help them, so they are built once. */
#include <math.h>

#include "noctule.h"

void nt_tally(const uint16_t *value, size_t count, uint32_t *counts)
{
    for (size_t i = 0; i < count; i++)
        counts[value[i]]++;
}

void nt_attribute(const uint16_t *cell, const uint16_t *label, size_t count, const uint16_t *first,
                  const uint16_t *second, uint16_t *owner)
{
    for (size_t i = 0; i < count; i++) {
        unsigned likeliest = first[cell[i]], runner_up = second[cell[i]];
        owner[i] = (uint16_t)(likeliest ^ ((likeliest ^ runner_up) & -(label[i] == runner_up))); /* no branch */
    }
}

void nt_keep(const nt_pulses *pulses, const uint16_t *owner, nt_keeper *keepers, int64_t *toa, float *sample)
{
    const nt_pulses p = *pulses;
    for (size_t i = 0; i < p.count; i++) {
        size_t emitter = owner[i];
        nt_keeper *keeper = keepers + emitter;
        uint64_t number = keeper->seen++;
        toa[emitter * NT_TRAIN + number % NT_TRAIN] = p.toa[i];
        /* Steps of the golden ratio spread the sample evenly, and never keep step with a cycle of channels. */
        if ((uint32_t)number * 0x9E3779B9u >> 16 < keeper->take && keeper->sampled < NT_SAMPLE) {
            float *row = sample + emitter * 4 * NT_SAMPLE + keeper->sampled++;
            row[0] = p.rf[i];
            row[NT_SAMPLE] = p.pd[i];
            row[2 * NT_SAMPLE] = p.amp[i];
            row[3 * NT_SAMPLE] = p.doa ? p.doa[i] : NAN;
        }
    }
}
