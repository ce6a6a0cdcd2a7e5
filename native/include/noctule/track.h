/* The tracker's per-pulse and per-mode loops (docs/tracker.md). Vectors hold RF, PD and bearing, and a spare lane.
 * TOAs here are ns since the stream began. A bearing is a DOA with the common turn taken out. */

enum {
    NT_NO_MODE = 65535,
    NT_LEVELS = 64,    /* steps of AMP for which errors are learned; one more is for pulses without AMP */
    NT_ECHO_REACH = 4, /* pulses back in which an echo's parent is sought */
    NT_ORPHAN = 128,   /* added to the lag of a possible echo that does not go with its parent */
    NT_RHYTHM = 512,   /* the most TOAs of one train that a test of timing reads */
    NT_RELATIVES = 8,
    NT_STEP_PULSES = 262144,
    NT_GAPS = 20,    /* of a plot, that its pace is read from */
    NT_HITS = 65536, /* pulses of a step that the estimates are made from */
};

/* tracking/constants.py gives each one's value, unit and reason. */
typedef struct {
    float step_s, gate, busy_plot, crowd, pairs_a_second, least_growth, soft_edge, level_step_db, weak_growth,
        most_growth, worst_error, error_memory, narrow_excess, far_tighter;
    float drift[4], most_drift, wander_gain, shape_memory, most_widening, lone_clutter, echo_surplus;
    float least_plot, plots_a_step, misfit, waking, off_beam, off_pace, wide_off_pace, least_hop, most_pace_error,
        least_pace_error, at_once, beam_phase, flash_s;
    float main_beam_db, off_main_beam, beam_period, lock_turns;
    float turn_noise, turn_memory_s, most_turn_rate, regauge_deg;
    float creep_rate, creep_noise, creep_memory_s, bearing_floor_deg, lost_bearing_deg, outlier;
    float echo_delay_ns, echo_drop_db, echo_rf_share, blind_share;
    float least_pulses, valley_margin, least_valley, least_shoulder, one_train, train_share, channel_share, stray_reach,
        unbroken, band_ratio;
    float finest_step[4], widest_error[4], widest_error_share[4], widest_taught[4];
    float evidence_s, least_clutter, to_stay, to_return, longest_pause_s;
    float fringe, alike, echo_bearing_deg;
} nt_tuning;

/* One RF and PD of a track: a flat top, with Gaussian edges that widen as pulses weaken. */
typedef struct {
    float centre[4], flat[4];
    float slack[4]; /* variance of the edges, beyond the analyzer's */
    int32_t track;  /* negative for a free mode */
    float gate;     /* negative while it is barred from a step's pulses */
    uint32_t count;
    uint32_t plotted; /* the count when its plot was last measured */
    float excess[4];  /* the variance of its pulses less the analyzer's; may be negative */
    float widest[4];  /* the most that `excess` may grow to */
    float doubt[4];   /* variance of the centre */
    float typical[4]; /* the analyzer's variance at its usual level */
    float weight[4], sum[4], square_weight[4], square_sum[4]; /* of this step */
    float share, next_share, gain;
    float prior; /* nats against its being heard in this step */
    float gaps[NT_GAPS];
    int16_t trusted;
    uint16_t unbroken; /* pulses at the start of a plot, of which none is passed over */
    int64_t latest_toa;
    float pace, pace_variance, plots; /* its usual short gap in ns, and the variance of that as a share */
    float peak_db, peak_s;            /* of this step; the second from its middle */
    float hop, hop_sum, latest_rf;    /* the mean square step of RF from pulse to pulse: usual, and in this step */
    float hits, seen;
    float usual;     /* pulses in a step in which it is heard */
    float lone_rate; /* pulses a second in the other steps */
    float clutter;   /* nobody's pulses a second in a gate of its size */
    float pulses;    /* lately */
    double founded_at, heard_at, plotted_at;
} nt_mode;

/* A value and its rate, as a Kalman filter holds them. */
typedef struct {
    float value, rate, variance, cross, rate_variance;
} nt_motion;

typedef struct {
    nt_motion bearing;
    float weight, sum, rf, rf_doubt; /* of this step */
    uint32_t count, suspects;
    int32_t has_bearing;
    float period_s;          /* of its beam, or 0 */
    float off_beam;          /* share of its plots that come between flashes */
    float flash_db, flash_s; /* the usual peak and length of a flash */
    double woke_at;
    double run_from;                  /* since when it has been heard at every step */
    double steady_from, steady_until; /* the latest such run that was longer than a flash */
    float clutter;                    /* in all its gates */
    double flash_at;                  /* its latest */
    double asked_at;                  /* for those */
    double heard_at;
} nt_heading;

