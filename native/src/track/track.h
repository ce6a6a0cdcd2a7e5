/* What the tracker's files share. */
#ifndef NT_TRACK_H
#define NT_TRACK_H

#include "../quads.h"
#include "noctule.h"

enum { RF, PD, BEARING, AXES };
enum { SEVERAL_GATES, NO_GATE, FIRST_CORE };

_Static_assert(NT_CORES == FIRST_CORE + NT_MODES, "there is a core for each mode");

_Static_assert(sizeof(nt_mode) % 64 == 0, "what gating reads of a mode must lie in one cache line");

#define UNKNOWN_BEARING (180.0f * 180.0f) /* a variance at which every bearing is in the gate */

static inline float between(int64_t earlier, int64_t later)
{
    return (float)(int64_t)((uint64_t)later - (uint64_t)earlier);
}

/* A key that sorts as the value does. */
static inline uint32_t sortable(float value)
{
    return (uint32_t)bits_of(value) ^ ((uint32_t)(bits_of(value) >> 31) | 1u << 31);
}

/* A pulse less a centre: the bearing the short way round, and 0 where the pulse has none. */
static inline v4 offset_from(v4 pulse, const float *centre)
{
    v4 offset = pulse - V(centre);
    offset -= (v4){0, 0, 360, 0} * (offset * (v4){0, 0, 1.0f / 360, 0} + 12582912.0f - 12582912.0f);
    return (v4)((offset == offset) & (i4)offset);
}

/* The squared distance beyond a mode's flat top on each axis, in standard deviations of its edges. */
static inline v4 distances(v4 offset, const nt_mode *mode, v4 error)
{
    v4 beyond = positive(magnitude(offset) - V(mode->flat));
    return beyond * beyond / (error + V(mode->slack));
}

static inline float distance(v4 offset, const nt_mode *mode, v4 error)
{
    v4 terms = distances(offset, mode, error);
    return terms[RF] + terms[PD] + terms[BEARING];
}

/* Each of four vectors' sum over the axes. */
static inline v4 sums_of(const v4 *four)
{
    v4 low = SHUFFLE(four[0], four[1], 0, 4, 1, 5), other_low = SHUFFLE(four[2], four[3], 0, 4, 1, 5);
    v4 high = SHUFFLE(four[0], four[1], 2, 6, 3, 7), other_high = SHUFFLE(four[2], four[3], 2, 6, 3, 7);
    return SHUFFLE(low, other_low, 0, 1, 4, 5) + SHUFFLE(low, other_low, 2, 3, 6, 7) +
           SHUFFLE(high, other_high, 0, 1, 4, 5);
}

/* Within 0.06, which is ample for weighing modes, and the same on every processor. */
static inline float rough_log(float value) { return (float)(bits_of(value) - 0x3F7A68C7) * (0.69314718f / (1 << 23)); }

/* -log of the mode's density at a pulse that is this far beyond its flat top. */
static inline float cost_of(const nt_mode *mode, float far, v4 error, int has_bearing)
{
    v4 volume = 4 * V(mode->flat) * V(mode->flat) + 6.2831853f * (error + V(mode->slack));
    return (far + rough_log(volume[RF] * volume[PD] * (has_bearing ? volume[BEARING] : 1))) / 2;
}

/* Ticks are equal steps of a float's bits, so nearly of its logarithm. The first and last hold no gate. */
static inline int32_t tick_of(nt_ruler ruler, float value)
{
    return (int32_t)least(most((float)((bits_of(value) & INT32_MAX) - ruler.low) * ruler.scale + 1, 0), ruler.last);
}

/* The sum's last bits are the rounded number of ticks. */
static inline int32_t bearing_tick(float degrees)
{
    int32_t tick = bits_of(degrees * (NT_BEARING_TICKS / 360.0f) + 12582912.0f) & (NT_BEARING_TICKS - 1);
    return degrees == degrees ? tick : NT_BEARING_TICKS;
}

static inline int level_below(float top_db, float step_db, float amp)
{
    float level = least(most((top_db - amp) * (1 / step_db), 0), NT_LEVELS - 1);
    return (int)(amp - amp == 0 ? level : NT_LEVELS);
}

