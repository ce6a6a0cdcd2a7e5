/* The particle table's two look-ups: down a tree of divides, and by gravity. */

enum {
    NT_TILE = 256,     /* pulses handled at a go */
    NT_AXES = 7,       /* RF, PD, AMP, then DOA counted from 0, 90, 180 and 270 degrees */
    NT_TURN_BITS = 20, /* DOA is compared in whole steps, 2^20 to the circle */
};

/* A pulse goes to node `next`, or `next + 1` if its key on the axis is above `key`. A key is an unsigned number in
 * the same order as the value. A leaf has the largest key and is its own `next`; any other `next` is a later node. */
typedef struct {
    uint32_t key;
    uint16_t next;
    uint16_t row; /* axis * NT_TILE */
} nt_node;

/* One side of a grid. A pulse's bucket is its key >> shift, kept between `first` and `last`. */
typedef struct {
    const uint32_t *offset; /* into the grid, for each bucket from the first; then for rows that are no pulse */
    int32_t shift, first, last;
} nt_side;

typedef struct {
    const nt_node *nodes;
    const uint16_t *value;   /* of each node */
    const float *confidence; /* of each node */
    const uint16_t *grid;    /* for each cell of RF and PD, the deepest node that holds all of it */
    nt_side side[2];         /* RF and PD; their offsets add up to a cell */
    int32_t reads_amp, reads_doa;
} nt_tree;

/* Writes the value, and the confidence unless that is NULL, of the node where each pulse stops: a leaf, or the first
 * divide on an AMP or DOA that the pulse lacks. */
void nt_descend(const nt_tree *tree, const nt_pulses *pulses, uint16_t *value, float *confidence);

typedef struct {
    float centre[4]; /* in scaled features */
    float inverse_mass;
    float confidence;
    uint32_t label;
} nt_particle;

typedef struct {
    const nt_particle *particles;
    int32_t count;      /* at least 1 */
    int32_t features;   /* 1 to 4 */
    int32_t feature[4]; /* 0 RF, 1 PD, 2 AMP, 3 DOA */
    float origin[4], scale[4];
    uint32_t labels;
} nt_gravity;

/* Gives each pulse the label and confidence of the particle that pulls it hardest. A pulse whose label is already
 * `labels` or more, or that lacks a feature, is left as it is. */
void nt_attract(const nt_gravity *field, const nt_pulses *pulses, uint16_t *label, float *confidence);
