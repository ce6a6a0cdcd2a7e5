"""Cuts a stream into windows on the pulses' own time, in the same places whatever the block size."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from noctule.native import lib, pointer
from noctule.pdw import Pdws

MAX_GAP_NS = 86_400 * 10**9  # a longer step forward is the analyzer's clock being set
DOUBTED_GAP_NS = 2 * 10**9  # and so is one of this length, in a block that real time contradicts

_WITNESSES = 2  # later pulses that must agree before time is believed to have jumped
_LATE_NS = 50_000_000  # a pulse this far before its window is just out of order
_FIRST_GAP_NS = 10**10
_LAST_TOA = 2**63 - 1
_UTC_NS = range(10**18, 4 * 10**18)  # 2001 to 2096: no counter that began at power-on gets there


class Timeline:
    """Yields runs of pulses, and between them the end of each window as ns since the first pulse.

    One wild TOA stays in the window that it came in. After a clock reset, time carries on from where it was.
    """

    def __init__(self, window_ns: int) -> None:
        self.window_ns = window_ns
        self.origin: int | None = None  # the TOA that stands for time 0
        self.now = 0  # never decreases, and never passes `end`
        self.end = window_ns  # of the open window
        self.resets = 0
        self.jumps = 0  # those resets at which TOA itself leapt; the others are pulses that came after their window
        self.latest = 0  # the furthest that TOA has come since the last reset
        self.elapsed = 0  # how far TOA has run in all, resets left out
        self.held = Pdws.empty()  # pulses that wait for their witnesses
        self._last = 0  # time of the last pulse that lay in its window
        self._stray: int | None = None  # time of the last pulse, if that was judged alone and not believed
        self._held_doubted: list[bool] = []

    @property
    def epoch_ns(self) -> int | None:
        """The UTC that time 0 stands for, if TOA is a date."""
        return self.origin if self.origin is not None and self.origin in _UTC_NS else None

    def feed(self, pdws: Pdws) -> Iterator[Pdws | int]:
        if pdws.quiet_until:
            yield from self.settle()
            yield from self._close_through(pdws.quiet_until)
        if len(pdws):
            joined = Pdws.concatenate([self.held, pdws]) if len(self.held) else pdws
            yield from self._cut(joined, _WITNESSES, pdws.doubted)

    def settle(self) -> Iterator[Pdws | int]:
        """No more pulses are coming for now, so judge the held ones on the witnesses that there are."""
        if len(self.held):
            yield from self._cut(self.held, 0, False)

    def _cut(self, pdws: Pdws, witnesses: int, doubted: bool) -> Iterator[Pdws | int]:
        toa, start, at = pdws.toa, 0, 0
        held = self._held_doubted

        def is_doubted(row: int) -> bool:
            return held[row] if row < len(held) else doubted

        if self.origin is None and len(toa) > witnesses:
            first = toa[: _WITNESSES + 1].tolist()
            middle = sorted(first)[(len(first) - 1) // 2]
            self.origin = first[0] if abs(first[0] - middle) < _FIRST_GAP_NS else middle
        while self.origin is not None and (at := self._next_outside(toa, at)) < len(toa) - witnesses:
            times = [value - self.origin for value in toa[at : at + _WITNESSES + 1].tolist()]
            too_far = max(self.now + DOUBTED_GAP_NS, self.end) if is_doubted(at) else self.end + MAX_GAP_NS
            moves_on = self._moves_on(times, too_far)
            if moves_on or self._is_reset(times, too_far):
                if at > start:
                    yield pdws[start:at]
                start = at
                if moves_on:
                    yield from self._close_through(min(times))
                    self._reach(max(self._last, min(times)))
                else:
                    self._reset(times[0])
            elif len(times) == 1:
                self._stray = times[0]
            at += 1
        at = min(at, len(toa))
        if at > start:
            yield pdws if at - start == len(toa) else pdws[start:at]
        self.held = pdws[at:] if at < len(toa) else _NONE
        self._held_doubted = [is_doubted(row) for row in range(at, len(toa))]

    def _moves_on(self, times: list[int], too_far: int) -> bool:
        """Whether the first of these pulses truly lies in a later window."""
        if len(times) == 1:  # alone, a pulse cannot prove a long gap
            return self.end <= times[0] < min(too_far, self.end + _FIRST_GAP_NS)
        return self.end <= min(times) < too_far and times[0] <= min(times[1:]) + _LATE_NS

    def _is_reset(self, times: list[int], too_far: int) -> bool:
        if len(times) == 1:  # in a sparse stream, the witness is the pulse before
            if self._stray is None:
                return False
            times = [self._stray, *times]
        jumped = max(times) < self.end - self.window_ns - _LATE_NS or min(times) >= too_far
        return jumped and max(times) - min(times) < _FIRST_GAP_NS

    def _reset(self, time: int) -> None:
        """The pulse that seemed to be at `time` carries on from the last."""
        assert self.origin is not None
        self.resets += 1
        self.jumps += not self._last - _LATE_NS <= time < self.end
        self._last = self.latest = max(self._last, self.end - self.window_ns)
        self._stray = None
        self.origin += time - self.latest

    def _reach(self, time: int) -> None:
        self._last, self._stray = time, None
        self.elapsed += max(time - self.latest, 0)
        self.latest = max(self.latest, time)

    def _next_outside(self, toa: NDArray[np.int64], at: int) -> int:
        """The first pulse from `at` that is not in the open window."""
        assert self.origin is not None
        low, high = self.origin + self.end - self.window_ns - _LATE_NS, self.origin + self.end - 1
        if low > _LAST_TOA or high < -_LAST_TOA:
            return at
        outside: int = lib.nt_first_outside(pointer(toa), at, len(toa), max(low, -_LAST_TOA - 1), min(high, _LAST_TOA))
        if outside > at:
            self._reach(toa.item(outside - 1) - self.origin)
            self.now = max(self.now, self._last)
        return outside

    def _close_through(self, time: int) -> Iterator[int]:
        """End the windows up to `time`. Across a long gap the empty ones grow ever longer."""
        opened = self.end
        last = time - time % self.window_ns
        while self.end <= last:
            self.now = self.end
            yield self.end
            skip = (self.end - opened) // (64 * self.window_ns) * self.window_ns
            self.end = min(self.end + skip, max(self.end, last - self.window_ns)) + self.window_ns


_NONE = Pdws.empty()
