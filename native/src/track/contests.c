/* Pulses that lie in several gates, and the modes that get them. */
#include "track.h"

enum {
    ROUNDS = 5,      /* of expectation-maximisation over a step's contested pulses */
    OWN_PULSE = 3,   /* nats for a mode, of a pulse that is in no other gate and might yet be clutter */
    WITNESSES = 192, /* of those pulses, that the shares are estimated from */
    RIVALS = 4,      /* modes that each of those is weighed between */
};

typedef struct {
    uint32_t rivals;
    uint16_t mode[RIVALS];
    float cost[RIVALS];
} witness;

static inline float rough_exp(float power)
{
    int32_t bits = (int32_t)(most(power, -60) * ((1 << 23) / 0.69314718f)) + 0x3F7A68C7;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float weight_of(const nt_mode *mode)
{
    return mode->gain < 0 ? 1e-6f : mode->share + (float)mode->count + 0.1f;
}

/* One round of expectation-maximisation. It leaves in `gain` the evidence that each mode is needed. */
static void share_out(nt_mode *modes, const witness *contests, uint32_t count, uint32_t stride)
{
    for (uint32_t c = 0; c < count; c++)
        for (uint32_t r = 0; r < contests[c].rivals; r++) {
            nt_mode *mode = modes + contests[c].mode[r];
            mode->gain = mode->gain < 0 ? -1 : OWN_PULSE * (float)mode->count;
        }
    for (const witness *contest = contests; contest < contests + count; contest++) {
        float chance[RIVALS], total = 0;
        for (uint32_t r = 0; r < contest->rivals; r++)
            total += chance[r] = rough_exp(contest->cost[0] - contest->cost[r]) * weight_of(modes + contest->mode[r]);
        for (uint32_t r = 0; r < contest->rivals; r++) {
            nt_mode *mode = modes + contest->mode[r];
            float part = chance[r] / total;
            mode->next_share += (float)stride * part;
            if (mode->gain >= 0 && part > 1e-3f) /* a smaller part adds half its square */
                mode->gain += (float)stride * most(-logf(most(1 - part, 1e-3f)) - part, 0);
        }
    }
    for (uint32_t c = 0; c < count; c++)
        for (uint32_t r = 0; r < contests[c].rivals; r++) {
            nt_mode *mode = modes + contests[c].mode[r];
            if (mode->next_share > 0)
                mode->share = mode->next_share, mode->next_share = 0;
        }
}

/* Takes out of the contests each mode that the step can do without, unless a rival is needed even less. */
static int drop_needless(const nt_tracker *tracker, const witness *contests, uint32_t count)
{
    nt_mode *modes = tracker->modes;
    int any = 0;
    for (int dropping = 0; dropping < 2; dropping++)
        for (const witness *contest = contests; contest < contests + count; contest++) {
            nt_mode *weakest = NULL;
            int left = 0;
            for (uint32_t r = 0; r < contest->rivals; r++) {
                nt_mode *mode = modes + contest->mode[r];
                if (mode->gain >= 0 && (left++, !weakest || mode->gain - mode->prior < weakest->gain - weakest->prior))
                    weakest = mode;
            }
            for (uint32_t r = 0; r < contest->rivals && !dropping; r++)
                if (modes + contest->mode[r] != weakest && modes[contest->mode[r]].gain >= 0)
                    modes[contest->mode[r]].next_share = -1; /* spared for this round */
            if (dropping && left > 1 && weakest->next_share == 0 &&
                weakest->gain < weakest->prior + tracker->tuning.at_once)
                weakest->gain = -1, any = 1;
        }
    for (uint32_t c = 0; c < count; c++)
        for (uint32_t r = 0; r < contests[c].rivals; r++)
            modes[contests[c].mode[r]].next_share = 0;
    return any;
}

/* Keeps the likeliest rivals, the best first. */
static void enter(witness *contest, uint16_t mode, float cost)
{
    uint32_t at = contest->rivals < RIVALS ? contest->rivals++ : RIVALS;
    for (; at && contest->cost[at - 1] > cost; at--)
        if (at < RIVALS)
            contest->mode[at] = contest->mode[at - 1], contest->cost[at] = contest->cost[at - 1];
    if (at < RIVALS)
        contest->mode[at] = mode, contest->cost[at] = cost;
}

static void estimate_shares(nt_tracker *tracker)
{
    const nt_contests *all = &tracker->contests;
    witness some[2 * WITNESSES];
    uint32_t stride = (all->count / WITNESSES) | 1, count = 0;
    for (uint32_t c = 0; c < all->count; c += stride, count++) {
        some[count].rivals = 0;
        for (uint32_t r = all->first[c]; r < all->first[c + 1]; r++)
            enter(some + count, (uint16_t)all->rivals[r].mode, all->rivals[r].cost);
    }
    share_out(tracker->modes, some, count, stride);
    for (int round = 0; round < ROUNDS; round++) {
        share_out(tracker->modes, some, count, stride);
        if (!drop_needless(tracker, some, count) && round)
            break;
    }
}

/* A mode that is being heard is far likelier than one whose beam points away, so the contested pulses go to the fewest
 * modes that explain this step, by their shares of it. */
void settle(nt_tracker *tracker, uint16_t *mode_of)
{
    nt_mode *modes = tracker->modes;
    nt_contests *all = &tracker->contests;
    if (!all->count)
        return;
    all->first[all->count] = all->entered;
    estimate_shares(tracker);
    uint64_t best = 0; /* a cost above its mode, so that the least of these is found without a branch */
    uint32_t row = UINT32_MAX;
    for (const nt_rival *rival = all->rivals, *end = rival + all->entered; rival < end; rival++) {
        uint64_t own = (uint64_t)sortable(rival->cost - rough_log(weight_of(modes + rival->mode))) << 16 | rival->mode;
        best |= -(uint64_t)(rival->row != row), row = rival->row;
        mode_of[row] = (uint16_t)(best = own < best ? own : best);
    }
    for (uint32_t c = 0; c < all->count; c++)
        modes[mode_of[all->rivals[all->first[c]].row]].count++;
    all->count = all->entered = 0;
}
