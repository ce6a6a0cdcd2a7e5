/* nt_attract: the geometrical-divide paper's classifier. The particle with the greatest mass / distance^2 wins, and of
 * equals the first. Each lane holds one pulse and the particles are broadcast, so no gather is needed. */
#include "columns.h"

enum { DOA = 3, VECTORS = 4 };

static inline vfloat scaled(const nt_gravity *field, const nt_pulses *pulses, int axis, size_t at)
{
    const float *columns[] = {pulses->rf, pulses->pd, pulses->amp, pulses->doa};
    vfloat value = load_column(columns[field->feature[axis]], at, pulses->count) - field->origin[axis];
    if (field->feature[axis] == DOA) {
        vfloat degrees = __builtin_convertvector(bearing_steps(value) & (TURN - 1), vfloat) * (360.0f / TURN);
        value = (vfloat)vselect(is_bearing(value), (vint)degrees, (vint)((vfloat){0} + NAN));
    }
    return value * field->scale[axis];
}

/* Inlined once for each number of features, so that the pulses stay in registers. */
static inline __attribute__((always_inline)) void attract(const nt_gravity *field, const nt_pulses *pulses,
                                                          uint16_t *label, float *confidence, int features)
{
    for (size_t first = 0; first < pulses->count; first += VECTORS * NT_LANES) {
        vfloat x[VECTORS][4], least[VECTORS];
        vint winner[VECTORS];
        for (int v = 0; v < VECTORS; v++) {
            for (int axis = 0; axis < features; axis++)
                x[v][axis] = scaled(field, pulses, axis, first + v * NT_LANES);
            least[v] = (vfloat){0} + INFINITY;
            winner[v] = (vint){0} - 1;
        }
        for (int32_t p = 0; p < field->count; p++) {
            const nt_particle *particle = field->particles + p;
#pragma GCC unroll 4
            for (int v = 0; v < VECTORS; v++) {
                vfloat offset = x[v][0] - particle->centre[0], squared = offset * offset;
                for (int axis = 1; axis < features; axis++) {
                    offset = x[v][axis] - particle->centre[axis];
                    squared += offset * offset;
                }
                vfloat weakness = squared * particle->inverse_mass;
                vint stronger = weakness < least[v];
                least[v] = (vfloat)vselect(stronger, (vint)weakness, (vint)least[v]);
                winner[v] = vselect(stronger, (vint){0} + p, winner[v]);
            }
        }
        int32_t winners[VECTORS * NT_LANES];
        memcpy(winners, winner, sizeof winners);
        for (size_t k = 0, i = first; k < VECTORS * NT_LANES && i < pulses->count; k++, i++)
            if (winners[k] >= 0 && label[i] < field->labels) {
                label[i] = (uint16_t)field->particles[winners[k]].label;
                confidence[i] = field->particles[winners[k]].confidence;
            }
    }
}

NT_KERNEL(void, nt_attract, (const nt_gravity *field, const nt_pulses *pulses, uint16_t *label, float *confidence),
          (field, pulses, label, confidence))
{
    switch (field->features) {
    case 1: attract(field, pulses, label, confidence, 1); break;
    case 2: attract(field, pulses, label, confidence, 2); break;
    case 3: attract(field, pulses, label, confidence, 3); break;
    default: attract(field, pulses, label, confidence, 4); break;
    }
}
