/* nt_enclose: finds the box of RF, PD and DOA that each pulse belongs to. Each lane holds one pulse. */
#include "columns.h"

#define EDGE_COST 3.0f /* what lying on a box's edge costs, in nats, against lying at its centre */

enum { VECTORS = 2 }; /* that share the work of loading a box; more would not fit NEON's registers */

static inline vfloat square(vfloat value) { return value * value; }

NT_KERNEL(void, nt_enclose, (const nt_pulses *pulses, const nt_box *boxes, int32_t count, uint16_t *box),
          (pulses, boxes, count, box))
{
    for (size_t first = 0; first < pulses->count; first += VECTORS * NT_LANES) {
        vfloat rf[VECTORS], pd[VECTORS], least[VECTORS];
        vint steps[VECTORS], has_doa[VECTORS], best[VECTORS];
        for (int v = 0; v < VECTORS; v++) {
            size_t at = first + v * NT_LANES;
            vfloat doa = load_column(pulses->doa, at, pulses->count);
            rf[v] = load_column(pulses->rf, at, pulses->count);
            pd[v] = load_column(pulses->pd, at, pulses->count);
            steps[v] = bearing_steps(doa);
            has_doa[v] = is_bearing(doa);
            least[v] = (vfloat){0} + INFINITY;
            best[v] = (vint){0} + NT_NO_BOX;
        }
        for (int32_t b = 0; b < count; b++) {
            const nt_box *at = boxes + b;
            int32_t opposite = (int32_t)(at->centre[2] * (TURN / 360.0f)) - TURN / 2;
#pragma GCC unroll 2
            for (int v = 0; v < VECTORS; v++) {
                vint turn = (((steps[v] - opposite) & (TURN - 1)) - TURN / 2) & has_doa[v];
                vfloat x = square((rf[v] - at->centre[0]) * at->inverse_half[0]);
                vfloat y = square((pd[v] - at->centre[1]) * at->inverse_half[1]);
                vfloat z = square(__builtin_convertvector(turn, vfloat) * (at->inverse_half[2] * (360.0f / TURN)));
                vfloat cost = (x + y + z) * EDGE_COST + at->cost;
                vint better = (x <= 1) & (y <= 1) & (z <= 1) & (cost < least[v]);
                least[v] = (vfloat)vselect(better, (vint)cost, (vint)least[v]);
                best[v] = vselect(better, (vint){0} + b, best[v]);
            }
        }
        int32_t found[VECTORS * NT_LANES];
        memcpy(found, best, sizeof found);
        for (size_t k = 0; k < VECTORS * NT_LANES && first + k < pulses->count; k++)
            box[first + k] = (uint16_t)found[k];
    }
}
