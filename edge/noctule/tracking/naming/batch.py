"""One batch of pulses while it is being settled, and the schedule of work that is not needed for every batch."""

from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from noctule.bundle.gaps import Toas, seems_random
from noctule.bundle.table.footprints import Footprints
from noctule.native import lib
from noctule.pdw import Pdws
from noctule.tracking.constants import STEP_S
from noctule.tracking.gates import Verdicts
from noctule.tracking.grouping import rows_of, select
from noctule.tracking.naming import tuning
from noctule.tracking.naming.library import Cells, Indices
from noctule.tracking.tracks import NOBODY

Owners = NDArray[np.uint16]

_GATHERED = 6  # times as long as locating a whole batch takes, that a row picked from it does
_COLUMNS = ("toa", "rf", "pd", "amp", "doa")


class History(Protocol):
    """What has been measured of the tracks before this batch."""

    def latest(self, slot: int) -> Pdws: ...
    def scan_s(self, slot: int) -> float | None: ...


class Batch:
    """`heard` is each slot's pulses as the tracker gave them."""

    def __init__(
        self,
        pdws: Pdws,
        verdicts: Verdicts,
        heard: NDArray[np.uint32],
        t: float,
        seconds: float,
        footprints: Footprints,
        history: History,
    ) -> None:
        self.pdws, self.heard, self.t, self.seconds = pdws, heard, t, max(seconds, STEP_S)
        self.owner, self.lag, self.bearing = verdicts.owner, verdicts.lag, verdicts.bearing
        self._footprints, self._history = footprints, history
        self._located = 0  # what locating rows one sample at a time has cost, in pulses of a whole batch
        self.earlier: list[tuple[int, Toas]] = []

    def claim_earlier(self, slot: int, pdws: Pdws) -> None:
        """Give a track those of these `pulses` that earlier batches left to nobody."""
        if len(toa := pdws.toa[(pdws.id == NOBODY) & (pdws.toa < self.pdws.toa[0])]):
            self.earlier.append((slot, toa))

    @cached_property
    def _cells(self) -> Cells:
        return self._footprints.locate(self.pdws)

    @cached_property
    def seems_random(self) -> bool:
        return seems_random(self.pdws.toa)

    def cells(self, rows: Indices) -> Cells:
        self._located += _GATHERED * (len(rows) + tuning.SAMPLE // 4)
        if "_cells" in vars(self) or self._located > len(self.pdws):
            return self._cells.take(rows)
        return self._footprints.locate(self.pulses(rows))

    def is_echo(self, rows: Indices) -> NDArray[np.bool_]:
        """Whether each will follow its parent."""
        return np.asarray(self.lag.take(rows) - np.uint8(1) < lib.NT_ORPHAN - 1)  # 0 wraps round

    def without_echoes(self, rows: Indices) -> Indices:
        return rows.compress(~self.is_echo(rows))

    def rows_where(self, is_wanted: NDArray[np.bool_]) -> Indices:
        """The rows of the slots so flagged."""
        return self.without_echoes(select(self.owner, is_wanted))

    def rows_of(self, slots: Indices) -> list[tuple[int, Indices]]:
        """Each of these slots with the rows that it has now."""
        return list(zip(slots.tolist(), rows_of(self.owner, slots.tolist()), strict=True))

    def pulses(self, rows: Indices) -> Pdws:
        """With each one's owner as its `id`."""
        pdws = self.pdws
        doa = None if pdws.doa is None else pdws.doa.take(rows)
        owner = self.owner.take(rows).astype(np.int64)
        toa, rf, pd, amp = pdws.toa.take(rows), pdws.rf.take(rows), pdws.pd.take(rows), pdws.amp.take(rows)
        return Pdws.unchecked(toa=toa, rf=rf, pd=pd, amp=amp, doa=doa, id=owner)

    def sample(self, slot: int, rows: Indices | None = None) -> Pdws:
        """The track's latest pulses: these rows, by default all of its own, and earlier ones if they are few."""
        if rows is None:
            rows = (self.owner == slot).nonzero()[0]
        own = self.pulses(rows[-tuning.SAMPLE :])
        if len(own) >= tuning.HISTORY or not len(earlier := self._history.latest(slot)):
            return own
        toa, rf, pd, amp, doa = (
            np.concatenate([getattr(earlier, name)[len(own) - tuning.HISTORY :], getattr(own, name)])
            for name in _COLUMNS
        )
        return Pdws.unchecked(toa=toa, rf=rf, pd=pd, amp=amp, doa=doa, id=np.full(len(toa), slot, np.int64))


def commonest(pdws: Pdws) -> list[int]:
    """The tracks that some of `Batch.pulses` came from, by their shares."""
    assert pdws.id is not None
    slots, counts = np.unique(pdws.id[pdws.id != NOBODY], return_counts=True)
    return [int(slot) for slot in slots[np.argsort(-counts, kind="stable")]]


class Backoff:
    """Says when to look again at something that has shown nothing so far: at doubling intervals, or if it grows."""

    def __init__(self) -> None:
        self._interval, self._left, self._size = 1, 0, 0

    def is_due(self, size: int) -> bool:
        """Asked once a batch."""
        self._left -= 1
        if self._left > 0 and size <= 1.5 * self._size + 4 * self._size**0.5:
            return False
        self._left, self._size = self._interval, size
        self._interval = min(2 * self._interval, tuning.LONGEST_BACKOFF)
        return True

    def reset(self) -> None:
        self._interval, self._left = 1, 0
