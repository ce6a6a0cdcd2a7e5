/* Vector reads of pulse columns, shared by the table's kernels. */
#ifndef NT_COLUMNS_H
#define NT_COLUMNS_H

#include <math.h>

#include "kernel.h"

#define MAX_DEGREES 1e5f
#define TURN (1 << NT_TURN_BITS)

/* Lanes past the end of the column, and all lanes of a column that is absent, are NaN. */
static inline vfloat load_column(const float *column, size_t at, size_t count)
{
    if (__builtin_expect(column && at + NT_LANES <= count, 1))
        return vload(column + at);
    vfloat value = (vfloat){0} + NAN;
    for (size_t lane = 0; column && lane < NT_LANES && at + lane < count; lane++)
        value[lane] = column[at + lane];
    return value;
}

static inline vint is_bearing(vfloat degrees) { return (degrees > -MAX_DEGREES) & (degrees < MAX_DEGREES); }

/* DOA in steps, not yet reduced to one turn; 0 where it is no bearing. */
static inline vint bearing_steps(vfloat degrees)
{
    vfloat usable = (vfloat)((vint)degrees & is_bearing(degrees));
    return __builtin_convertvector(usable * (TURN / 360.0f), vint);
}

#endif
