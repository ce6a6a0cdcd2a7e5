/* What the tracker keeps so as to find modes quickly, and its scratch for association. Only the C core reads them. */

enum {
    NT_TICKS = 8192,        /* of RF and of PD, in the grid; a power of two */
    NT_BEARING_TICKS = 256, /* likewise; one more is for pulses without DOA */
    NT_GRID_CELLS = 131072,
    NT_GRID_ENTRIES = 1048576,
    NT_COPIED = 8,    /* entries of a cell that are copied at once, whether it has them or not */
    NT_MODES = 16384, /* two for each track of a full table */
    NT_CORES = 16386, /* two more than that */
    NT_PAIRS = 65536, /* over twice the most modes */
    NT_CHUNK = 16384, /* contested pulses that are weighed together */
};

/* Turns an RF or a PD into a tick. */
typedef struct {
    int32_t low;
    float scale, last;
} nt_ruler;

/* What the grid has listed a gate as. */
typedef struct {
    float centre[4], reach[4];
} nt_room;

/* A box that lies wholly inside a gate. The last lane holds the levels for which it does. */
typedef struct {
    float low[4], high[4];
} nt_core;

/* A gate's ticks on each axis, and then its buckets. */
typedef struct {
    uint16_t first[3], last[3], mode;
} nt_box;

typedef struct {
    nt_ruler ruler[2];
    size_t pulses, laid_for;         /* of a batch: lately, and when it was made */
    float growth;                    /* of a gate's usual errors, that it is listed with at most */
    float thrift;                    /* by which that has been cut, less 1, since too many pairs were tried */
    size_t pairs;                    /* tried in this step */
    int64_t life;                    /* pulses that it may yet serve */
    int32_t weakest;                 /* the level of AMP that gates are listed for */
    uint32_t place[3][NT_TICKS + 1]; /* a cell's number is the sum of its three ticks' places */
    uint32_t start[NT_GRID_CELLS + 2];
    uint16_t entries[NT_GRID_ENTRIES];
    uint16_t sole[NT_GRID_CELLS]; /* each cell's core: its one mode's, or one of two for several modes and for none */
    nt_core cores[NT_CORES];
    uint32_t counts[NT_CORES]; /* of a step's pulses in each */
    nt_room rooms[NT_MODES];   /* one a mode */
    uint32_t gates;            /* that are listed, */
    nt_box boxes[NT_MODES];    /* each with its cells */
} nt_grid;

/* Pulses of a tile, each with a mode. */
typedef struct {
    uint16_t pulse[NT_PAIRS], mode[NT_PAIRS], rivals[NT_PAIRS];
    float far[NT_PAIRS];
} nt_pairs;

typedef struct {
    uint32_t row, mode;
    float cost;
} nt_rival;

/* Pulses that lie in several gates. The rivals for each lie together. */
typedef struct {
    uint32_t count, entered;
    uint32_t first[2 * NT_CHUNK];
    nt_rival rivals[2 * NT_PAIRS];
} nt_contests;

/* Columns of the modes as their gates were last shaped, which are quick to search. The first of each pair is RF, and
 * the second bearing. */
typedef struct {
    int32_t track[NT_MODES];
    float centre[2][NT_MODES], flat[2][NT_MODES], slack[2][NT_MODES];
} nt_outlines;
