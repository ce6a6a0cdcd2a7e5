/* A forward filter for each chain over which pulse was its latest, with the other chains as its clutter; then a pass
 * back along the likeliest links, so that later pulses settle earlier ones. docs/naming.md has the equations. */
#include "noctule.h"
#include "quads.h"

#define LEAST_TO_KEEP 1e-4f /* the chance of an end; one sharp gap can make up for about this much */
#define LEAST_TO_OPEN 1e-3f
#define MOST_ODDS 1e7f /* as far as single precision tells one chain's rate from the sum of all */
#define NO_LINK (-1)

static int64_t elapsed(uint64_t from, uint64_t to) { return (int64_t)(to - from); }

static float standing(const nt_chain *chain, const nt_end *end)
{
    return end->weight * chain->steps[end->step].survival;
}

/* A float's bits rise nearly as its logarithm does. */
static int32_t scale_of(int64_t gap) { return bits_of((float)(gap > 0 ? gap : 0)); }

static int32_t rung_of(const nt_chain *chain, int64_t gap)
{
    int32_t rung = (scale_of(gap) - chain->lowest) >> chain->shift;
    return rung < 0 ? 0 : rung < NT_RUNGS ? rung : NT_RUNGS - 1;
}

static void open_chain(nt_chain *chain, int64_t toa)
{
    int32_t last = chain->count - 1, step = 0;
    chain->end[chain->ends++] = (nt_end){toa, 1, last, NO_LINK};
    chain->lowest = scale_of(chain->steps[last > 1].edge), chain->shift = 0;
    while (last && (scale_of(chain->steps[last - 1].edge) - chain->lowest) >> chain->shift >= NT_RUNGS - 1)
        chain->shift++;
    for (int32_t rung = 0; rung < NT_RUNGS; chain->passed[rung++] = step)
        while (step < last && rung_of(chain, chain->steps[step].edge) < rung)
            step++;
}

/* Moves the ends on to time `toa`, and gives the pulses a second now due, which holds up to `until`. Ends beyond the last
 * edge have one future, so they become one. */
static float advance(nt_chain *chain, int64_t toa, uint64_t *until)
{
    const nt_step *steps = chain->steps;
    nt_end *lost = NULL;
    float due = 0, total = 0;
    int64_t wait = INT64_C(1) << 61;
    for (int32_t e = 0; e < chain->ends; e++) {
        nt_end *end = chain->end + e;
        int64_t gap = elapsed((uint64_t)end->toa, (uint64_t)toa);
        int32_t step = chain->passed[rung_of(chain, gap)];
        step = step > end->step ? step : end->step;
        while (step < chain->count - 1 && gap >= steps[step].edge)
            step++;
        end->step = step;
        due += end->weight * steps[step].density;
        total += end->weight * steps[step].survival;
        if (step < chain->count - 1) {
            int64_t left = gap < 0 ? 0 : steps[step].edge - gap;
            wait = left < wait ? left : wait;
        } else if (lost) {
            lost->link = end->weight > lost->weight ? end->link : lost->link;
            lost->weight += end->weight;
            *end = chain->end[--chain->ends];
            e--;
        } else {
            lost = end;
        }
    }
    *until = (uint64_t)toa + (uint64_t)wait;
    return chain->restart + (total > 0 ? due / total : 0);
}

/* Adds the pulse as an end, at these odds of being the chain's. False if the chain has no room for so poor a one. */
static int extend(nt_chain *chain, int64_t toa, float odds, int32_t number, nt_link *link)
{
    float total = 0, best = 0;
    for (int32_t e = 0; e < chain->ends; e++) {
        const nt_end *end = chain->end + e;
        float density = chain->steps[end->step].density, own = standing(chain, end);
        float pull = end->weight * density + own * chain->restart;
        total += own;
        if (pull > best) {
            best = pull;
            link->before = end->link;
            link->density = density;
        }
    }
    float scale = 1 / (total * (1 + odds)), chance = odds / (1 + odds), lowest = 2;
    int32_t kept = 0, weakest = 0;
    for (int32_t e = 0; e < chain->ends; e++) {
        nt_end end = chain->end[e];
        end.weight *= scale;
        float own = standing(chain, &end);
        if (own < LEAST_TO_KEEP)
            continue;
        if (own < lowest)
            lowest = own, weakest = kept;
        chain->end[kept++] = end;
    }
    chain->ends = kept;
    if (kept >= chain->most_ends && chance <= lowest)
        return 0;
    chain->end[kept < chain->most_ends ? chain->ends++ : weakest] = (nt_end){toa, chance, 0, number};
    return 1;
}

