"""Measures each emitter's RF, PD, AMP, DOA and PRI on a sample of its pulses, in ways that outliers do not move."""

import numpy as np
from numpy.typing import NDArray

from noctule.native import ffi, lib, pointer
from noctule.pdw import Pdws
from noctule.tracking import pri
from noctule.tracking.counting import Floats, tally
from noctule.tracking.rhythm import Toas

_SAMPLE, _TRAIN = lib.NT_SAMPLE, lib.NT_TRAIN
_KEEPER = np.dtype([("take", np.uint32), ("sampled", np.uint32), ("seen", np.uint64)])
_ENOUGH = 32  # pulses; with fewer in a window, the latest from earlier ones make up the number
_PRI_WINDOWS = 16  # an unchanged emitter's PRI is measured this often,
_PRI_RETRY = 4  # and one that is not established this often
_PRIS_A_WINDOW = 12  # beyond which they wait, so that the EDWs do not
_PACE_CHANGE, _LOOSE_PACE_CHANGE = 0.01, 0.06  # the second for a PRI that is jittered or not established

Slots = NDArray[np.intp]


class Parameters:
    def __init__(self, slots: int) -> None:
        self._keepers = np.zeros(slots, _KEEPER)
        self._toa = np.zeros((slots, _TRAIN), np.int64)
        self._sample = np.zeros((slots, 4, _SAMPLE), np.float32)
        self._pri: dict[int, pri.Pri | None] = {}
        self._pace, self._leeway = np.zeros((2, slots))  # a typical interval when the PRI was measured, give or take
        self._settled = np.zeros(slots)  # pulses seen, by which no TOA from before the last change of pace is kept
        self._due = np.zeros(slots)  # windows until it is measured again

    def clear(self, slot: int) -> None:
        self._keepers[slot], self._due[slot], self._pace[slot], self._leeway[slot] = (0, 0, 0), 0, 0, 0
        self._settled[slot] = 0
        self._pri.pop(slot, None)

    def add(self, pdws: Pdws, owner: NDArray[np.uint16]) -> None:
        counts = tally(owner, len(self._keepers))
        sampled = self._keepers["sampled"]
        for slot in np.flatnonzero((counts > 0) & (counts < _ENOUGH) & (sampled > _ENOUGH)):
            self._sample[slot, :, :_ENOUGH] = self._sample[slot, :, sampled[slot] - _ENOUGH : sampled[slot]]
            sampled[slot] = _ENOUGH
        sampled[counts >= _ENOUGH] = 0
        self._keepers["take"] = np.minimum(_SAMPLE / np.maximum(counts, 1), 1) * (1 << 16)
        keepers = ffi.from_buffer("nt_keeper[]", self._keepers)
        lib.nt_keep(pdws.c, pointer(owner), keepers, pointer(self._toa), pointer(self._sample))

    def train(self, slot: int) -> Toas:
        """The emitter's latest TOAs, in order of arrival."""
        seen, ring = int(self._keepers["seen"][slot]), self._toa[slot]
        return ring[:seen] if seen <= _TRAIN else np.concatenate([ring[seen % _TRAIN :], ring[: seen % _TRAIN]])

    def has_pulses(self, slots: Slots) -> NDArray[np.bool_]:
        return self._keepers["sampled"][slots] > 0

    def measure(self, slots: Slots) -> Floats:
        """Rows of RF, its least and greatest, PD, AMP and DOA. What was never measured is NaN."""
        sample = self._sample[slots]
        sample[np.isinf(sample) | (np.arange(_SAMPLE) >= self._keepers["sampled"][slots, None, None])] = np.nan
        angle = np.radians(sample[:, 3])
        facing = np.degrees(np.arctan2(np.nansum(np.sin(angle), axis=1), np.nansum(np.cos(angle), axis=1)))
        sample[:, 3] -= facing[:, None]
        sample[:, 3] -= np.rint(sample[:, 3] / 360) * 360
        sample.sort()  # NaN goes last
        last = np.maximum(np.count_nonzero(sample == sample, axis=2) - 1, 0)[..., None]
        ranks = np.concatenate([last // 2, (last + 1) // 2, (last + 20) // 40, last - (last + 20) // 40], axis=2)
        lower, upper, low, high = np.take_along_axis(sample, ranks, axis=2).astype(float).transpose(2, 1, 0)
        # RF and PD often sit on a few levels, and the mean of the middle two would be none of them.
        rf, pd, amp, doa = lower[0], lower[1], (lower[2] + upper[2]) / 2, (lower[3] + upper[3]) / 2
        fence = (high[0] - low[0]) / 4
        least = np.where(sample[:, 0] >= (low[0] - fence)[:, None], sample[:, 0], np.inf).min(axis=1)
        most = np.where(sample[:, 0] <= (high[0] + fence)[:, None], sample[:, 0], 0).max(axis=1)
        return np.column_stack([rf, least, most, pd, amp, (doa + facing) % 360])

    def pris(self, slots: Slots, *, hurry: bool) -> list[pri.Pri | None]:
        """Each one's PRI. It is measured anew when the emitter's pace changes, and now and then besides."""
        seen = self._keepers["seen"][slots].astype(np.int64)
        latest = self._toa[slots[:, None], (seen[:, None] + np.arange(-_TRAIN // 4, 0)) % _TRAIN]
        pace = np.sort(np.diff(latest))[:, _TRAIN // 32] * (seen >= _TRAIN // 4)
        changed = np.abs(pace - self._pace[slots]) > self._leeway[slots]
        self._settled[slots] = np.where(changed & (self._pace[slots] > 0), seen + _TRAIN, self._settled[slots])
        self._due[slots] = np.where(changed, np.minimum(self._due[slots], 0), self._due[slots]) - 1
        due = np.flatnonzero((self._due[slots] < 0) & (seen >= pri.LEAST_PULSES))
        due = due[np.argsort(self._due[slots[due]], kind="stable")]
        for index in due[: _PRIS_A_WINDOW if hurry else None]:
            slot = int(slots[index])
            self._pri[slot] = found = pri.estimate(self.train(slot))
            self._pace[slot] = pace[index]
            self._leeway[slot] = pace[index] * (
                _PACE_CHANGE if found and found.kind != "jitter" else _LOOSE_PACE_CHANGE
            )
            settled = seen[index] >= max(self._settled[slot], _TRAIN)
            self._due[slot] = settled * (_PRI_WINDOWS if found else _PRI_RETRY)
        return [self._pri.get(slot) for slot in slots.tolist()]