/* What has been learned of the analyzer. */
typedef struct {
    int32_t started;
    float top_db; /* level 0 */
    float step[4];
    float variance[NT_LEVELS + 1][4];
    float mean[NT_LEVELS + 1][4], seen[NT_LEVELS + 1][4];
    float wander[4]; /* how much more than usual the centres drift, as a ratio of variances less 1 */
    float first[4];  /* the variance to assume until some has been seen */
} nt_errors;

typedef struct {
    nt_tuning tuning;
    nt_errors errors;
    double t;
    uint32_t steps; /* so far */
    nt_motion turn;
    nt_mode *modes;
    nt_heading *headings; /* one a track */
    int32_t mode_count, track_count;
    uint16_t nobody;
    size_t tried, mode_steps; /* of the latest batch: pairs of a pulse and a gate, and modes times steps */
    nt_grid grid;
    nt_outlines outlines;
    /* Scratch */
    nt_pairs pairs;
    nt_contests contests;
    uint16_t by_mode[NT_NO_MODE + 1];
    uint32_t hits[NT_HITS], rows[NT_STEP_PULSES], followers[NT_STEP_PULSES];
} nt_tracker;

/* What association says of each pulse. */
typedef struct {
    uint16_t *mode, *owner;
    float *bearing;
    uint8_t *level;
    uint8_t *lag; /* from nt_echo_lags; on return, set only for echoes and orphans */
} nt_verdicts;

/* How many pulses back the one lies that each may be an echo or a second hearing of, or 0. */
void nt_echo_lags(const nt_pulses *pulses, const nt_tuning *tuning, uint8_t *lag);

/* Gives each pulse to a mode, a step at a time, and moves the turn, the bearings and the modes on to time `until`.
 * It takes NT_STEP_PULSES at most. */
void nt_associate(nt_tracker *tracker, const nt_pulses *pulses, const nt_verdicts *verdicts, double until);

/* Offers the pulses that have no mode to the modes just founded, at the bearings in `verdicts`. No estimate moves. */
void nt_reassociate(nt_tracker *tracker, const nt_pulses *pulses, const nt_verdicts *verdicts);

/* Sets each mode's and heading's `clutter` from the loose pulses around its gate. Their `doa` holds bearings. */
void nt_measure_clutter(nt_tracker *tracker, const nt_pulses *loose, float seconds);

/* Each of the `used` tracks' bearing, which is its host's, or NaN; and how far its pulses spread to either side. */
void nt_publish_bearings(const nt_tracker *tracker, int32_t used, const int64_t *host, double *bearing, double *reach);

/* Gives each echo its parent's owner. */
void nt_follow_parents(uint16_t *owner, const uint8_t *lag, size_t count);

/* Tells these tracks' gates when their beams are due, from an `nt_history`. */
void nt_expect_flashes(nt_tracker *tracker, void *history, const int64_t *slots, int32_t count);

typedef struct {
    double pause;               /* its longest, in seconds */
    double rate, evidence;      /* when it was last heard */
    double pending, pending_at; /* pulses that have not yet shown it to be on air */
} nt_presence;

/* Columns with a row for each track. */
typedef struct {
    uint32_t *counts; /* of a batch */
    nt_presence *presence;
    uint8_t *life, *fresh;
    int64_t *total, *host;
    double *heard_at;
    uint8_t ended; /* the value of `life` */
} nt_ledger;

double nt_surplus(double seen, double expected);

/* Moves `counts` to the totals, and marks as `fresh` the tracks whose pulses clutter cannot explain. Lists the tracks
 * that have any in `slots`, and returns their number. */
int32_t nt_enter(const nt_tracker *tracker, const nt_ledger *ledger, int32_t used, double t, double seconds,
                 int64_t *slots);

typedef struct {
    uint32_t first, count; /* its rows in `members` */
    float centre[4], variance[4];
    int32_t values[4]; /* distinct ones, up to 3 */
    int32_t family;    /* from 1, and the same for the channels of one transmitter; or 0 */
    float span_ns;
    int32_t open; /* it was cut from surroundings no sparser than itself */
    float pause;  /* evidence that its pulses keep one */
    float steadiness;
    double opening; /* the TOA at which it began, strays apart */
} nt_cluster;

/* Loose pulses, in rows of `count`: TOA and number in the stream; RF, PD, AMP, bearing, DOA, and the mode that it may
 * be an echo of, or -1. */
typedef struct {
    size_t count;
    int64_t *times;
    float *values;
} nt_pool;

/* How many of these rows have no mode, and may be no echo. */
size_t nt_count_loose(const nt_verdicts *verdicts, size_t from, size_t to);

/* Fills the pool from `at` on with the first `each` of `every` such pulses. `number` is the first row's. */
void nt_pool_loose(const nt_tracker *tracker, const nt_pulses *pulses, const nt_verdicts *verdicts, int64_t number,
                   size_t each, size_t every, const nt_pool *pool, size_t at);

