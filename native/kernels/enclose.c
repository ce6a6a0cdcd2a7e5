/* nt_enclose: finds the box of RF, PD and DOA that each pulse belongs to. Each lane holds one pulse.
 *
 * Where boxes are many, the pulses are first sorted into bands of RF, and each band meets only the boxes that reach it. */
#include "columns.h"

#define EDGE_COST 3.0f /* what lying on a box's edge costs, in nats, against lying at its centre */

enum {
    VECTORS = 2, /* that share the work of loading a box; more would not fit NEON's registers */
    BANDS = 32,
    CHUNK = 8192,            /* pulses sorted at a go */
    FEW_BOXES = 3 * NT_LANES /* for which sorting costs more than it saves */
};

static inline vfloat square(vfloat value) { return value * value; }

static void meet(const nt_pulses *pulses, const nt_box *boxes, const uint16_t *listed, int32_t count, uint16_t *box)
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
        for (int32_t k = 0; k < count; k++) {
            int32_t b = listed[k];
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

typedef struct {
    float start, per_mhz;
} banding;

/* Never decreases with RF. NaN gives 0. */
static inline uint8_t band_of(banding bands, float rf)
{
    float band = (rf - bands.start) * bands.per_mhz;
    band = band > 0 ? band : 0;
    return (uint8_t)(int)(band < BANDS - 1 ? band : BANDS - 1);
}

static void meet_by_band(const nt_pulses *pulses, const nt_box *boxes, int32_t count, uint16_t *box)
{
    float lowest = INFINITY, highest = 0;
    for (int32_t b = 0; b < count; b++) {
        lowest = fminf(lowest, boxes[b].centre[0]);
        highest = fmaxf(highest, boxes[b].centre[0]);
    }
    const banding bands = {lowest, BANDS / (highest - lowest + 1)};
    uint8_t first_band[NT_MAX_BOXES], last_band[NT_MAX_BOXES], band[CHUNK];
    for (int32_t b = 0; b < count; b++) {
        float reach = 1.001f / boxes[b].inverse_half[0]; /* the excess covers rounding */
        first_band[b] = band_of(bands, boxes[b].centre[0] - reach);
        last_band[b] = band_of(bands, boxes[b].centre[0] + reach);
    }
    float rf[CHUNK], pd[CHUNK], doa[CHUNK];
    uint16_t place[CHUNK], found[CHUNK], listed[NT_MAX_BOXES];
    for (size_t first = 0; first < pulses->count; first += CHUNK) {
        size_t size = pulses->count - first < CHUNK ? pulses->count - first : CHUNK, end[BANDS + 1] = {0};
        for (size_t i = 0; i < size; i++)
            band[i] = band_of(bands, pulses->rf[first + i]);
        for (size_t i = 0; i < size; i++)
            end[band[i] + 1]++;
        for (int k = 0; k < BANDS; k++)
            end[k + 1] += end[k];
        for (size_t i = 0; i < size; i++) { /* moves end[k] from the start of band k to its end */
            size_t to = place[i] = (uint16_t)end[band[i]]++;
            rf[to] = pulses->rf[first + i];
            pd[to] = pulses->pd[first + i];
            doa[to] = pulses->doa ? pulses->doa[first + i] : NAN;
        }
        for (size_t k = 0, start = 0; k < BANDS; start = end[k++]) {
            int32_t reaching = 0;
            for (int32_t b = 0; b < count && start < end[k]; b++) {
                listed[reaching] = (uint16_t)b;
                reaching += (first_band[b] <= k) & (k <= last_band[b]);
            }
            nt_pulses part = {.count = end[k] - start, .rf = rf + start, .pd = pd + start, .doa = doa + start};
            meet(&part, boxes, listed, reaching, found + start);
        }
        for (size_t i = 0; i < size; i++)
            box[first + i] = found[place[i]];
    }
}

NT_KERNEL(void, nt_enclose, (const nt_pulses *pulses, const nt_box *boxes, int32_t count, uint16_t *box),
          (pulses, boxes, count, box))
{
    if (count > FEW_BOXES) {
        meet_by_band(pulses, boxes, count, box);
        return;
    }
    uint16_t all[FEW_BOXES];
    for (int32_t b = 0; b < count; b++)
        all[b] = (uint16_t)b;
    meet(pulses, boxes, all, count, box);
}
