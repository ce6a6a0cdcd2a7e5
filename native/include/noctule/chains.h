/* Pulse trains as chains: each pulse of a train follows the one before it after a gap of known density. */

enum {
    NT_ENDS = 16,   /* pulses that a chain keeps in mind as its possible latest */
    NT_RUNGS = 512, /* equal parts of the logarithm of its gaps, by which their steps are found */
};

/* One step of a gap density. It holds gaps from the step before up to `edge`. */
typedef struct {
    int64_t edge;   /* ns; the last step's is 2^62 */
    float density;  /* a second */
    float survival; /* the chance that a gap is longer than the middle of this step; above 0 */
} nt_step;

typedef struct {
    int64_t toa;
    float weight;
    int32_t step; /* that the gap since `toa` has reached */
    int32_t link;
} nt_end;

/* The caller sets the first four and zeroes the rest, which carries over from call to call. */
typedef struct {
    const nt_step *steps;
    int32_t count; /* of steps; 0 for a chain without timing, whose pulses all come by `restart` */
    float restart; /* pulses a second that come at any time, whatever the gap */
    int32_t most_ends; /* from 1 to NT_ENDS; it may change from call to call */
    int32_t ends;
    nt_end end[NT_ENDS];
    int32_t lowest, shift;
    int32_t passed[NT_RUNGS]; /* steps that every gap on that rung is beyond */
} nt_chain;

/* Scratch: a pulse that may be a chain's, and the link that it would follow. */
typedef struct {
    int32_t pulse, chain, before;
    float density, mass;
} nt_link;

/* Gives each pulse to one of `count` chains, or to `count` itself for clutter, and writes the density of the gap that
 * tied it to its chain, or 0 where timing did not. Pulse i weighs likelihood[row[i] * (count + 1) + k] under chain k,
 * and the last of that row is the clutter's pulses a second, times their likelihood. `room`, in links, is above `count`,
 * and `scratch` holds 3 * count values. Returns how many ends it moved on, which its time goes with. */
size_t nt_follow(nt_chain *chains, int32_t count, const int64_t *toa, const int32_t *row, int32_t pulses,
               const float *likelihood, nt_link *links, int32_t room, uint64_t *scratch, int32_t *owner, float *density);

/* Spot checks on one track's gaps. The caller sets the first six, and zeroes the counts before each batch. */
typedef struct {
    const nt_step *steps;
    const int64_t *fitting; /* gaps fit from the first of these edges up to the second, from the third, and so on */
    int64_t count;          /* of steps; 0 for a track that is not checked */
    int64_t fitting_count;  /* above 0 */
    int64_t reach;          /* ns: a longer gap is a pause, and says nothing */
    int64_t thorough;       /* gaps still to be checked one after another, as those of a new name are */
    uint32_t checked, misfits, near_misses;
} nt_watch;

/* What every pulse of a track touches. The caller sets `echo`, and zeroes the last two before each batch. */
typedef struct {
    int64_t toa, row;
    int64_t echo; /* ns: a pulse this soon after another may be its echo, and is passed over */
    uint32_t heard, check_at;
} nt_latest;

/* Checks the first few gaps of each owner, and then one in every few. A misfit is a near miss too if it is within
 * `echo` of another step, as an echo whose parent was lost is. */
void nt_watch_gaps(nt_watch *watches, nt_latest *latest, const int64_t *toa, const uint16_t *owner, int32_t pulses);
