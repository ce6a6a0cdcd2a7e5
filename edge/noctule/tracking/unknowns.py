"""Groups the pulses that no trained emitter accounts for into stable emitters, in bounded memory.

An emitter is a set of boxes. Pulses in no box are clustered; a cluster joins an emitter whose timing it shares, starts
a new one if it is compact or regular, and is otherwise left as noise.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.pdw import Pdws
from noctule.tracking.boxes import BOX, Boxes, enclose, offsets
from noctule.tracking.clusters import DOA, LEAST_PULSES, PD, RF, find_clusters, resolution
from noctule.tracking.counting import MEMORY_S, TO_RETURN, TO_STAY, Floats, belief, fading, spread_out, surplus, tally
from noctule.tracking.ledger import Ledger
from noctule.tracking.rhythm import Kinship, Toas, is_regular, kinship

MAX_BOXES = 4096

_POOL = 16_384  # pulses that are clustered at a go
_BACKLOG = 4_096  # loose pulses kept from earlier windows, so that a slow emitter adds up
_ROUNDS = 3  # a busy emitter hides a weak one from the pool, until it has been taken out
_TIMING_PULSES = 8_192
_TIMING_TESTS = 8
_ENOUGH_TO_PART = 40  # pulses before a cluster that may belong to another emitter becomes one of its own
_STRETCH = 9  # of a box, to count the noise around it
_BOX_LIFE_S = 600.0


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
        owner = np.append(self._boxes["owner"], ledger.nobody).astype(np.uint16)[box]
        self._follow(pdws, box, seconds)
        self._backlog_age += seconds
        earlier, founded = np.zeros(ledger.slots), np.zeros(ledger.slots, bool)

        def train(slot: int) -> Toas:
            return np.sort(np.concatenate([train_of(slot), pdws.toa[owner == slot]]))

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
            claimed = self._discover(
                Pdws.concatenate([self._backlog, pool]) if past else pool, seconds, gates, train, founded
            )
            owner[loose] = claimed[past:]
            earlier += tally(claimed[:past], ledger.slots)
            self._keep_backlog(np.flatnonzero(claimed[:past] == ledger.nobody))
            loose = loose[claimed[past:] == ledger.nobody]
            if len(claimed) <= _POOL or len(loose) > 0.7 * len(claimed):
                self._unexamined = 0
                break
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
            boxes["centre"] += np.transpose(sums) / (np.bincount(box[rows], minlength=len(boxes)) + 16)[:, None]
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

    def _discover(
        self,
        pool: Pdws,
        seconds: float,
        gates: Callable[[], Boxes],
        train: Callable[[int], Toas],
        founded: NDArray[np.bool_],
    ) -> NDArray[np.uint16]:
        """Add boxes for the clusters in `pool` that are emitters, and give each pulse's owner."""
        nobody = self._ledger.nobody
        clusters = find_clusters(pool[spread_out(len(pool), _POOL)])
        new = np.zeros(len(clusters), BOX)
        if not clusters:
            return np.full(len(pool), nobody, np.uint16)
        new["centre"], new["half"], spans, sizes = map(np.array, zip(*clusters, strict=True))
        new["rate"], new["owner"] = sizes, nobody
        box = enclose(new, pool)
        counts = tally(box, len(new) + 1)[:-1].astype(int)
        new["rate"] = counts / seconds
        order, ends = np.argsort(box, kind="stable"), counts.cumsum()
        trains: dict[int, Toas] = {}

        def train_once(slot: int) -> Toas:
            if slot not in trains:
                trains[slot] = train(slot)
            return trains[slot]

        known = gates()
        for index in np.argsort(-counts, kind="stable"):
            if counts[index] < LEAST_PULSES or len(self._boxes) >= MAX_BOXES:
                break
            toa = np.sort(pool.toa[order[ends[index] - counts[index] : ends[index]]])
            slot, may_belong = self._relative(new[index], toa[-_TIMING_PULSES:], known, train_once)
            ripe = not may_belong or len(toa) >= _ENOUGH_TO_PART
            if slot is None and ripe and _is_emitter(new[index]["centre"], spans[index], toa[-_TIMING_PULSES:]):
                if (slot := self._ledger.open_unknown()) is not None:
                    self.forget(slot, boxes=True)
                    founded[slot], trains[slot] = True, toa[:0]
            if slot is not None:
                new["owner"][index] = slot
                self._boxes = np.append(self._boxes, new[index])
                trains[slot] = np.sort(np.concatenate([train_once(slot), toa]))
        adopted = new[new["owner"] != nobody]
        if len(adopted) < len(new):
            box, new = enclose(adopted, pool), adopted
        return np.append(new["owner"], nobody).astype(np.uint16)[box]

    def _relative(self, box: np.void, toa: Toas, known: Boxes, train: Callable[[int], Toas]) -> tuple[int | None, bool]:
        """The emitter that a cluster is part of, if any; and otherwise whether more pulses might show one."""
        boxes = np.concatenate([self._boxes, known])
        distance = np.abs(offsets(boxes["centre"], box["centre"]))
        touch = distance <= 1.15 * (boxes["half"] + box["half"])
        match = distance <= 0.6 * np.maximum(boxes["half"], box["half"])
        sizes = np.abs(np.log(boxes["half"] / box["half"]))
        same_bearing = (distance[:, DOA] <= 0.15 * box["half"][DOA]) & (sizes[:, DOA] < 0.3) & (box["half"][DOA] < 90)
        touching = touch.all(axis=1)
        alike = (match[:, DOA] & (match[:, PD] | match[:, RF])) | same_bearing
        # A trained name is given only to pulses at the RF that was trained.
        related = touching | (alike & (touch[:, RF] | (boxes["owner"] >= self._ledger.first_unknown)))
        density = (
            box["rate"] / box["half"][:DOA].prod() / (boxes["rate"] / boxes["half"][:, :DOA].prod(axis=1) + 1e-300)
        )
        fringe = touching & (box["rate"] < boxes["rate"] / 4) & (density < 2)

        remoteness = (np.minimum(distance / (boxes["half"] + box["half"]), 3) + sizes / 2).sum(axis=1) - 10 * fringe
        nearest_first = np.flatnonzero(related)[np.argsort(remoteness[related], kind="stable")]
        unsure = False
        for slot in list(dict.fromkeys(boxes["owner"][nearest_first].tolist()))[:_TIMING_TESTS]:
            verdict = kinship(train(slot), toa)
            if verdict is Kinship.SAME or (verdict is Kinship.UNSURE and fringe[boxes["owner"] == slot].any()):
                return slot, False
            unsure |= verdict is Kinship.UNSURE
        return None, unsure

    def _noise_in_boxes(self, pdws: Pdws, loose: NDArray[np.intp]) -> Floats:
        """The stray pulses to expect in each slot's boxes, from the loose pulses beside them in RF or in PD."""
        if not (len(loose) and len(self._boxes)):
            return np.zeros(self._ledger.slots)
        strays = pdws[loose[spread_out(len(loose), _POOL)]]
        beside = [
            tally(enclose(self._boxes, strays, s), len(self._boxes) + 1) for s in ((_STRETCH, 1, 1), (1, _STRETCH, 1))
        ]
        inside = np.maximum(*beside)[:-1] * len(loose) / len(strays) / (_STRETCH - 1)
        return np.bincount(self._boxes["owner"], inside, self._ledger.slots).astype(float)

    def _judge(self, counts: Floats, noise: Floats, founded: NDArray[np.bool_], seconds: float) -> Heard:
        kept = fading(seconds)
        self._waiting, self._noise = self._waiting * kept + counts, self._noise * kept + noise
        evidence = np.maximum(surplus(counts, 2 * noise), surplus(self._waiting, 2 * self._noise)) * (counts > 0)
        heard = founded | (evidence >= np.where(self._ledger.on_air, TO_STAY, TO_RETURN))
        pulses = (self._waiting - self._noise).clip(0) * heard
        self._waiting[heard] = self._noise[heard] = 0
        return Heard(heard, pulses, belief(evidence + TO_STAY))


def _is_emitter(centre: Floats, span: Floats, toa: Toas) -> bool:
    """Noise is neither narrow in two of RF, PD and DOA, nor regular."""
    narrow = span <= 2 * resolution(centre) + np.array([max(0.0025 * centre[RF], 8), 0.15 * centre[PD] + 50, 10])
    return bool(narrow.sum() >= 2) or is_regular(toa)
