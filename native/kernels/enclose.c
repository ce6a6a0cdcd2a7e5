/* nt_enclose: finds the box of RF, PD and DOA that each pulse belongs to. Each lane holds one pulse. */
#include "columns.h"

#define EDGE_COST 3.0f /* what lying on a box's edge costs, in nats, against lying at its centre */

static inline vfloat square(vfloat value) { return value * value; }

NT_KERNEL(void, nt_enclose, (const nt_pulses *pulses, const nt_box *boxes, int32_t count, uint16_t *box),
          (pulses, boxes, count, box))
{
    for (size_t first = 0; first < pulses->count; first += NT_LANES) {
        vfloat rf = load_column(pulses->rf, first, pulses->count), pd = load_column(pulses->pd, first, pulses->count);
        vfloat doa = load_column(pulses->doa, first, pulses->count), least = (vfloat){0} + INFINITY;
        vint steps = bearing_steps(doa), has_doa = is_bearing(doa), best = (vint){0} + NT_NO_BOX;
        for (int32_t b = 0; b < count; b++) {
            const nt_box *at = boxes + b;
            int32_t opposite = (int32_t)(at->centre[2] * (TURN / 360.0f)) - TURN / 2;
            vint turn = (((steps - opposite) & (TURN - 1)) - TURN / 2) & has_doa;
            vfloat x = square((rf - at->centre[0]) * at->inverse_half[0]);
            vfloat y = square((pd - at->centre[1]) * at->inverse_half[1]);
            vfloat z = square(__builtin_convertvector(turn, vfloat) * (at->inverse_half[2] * (360.0f / TURN)));
            vfloat cost = (x + y + z) * EDGE_COST + at->cost;
            vint better = (x <= 1) & (y <= 1) & (z <= 1) & (cost < least);
            least = (vfloat)vselect(better, (vint)cost, (vint)least);
            best = vselect(better, (vint){0} + b, best);
        }
        for (size_t lane = 0; lane < NT_LANES && first + lane < pulses->count; lane++)
            box[first + lane] = (uint16_t)best[lane];
    }
}
