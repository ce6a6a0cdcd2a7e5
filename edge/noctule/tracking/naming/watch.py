"""Spot checks that a named track's pulses still keep its label's time. They are all that a settled name costs."""

import numpy as np
from numpy.typing import NDArray

from noctule.bundle.gaps import Gaps, Toas
from noctule.native import ffi, lib, pointer, records
from noctule.tracking.naming import tuning
from noctule.tracking.naming.library import Indices
from noctule.tracking.naming.roster import Roster, Standing
from noctule.tracking.tracks import NOBODY, SLOTS


class Watch:
    def __init__(self, roster: Roster) -> None:
        self._roster, table, latest = roster, records("nt_watch", SLOTS), records("nt_latest", SLOTS)
        self._c, self._c_latest = ffi.from_buffer("nt_watch[]", table), ffi.from_buffer("nt_latest[]", latest)
        self._gaps: dict[int, Gaps] = {}  # keeps the steps alive
        self.heard = latest["heard"]  # pulses of each slot in the latest batch,
        self.row = latest["row"]  # and the row of the last of them
        self._checked, self.misfits, self._near = table["checked"], table["misfits"], table["near_misses"]
        self._counts = self.heard, latest["check_at"], self._checked, self.misfits, self._near
        roster.on_change.append(self._follow)

    def _follow(self, slot: int) -> None:
        watch = self._c[slot]
        if self._roster.standing[slot] == Standing.TIMED and not self._roster.in_doubt[slot]:
            watch.thorough = 0 if slot in self._gaps else tuning.SAMPLE
            self._gaps[slot] = gaps = self._roster.gaps(slot)
            watch.steps, watch.count = ffi.from_buffer("nt_step[]", gaps.steps), len(gaps.steps)
            watch.fitting, watch.fitting_count = pointer(gaps.fitting), len(gaps.fitting)
            watch.reach = int(tuning.REACH * 1e9 / gaps.rate)
            self._c_latest[slot].echo = int(tuning.ECHO_SHARE * 1e9 / gaps.rate)
        elif self._gaps.pop(slot, None):
            watch.count = 0

    def check(self, toa: Toas, owner: NDArray[np.uint16], used: int) -> Indices:
        """The slots, all below `used`, whose gaps misfit too often: the worst first."""
        for counts in self._counts:
            counts[:used] = 0
        self.heard[NOBODY] = 0
        lib.nt_watch_gaps(self._c, self._c_latest, pointer(toa), pointer(owner), len(owner))
        least, share = tuning.SUSPECT_MISFITS
        suspects = (self.misfits[:used] >= least).nonzero()[0]
        if not len(suspects):
            return suspects
        checked, misfits, near = (column[suspects] for column in (self._checked, self.misfits, self._near))
        is_noisy, is_off = misfits - near >= np.maximum(least, share * checked), near > tuning.STRAY_MISFITS * checked
        order = (checked / misfits).argsort(kind="stable")
        return np.asarray(suspects[order[(is_noisy | is_off)[order]]])
