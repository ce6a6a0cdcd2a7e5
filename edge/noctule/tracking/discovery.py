"""Decides what each cluster of loose pulses is: part of an emitter whose timing it shares, a new emitter, or noise."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.pdw import Pdws
from noctule.tracking.boxes import BOX, Boxes, enclose, offsets, owners
from noctule.tracking.clusters import DOA, LEAST_PULSES, PD, RF, find_clusters, resolution
from noctule.tracking.counting import spread_out, tally
from noctule.tracking.ledger import Ledger
from noctule.tracking.rhythm import Kinship, Toas, is_regular, is_steady, kinship

POOL = 16_384  # pulses that are clustered at a go
MAX_BOXES = 4_096

_TIMING_PULSES = 4_096
_TIMING_TESTS = 8  # emitters that a cluster is tried against
_SIBLINGS = 48  # clusters that are tried against a new emitter
# Pulses before a cluster that may belong to another emitter becomes one of its own.
_ENOUGH_TO_PART = {Kinship.APART: 0, Kinship.UNSURE: 40, Kinship.LIKELY: 400}
_ENOUGH_IF_IRREGULAR = 100  # as one channel of an emitter that hops by lot is
_TAIL_SHARE, _TAIL_REACH = 0.1, 1.5  # of a box's pulses, and of its size
_SURROUNDINGS = 7  # times a box, in which an emitter must stand alone if its timing does not vouch for it


class _Relations(NamedTuple):
    nearest_first: NDArray[np.intp]  # the boxes that a cluster may share an emitter with
    fringe: NDArray[np.bool_]  # those of which it looks like the thin edge


class Discovery:
    """`train` gives the TOAs that a slot of the ledger has apart from the pool."""

    def __init__(self, pool: Pdws, seconds: float, train: Callable[[int], Toas]) -> None:
        self._pool, self._sample, self._earlier_train = pool, pool[spread_out(len(pool), POOL)], train
        clusters = find_clusters(self._sample)
        self._boxes = np.zeros(len(clusters), BOX)
        for box, (centre, half, _, size) in zip(self._boxes, clusters, strict=True):
            box["centre"], box["half"], box["rate"], box["owner"] = centre, half, size, Ledger.nobody
        self._spans = [span for _, _, span, _ in clusters]
        box_of = enclose(self._boxes, pool)
        self._counts = tally(box_of, len(clusters) + 1)[:-1].astype(int)
        self._boxes["rate"] = self._counts / seconds
        self._toas = np.split(pool.toa[np.argsort(box_of, kind="stable")], self._counts.cumsum())
        self._trains: dict[int, Toas] = {}

    def run(
        self, boxes: Boxes, gates: Callable[[], Boxes], found_emitter: Callable[[], int | None]
    ) -> tuple[Boxes, NDArray[np.uint16]]:
        """The boxes to add to `boxes`, and the owner of each pulse in the pool."""
        new = self._boxes
        others = np.concatenate([boxes, gates()])
        for index in np.argsort(-self._counts, kind="stable")[: MAX_BOXES - len(boxes)]:
            if new["owner"][index] != Ledger.nobody or self._counts[index] < LEAST_PULSES:
                continue
            owned = np.concatenate([others, new[new["owner"] != Ledger.nobody]])
            slot, enough = self._relative(index, owned)
            ripe = slot is None and self._counts[index] >= enough
            if ripe and self._is_emitter(index, owned) and (slot := found_emitter()) is not None:
                self._trains[slot], others = self._toas[index][:0], others[others["owner"] != slot]
            if slot is not None:
                self._adopt(index, slot)
                self._gather_siblings(index, slot)
        adopted = new[new["owner"] != Ledger.nobody]
        return adopted, owners(adopted, enclose(adopted, self._pool))

    def _train(self, slot: int) -> Toas:
        if slot not in self._trains:
            self._trains[slot] = np.sort(self._earlier_train(slot))
        return self._trains[slot]

    def _toa(self, index: int) -> Toas:
        return np.sort(self._toas[index][-_TIMING_PULSES:])

    def _adopt(self, index: int, slot: int) -> None:
        self._boxes["owner"][index] = slot
        self._trains[slot] = np.sort(np.concatenate([self._train(slot), self._toas[index]]), kind="stable")

    def _relative(self, index: int, boxes: Boxes) -> tuple[int | None, int]:
        """The emitter that a cluster is part of, if any; and otherwise the pulses that it needs to stand alone."""
        nearest_first, fringe = _relations(self._boxes[index], boxes)
        toa, enough = self._toa(index), 0
        for slot in list(dict.fromkeys(boxes["owner"][nearest_first].tolist()))[:_TIMING_TESTS]:
            verdict = kinship(self._train(slot), toa)
            if verdict is Kinship.SAME or (verdict is not Kinship.APART and fringe[boxes["owner"] == slot].any()):
                return slot, 0
            enough = max(enough, _ENOUGH_TO_PART[verdict])
        if enough and not is_regular(toa):
            enough = max(enough, _ENOUGH_IF_IRREGULAR)
        return None, enough

    def _gather_siblings(self, index: int, slot: int) -> None:
        """Take in the emitter's other channels now: one may show that it belongs only once another has joined."""
        if slot < Ledger.first_unknown:
            return
        free = (self._boxes["owner"] == Ledger.nobody) & (self._counts >= LEAST_PULSES)
        waiting = [other for other in _relations(self._boxes[index], self._boxes).nearest_first if free[other]][
            :_SIBLINGS
        ]
        while waiting:
            before = len(waiting)
            for other in waiting.copy():
                if (verdict := kinship(self._train(slot), self._toa(other))) in (Kinship.SAME, Kinship.APART):
                    waiting.remove(other)
                if verdict is Kinship.SAME:
                    self._adopt(other, slot)
            if len(waiting) == before:
                return

    def _is_emitter(self, index: int, owned: Boxes) -> bool:
        """Noise is not regular. Nor is it narrow and alone in two of RF, PD and DOA, but a busy emitter's tails are."""
        if is_regular(toa := self._toa(index)) or is_steady(toa):
            return True
        box = self._boxes[index : index + 1]
        centre = box["centre"][0]
        touch = (np.abs(offsets(owned["centre"], centre)) <= _TAIL_REACH * owned["half"] + box["half"]).all(axis=1)
        if (box["rate"] < _TAIL_SHARE * owned["rate"][touch]).any():
            return False
        widest = 2 * resolution(centre) + np.array([max(0.0025 * centre[RF], 8), 0.15 * centre[PD] + 50, 10])
        if len(narrow := np.flatnonzero(self._spans[index] <= widest)) < 2:
            return False

        def held(stretch: NDArray[np.float64]) -> int:
            return int(np.count_nonzero(enclose(box, self._sample, stretch) == 0))

        inside = held(np.ones(3))
        return sum(held(np.where(np.arange(3) == axis, _SURROUNDINGS, 1.0)) < 1.4 * inside for axis in narrow) >= 2


