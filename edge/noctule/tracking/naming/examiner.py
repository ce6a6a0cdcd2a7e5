"""Examines one track: is it a trained train, several, a stranger, or pulses whose timing says nothing?"""

from functools import partial

import numpy as np

from noctule.pdw import Pdws
from noctule.tracking.naming import tuning, units
from noctule.tracking.naming.batch import Batch, History
from noctule.tracking.naming.census import Census
from noctule.tracking.naming.library import Indices, Library
from noctule.tracking.naming.opinions import STRANGER, Judge, Opinion
from noctule.tracking.naming.pools import Pools
from noctule.tracking.naming.rhythm import Rhythm
from noctule.tracking.naming.roster import Roster, Standing
from noctule.tracking.naming.search import find_trains
from noctule.tracking.tracks import NO_LABEL, SLOTS, Life

_NEVER = np.iinfo(np.int64).max


class Examiner:
    def __init__(
        self, library: Library, roster: Roster, judge: Judge, pools: Pools, census: Census, history: History
    ) -> None:
        self._library, self._roster, self._judge, self._tracks = library, roster, judge, roster.tracks
        self._pools, self._census, self._history = pools, census, history
        self.batches = 0
        self._due, self._looks = np.zeros((2, SLOTS), np.int64)  # the batch of a track's next look, and those so far
        self._orderly_at = -np.inf  # when a train last showed that the analyzer's clock is good
        self._is_clockless, self._is_shapeless = np.zeros((2, len(library.timed)), bool)  # each label's pulses
        self._tracks.on_free.append(self.hasten)
        self._tracks.on_merge.append(self._merge)

    def due(self, slots: Indices) -> Indices:
        """Those that have waited longest first."""
        slots = slots[self._due[slots] <= self.batches]
        return slots[self._due[slots].argsort(kind="stable")] if len(slots) > 1 else slots

    def hasten(self, slot: int) -> None:
        self._due[slot] = self._looks[slot] = 0

    def put_off(self, slot: int, longest: int = tuning.STRANGER_BACKOFF) -> None:
        self._due[slot] = self.batches + min(1 << min(int(self._looks[slot]), 30), longest)
        self._looks[slot] += 1

    def name_if_whole(self, slot: int, sample: Pdws, batch: Batch) -> bool:
        """Only if it is a trained train with most of its pulses, and so no piece that the tracker has yet to join."""
        if not (rhythm := Rhythm(sample)).is_one:
            return False
        opinion = self._weigh(slot, sample)
        if not (opinion.is_proven and opinion.fit and opinion.fit.unbroken >= tuning.WHOLE):
            return False
        roster, gaps = self._roster, self._library.gaps(opinion.label)
        for other in roster.bearers(opinion.label):
            is_beside = batch.heard[other] and roster.are_near(slot, other)
            if is_beside and units.kinship(sample, batch.sample(other), gaps) is units.Kinship.ONE:
                return False
        self._note_clock(rhythm, np.array([opinion.label]), batch, is_proven=True)
        self._name(slot, opinion, sample, batch.t)
        return True

    def identify(self, slot: int, sample: Pdws, batch: Batch) -> None:
        library, roster, tracks, t = self._library, self._roster, self._tracks, batch.t
        gated, rhythm = library.gated(sample), Rhythm(sample)
        library.charge(tuning.RHYTHM_WORK)
        is_counted = roster.standing[slot] == Standing.COUNTED and tracks.label[slot] != NO_LABEL
        is_early = len(rhythm) < tuning.ENOUGH_GAPS
        is_train = rhythm.is_one and (is_early or rhythm.is_orderly)
        # The tracker keeps trying out clusters of noise, which are not worth weighing.
        is_noise = tracks.life[slot] == Life.TENTATIVE and not is_train and not rhythm.is_orderly
        opinion = STRANGER if is_noise and len(sample) < tuning.HISTORY else self._weigh(slot, sample)
        is_refuted = is_train and not is_early and opinion.fit and opinion.fit.holds  # by more than its gaps
        if (
            opinion is not STRANGER
            and not (opinion.is_proven or is_counted or is_refuted)
            and self.search(sample, batch)
        ):
            return
        is_timed = self._note_clock(rhythm, gated.labels, batch, is_proven=opinion.is_proven and not is_early)
        is_held = gated.shares >= (tuning.HELD if is_train else tuning.HELD_AMONG_OTHERS)
        needs_counts = is_counted or ((~library.timed[gated.labels] | (not is_timed)) & is_held).any()
        # What counts have been sharing out may be a piece of several trains, which for a while can pass for one.
        roster.is_train[slot] = is_train and (not is_counted or roster.is_train[slot])
        if opinion.is_proven or (opinion.label != NO_LABEL and opinion.fit and not needs_counts):
            if opinion.confidence >= tuning.SURE or slot not in tracks.identity:
                self._name(slot, opinion, sample, t)
        elif not needs_counts:
            confidence = opinion.confidence if opinion.label == NO_LABEL else tuning.SURE
            if is_early and opinion.like != NO_LABEL:
                confidence = min(confidence, tuning.LIKELY)
            roster.name(slot, Opinion(NO_LABEL, confidence, opinion.like, None), Standing.STRANGER, t)
            if is_early:
                self.hasten(slot)
        elif roster.standing[slot] != Standing.COUNTED:
            roster.name(slot, Opinion(NO_LABEL, 1.0, opinion.like, None), Standing.COUNTED, t)
            roster.doubt(slot, t)

    def search(self, sample: Pdws, batch: Batch) -> bool:
        """Look for trained trains among pulses of any tracks or none, and pool those found."""
        found = find_trains(sample, self._library, self._judge)
        if found.trains:
            labels = np.array([train.opinion.label for train in found.trains])
            self._note_clock(Rhythm(sample), labels, batch, is_proven=True)
            self._pools.adopt(found, batch)
        return bool(found.trains)

    def note_noise(self, sample: Pdws, batch: Batch) -> None:
        """These pulses of no track hold no trained train, which may be the clock's fault."""
        self._note_clock(Rhythm(sample), self._library.gated(sample).labels, batch, is_proven=False)

    def review(self, slot: int, t: float) -> None:
        """Weigh a name that is not settled again, on the track's latest pulses."""
        roster, tracks, label = self._roster, self._tracks, int(self._tracks.label[slot])
        if tracks.name_confidence[slot] >= tuning.SETTLED:  # only the beam has anything to add
            if not self._library.scan_s(label) or self._looks[slot] >= tuning.REVIEWS:
                self._due[slot] = _NEVER
                return
            if not self._history.scan_s(slot):
                self.put_off(slot, tuning.LONGEST_BACKOFF)
                return
        opinion = self._weigh(slot, self._history.latest(slot), label)
        is_waiting = bool(roster.in_doubt[slot])
        if not is_waiting:
            self.put_off(slot, tuning.LONGEST_BACKOFF)
        is_weighed = opinion.fit is not None and opinion.fit.holds
        if not is_weighed and roster.has_other_beam(slot, label) and not self._pools.is_pooled[slot]:
            roster.is_train[slot] = True
            roster.name(slot, Opinion(NO_LABEL, tuning.SURE, label, None), Standing.STRANGER, t)
            return
        if opinion.fit is None:  # it has left its gates, and keeps its name
            return
        if not opinion.fit.holds:  # unless the track is still waiting, its pool will say whose these pulses are
            if is_waiting and not self._pools.is_pooled[slot] and opinion.label == NO_LABEL:
                roster.name(slot, opinion._replace(confidence=tuning.LIKELY), Standing.NEW, t)
                self.hasten(slot)
            return
        if opinion.label == label or is_waiting or opinion.confidence >= tuning.LIKELY:
            roster.is_train[slot] = True
            standing = Standing.STRANGER if opinion.label == NO_LABEL else Standing.TIMED
            roster.name(slot, opinion, standing, t, proven=opinion.is_proven)
            if opinion.label != label:
                self._pools.renew(slot)
            self._settle(slot, opinion)
        else:
            tracks.name_confidence[slot] = min(tracks.name_confidence[slot], 1 - opinion.confidence)

    def _weigh(self, slot: int, sample: Pdws, incumbent: int = NO_LABEL) -> Opinion:
        step_ns = None if incumbent == NO_LABEL else int(self._roster.step_ns[slot])
        scan_s, taken = self._history.scan_s(slot), partial(self._roster.taken, slot)
        return self._judge.weigh(sample, step_ns=step_ns, scan_s=scan_s, taken=taken, incumbent=incumbent)

    def _name(self, slot: int, opinion: Opinion, sample: Pdws, t: float) -> None:
        self._roster.step_ns[slot] = Rhythm(sample[-tuning.HISTORY :]).step_ns
        self._roster.name(slot, opinion, Standing.TIMED, t, proven=opinion.is_proven)
        self._looks[slot], self._due[slot] = 0, self.batches + 1
        self._settle(slot, opinion)

    def _settle(self, slot: int, opinion: Opinion) -> None:
        """No more reviews for a name that is sure, once the track's beam has been measured or has had time to be."""
        if opinion.label != NO_LABEL and opinion.confidence >= tuning.SETTLED:
            awaits_beam = self._library.scan_s(opinion.label) and not self._history.scan_s(slot)
            if not awaits_beam or self._looks[slot] >= tuning.REVIEWS:
                self._due[slot] = _NEVER

    def _note_clock(self, rhythm: Rhythm, labels: Indices, batch: Batch, *, is_proven: bool) -> bool:
        """Whether these pulses' timing can be held against them. Where it cannot, counts may name their labels."""
        is_timed, t = True, batch.t
        is_orderly = is_proven or (len(rhythm) >= tuning.ENOUGH_GAPS and rhythm.is_orderly)
        if is_orderly and (is_proven or rhythm.is_sharp or not batch.seems_random):
            self._orderly_at, self._is_shapeless[:], self._is_clockless[labels] = t, False, False
        elif not rhythm.has_clock:
            self._is_clockless[labels], is_timed = True, False
        elif t - self._orderly_at > tuning.CLOCK_MEMORY_S:
            self._is_shapeless[labels] |= len(rhythm) >= tuning.ENOUGH_GAPS
            is_timed = not self._is_shapeless[labels].any()
        self._census.allow((~self._library.timed | self._is_clockless | self._is_shapeless) & self._library.is_emitter)
        return is_timed

    def _merge(self, into: int, gone: int) -> None:
        if (
            self._tracks.label[gone] == NO_LABEL == self._tracks.label[into]
            or self._due[gone] != _NEVER != self._due[into]
        ):
            self.hasten(into)
        elif self._due[gone] == _NEVER:
            self._due[into] = _NEVER
