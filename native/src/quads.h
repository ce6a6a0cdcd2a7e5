/* Four floats at once, which every instruction set can do, and in the same way; and other small arithmetic. */
#ifndef NT_QUADS_H
#define NT_QUADS_H

#include <math.h>
#include <stdint.h>
#include <string.h>

typedef float v4 __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t i4 __attribute__((vector_size(16), aligned(4), may_alias));

#define V(array) (*(v4 *)(array))
#define SHUFFLE(a, b, p, q, r, s) ((v4){LANE(a, b, p), LANE(a, b, q), LANE(a, b, r), LANE(a, b, s)})
#define LANE(a, b, at) (at < 4 ? a : b)[at % 4]

static inline float least(float a, float b) { return a < b ? a : b; }
static inline float most(float a, float b) { return a > b ? a : b; }
static inline float squared(float a) { return a * a; }
static inline v4 pick(i4 mask, v4 yes, v4 no) { return (v4)((mask & (i4)yes) | (~mask & (i4)no)); }
static inline v4 positive(v4 a) { return (v4)((a > 0) & (i4)a); }
static inline v4 lesser(v4 a, v4 b) { return pick(a < b, a, b); }
static inline v4 greater(v4 a, v4 b) { return pick(a > b, a, b); }
static inline v4 root(v4 a)
{
    for (int lane = 0; lane < 4; lane++)
        a[lane] = sqrtf(a[lane]);
    return a;
}
static inline v4 magnitude(v4 a) { return (v4)((i4)a & 0x7FFFFFFF); }

static inline int32_t bits_of(float value)
{
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Adding and taking away 1.5 * 2^23 rounds to a whole number on every instruction set. */
static inline float wrapped(float degrees)
{
    return degrees - 360 * (degrees * (1.0f / 360) + 12582912.0f - 12582912.0f);
}

#endif
