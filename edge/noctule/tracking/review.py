"""Decides what each new track is: part of another, an emitter of its own, or noise. Older ones are looked at again."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule.native import ffi, lib, pointer
from noctule.pdw import Pdws
from noctule.tracking import budget
from noctule.tracking import constants as k
from noctule.tracking.gates import Gates
from noctule.tracking.grouping import Grouping
from noctule.tracking.kinship import History, Kinship, Times, beams_agree, kinship
from noctule.tracking.parameters import Parameters
from noctule.tracking.search import Search
from noctule.tracking.tracks import NO_LABEL, SLOTS, Life, Slots, Tracks

_NEVER = -(2**63)


class Review:
    def __init__(
        self, tracks: Tracks, gates: Gates, search: Search, parameters: Parameters, ration: budget.Ration
    ) -> None:
        self._tracks, self._gates, self._search, self._parameters = tracks, gates, search, parameters
        self._due_at = np.zeros(SLOTS)
        self._proven_at = np.full(SLOTS, np.inf)  # when a tentative track was first known to be no noise
        self._regular = np.zeros(SLOTS, bool)
        self._apart: dict[int, set[int]] = {}  # for a slot, the serials of tracks that it is known not to be
        self._ration = ration
        self._owed, self._any_owed = np.zeros(SLOTS, bool), False  # tracks that were due when the ration ran out
        # For one run: what has been read of each track, the verdicts on pairs, and the batch's rows.
        self._histories: dict[int, History] = {}
        self._verdicts: dict[tuple[int, ...], Kinship] = {}
        self._grouping: Grouping | None = None
        self._slices, self._taken = ffi.new("int64_t[]", 2 * lib.NT_RHYTHM), ffi.new("size_t[2]")
        tracks.on_free.append(self._forget)
        tracks.on_merge.append(self._merge)

    def run(self, heard: Slots, batch: Pdws, owner: NDArray[np.uint16], t: float, last: bool) -> None:
        """`heard` are the tracks that the batch gave pulses to. After the `last`, nothing is worth waiting for."""
        tracks = self._tracks
        tentative = (tracks.life[: tracks.used] == Life.TENTATIVE).nonzero()[0]
        due = heard[self._due_at[heard] <= t]
        if last:
            due = np.flatnonzero((tracks.life == Life.TENTATIVE) | ((tracks.life > 0) & (self._due_at <= t)))
        elif len(tentative) or self._any_owed:
            self._owed[due] = self._owed[tentative[self._proven_at[tentative] + k.HOLD_S <= t]] = True
            due = self._owed[: tracks.used].nonzero()[0]
        if len(due):
            self._take_turns(due, batch, owner, t, last)
        for slot in tentative[t - tracks.heard_at[tentative] > k.TENTATIVE_S].tolist() if len(tentative) else ():
            if tracks.life[slot] == Life.TENTATIVE and not self._owed[slot]:
                tracks.free(slot)

    def _take_turns(self, due: Slots, batch: Pdws, owner: NDArray[np.uint16], t: float, last: bool) -> None:
        """The busiest first. Where the ration may not last, they are those at the head of the queue."""
        tracks, self._grouping, self._owed[due] = self._tracks, Grouping(owner), True
        served = due
        if (turns := max(self._ration.left, 0) / (budget.TRACK_LOOK + budget.PAIR_LOOK)) < len(due):
            served = self._queue(due)[: int(turns) + 1]
        for slot in served[np.argsort(-tracks.total[served], kind="stable")].tolist():
            if self._ration.left <= 0:
                break
            self._owed[slot] = False
            track: int | None = slot if tracks.life[slot] and tracks.host[slot] == slot else None
            while track is not None:
                track = self._review(track, batch, t, last)
        self._histories.clear()
        self._verdicts.clear()
        self._grouping, self._any_owed = None, bool(np.count_nonzero(self._owed[due]))

    def _queue(self, due: Slots) -> Slots:
        """By how long they have waited, with a few new tracks before each old one."""
        tracks = self._tracks
        due = due[np.argsort(np.maximum(self._due_at[due], tracks.born_at[due]), kind="stable")]
        is_new = tracks.life[due] == Life.TENTATIVE
        place = np.where(is_new, is_new.cumsum(), k.NEW_FIRST * (~is_new).cumsum())
        return due[np.argsort(place, kind="stable")]

    def _review(self, slot: int, batch: Pdws, t: float, last: bool) -> int | None:
        """Returns the track that it has been merged into, which is to be reviewed in its turn."""
        tracks, is_open, is_tail, is_near = self._tracks, False, False, False
        self._ration.left -= budget.TRACK_LOOK
        for relative in self._gates.relatives(slot):
            if not self._may_join(slot, other := relative.track):
                continue
            verdict = self._kinship(relative, slot, other, batch, t)
            if verdict is Kinship.APART:
                self._apart.setdefault(slot, set()).add(tracks.serial.item(other))
                continue
            if verdict is Kinship.UNRELATED:  # the next change of mode may show what the last one did not
                is_near |= relative.rf and relative.bearing and not self._gates.beam(slot)
                continue
            senior, junior = sorted((slot, other), key=self._rank)
            if verdict is Kinship.SAME or (last and verdict is Kinship.LIKELY):
                tracks.merge(senior, junior)
                self._ration.left -= budget.MERGE
                return senior
            is_tail |= slot == junior and verdict is Kinship.TAIL
            is_open |= slot == junior and verdict is not Kinship.TAIL
        age = t - tracks.born_at.item(slot)
        if (
            tracks.life[slot] == Life.TENTATIVE
            and not is_tail
            and (self._proven_at[slot] <= t or self._is_emitter(slot, age))
        ):
            self._proven_at[slot] = min(self._proven_at[slot], t)
            if last or not is_open or t - self._proven_at[slot] >= k.HOLD_S:
                tracks.life[slot] = Life.CONFIRMED
        elif tracks.life[slot] == Life.TENTATIVE and (
            age > (k.HOLD_S if is_tail else k.SPARSE_POOL_S)
            or tracks.total[slot] < k.CLUTTER_MARGIN * self._gates.clutter[slot] * age
        ):
            tracks.free(slot)
            return None
        is_settled = tracks.life[slot] != Life.TENTATIVE and not is_open
        self._due_at[slot] = t + min(
            max(3 * age, k.HOLD_S / 4) if is_settled else age / 8, k.HOLD_S if is_near else k.REVIEW_S
        )
        return None

    def _rank(self, slot: int) -> tuple[bool, int, int]:
        return self._tracks.life.item(slot) == Life.TENTATIVE, -self._tracks.total.item(slot), slot

    def _may_join(self, slot: int, other: int) -> bool:
        tracks = self._tracks
        label, other_label = tracks.label.item(slot), tracks.label.item(other)
        if label != other_label and NO_LABEL not in (label, other_label):
            return False
        serial_of = tracks.serial.item
        if serial_of(slot) not in self._apart.get(other, ()) and serial_of(other) not in self._apart.get(slot, ()):
            return True
        # One of them may have been following a neighbour's flashes when they were told apart.
        beam, other_beam = self._gates.beam(slot), self._gates.beam(other)
        return bool(beam and other_beam and beams_agree(beam, other_beam, k.SAME_PERIOD))

    def _is_emitter(self, slot: int, age: float) -> bool:
        """Noise is not regular. Nor is it narrow, and much denser than its surroundings."""
        total = int(self._tracks.total[slot])
        expected = k.CLUTTER_MARGIN * float(self._gates.clutter[slot]) * max(age, k.STEP_S) + k.UNSEEN_CLUTTER
        is_alone = self._search.narrow[slot] and total >= k.ALONE_PULSES and lib.nt_surplus(total, expected) >= k.ALONE
        return self._is_regular(slot) or bool(is_alone)

    def _is_regular(self, slot: int) -> bool:
        if not self._regular[slot]:
            least_share = 0 if self._search.narrow[slot] else k.TRAIN_SHARE / 2
            self._regular[slot] = lib.nt_regularity(self._parameters.c, slot, least_share) >= k.REGULAR
        return bool(self._regular[slot])

    def _kinship(self, relative: Any, slot: int, other: int, batch: Pdws, t: float) -> Kinship:
        one, two = self._history(slot), self._history(other)
        key = (min(slot, other), max(slot, other), one.pulses + two.pulses)
        if (verdict := self._verdicts.get(key)) is None:
            verdict = kinship(relative, one, two, t * 1e9)
            self._ration.left -= budget.PAIR_LOOK
            if verdict is not Kinship.APART and (sliced := self._sliced({slot: one, other: two}, batch)):
                closer = kinship(relative, *sliced, t * 1e9)
                self._ration.left -= budget.PAIR_LOOK
                # Slices are evenly spread, so even echoes seem regular in them.
                if closer is Kinship.SAME or not (verdict is Kinship.TAIL and relative.echo):
                    verdict = closer
            self._verdicts[key] = verdict
        return verdict

    def _history(self, slot: int) -> History:
        if (history := self._histories.get(slot)) is None:
            tracks, parameters, train = self._tracks, self._parameters, self._parameters.train(slot)
            history = self._histories[slot] = History(
                Times.of(pointer(train), len(train)),
                tracks.born_at.item(slot) * 1e9,
                tracks.total.item(slot),
                parameters.flashes(slot).tolist(),
                self._gates.beam(slot),
                self._is_regular(slot),
                parameters.width_ns(slot),
            )
        return history

    def _sliced(self, pair: dict[int, History], batch: Pdws) -> tuple[History, History] | None:
        """A fast track's latest pulses span only a moment, so it is compared in slices from all over the batch."""
        starts = {
            slot: toa[size - lib.NT_RHYTHM] if size > lib.NT_RHYTHM else _NEVER
            for slot, ((toa, size, *_), *_) in pair.items()
        }
        slow, fast = sorted(starts, key=starts.__getitem__)
        if not (self._grouping and len(batch) and starts[fast] > batch.toa[0]):
            return None
        one, other, toa, taken = self._grouping.rows(slow), self._grouping.rows(fast), self._slices, self._taken
        if lib.nt_slice(batch.c, pointer(one), len(one), pointer(other), len(other), toa, taken) < k.CONCURRENT:
            return None
        return (
            History(Times.of(toa, taken[0]), *pair[slow][1:]),
            History(Times.of(toa + lib.NT_RHYTHM, taken[1]), *pair[fast][1:]),
        )

    def _merge(self, into: int, gone: int) -> None:
        self._histories.pop(into, None)
        self._due_at[into] = 0
        if self._grouping:
            self._grouping.merge(into, gone)
        self._proven_at[into] = min(self._proven_at[into], self._proven_at[gone])
        if gone in self._apart:
            self._apart.setdefault(into, set()).update(self._apart[gone])

    def _forget(self, slot: int) -> None:
        self._due_at[slot], self._proven_at[slot], self._regular[slot] = 0, np.inf, False
        self._apart.pop(slot, None)
        self._owed[slot] = False
        self._histories.pop(slot, None)
