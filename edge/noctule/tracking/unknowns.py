"""Groups the pulses that no trained emitter accounts for into stable emitters, in bounded memory.

An emitter is a set of boxes, which follow its pulses. Pulses in no box go to `discovery`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.pdw import Pdws
from noctule.tracking.boxes import BOX, Boxes, enclose, offsets, owners
from noctule.tracking.clusters import DOA, LEAST_PULSES
from noctule.tracking.counting import (
    MEMORY_S,
    TO_RETURN,
    TO_STAY,
    Floats,
    belief,
    fading,
    spread_out,
    sum_by,
    surplus,
    tally,
)
from noctule.tracking.discovery import MAX_BOXES, POOL, Discovery
from noctule.tracking.ledger import Ledger
from noctule.tracking.rhythm import Toas

_BACKLOG = 4_096  # loose pulses kept from earlier windows, so that a slow emitter adds up
_ROUNDS = 3  # a busy emitter hides a weak one from the pool, until it has been taken out
_STRETCH = 9  # of a box, to count the noise around it
_CLEAN = 0.02  # with a smaller share of loose pulses there is next to no noise,
_HALO = 1.7  # so those within this many times a box are its emitter's tails
_BOX_LIFE_S = 600.0
_INERTIA = np.array([16, 16, 1.5])  # pulses that a box's RF, PD and DOA count for against a window's


class Heard(NamedTuple):
    """For each of the ledger's slots."""

    heard: NDArray[np.bool_]
    pulses: Floats
    confidence: Floats


