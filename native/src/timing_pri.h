/* What the files that find a PRI share. Times are in ns. */
#ifndef NT_TIMING_PRI_H
#define NT_TIMING_PRI_H

#include <math.h>
#include <string.h>

#include "noctule.h"
#include "timing_constants.h"

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* `count` times, with simultaneous carriers as one. gap[i] follows time[i]. */
typedef struct {
    const double *time;
    const float *gap;
    int count;
} train;

typedef struct {
    double time[NT_TOAS];
    float gap[NT_TOAS];
} train_store;

static inline train last_of(train whole, int most)
{
    int skipped = MAX(whole.count - most, 0);
    return (train){whole.time + skipped, whole.gap + skipped, whole.count - skipped};
}

/* What the gaps say of the analyzer. A tolerance is 0 where no gaps are alike. */
typedef struct {
    double typical;   /* gap */
    double tolerance;
    double tick;      /* the step between gaps that are otherwise exactly equal, or 0 */
    double coarse;    /* the tolerance if that step is the clock's */
    double commonest; /* the share of pairs of gaps within the tolerance */
} grain;

/* How well a constant or stagger explains a train. */
typedef struct {
    int links;    /* pulses that came when they were due */
    int singles;  /* of them, those that came next after another */
    int running;  /* the most of those in a row */
    int strays;   /* pulses that did not */
    int missed;   /* pulses that were due and did not come, NEAR at most running */
    int rarest;   /* the fewest singles that a level has */
} fit;

enum verdict { FITS, DOUBTFUL, BROKEN };

/* timing_gaps.c */
train nt_train(const int64_t *toa, int count, double pd, train_store *store);
grain nt_grain(train pulses);

/* timing_periodic.c */
fit nt_walk(train pulses, nt_pri *pri); /* refines the levels too */
void nt_constant(train pulses, double tolerance, nt_pri *pri, fit *found);
void nt_stagger(train pulses, double tolerance, nt_pri *pri, fit *found); /* replaces `pri` if it does better */

/* timing_frames.c: each proposes a stagger's levels, or none */
void nt_levels_by_succession(train pulses, nt_pri *pri);
void nt_levels_by_folding(train pulses, nt_pri *pri);

/* timing_irregular.c */
int nt_dwell(train pulses, double tolerance, nt_pri *pri);
int nt_jitter(train pulses, nt_pri *pri);
enum verdict nt_check_dwell(train pulses, int latest, const nt_pri *pri);
enum verdict nt_check_jitter(train pulses, const nt_pri *pri);

/* timing_pri.c */
void nt_estimate(train pulses, nt_pri *pri);
enum verdict nt_check(train pulses, int fresh, const nt_pri *pri); /* against the latest pulses */

#endif
