"""Where each track's name stands, what it still waits for, and which tracks are one unit."""

from collections.abc import Callable, Collection

import numpy as np
from numpy.typing import NDArray

from noctule.bundle.gaps import Floats, Gaps
from noctule.pdw import Pdws, wrap_turn
from noctule.tracking.naming import tuning, units
from noctule.tracking.naming.batch import Batch, History
from noctule.tracking.naming.library import Indices, Library
from noctule.tracking.naming.opinions import Opinion, scan_nats
from noctule.tracking.naming.rhythm import amid
from noctule.tracking.naming.units import Kinship
from noctule.tracking.tracks import NO_LABEL, SLOTS, Life, Tracks


class Standing:
    """Plain numbers, since NumPy is slow to compare with an Enum."""

    NEW = 0  # not examined yet
    OUTSIDE = 1  # a stranger in no gate
    STRANGER = 2  # in a gate, against its timing
    COUNTED = 3  # without usable timing, so counts give it its name, if any
    TIMED = 4  # named with its timing


class Roster:
    def __init__(self, library: Library, tracks: Tracks, history: History) -> None:
        self.tracks, self._library, self._history = tracks, library, history
        self.standing = np.zeros(SLOTS, np.uint8)
        # Why a track is not reported yet: its name is in doubt, it may be another track of its label over again,
        # counts may yet put a look-alike in its place; or it waits its turn to be examined at all.
        self._holds = np.zeros((4, SLOTS), bool)
        self.in_doubt, self._maybe_again, self.undecided, self.queued = self._holds
        self.step_ns = np.ones(SLOTS, np.int64)  # of the clock, as its pulses show it
        self.crept = np.zeros(SLOTS, bool)  # its PRI has moved since it was named
        self.is_train = np.zeros(SLOTS, bool)  # its own timing shows one transmitter
        self.gateless = np.zeros(SLOTS, bool)
        self.own_gaps: dict[int, Gaps] = {}  # of a second unit: its label's, leaning to its own PRI
        self.on_change: list[Callable[[int], None]] = []  # of a slot's label, standing or holds
        self._doubted_at: dict[int, float] = {}
        self._named_at: dict[int, float] = {}  # of those not yet compared with every other track of their label
        self._proven: set[int] = set()
        self._apart: dict[int, set[int]] = {}  # the serials that a slot is known not to be
        self._same: dict[int, int] = {}
        tracks.on_free.append(self._forget)
        tracks.on_merge.append(self._inherit)

    def gaps(self, slot: int) -> Gaps:
        return self._library.gaps(int(self.tracks.label[slot]), int(self.step_ns[slot]), crept=bool(self.crept[slot]))

    def bearers(self, label: int) -> list[int]:
        """The tracks that have a label, the latest heard first."""
        slots = (self.tracks.label[: self.tracks.used] == label).nonzero()[0].tolist()
        return sorted(slots, key=lambda slot: -self.tracks.heard_at[slot])

    def has_other_beam(self, slot: int, label: int) -> bool:
        return scan_nats(self._history.scan_s(slot), self._library.scan_s(label)) <= min(tuning.SCAN_NATS)

    def is_fed(self, slot: int) -> bool:
        """Whether it has no gates of its own."""
        return bool(self.gateless[slot] or self.tracks.host[slot] != slot)

    def is_loose(self) -> NDArray[np.bool_]:
        """For each slot and NOBODY, whether its pulses are there for any trained emitter to take."""
        tracks, used, is_loose = self.tracks, slice(self.tracks.used), np.ones(SLOTS, bool)
        is_stranger = (self.standing[used] == Standing.OUTSIDE) | self.is_train[used]
        is_loose[used] = (tracks.label[used] == NO_LABEL) & ~(is_stranger & (tracks.life[used] != Life.TENTATIVE))
        return is_loose

    def are_near(self, slot: int, others: int | Indices) -> NDArray[np.bool_]:
        """Whether bearings leave it open that they share an emitter."""
        return ~(self._bearing_between(slot, others) > tuning.NEAR_DEG)

    def by_bearing(self, slots: Collection[int]) -> list[list[int]]:
        """These tracks, in groups that share no bearing. Those with no gates to come through are one more."""
        tracks, every = self.tracks, np.array(sorted(slots), np.intp)
        hosts = tracks.host[every]
        is_fed = self.gateless[hosts]
        placed, hosts = every[~is_fed], hosts[~is_fed]
        if len(every) < 2 or not len(placed) or np.isnan(tracks.bearing[hosts]).any():
            return [every.tolist()]
        reach = tracks.bearing_reach[hosts]
        between = np.abs(wrap_turn(tracks.bearing[hosts, None] - tracks.bearing[hosts]))
        meet = between <= np.maximum(reach[:, None] + reach, tuning.NEAR_DEG)
        group = np.arange(len(placed))
        while ((lowest := np.where(meet, group, len(group)).min(axis=1)) < group).any():
            group = lowest
        return [*(placed[group == each].tolist() for each in sorted({*group.tolist()})), every[is_fed].tolist()]

    def neighbours(self, pdws: Pdws, slot: int, batch: Batch) -> list[int]:
        """The tracks named by timing, near `slot`, amid whose pulses and in whose gates many of these pulses lie."""
        if len(pdws) < tuning.LEAST_LOOSE:
            return []
        gated, used = self._library.gated(pdws), slice(self.tracks.used)
        pulses = np.zeros(len(self._library.timed))
        pulses[gated.labels] = gated.shares * len(pdws)
        slots = np.flatnonzero((self.standing[used] == Standing.TIMED) & (batch.heard[used] > 0))
        least = np.maximum(tuning.LEAST_LOOSE, 2 * tuning.CALM_SHARE * batch.heard[used])
        slots = slots[(pulses[self.tracks.label[slots]] >= least[slots]) & self.are_near(slot, slots)]
        return [
            each
            for each, rows in batch.rows_of(slots)
            if np.count_nonzero(amid(pdws.toa, batch.pdws.toa[rows], tuning.REACH * 1e9 / self.gaps(each).rate))
            >= tuning.LEAST_LOOSE
        ]

    def taken(self, slot: int, labels: Indices) -> set[int]:
        """Those of these labels that tracks on air on other bearings have for sure."""
        tracks = self.tracks
        return {
            label
            for label in labels.tolist()
            for other in (tracks.label[: tracks.used] == label).nonzero()[0].tolist()
            if tracks.name_confidence[other] >= tuning.SETTLED
            and tracks.life[other] != Life.ENDED
            and self._bearing_between(slot, other) > tuning.SAME_BEARING_DEG
        }

    def name(self, slot: int, opinion: Opinion, standing: int, t: float, *, proven: bool = False) -> None:
        """A doubtful name waits. `proven` confirms a tentative track, unless another has its label."""
        tracks, label = self.tracks, opinion.label
        if label != tracks.label[slot]:
            self.crept[slot] = False
            self.own_gaps.pop(slot, None)
            self._named_at[slot] = t
        tracks.name(slot, label, opinion.confidence, opinion.like if label == NO_LABEL else NO_LABEL)
        self.standing[slot], self.queued[slot] = standing, False
        if proven:
            self.prove(slot)
        if opinion.confidence >= tuning.SURE or standing == Standing.COUNTED:
            self.release(slot)
        else:
            self.doubt(slot, t)
        self.changed(slot)

    def prove(self, slot: int) -> None:
        self._proven.add(slot)

    def doubt(self, slot: int, t: float) -> None:
        if slot not in self.tracks.identity:
            self._doubted_at.setdefault(slot, t)
            self.in_doubt[slot] = True

    def release(self, slot: int) -> None:
        self._doubted_at.pop(slot, None)
        self.in_doubt[slot] = False

    def changed(self, slot: int) -> None:
        for listener in self.on_change:
            listener(slot)

    def open(self, host: int | None, t: float) -> int | None:
        """A track that the namer feeds: a guest behind the host's gates, or one with no gates at all."""
        slot = self.tracks.open(t, Life.CONFIRMED) if host is None else self.tracks.split(host, t)
        if slot is not None:
            self.gateless[slot] = True
        return slot

    def unit_of(self, label: int, train: Pdws, batch: Batch, but: Collection[int]) -> int | None:
        """The track that already follows this train's transmitter, as far as its bearing shows."""
        is_slight = len(train) < tuning.UNIT_PULSES
        for slot in self.bearers(label):
            host = int(self.tracks.host[slot])
            if slot not in but and (is_slight or units.share_a_bearing(train, batch.sample(host))):
                return slot
        return None

    def same(self, slot: int, other: int) -> None:
        """They are to be merged when the window ends."""
        self._same[slot] = other

    def end_window(self, heard: Indices, t: float, last: bool) -> None:
        """Let go of the names that have waited long enough, and merge the tracks that are one."""
        tracks = self.tracks
        if self._doubted_at or self._named_at or self._same or self._proven:
            is_heard = set(heard.tolist())
            for slot, since in list(self._doubted_at.items()):
                is_likely = tracks.name_confidence[slot] >= tuning.LIKELY and self.standing[slot] != Standing.COUNTED
                patience = tuning.PATIENCE_S if is_likely else tuning.LONG_PATIENCE_S
                if last or t - since >= (patience if slot in is_heard else tuning.LONGEST_WAIT_S):
                    self.release(slot)
                    self.changed(slot)
            while self._same:
                slot, other = self._same.popitem()
                if tracks.label[slot] in (NO_LABEL, tracks.label[other]):
                    self._unite(slot, other)
            for slot in list(self._named_at):
                if slot in self._named_at and (slot in is_heard or last or self._maybe_again[slot]):
                    self._compare(slot, t, last)
            for slot in sorted(self._proven):
                if tracks.life[slot] == Life.TENTATIVE and self._is_first(slot):
                    tracks.life[slot] = Life.CONFIRMED
            self._proven.clear()
        if np.count_nonzero(queued := self.queued[: tracks.used]):
            queued &= t - tracks.heard_at[: tracks.used] < tuning.LONGEST_WAIT_S
        self._holds[:, : tracks.used].any(axis=0, out=tracks.waiting[: tracks.used])

    def _is_first(self, slot: int) -> bool:
        """A second unit is left for the tracker to confirm: a reflection keeps the label's time as well."""
        label = int(self.tracks.label[slot])
        return label != NO_LABEL and all(self.tracks.life[other] == Life.TENTATIVE for other in self.bearers(label))

    def _compare(self, slot: int, t: float, last: bool) -> None:
        label, serial, is_open = int(self.tracks.label[slot]), self.tracks.serial, False
        apart = self._apart.setdefault(slot, set())
        for other in self.bearers(label) if label != NO_LABEL else ():
            if other == slot or serial[other] in apart:
                continue
            kinship = self._kinship(slot, other)
            if kinship is Kinship.ONE:
                self._named_at[self._unite(slot, other)] = t
                return
            if kinship is Kinship.TWO:
                apart.add(int(serial[other]))
                self._apart.setdefault(other, set()).add(int(serial[slot]))
            is_open |= kinship is Kinship.UNSURE
        self._maybe_again[slot] = False
        if not is_open:
            del self._named_at[slot]
        elif not last and slot not in self.tracks.identity:
            patience = max(tuning.PATIENCE_S, self._library.scan_s(label) or 0)
            self._maybe_again[slot] = t - self._named_at[slot] < patience

    def _kinship(self, slot: int, other: int) -> Kinship:
        tracks, history = self.tracks, self._history
        one, two = history.latest(slot), history.latest(other)
        is_timed = Standing.TIMED == self.standing[slot] == self.standing[other]
        if is_timed and (kinship := units.kinship(one, two, self.gaps(slot))) is not Kinship.UNSURE:
            return kinship
        if any(self.is_fed(each) and tracks.total[each] < tuning.UNIT_PULSES for each in (slot, other)):
            return Kinship.ONE
        # A guest has its host's bearing, which is not its own if the host's gates were wide.
        between = np.nan if self.is_fed(slot) or self.is_fed(other) else self._bearing_between(slot, other)
        if tracks.host[slot] == tracks.host[other] or (
            units.share_a_bearing(one, two) if np.isnan(between) else between <= tuning.SAME_BEARING_DEG
        ):
            return Kinship.ONE
        early, late = sorted((slot, other), key=lambda each: (tracks.born_at[each], tracks.serial[each]))
        if tracks.heard_at[early] >= tracks.born_at[late]:
            return Kinship.TWO
        # Bearings are lost if the aircraft turns while nothing is heard. So it is the same unit, unless both are heard.
        return Kinship.ONE if tracks.life[early] == Life.ENDED else Kinship.UNSURE

    def _bearing_between(self, slot: int, others: int | slice | Indices) -> Floats:
        """In degrees, with the aircraft's turn taken out. NaN where the tracker has no bearing."""
        tracks = self.tracks
        bearing = tracks.bearing
        return np.asarray(np.abs(wrap_turn(bearing[tracks.host[others]] - bearing[tracks.host[slot]])))

    def _unite(self, one: int, other: int) -> int:
        """The track with gates lives on."""
        tracks = self.tracks
        if one == other:
            return one
        into, gone = sorted((one, other), key=lambda slot: (self.is_fed(slot), tracks.serial[slot]))
        tracks.merge(into, gone)
        return into

    def _inherit(self, into: int, gone: int) -> None:
        """The surer name lives on, whoever has merged them."""
        tracks = self.tracks
        surest = max(into, gone, key=lambda slot: (self.standing[slot], tracks.name_confidence[slot]))
        if surest == gone and tracks.label[gone] != NO_LABEL:
            if tracks.label[into] == NO_LABEL:
                self._named_at[into] = self._named_at.get(gone, float(tracks.heard_at[gone]))
            tracks.name(into, int(tracks.label[gone]), float(tracks.name_confidence[gone]))
            for column in (self.standing, self.step_ns, self.crept, self.undecided):
                column[into] = column[gone]
            if self.in_doubt[gone]:
                self.doubt(into, self._doubted_at[gone])
        if not self.in_doubt[surest] or gone in tracks.identity:
            self.release(into)
        self._maybe_again[into] = False
        self.queued[into] &= self.queued[gone]
        self.gateless[into] &= self.gateless[gone] or tracks.host[into] not in (into, gone)
        if gone in self._proven:
            self._proven.add(into)
        self._same = {slot: into if same == gone else same for slot, same in self._same.items()}
        if gone in self._same:
            self._same[into] = self._same.pop(gone)
        self.changed(into)

    def _forget(self, slot: int) -> None:
        self.standing[slot], self._holds[:, slot], self.step_ns[slot] = Standing.NEW, False, 1
        self.crept[slot] = self.gateless[slot] = self.is_train[slot] = False
        self.changed(slot)
        for notes in (self._doubted_at, self._named_at, self._apart, self._same, self.own_gaps):
            notes.pop(slot, None)
        self._proven.discard(slot)
        if self._same:
            self._same = {each: same for each, same in self._same.items() if same != slot}
