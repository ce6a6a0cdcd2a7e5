"""What is measured of each track: RF, PD, AMP, DOA, PRI and the beam's period (docs/timing.md)."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule.edw import MAX_PRI_LEVELS, PriType
from noctule.native import ffi, lib, pointer
from noctule.pdw import Pdws
from noctule.tracking import pri
from noctule.tracking.tracks import NOBODY, Slots

Toas = NDArray[np.int64]
Maybe = float | None
# rf_mhz, rf_min_mhz, rf_max_mhz, pd_ns, amp_db, doa_deg, pri_us, pri_type, scan_s, pri_levels_us
Description = tuple[float, float, float, float, Maybe, Maybe, Maybe, PriType | None, Maybe, tuple[float, ...] | None]


def _owners(owner: NDArray[np.uint16], pdws: Pdws) -> Any:
    if len(owner) != len(pdws):
        raise ValueError(f"{len(owner)} owners for {len(pdws)} pulses")
    return pointer(owner)


class Parameters:
    """Memory is fixed, and is touched only for the slots in use."""

    def __init__(self, slots: int) -> None:
        self._slots = min(slots, NOBODY)
        self._memory = np.zeros(lib.nt_history_size(self._slots), np.uint8)
        self.c = lib.nt_history_open(pointer(self._memory), self._slots)

    def add(self, pdws: Pdws, owner: NDArray[np.uint16]) -> None:
        """`owner` is each pulse's slot, or NOBODY. Pulses may be older than their slot's newest."""
        lib.nt_history_add(self.c, pdws.c, _owners(owner, pdws))

    def clear(self, slot: int) -> None:
        lib.nt_history_clear(self.c, self._checked(slot))

    def merge(self, into: int, gone: int) -> None:
        """`into` gets the pulses and flashes of `gone`, which is left clear."""
        lib.nt_history_merge(self.c, self._checked(into), self._checked(gone))

    def train(self, slot: int) -> Toas:
        """The latest 1,024 TOAs, sorted."""
        toa = np.empty(lib.NT_TOAS, np.int64)
        return toa[: lib.nt_history_train(self.c, self._checked(slot), pointer(toa))]

    def latest(self, slot: int) -> Pdws:
        """The latest 256 pulses, sorted. DOA is NaN where there was none."""
        toa, columns = np.empty(lib.NT_LATEST, np.int64), np.empty((4, lib.NT_LATEST), np.float32)
        count = lib.nt_history_latest(self.c, self._checked(slot), pointer(toa), pointer(columns))
        rf, pd, amp, doa = columns[:, :count]
        return Pdws.unchecked(toa=toa[:count], rf=rf, pd=pd, amp=amp, doa=doa)

    def flashes(self, slot: int) -> Toas:
        """The TOAs of the latest 16 main-beam peaks, sorted. None for an emitter that does not flash."""
        toa = np.empty(lib.NT_FLASHES, np.int64)
        return toa[: lib.nt_history_flashes(self.c, self._checked(slot), pointer(toa))]

    def width_ns(self, slot: int) -> float:
        """The PD of the latest pulse, or 0."""
        return float(lib.nt_history_width(self.c, self._checked(slot)))

    def scan_s(self, slot: int) -> float | None:
        period = lib.nt_history_scan(self.c, self._checked(slot))
        return None if math.isnan(period) else float(period)

    def pri_of(self, slot: int) -> pri.Pri | None:
        """As it was last described."""
        found = ffi.new("nt_pri *")
        lib.nt_history_pri(self.c, self._checked(slot), found)
        return pri.from_native(found)

    def suspects(self, pdws: Pdws, owner: NDArray[np.uint16]) -> tuple[Slots, NDArray[np.float32]]:
        """Of pulses not yet added: the slots that may hold several trains, each with its share of too short gaps."""
        slots, doubt = np.empty(self._slots, np.int64), np.empty(self._slots, np.float32)
        count = lib.nt_history_suspects(self.c, pdws.c, _owners(owner, pdws), pointer(slots), pointer(doubt))
        return slots[:count], doubt[:count]

    def describe(self, slots: Slots, last: bool = False) -> list[Description]:
        """Ends the window of these slots. With `last`, every PRI is measured anew. A slot without pulses has NaN RF."""
        chosen, count = np.ascontiguousarray(slots, np.int64), len(slots)
        if count and chosen.view(np.uint64).max() >= self._slots:
            raise IndexError("no such slot")
        measures, kinds = np.empty((count, lib.NT_MEASURES)), np.empty((count, 2), np.int32)
        packed = np.empty(count * lib.NT_POSITIONS)
        listed = lib.nt_history_describe(
            self.c, pointer(chosen), count, last, pointer(measures), pointer(kinds), pointer(packed)
        )
        levels, end = tuple(packed[:listed].tolist()), 0
        described: list[Description] = []
        for (rf, low, high, pd, amp, doa, us, scan), (kind, n) in zip(measures.tolist(), kinds.tolist(), strict=True):
            end += n
            amp, doa, scan = amp if amp == amp else None, doa if doa == doa else None, scan if scan == scan else None
            own = levels[end - n : end] if 0 < n <= MAX_PRI_LEVELS else None
            described.append((rf, low, high, pd, amp, doa, us if kind else None, pri.KINDS[kind], scan, own))
        return described

    def _checked(self, slot: int) -> int:
        if not 0 <= slot < self._slots:
            raise IndexError(f"no slot {slot}")
        return slot
