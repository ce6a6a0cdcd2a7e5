/* What is measured of each track: its latest pulses, their parameters, their PRI and its beam (docs/timing.md). */

enum {
    NT_TOAS = 1024,     /* of a track that are kept; a power of two */
    NT_LATEST = 256,    /* pulses of a track that are kept whole; a power of two */
    NT_POSITIONS = 32,  /* in the longest stagger */
    NT_FLASHES = 16,    /* that a beam's period is measured on */
};

enum { NT_NO_PRI, NT_CONSTANT, NT_STAGGER, NT_DWELL, NT_JITTER };

/* Times are in ns. */
typedef struct {
    int32_t kind;
    int32_t levels;  /* of a jitter: 1 if its intervals are discrete, else 0 */
    int32_t support; /* intervals that bear it out */
    int32_t hold;    /* of a dwell: the most intervals running on one level */
    int64_t settled; /* so much has been seen that an interval which does not fit is a change of mode */
    double mean;
    double tolerance; /* within it, two intervals are the same */
    double spread;    /* of a jitter: the standard deviation */
    double level[NT_POSITIONS]; /* a stagger's in firing order from the shortest; a dwell's rising */
} nt_pri;

/* Sorts at most NT_TOAS values, none of which is NaN. */
void nt_sort_gaps(float *values, int count);

/* The PRI of at most NT_TOAS sorted TOAs, of pulses about `pd` long. */
void nt_pri_estimate(const int64_t *toa, int32_t count, double pd, nt_pri *pri);

/* A time after which pulses recur far more often than chance has it. */
typedef struct {
    double lag, half; /* it lies within `half` of `lag`, which is 0 if there is none */
    int32_t members;  /* pulses that recur; 0 if the lag is too loose to tell them from others */
} nt_recurrence;

/* The plainest one among at most NT_TOAS sorted TOAs of several trains. Sets member[i] to 1 or 0. */
void nt_find_recurrence(const int64_t *toa, int32_t count, nt_recurrence *found, uint8_t *member);

/* The beam's period in seconds over a whole capture of sorted TOAs, or NaN. With `any_cause`, the period of its
 * flashes even if they do not look like a beam's. */
double nt_scan_period(const int64_t *toa, const float *amp, size_t count, int any_cause);

/* The history of `slots` tracks lives in nt_history_size(slots) bytes of zeros, which are touched only for slots in
 * use. Every `slot` must be below `slots`. */
typedef struct nt_history nt_history;
size_t nt_history_size(int32_t slots);
nt_history *nt_history_open(void *zeros, int32_t slots);

/* A pulse whose owner is `slots` or more is nobody's. Pulses may come late. */
void nt_history_add(nt_history *history, const nt_pulses *pulses, const uint16_t *owner);
void nt_history_clear(nt_history *history, int32_t slot);
void nt_history_merge(nt_history *history, int32_t into, int32_t gone);

/* Before pulses are added: the slots that may hold several trains, by these pulses or by a PRI that keeps changing.
 * `slots` and `doubt` have room for every slot. Doubt is the share of gaps that are too short for one train, or
 * 0 if the PRI alone gives cause. */
int32_t nt_history_suspects(nt_history *history, const nt_pulses *pulses, const uint16_t *owner, int64_t *slots,
                            float *doubt);

/* These fill their arrays oldest first, and return how many there are: at most NT_TOAS, NT_LATEST and NT_FLASHES.
 * `columns` is RF, PD, AMP and DOA, each NT_LATEST wide. */
int32_t nt_history_train(nt_history *history, int32_t slot, int64_t *toa);
int32_t nt_history_latest(nt_history *history, int32_t slot, int64_t *toa, float *columns);
int32_t nt_history_flashes(nt_history *history, int32_t slot, int64_t *toa);

float nt_history_width(nt_history *history, int32_t slot); /* the PD of its latest pulse, or 0 */
double nt_history_scan(nt_history *history, int32_t slot); /* in seconds, or NaN */
void nt_history_pri(nt_history *history, int32_t slot, nt_pri *pri); /* as last described */

/* The columns of a description. What is not known is NaN. */
enum { NT_RF, NT_RF_MIN, NT_RF_MAX, NT_PD, NT_AMP, NT_DOA, NT_PRI_US, NT_SCAN_S, NT_MEASURES };

/* Ends the window of each of `slots`. Gives it a row of `measures`, a row of `kinds` (the PRI's kind, and its number of
 * levels if a stagger or dwell) and that many of `levels_us`, which has room for NT_POSITIONS a slot. `last` has every
 * PRI measured anew. Returns the number of levels in all. */
size_t nt_history_describe(nt_history *history, const int64_t *slots, size_t count, int last, double *measures,
                           int32_t *kinds, double *levels_us);
