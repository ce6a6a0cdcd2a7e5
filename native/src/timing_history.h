/* What is kept of one track. All zeros is a track with no pulses. */
#ifndef NT_TIMING_HISTORY_H
#define NT_TIMING_HISTORY_H

#include "timing_pri.h"

enum { ROWS = 2 * NT_LATEST, SAMPLE = NT_LATEST, RF = 0, PD, AMP, DOA };

typedef struct {
    float of[4]; /* RF, PD, AMP, DOA */
} row;

/* The pulses of 2^CELL_BITS ns. Without AMP, `level` is 20 log10 of the pulses in a run and `rough` is its length. */
typedef struct {
    int64_t at;        /* the TOA of its peak */
    float level;       /* the peak, in dB, which two pulses running must reach */
    float first, last; /* AMP; NaN if there is none */
    float rough;       /* the sum of AMP's squared second differences */
    int64_t count;
} cell;

typedef struct {
    int32_t cells;
    int32_t changed;    /* since the period was worked out */
    int8_t alone;       /* it is judged without other tracks */
    int8_t flashes;     /* that were found, if the track is dark between them */
    int8_t has_amp;
    int8_t shaped;      /* AMP rises and falls through the flashes */
    int32_t run;        /* pulses, when there is no AMP */
    int64_t previous_at, run_from;
    float previous[2];  /* AMP */
    double rhythm;      /* ns between flashes, whatever their cause, or 0 */
    double period;      /* the same if they may be a beam's */
    int64_t found_at;
    int64_t flat_at; /* when its AMP last showed many peaks and no shape, or 0 */
    int32_t peaks; /* the latest flashes, if they are a beam's, newest first: as of when the period was worked out */
    int64_t peak_at[NT_FLASHES];
} beam;

typedef struct {
    uint64_t digested; /* pulses before this one are in order, and in the sample and the cells */
    uint64_t fresh;    /* pulses since the track was last described */
    uint32_t stride, sampled;
    int32_t advanced, stuck; /* whether any fresh pulse was the newest; windows running in which none was */

    nt_pri pri;
    int64_t since, mode_since;      /* TOAs: the PRI has fitted from the first, and may be a dwell from the second */
    int32_t has_since, has_mode_since;
    int32_t used, gained, windows;  /* pulses that it was measured on; pulses and windows since */
    float pd;                       /* at the end of the last window */
    int32_t changes;                /* of PRI, since the track was last suspected of being several */
    beam beam;
} state;

typedef struct {
    state is;
    _Alignas(64) int64_t toa[NT_TOAS]; /* rings */
    row rows[ROWS];
    row sample[SAMPLE];
    cell cells[CELLS];
} track;

/* What tells a track's gaps from those of several trains. */
typedef struct {
    int64_t previous;
    float gap;      /* the latest */
    float shortest; /* that its PRI allows, or 0 */
    uint32_t pulses, too_short, restless;
} watch;

struct nt_history {
    int32_t slots, used;
    double sweep;      /* ns in which the receiver goes round its dwells, or 0 */
    int64_t sweep_age; /* windows since tracks last showed it */
    uint64_t *written; /* pulses of each track, apart so that they stay in cache. Nobody's come first */
    watch *watches;    /* likewise */
    char *tracks;
};

/* An odd number of cache lines, so that the tracks' rings do not compete for the same sets. */
#define TRACK_BYTES (((sizeof(track) + 63) / 64 | 1) * 64)

/* timing_history.c */
track *nt_track(nt_history *history, int32_t slot); /* with every pulse digested */
int nt_latest_toas(const track *t, int most, int64_t *toa);

/* A pulse's place in `written`, `watches` and `tracks`. */
static inline size_t place_of(uint16_t owner, size_t slots)
{
    return (owner + 1u) & -(size_t)(owner < slots); /* no branch */
}

static inline int kept(const track *t)
{
    return (int)MIN(t->is.digested, NT_TOAS);
}

static inline const row *row_back(const track *t, int back)
{
    return &t->rows[(t->is.digested - 1 - (uint64_t)back) % ROWS];
}

static inline int64_t toa_back(const track *t, int back)
{
    return t->toa[(t->is.digested - 1 - (uint64_t)back) % NT_TOAS];
}

/* later - earlier, which cannot overflow */
static inline double elapsed(int64_t earlier, int64_t later)
{
    return (double)(int64_t)((uint64_t)later - (uint64_t)earlier);
}

/* timing_follow.c */
void nt_follow_pri(track *t, double pd, int32_t slot, int last);

/* timing_cells.c */
static inline int64_t index_of(int64_t toa)
{
    return toa >> CELL_BITS;
}

void nt_beam_add(beam *b, cell *cells, const int64_t *toa, const float *amp, size_t amp_step, int count);
void nt_beam_absorb(beam *b, cell *cells, cell more, int in_order);

/* timing_scan.c */
int nt_beam_flashes(const beam *b, const cell *cells, int64_t *toa);
double nt_beam_period(beam *b, const cell *cells, double sweep); /* in seconds, or NaN */
double nt_sweep(float *rhythms, int count, double share);

#endif