static inline int level_of(const nt_tracker *tracker, float amp)
{
    return level_below(tracker->errors.top_db, tracker->tuning.level_step_db, amp);
}

static inline v4 error_at(const nt_tracker *tracker, float amp)
{
    return V(tracker->errors.variance[level_of(tracker, amp)]);
}

/* grid.c: lists the modes founded since a time, for about so many pulses, with gates `stretch` times their size. */
void list_gates(nt_tracker *tracker, size_t pulses, float stretch, double founded_since);
int are_gates_listed(const nt_tracker *tracker);
void note_pairs(nt_tracker *tracker); /* after a step: if it tried too many, gates are listed more narrowly */
void shape_cores(nt_tracker *tracker);

/* kernels/sieve.c: `turn` is that at the first pulse, and `pace` its change from one to the next. */
size_t nt_sieve(nt_tracker *tracker, const nt_pulses *pulses, const nt_verdicts *verdicts, size_t from, size_t to,
                float turn, float pace);

/* gates.c: gives a mode, if any holds it, to each of the first `count` pulses in the tracker's `rows`. */
void associate(nt_tracker *tracker, const nt_pulses *pulses, const nt_verdicts *verdicts, size_t count);

/* contests.c */
void settle(nt_tracker *tracker, uint16_t *mode_of);

/* echoes.c: decides on the first rows in the tracker's `followers`, which are those of a step that have a lag. */
void place_echoes(nt_tracker *tracker, const nt_pulses *pulses, const nt_verdicts *verdicts, size_t followers,
                  float seconds);

/* In a dense stream a parent may lie further back than nt_echo_lags looks. The mode of one, or -1. */
int32_t far_parent(const nt_tracker *tracker, const nt_pulses *pulses, const nt_verdicts *verdicts, size_t row);

/* valleys.c: each gives the places of its cuts in x, and their number. `spans` takes two floats for each value. */
enum { MOST_CUTS = 255 };
uint32_t valleys(const nt_tuning *tuning, float *spans, const float *x, uint32_t count, uint32_t k, uint32_t *cuts);
uint32_t shoulders(const nt_tuning *tuning, float *spans, const float *x, uint32_t count, uint32_t k, uint32_t *cuts,
                   uint32_t *peak_part);

/* plots.c */
int is_off_beam(const nt_tracker *tracker, const nt_heading *heading, double t, float within_s);
void open_step(const nt_tracker *tracker, nt_mode *mode, double t);
uint32_t measure_plots(nt_tracker *tracker, const nt_pulses *pulses, const nt_verdicts *verdicts, size_t from,
                       size_t to, uint32_t hits);
int bar_misfits(nt_tracker *tracker);
int judge_plots(nt_tracker *tracker, float seconds);
float pace_of(float *gaps, uint32_t count, float *variance);

/* modes.c */
void note_levels(const nt_tracker *tracker, const float *restrict amp, uint8_t *restrict level, size_t count);
int weakest_level(const nt_tracker *tracker, const nt_pulses *pulses);
void tabulate_errors(nt_tracker *tracker);
void shape_gate(nt_tracker *tracker, nt_mode *mode);
void learn_modes(nt_tracker *tracker, const nt_pulses *pulses, const nt_verdicts *verdicts, uint32_t hits);

/* turn.c */
void predict_bearings(nt_tracker *tracker, float seconds);
float correct_bearings(nt_tracker *tracker);
void regauge(nt_tracker *tracker);

/* rhythm.c: evidence, in nats, that the latest pulses pause after each other as one transmitter's do, and random ones
 * do not. It must come from at least `least_share` of them. */
float nt_pause(const int64_t *toa, const float *pd, size_t count, float least_share);

/* Evidence that they come at a far more even rate than random ones, as several regular trains together do. */
float nt_steadiness(const int64_t *toa, size_t count);

/* sorting.c: sorts keys, and `rows` with them. `spare` takes two words for each key. */
void sort_keys(uint32_t *keys, uint32_t *rows, size_t count, uint32_t *spare);

/* The rows in [from, to) whose flag is not 0, and their number. `rows` has room for all. */
size_t list_set(const uint8_t *flags, size_t from, size_t to, uint32_t *rows);

#endif