static void drop_spare_ends(nt_chain *chain)
{
    while (chain->ends > chain->most_ends) {
        nt_end *weakest = chain->end;
        for (nt_end *end = chain->end; end < chain->end + chain->ends; end++)
            weakest = standing(chain, end) < standing(chain, weakest) ? end : weakest;
        *weakest = chain->end[--chain->ends];
    }
}

/* Lets the chance of each end flow back along its links. A pulse goes to the chain that is surest of it. */
static void trace(nt_chain *chains, int32_t count, nt_link *links, int32_t used, int32_t *owner, float *density)
{
    for (nt_chain *chain = chains; chain < chains + count; chain++) {
        float total = 0;
        for (int32_t e = 0; e < chain->ends; e++)
            total += standing(chain, chain->end + e);
        for (nt_end *end = chain->end; end < chain->end + chain->ends; end++) {
            if (end->link != NO_LINK)
                links[end->link].mass += standing(chain, end) / total;
            end->link = NO_LINK;
        }
    }
    int32_t pulse = -1;
    float surest = 0;
    for (int32_t number = used - 1; number >= 0; number--) {
        const nt_link *link = links + number;
        if (link->before != NO_LINK)
            links[link->before].mass += link->mass;
        if (link->pulse != pulse)
            pulse = link->pulse, surest = 0.5f;
        if (link->mass > surest) {
            surest = link->mass;
            owner[pulse] = link->chain;
            density[pulse] = link->density;
        }
    }
}

/* Four sums at once, in an order that is the same on every processor. */
static float weighted_sum(const float *weight, const float *hazard, int32_t count)
{
    float sum[4] = {0};
    int32_t k = 0;
    for (; k + 4 <= count; k += 4)
        for (int lane = 0; lane < 4; lane++)
            sum[lane] += weight[k + lane] * hazard[k + lane];
    for (; k < count; k++)
        sum[0] += weight[k] * hazard[k];
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

size_t nt_follow(nt_chain *chains, int32_t count, const int64_t *toa, const int32_t *row, int32_t pulses,
               const float *likelihood, nt_link *links, int32_t room, uint64_t *scratch, int32_t *owner, float *density)
{
    size_t tried = 0;
    if (!pulses)
        return tried;
    uint64_t *until = scratch;
    float *hazard = (float *)(scratch + count);
    int32_t *picked = (int32_t *)(scratch + 2 * (size_t)count);
    for (int32_t k = 0; k < count; k++) {
        nt_chain *chain = chains + k;
        if (chain->count && !chain->ends)
            open_chain(chain, toa[0]);
        drop_spare_ends(chain);
        until[k] = (uint64_t)toa[0];
    }
    int32_t used = 0;
    for (int32_t i = 0; i < pulses; i++) {
        /* Few chains are concerned by any one pulse, and which cannot be predicted: they are picked without branches. */
        const float *weight = likelihood + (size_t)row[i] * ((size_t)count + 1);
        int32_t some = 0;
        for (int32_t k = 0; k < count; k++) {
            picked[some] = k;
            some += i == 0 || elapsed(until[k], (uint64_t)toa[i]) >= 0;
        }
        for (int32_t *k = picked; k < picked + some; k++)
            tried += (size_t)chains[*k].ends, hazard[*k] = advance(chains + *k, toa[i], until + *k);
        owner[i] = -1;
        density[i] = 0;
        if (used + count > room) {
            trace(chains, count, links, used, owner, density);
            used = 0;
        }
        float total = weight[count] + weighted_sum(weight, hazard, count), enough = total * LEAST_TO_OPEN;
        some = 0;
        for (int32_t k = 0; k < count; k++) {
            picked[some] = k;
            some += weight[k] * hazard[k] > enough;
        }
        for (int32_t *k = picked; k < picked + some; k++) {
            if (!chains[*k].count)
                continue;
            float due = weight[*k] * hazard[*k], others = total - due;
            float odds = due < others * MOST_ODDS ? due / others : MOST_ODDS;
            links[used] = (nt_link){i, *k, NO_LINK, 0, 0};
            used += extend(chains + *k, toa[i], odds, used, links + used);
            until[*k] = (uint64_t)toa[i];
        }
    }
    trace(chains, count, links, used, owner, density);

    for (int32_t i = 0; i < pulses; i++) { /* what no train wants goes by its likelihood alone */
        if (owner[i] >= 0)
            continue;
        const float *weight = likelihood + (size_t)row[i] * ((size_t)count + 1);
        float best = weight[count];
        owner[i] = count;
        for (int32_t k = 0; k < count; k++)
            if (weight[k] * chains[k].restart > best)
                best = weight[k] * chains[k].restart, owner[i] = k;
    }
    return tried;
}
