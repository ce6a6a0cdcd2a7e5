/* Each track's pulses in a batch, and what they show of its being on air. */
#include "track.h"

/* The evidence that more pulses came than chance gives where `expected` are due. */
double nt_surplus(double seen, double expected)
{
    return seen > expected ? seen * log(seen / expected) - (seen - expected) : 0;
}

int32_t nt_enter(const nt_tracker *tracker, const nt_ledger *ledger, int32_t used, double t, double seconds,
                 int64_t *slots)
{
    const nt_tuning *k = &tracker->tuning;
    int32_t found = 0;
    for (int32_t slot = 0; slot < used; slot++) {
        uint32_t count = ledger->counts[slot];
        if (!count)
            continue;
        nt_presence *own = ledger->presence + slot;
        double clutter = tracker->headings[ledger->host[slot]].clutter, quiet = t - ledger->heard_at[slot];
        slots[found++] = slot, ledger->counts[slot] = 0, ledger->total[slot] += count;
        own->pending = own->pending * (own->pending > 0 ? exp((own->pending_at - t) / k->evidence_s) : 0) + count;
        own->pending_at = t;
        double evidence = nt_surplus(count, clutter * seconds + k->least_clutter);
        if (own->pending > count)
            evidence = fmax(evidence, nt_surplus(own->pending,
                                                 clutter * (fmin(quiet, k->evidence_s) + seconds) + k->least_clutter));
        if (evidence < (ledger->life[slot] == ledger->ended ? k->to_return : k->to_stay))
            continue;
        if (quiet > 1.5 * seconds && quiet <= k->longest_pause_s)
            own->pause = fmax(own->pause, quiet);
        own->pending = 0, own->rate = count / seconds, own->evidence = evidence;
        ledger->heard_at[slot] = t, ledger->fresh[slot] = 1;
    }
    ledger->counts[tracker->nobody] = 0;
    return found;
}

/* A neighbour's flashes among a track's own spoil the period that its history shows. So a beam is held to for as long
 * as flashes come on time. */
static void lock_beam(const nt_tracker *tracker, nt_heading *heading, double period_s, const int64_t *flashes,
                      int32_t count)
{
    const nt_tuning *k = &tracker->tuning;
    double ratio = heading->period_s / period_s;
    if (ratio > 0.5 && fabs(ratio / rint(ratio) - 1) < k->beam_period && ratio < 4.5)
        heading->period_s = (float)period_s;
    for (int32_t i = 0; i < count && heading->period_s > 0; i++) {
        double t = (double)flashes[i] * 1e-9;
        if (t > heading->flash_at - k->step_s && !is_off_beam(tracker, heading, t, 0))
            heading->flash_at = t;
    }
    if (heading->period_s > 0 && tracker->t - heading->flash_at < k->lock_turns * heading->period_s)
        return;
    heading->period_s = 0;
    for (int32_t i = count - 1; i > 0 && period_s > 0 && !(heading->period_s > 0); i--) {
        double turns = (double)(flashes[i] - flashes[i - 1]) * 1e-9 / period_s;
        if (turns > 0.5 && fabs(turns - rint(turns)) < 2 * k->beam_phase)
            heading->period_s = (float)period_s, heading->flash_at = (double)flashes[i] * 1e-9;
    }
}

void nt_expect_flashes(nt_tracker *tracker, void *history, const int64_t *slots, int32_t count)
{
    for (int32_t i = 0; i < count; i++) {
        nt_heading *heading = tracker->headings + slots[i];
        if (tracker->t - heading->asked_at < tracker->tuning.flash_s)
            continue;
        heading->asked_at = tracker->t;
        double period_s = nt_history_scan(history, (int32_t)slots[i]);
        if (period_s > 0 || heading->period_s > 0) {
            int64_t flashes[NT_FLASHES];
            lock_beam(tracker, heading, period_s, flashes, nt_history_flashes(history, (int32_t)slots[i], flashes));
        }
    }
}
