/* Noctule's C core: the work that is done once per pulse. Callers own all memory. */
#ifndef NOCTULE_H
#define NOCTULE_H

#ifndef NT_DECLARATIONS_ONLY
#include <stddef.h>
#include <stdint.h>
#endif

/* A block of pulses as columns. doa is NULL when the source has none. */
typedef struct {
    size_t count;
    const int64_t *toa;
    const float *rf, *pd, *amp, *doa;
} nt_pulses;

/* Instruction sets, slowest first. The fastest that this processor runs is in use from the start. */
int nt_variant_count(void);
const char *nt_variant_name(int variant);
int nt_variant(void);
void nt_use_variant(int variant); /* 0 <= variant < nt_variant_count() */

#include "noctule/table.h"

#include "noctule/window.h"

#include "noctule/grid.h"

#include "noctule/track.h"

#include "noctule/timing.h"

#include "noctule/chains.h"

#include "noctule/decode.h"

#include "noctule/frontend.h"

#include "noctule/pdb.h"

#endif
