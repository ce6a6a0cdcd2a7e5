/* Keeps each track's latest pulses. Adding only scatters them into rings; the rest is done a few hundred at a time. */
#include <stdlib.h>

#include "timing_history.h"

enum {
    TILE = 128,          /* pulses whose columns are turned into rows together, which vectors can do */
    CACHED_TRACKS = 256, /* whose rings a processor's caches hold */
};

typedef struct {
    int64_t toa;
    row row;
    int order;
} pulse;

static size_t head_bytes(int32_t slots)
{
    return (sizeof(nt_history) + ((size_t)slots + 1) * (sizeof(uint64_t) + sizeof(watch)) + 63) / 64 * 64;
}

size_t nt_history_size(int32_t slots)
{
    return 64 + head_bytes(slots) + ((size_t)slots + 1) * TRACK_BYTES;
}

nt_history *nt_history_open(void *zeros, int32_t slots)
{
    char *start = (char *)zeros + -(uintptr_t)zeros % 64;
    nt_history *history = (nt_history *)start;
    *history = (nt_history){.slots = slots, .written = (uint64_t *)(history + 1), .tracks = start + head_bytes(slots)};
    history->watches = (watch *)(history->written + slots + 1);
    return history;
}

static track *track_at(const nt_history *history, size_t index)
{
    return (track *)(history->tracks + index * TRACK_BYTES);
}

/* Any number below `limit`, and always the same for one `key`. */
static uint64_t scrambled(uint64_t key, uint32_t limit)
{
    return (uint64_t)(uint32_t)(key * key * 0x9E3779B97F4A7C15u >> 32) * limit >> 32;
}

/* One pulse at random from every `stride`, so that the sample spans the window and keeps step with no cycle. */
static void sample(track *t, uint64_t first, uint64_t count)
{
    uint32_t stride = MAX(t->is.stride, 1), sampled = t->is.sampled;
    uint64_t opening = first - t->is.fresh; /* the window's first pulse */
    for (;;) {
        uint64_t from = opening + (uint64_t)sampled * stride, next = from + scrambled(from, stride);
        if (next >= first + count)
            break;
        if (sampled < SAMPLE) {
            t->sample[sampled++] = t->rows[MAX(next, first) % ROWS];
            continue;
        }
        for (sampled = 0; sampled < SAMPLE / 2; sampled++)
            t->sample[sampled] = t->sample[2 * sampled + scrambled(from + sampled, 2)];
        stride = MIN(2 * stride, 1u << 30);
    }
    t->is.stride = stride, t->is.sampled = sampled, t->is.fresh += count;
}

/* Merges at most NT_LATEST sorted pulses into the rings, whose oldest make room. Rows that
 * fall beyond the latest NT_LATEST may be wrong. */
static void weave(track *t, const int64_t *toa, const row *rows, int count)
{
    uint64_t from = t->is.digested, to = from + (uint64_t)count, end = to;
    uint64_t oldest = end > NT_TOAS ? end - NT_TOAS : 0;
    while (count) {
        int old = from > oldest && t->toa[(from - 1) % NT_TOAS] > toa[count - 1];
        from -= (uint64_t)old, count -= !old, to--;
        t->toa[to % NT_TOAS] = old ? t->toa[from % NT_TOAS] : toa[count];
        if (end - (old ? from : to) <= ROWS)
            t->rows[to % ROWS] = old ? t->rows[from % ROWS] : rows[count];
    }
    t->is.digested = end;
}

static int by_toa(const void *a, const void *b)
{
    const pulse *p = a, *q = b;
    return p->toa != q->toa ? (p->toa > q->toa) - (p->toa < q->toa) : p->order - q->order;
}

static void digest_late(track *t, int64_t *toa, row *rows, int count)
{
    pulse pulses[NT_LATEST];
    int moves = 0;
    for (int i = 0; i < count; i++) { /* by insertion, for as long as few are out of place */
        int at = i;
        for (; at && pulses[at - 1].toa > toa[i] && moves < 4 * NT_LATEST; at--, moves++)
            pulses[at] = pulses[at - 1];
        pulses[at] = (pulse){toa[i], rows[i], i};
    }
    if (moves == 4 * NT_LATEST)
        qsort(pulses, (size_t)count, sizeof *pulses, by_toa);
    int64_t sorted_toa[NT_LATEST];
    row sorted_rows[NT_LATEST];
    for (int i = 0; i < count; i++)
        sorted_toa[i] = pulses[i].toa, sorted_rows[i] = pulses[i].row;
    t->is.advanced |= !t->is.digested || sorted_toa[count - 1] >= toa_back(t, 0);
    nt_beam_add(&t->is.beam, t->cells, sorted_toa, &sorted_rows->of[AMP], 4, count);
    weave(t, sorted_toa, sorted_rows, count);
}

/* The pulses up to `written` never straddle a multiple of NT_LATEST, so they lie together in both rings. */
static void digest(track *t, uint64_t written)
{
    uint64_t first = t->is.digested;
    int count = (int)(written - first);
    if (!count)
        return;
    int64_t *toa = t->toa + first % NT_TOAS;
    row *rows = t->rows + first % ROWS;
    sample(t, first, (uint64_t)count);
    uint64_t steps = 0;
    for (int i = 1; i < count; i++)
        steps |= (uint64_t)toa[i] - (uint64_t)toa[i - 1];
    if (steps >> 63 || (first && toa[0] < toa_back(t, 0))) {
        digest_late(t, toa, rows, count);
        return;
    }
    nt_beam_add(&t->is.beam, t->cells, toa, &rows->of[AMP], 4, count);
    t->is.digested = written, t->is.advanced = 1;
}