/* Notes the steps in which these pulses' RF, PD and `doa` come, where they show one. */
void nt_learn_steps(nt_tracker *tracker, const nt_pulses *pulses, const float *doa);

/* Splits loose pulses, whose `doa` holds bearings, wherever RF, PD or bearing shows a valley or a peak.
 * `members` takes a row number for each pulse, `scratch` 12 words for each, and `clusters`
 * one for every two. Returns the number of clusters, without those that are open and irregular. */
uint32_t nt_find_clusters(nt_tracker *tracker, const nt_pulses *loose, uint32_t *members, uint32_t *scratch,
                          nt_cluster *clusters);

/* Revises the analyzer's errors downwards if this cluster is much tighter than they allow. */
void nt_bound_errors(nt_tracker *tracker, const nt_pulses *loose, const uint32_t *members, const nt_cluster *cluster);

/* Whether a cluster is only the tail of a much fuller one that has just become a mode. */
int nt_is_tail(const nt_tracker *tracker, const nt_cluster *cluster);

/* Whether most of a cluster's pulses follow those of one mode. `parents` is the pool's last row. */
int nt_is_echo(const nt_tracker *tracker, const float *parents, const uint32_t *members, const nt_cluster *cluster);

/* Makes a cluster a mode of a new track, and gives that its bearing if it `is_first`. */
void nt_found(nt_tracker *tracker, const nt_pulses *loose, const uint32_t *members, const nt_cluster *cluster,
              int32_t mode, int32_t track, int is_first);

/* Hands one track's modes to another, and fuses those that are then the same. Lists the modes so freed in
 * `fused`, and returns their number. */
int32_t nt_join(nt_tracker *tracker, int32_t into, int32_t gone, uint32_t *fused);

/* How another track lies to this one. */
typedef struct {
    int32_t track;
    float remoteness;
    uint8_t bearing, rf, pd; /* the same, in some pair of modes */
    uint8_t twin;            /* RF and PD are the same in one pair */
    uint8_t touch;           /* the gates of one pair overlap */
    uint8_t echo;            /* twins on nearby bearings, of which one is too fast for timing to show an echo of it */
    uint8_t has_bearing;
    uint8_t steady_relay;     /* one began a steady run just as the other ended one */
    uint8_t in_step;          /* a pair on one bearing has exactly one pace, as the channels of a cycle do */
    uint8_t paced, same_pace; /* a pair with one PD has had its paces measured, and they are the same */
    int32_t channels;         /* modes of any track that have the PD, the bearing and the band of one of this one's */
} nt_relative;

/* The nearest tracks that could be the same transmitter, NT_RELATIVES at most, the nearest first. Returns their number.
 */
int32_t nt_relatives(nt_tracker *tracker, int32_t track, nt_relative *relatives);

typedef struct {
    float pace_ns;    /* its usual short gap */
    float on_pace;    /* share of its gaps that are just that */
    float pace_error; /* ns */
    float pause_ns;   /* its longest gap */
    float beside;     /* share of its pulses that lie next to one of the other's */
    float unbroken;   /* share of the other's interruptions that cost it no pulse */
    int32_t bursts, visits;
    int64_t first, last; /* strays apart */
} nt_side_of;

typedef struct {
    nt_side_of side[2];
    int32_t handovers; /* times that a pulse of one promptly follows a pulse of the other */
    int32_t visits;    /* times that either is heard after a while in which neither is, */
    int32_t switches;  /* and times that it is then the other one */
    int32_t relays;    /* those of them that lie between unbroken runs */
    float pause;       /* evidence that the handovers keep one transmitter's pause */
    float clashes;     /* share of them that are far too short for that */
    float collisions;  /* and that are as short as only chance makes them */
    float coincident;  /* share of the rarer train's pulses that come with one of the other's */
    int32_t locked;    /* or keeps one place in its gaps, other than the middle */
    int32_t glides;    /* one train slides steadily through the other, or each has a constant PRI of its own */
} nt_kinship;

/* How two trains lie in time. Each must be sorted and not empty; `overlap_ns` is how near counts as coincident. */
void nt_compare(const int64_t *a, size_t a_count, const int64_t *b, size_t b_count, float overlap_ns,
                nt_kinship *found);

/* Evidence, in nats, that the latest pulses of a track in an `nt_history` are a transmitter's: at least `least_share`
 * of them keep a pause, or their rate is steady. */
float nt_regularity(void *history, int32_t slot, float least_share);

/* Short slices of two tracks' rows from all over a batch, each around a pulse of the slower. The TOAs go to two rows of
 * NT_RHYTHM, and their numbers to `taken`. Returns how many of the slower's lie among the faster's. */
int32_t nt_slice(const nt_pulses *pulses, const int64_t *slow, size_t slow_count, const int64_t *fast,
                 size_t fast_count, int64_t *toa, size_t *taken);
