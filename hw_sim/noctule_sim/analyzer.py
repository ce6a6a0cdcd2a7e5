"""What a broadband analyzer hears of a scene: one 500 MHz window at a time, and at most a million pulses a second."""

import math

import numpy as np
from numpy.typing import NDArray

from noctule.errors import InputError
from noctule.pdw import Pdws

RANGE_MHZ = (100.0, 18_000.0)
WINDOW_MHZ = 500.0
STEP_MHZ = 312.5
TUNING_NS = 50_000
PD_RANGE_NS = (50.0, 1e6)
_CAP_SLOT_NS, _CAP_PULSES = 1_000_000, 1_000


class Analyzer:
    """Sweeps `band` in steps, deaf for TUNING_NS and then listening for `dwell_us` at each. It never retunes for a
    band that one window covers. `unheard` and `over_cap` count the pulses that it leaves out."""

    def __init__(self, band: tuple[float, float] = RANGE_MHZ, dwell_us: float = 1000) -> None:
        low, high = band
        if not RANGE_MHZ[0] <= low < high <= RANGE_MHZ[1]:
            raise InputError(f"the band must run upwards, within {RANGE_MHZ[0]:,g} to {RANGE_MHZ[1]:,g} MHz")
        self._low = low
        self._steps = 1 + max(math.ceil((high - low - WINDOW_MHZ) / STEP_MHZ), 0)
        self._step_ns = TUNING_NS + round(dwell_us * 1e3)
        self._start: int | None = None
        self._slot, self._in_slot = 0, 0
        self.unheard = self.over_cap = 0

    def hear(self, pdws: Pdws) -> Pdws:
        """The pulses reported out of a scene's next block."""
        if self._start is None and len(pdws):
            self._start = int(pdws.toa[0])
        elapsed = pdws.toa - (self._start or 0)
        step, phase = np.divmod(elapsed, self._step_ns)
        edge = self._low + step % self._steps * STEP_MHZ
        heard = (pdws.rf >= edge) & (pdws.rf <= np.minimum(edge + WINDOW_MHZ, RANGE_MHZ[1]))
        heard &= (pdws.pd >= PD_RANGE_NS[0]) & (pdws.pd <= PD_RANGE_NS[1])
        if self._steps > 1:
            heard &= phase < self._step_ns - TUNING_NS
        rows = np.flatnonzero(heard)
        self.unheard += len(pdws) - len(rows)
        return pdws[rows[self._under_cap(elapsed[rows])]] if len(rows) else pdws[rows]

    def _under_cap(self, elapsed: NDArray[np.int64]) -> NDArray[np.bool_]:
        """The first _CAP_PULSES of each slot. Pulses a little out of order count in the slots that they belong to."""
        slots = elapsed // _CAP_SLOT_NS
        order = np.argsort(slots, kind="stable")
        rank = np.empty(len(slots), np.int64)
        rank[order] = np.arange(len(slots)) - np.searchsorted(slots[order], slots[order])
        rank[slots == self._slot] += self._in_slot
        self._slot, self._in_slot = int(slots[-1]), int(rank[-1]) + 1
        self.over_cap += int(np.count_nonzero(rank >= _CAP_PULSES))
        return rank < _CAP_PULSES