track *nt_track(nt_history *history, int32_t slot)
{
    track *t = track_at(history, (size_t)slot + 1);
    history->used = MAX(history->used, slot + 1);
    digest(t, history->written[slot + 1]);
    return t;
}

void nt_history_add(nt_history *history, const nt_pulses *pulses, const uint16_t *owner)
{
    const nt_pulses p = *pulses;
    const nt_history h = *history;
    const size_t slots = (size_t)h.slots;
    for (size_t first = 0; first < p.count; first += TILE) {
        size_t count = MIN(p.count - first, TILE);
        row rows[TILE];
        if (p.doa)
            for (size_t i = 0; i < count; i++)
                rows[i] = (row){{p.rf[first + i], p.pd[first + i], p.amp[first + i], p.doa[first + i]}};
        else
            for (size_t i = 0; i < count; i++)
                rows[i] = (row){{p.rf[first + i], p.pd[first + i], p.amp[first + i], NAN}};
        for (size_t i = 0; i < count; i++) {
            size_t index = place_of(owner[first + i], slots);
            track *t = track_at(&h, index);
            uint64_t number = h.written[index]++;
            t->toa[number % NT_TOAS] = p.toa[first + i];
            t->rows[number % ROWS] = rows[i];
            if (h.used > CACHED_TRACKS) { /* fetch the next line of each ring */
                __builtin_prefetch(&t->toa[(number + 8) % NT_TOAS], 1);
                __builtin_prefetch(&t->rows[(number + 4) % ROWS], 1);
            }
            if ((number + 1) % NT_LATEST == 0 && index)
                nt_track(history, (int32_t)index - 1);
        }
    }
}

void nt_history_clear(nt_history *history, int32_t slot)
{
    if (history->written[slot + 1])
        track_at(history, (size_t)slot + 1)->is = (state){0};
    history->written[slot + 1] = 0;
    history->watches[slot + 1] = (watch){0};
}

int nt_latest_toas(const track *t, int most, int64_t *toa)
{
    int count = MIN(kept(t), most);
    int first = (int)((t->is.digested - (uint64_t)count) % NT_TOAS), before_end = MIN(count, NT_TOAS - first);
    memcpy(toa, t->toa + first, (size_t)before_end * sizeof *toa);
    memcpy(toa + before_end, t->toa, (size_t)(count - before_end) * sizeof *toa);
    return count;
}

void nt_history_merge(nt_history *history, int32_t into, int32_t gone)
{
    track *t = nt_track(history, into), *other = nt_track(history, gone);
    if (into == gone || !other->is.digested)
        return;
    int64_t toa[NT_TOAS];
    int count = nt_latest_toas(other, NT_TOAS, toa);
    for (int first = 0; first < count; first += NT_LATEST) {
        row rows[NT_LATEST];
        int some = MIN(count - first, NT_LATEST);
        for (int i = 0; i < some; i++)
            rows[i] = *row_back(other, count - 1 - first - i);
        weave(t, toa + first, rows, some);
    }
    history->written[into + 1] = t->is.digested;
    for (int i = 0; i < other->is.beam.cells; i++)
        nt_beam_absorb(&t->is.beam, t->cells, other->cells[i], 0);

    /* The window's sample starts again from the latest pulses of both, and the PRI is measured anew. */
    uint64_t fresh = MIN(t->is.fresh + other->is.fresh, (uint64_t)MIN(kept(t), NT_LATEST));
    t->is = (state){.digested = t->is.digested, .advanced = 1, .beam = t->is.beam};
    sample(t, t->is.digested - fresh, fresh);
    nt_history_clear(history, gone);
}

int32_t nt_history_train(nt_history *history, int32_t slot, int64_t *toa)
{
    return nt_latest_toas(nt_track(history, slot), NT_TOAS, toa);
}

int32_t nt_history_latest(nt_history *history, int32_t slot, int64_t *toa, float *columns)
{
    const track *t = nt_track(history, slot);
    int count = nt_latest_toas(t, NT_LATEST, toa);
    for (int i = 0; i < count; i++)
        for (int column = 0; column < 4; column++)
            columns[column * NT_LATEST + i] = row_back(t, count - 1 - i)->of[column];
    return count;
}

int32_t nt_history_flashes(nt_history *history, int32_t slot, int64_t *toa)
{
    const track *t = nt_track(history, slot);
    return nt_beam_flashes(&t->is.beam, t->cells, toa);
}

float nt_history_width(nt_history *history, int32_t slot)
{
    const track *t = nt_track(history, slot);
    return kept(t) ? row_back(t, 0)->of[PD] : 0;
}

double nt_history_scan(nt_history *history, int32_t slot)
{
    track *t = nt_track(history, slot);
    return nt_beam_period(&t->is.beam, t->cells, history->sweep);
}

void nt_history_pri(nt_history *history, int32_t slot, nt_pri *pri)
{
    *pri = nt_track(history, slot)->is.pri;
}
