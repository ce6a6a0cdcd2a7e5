/* The per-pulse passes that turn a window of labelled pulses into emitters. Every index must fit its array. */

enum {
    NT_SAMPLE = 256,  /* pulses of an emitter that its parameters are measured on */
    NT_TRAIN = 1024,  /* TOAs of an emitter that its PRI is measured on; a power of two */
    NT_MAX_BOXES = 8192,
    NT_NO_BOX = 65535,
};

/* counts[value[i]] += 1 */
void nt_tally(const uint16_t *value, size_t count, uint32_t *counts);

/* Gives each pulse to its cell's first emitter, or to its second where the pulse's label says so. */
void nt_attribute(const uint16_t *cell, const uint16_t *label, size_t count, const uint16_t *first,
                  const uint16_t *second, uint16_t *owner);

/* What is kept of one emitter's pulses. */
typedef struct {
    uint32_t take; /* a pulse joins the sample with the chance take / 2^16 */
    uint32_t sampled;
    uint64_t seen; /* the next TOA goes to toa[seen % NT_TRAIN] */
} nt_keeper;

/* Adds the pulses to their owners' rows of `toa` (NT_TRAIN wide) and `sample` (RF, PD, AMP, DOA; each NT_SAMPLE wide). */
void nt_keep(const nt_pulses *pulses, const uint16_t *owner, nt_keeper *keepers, int64_t *toa, float *sample);

/* counts[k] = how many of value[start[k]] to value[end[k] - 1] lie above low[k] and at or below high[k] */
void nt_count_between(const float *value, const int64_t *start, const int64_t *end, const float *low,
                      const float *high, size_t count, uint32_t *counts);

typedef struct {
    float centre[3];       /* RF, PD, DOA */
    float inverse_half[3]; /* 1 / half the box's size */
    float cost;            /* -log of the density of its pulses */
} nt_box;

/* For each pulse, the likeliest of the boxes that hold it, or NT_NO_BOX. A pulse without DOA is at every bearing.
 * count <= NT_MAX_BOXES. */
void nt_enclose(const nt_pulses *pulses, const nt_box *boxes, int32_t count, uint16_t *box);