class Unknowns:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._boxes: Boxes = np.zeros(0, BOX)
        self._backlog, self._backlog_age = Pdws.empty(), np.zeros(0)
        self._unexamined = 0
        self._waiting, self._noise = np.zeros((2, ledger.slots))

    def forget(self, slot: int, *, boxes: bool) -> None:
        self._waiting[slot] = self._noise[slot] = 0
        if boxes:
            self._boxes = self._boxes[self._boxes["owner"] != slot]

    def update(
        self, pdws: Pdws, seconds: float, gates: Callable[[], Boxes], train_of: Callable[[int], Toas], last: bool
    ) -> tuple[NDArray[np.uint16], Heard]:
        """Each pulse's owner, and who was heard. `gates` are those of the trained emitters on air, and `train_of`
        gives a slot's TOAs apart from these pulses."""
        ledger = self._ledger
        box = enclose(self._boxes, pdws)
        owner = owners(self._boxes, box)
        self._follow(pdws, box, seconds)
        self._backlog_age += seconds
        earlier, founded = np.zeros(ledger.slots), np.zeros(ledger.slots, bool)

        def train(slot: int) -> Toas:
            return np.concatenate([train_of(slot), pdws.toa[owner == slot]])

        def found_emitter() -> int | None:
            if (slot := ledger.open_unknown()) is not None:
                self.forget(slot, boxes=True)
                owner[owner == slot], founded[slot] = ledger.nobody, True
            return slot

        loose = np.flatnonzero(owner == ledger.nobody)
        self._unexamined += len(loose)
        for _ in range(_ROUNDS):
            # Clustering the same backlog again and again would only give chance more tries.
            if len(self._backlog) + len(loose) < LEAST_PULSES or self._unexamined < (
                1 if last else len(self._backlog) / 8
            ):
                break
            pool = pdws if len(loose) == len(pdws) else pdws[loose]
            past = len(self._backlog)
            search = Discovery(Pdws.concatenate([self._backlog, pool]) if past else pool, seconds, train)
            adopted, claimed = search.run(self._boxes, gates, found_emitter)
            self._boxes = np.concatenate([self._boxes, adopted])
            owner[loose] = claimed[past:]
            earlier += tally(claimed[:past], ledger.slots)
            self._keep_backlog(np.flatnonzero(claimed[:past] == ledger.nobody))
            loose = loose[claimed[past:] == ledger.nobody]
            if len(claimed) <= POOL or len(loose) > 0.7 * len(claimed):
                self._unexamined = 0
                break
        if 0 < len(loose) < _CLEAN * len(pdws):
            owner[loose] = owners(self._boxes, enclose(self._boxes, pdws[loose], _HALO))
            loose = loose[owner[loose] == ledger.nobody]
        self._add_backlog(pdws[loose[-_BACKLOG:]])
        counts = tally(owner, ledger.slots) + earlier
        counts[ledger.nobody] = 0
        return owner, self._judge(counts, self._noise_in_boxes(pdws, loose), founded, seconds)

    def _follow(self, pdws: Pdws, box: NDArray[np.uint16], seconds: float) -> None:
        """Move each box towards its pulses, as the platform moves, and drop those long empty."""
        boxes, size = self._boxes, len(self._boxes) + 1
        counts = tally(box, size)[:-1]
        boxes["rate"] += (counts / seconds - boxes["rate"]) * (1 - fading(6 * seconds))
        boxes["idle_s"] = np.where(counts > 0, 0, boxes["idle_s"] + seconds)
        rows = spread_out(len(box), 64 * size)
        rows = rows[box[rows] < len(boxes)]
        if len(rows):
            doa = np.full(len(rows), np.nan) if pdws.doa is None else pdws.doa[rows]
            with np.errstate(invalid="ignore"):
                moved = offsets(np.column_stack([pdws.rf[rows], pdws.pd[rows], doa]), boxes["centre"][box[rows]])
            sums = [np.bincount(box[rows], column, len(boxes)) for column in np.nan_to_num(moved).T]
            boxes["centre"] += np.transpose(sums) / (np.bincount(box[rows], minlength=len(boxes))[:, None] + _INERTIA)
            boxes["centre"][:, DOA] %= 360
        if len(boxes) > MAX_BOXES // 2:
            self._boxes = boxes[boxes["idle_s"] < _BOX_LIFE_S]

    def _keep_backlog(self, rows: NDArray[np.intp]) -> None:
        self._backlog, self._backlog_age = self._backlog[rows], self._backlog_age[rows]

    def _add_backlog(self, pdws: Pdws) -> None:
        if len(pdws):
            self._backlog = Pdws.concatenate([self._backlog, pdws])
            self._backlog_age = np.append(self._backlog_age, np.zeros(len(pdws)))
        if len(self._backlog):
            self._keep_backlog(np.flatnonzero(self._backlog_age < MEMORY_S)[-_BACKLOG:])

    def _noise_in_boxes(self, pdws: Pdws, loose: NDArray[np.intp]) -> Floats:
        """The stray pulses to expect in each slot's boxes, from the loose pulses beside them in RF or in PD."""
        if not (len(loose) and len(self._boxes)):
            return np.zeros(self._ledger.slots)
        strays = pdws[loose[spread_out(len(loose), POOL)]]
        beside = [
            tally(enclose(self._boxes, strays, s), len(self._boxes) + 1) for s in ((_STRETCH, 1, 1), (1, _STRETCH, 1))
        ]
        inside = np.maximum(*beside)[:-1] * len(loose) / len(strays) / (_STRETCH - 1)
        return sum_by(self._boxes["owner"], inside, self._ledger.slots)

    def _judge(self, counts: Floats, noise: Floats, founded: NDArray[np.bool_], seconds: float) -> Heard:
        kept = fading(seconds)
        self._waiting, self._noise = self._waiting * kept + counts, self._noise * kept + noise
        evidence = np.maximum(surplus(counts, 2 * noise), surplus(self._waiting, 2 * self._noise)) * (counts > 0)
        heard = founded | (evidence >= np.where(self._ledger.on_air, TO_STAY, TO_RETURN))
        pulses = (self._waiting - self._noise).clip(0) * heard
        self._waiting[heard] = self._noise[heard] = 0
        return Heard(heard, pulses, belief(evidence + TO_STAY))