def _relations(box: np.void, boxes: Boxes) -> _Relations:
    distance, reach = np.abs(offsets(boxes["centre"], box["centre"])), boxes["half"] + box["half"]
    larger = np.log(box["half"] / boxes["half"])
    touch, match = distance <= reach, distance <= 0.5 * np.maximum(boxes["half"], box["half"])
    same_bearing = (
        (distance[:, DOA] <= 0.2 * box["half"][DOA]) & (np.abs(larger[:, DOA]) < 0.4) & (box["half"][DOA] < 90)
    )
    alike = (match[:, DOA] & (match[:, PD] | match[:, RF])) | same_bearing
    # A trained name is given only to pulses at the RF that was trained.
    related = touch.all(axis=1) | (alike & (touch[:, RF] | (boxes["owner"] >= Ledger.first_unknown)))
    related &= larger[:, DOA] < 1  # a box far wider in bearing holds other emitters' strays,
    related &= larger[:, :DOA].sum(axis=1) < 8  # and so does one thousands of times the area

    is_thinner = box["rate"] < np.minimum(2 * np.exp(larger[:, :DOA].sum(axis=1)), 0.25) * boxes["rate"]
    fringe = touch.all(axis=1) & is_thinner & (larger < 0.7).all(axis=1)
    remoteness = (np.minimum(distance / reach, 3) + np.abs(larger) / 2).sum(axis=1) - 10 * fringe
    return _Relations(np.flatnonzero(related)[np.argsort(remoteness[related], kind="stable")], fringe)
