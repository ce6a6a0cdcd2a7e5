/* nt_descend: sends pulses down a tree of divides.
 *
 * A vector pass turns a tile of pulses into integer keys and buckets. Each pulse then enters the tree at the node for its
 * cell in a grid of RF and PD, which for most is a leaf. The others take a few steps a round, with no branch that
 * depends on the data. The steps are scalar: that needs no gathers, which NEON lacks and x86 does slowly.
 * The tree must have been checked: nothing here tests an index. */
#include "columns.h"

enum { RF, PD, AMP, DOA };

#define LEAF UINT32_MAX

typedef struct {
    _Alignas(64) uint32_t key[NT_AXES * NT_TILE];
    _Alignas(64) int32_t bucket[2][NT_TILE];
    _Alignas(64) int32_t lacks[NT_TILE]; /* a bit for each axis that the pulse has no value on */
} tile;

static inline void store(void *to, vint value) { memcpy(to, &value, sizeof value); }

static inline vint bucket(nt_side side, vfloat value, vint valid)
{
    const vint first = (vint){0} + side.first, last = (vint){0} + side.last, found = (vint)value >> side.shift;
    return vselect(valid, vselect(found < first, first, vselect(found > last, last, found)), last + 1) - first;
}

/* Returns whether any pulse lacks a value that the tree reads. */
static int prepare(tile *t, const nt_tree *tree, const nt_pulses *pulses, size_t first, size_t count)
{
    const size_t end = first + count;
    const nt_side rf_side = tree->side[RF], pd_side = tree->side[PD];
    const int reads_amp = tree->reads_amp, reads_doa = tree->reads_doa;
    vint any = {0};
    for (size_t i = 0; i < count; i += NT_LANES) {
        vfloat rf = load_column(pulses->rf, first + i, end), pd = load_column(pulses->pd, first + i, end);
        vint valid = (rf > 0) & (rf < INFINITY) & (pd > 0) & (pd < INFINITY);
        vint lacks = {0};
        store(t->bucket[RF] + i, bucket(rf_side, rf, valid));
        store(t->bucket[PD] + i, bucket(pd_side, pd, valid));
        store(t->key + RF * NT_TILE + i, (vint)rf);
        store(t->key + PD * NT_TILE + i, (vint)pd);
        if (reads_amp) {
            vfloat amp = load_column(pulses->amp, first + i, end) + 0.0f; /* -0 becomes 0 */
            store(t->key + AMP * NT_TILE + i, (vint)amp ^ (((vint)amp >> 31) | INT32_MIN));
            lacks |= (amp != amp) & (1 << AMP);
        }
        if (reads_doa) {
            vfloat doa = load_column(pulses->doa, first + i, end);
            vint steps = bearing_steps(doa);
            for (int quarter = 0; quarter < 4; quarter++)
                store(t->key + (DOA + quarter) * NT_TILE + i, (steps - quarter * (TURN / 4)) & (TURN - 1));
            lacks |= ~is_bearing(doa) & (15 << DOA);
        }
        store(t->lacks + i, lacks);
        any |= lacks & valid;
    }
    int found = 0;
    for (int lane = 0; lane < NT_LANES; lane++)
        found |= any[lane];
    return found;
}

static inline size_t step(const nt_node *nodes, size_t at, const uint32_t *keys)
{
    return (size_t)nodes[at].next + (nodes[at].key < keys[nodes[at].row]);
}

static inline size_t entry(const nt_tree *tree, const tile *t, size_t i)
{
    return tree->grid[(size_t)tree->side[RF].offset[t->bucket[RF][i]] + tree->side[PD].offset[t->bucket[PD][i]]];
}

static void descend_together(const nt_tree *tree, const tile *t, size_t count, uint16_t *restrict at)
{
    const nt_node *nodes = tree->nodes;
    uint16_t moving[NT_TILE];
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        size_t node = entry(tree, t, i);
        at[i] = (uint16_t)node;
        moving[left] = (uint16_t)i;
        left += nodes[node].key < LEAF;
    }
    while (left) {
        size_t still = 0;
        for (size_t k = 0; k < left; k++) {
            size_t i = moving[k];
            size_t node = step(nodes, step(nodes, step(nodes, at[i], t->key + i), t->key + i), t->key + i);
            at[i] = (uint16_t)node;
            moving[still] = (uint16_t)i;
            still += nodes[node].key < LEAF;
        }
        left = still;
    }
}

static uint16_t descend_alone(const nt_tree *tree, const tile *t, size_t i)
{
    size_t at = entry(tree, t, i);
    while (tree->nodes[at].key < LEAF && !(t->lacks[i] >> (tree->nodes[at].row / NT_TILE) & 1))
        at = step(tree->nodes, at, t->key + i);
    return (uint16_t)at;
}

NT_KERNEL(void, nt_descend, (const nt_tree *tree, const nt_pulses *pulses, uint16_t *value, float *confidence),
          (tree, pulses, value, confidence))
{
    const uint16_t *values = tree->value;
    const float *confidences = tree->confidence;
    tile t;
    uint16_t at[NT_TILE];
    for (size_t first = 0; first < pulses->count; first += NT_TILE) {
        size_t count = pulses->count - first < NT_TILE ? pulses->count - first : NT_TILE;
        int incomplete = prepare(&t, tree, pulses, first, count);
        descend_together(tree, &t, count, at);
        for (size_t i = 0; incomplete && i < count; i++)
            if (t.lacks[i])
                at[i] = descend_alone(tree, &t, i);
        if (confidence)
            for (size_t i = 0; i < count; i++) {
                value[first + i] = values[at[i]];
                confidence[first + i] = confidences[at[i]];
            }
        else
            for (size_t i = 0; i < count; i++)
                value[first + i] = values[at[i]];
    }
}
