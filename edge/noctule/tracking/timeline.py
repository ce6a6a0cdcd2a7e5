"""Cuts a stream into windows on the pulses' own time, in the same places whatever the block size."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from noctule.pdw import Pdws

MAX_GAP_NS = 86_400 * 10**9  # a longer step forward is the analyzer's clock being set

_WITNESSES = 2  # later pulses that must agree before time is believed to have jumped
_LATE_NS = 50_000_000  # a pulse this far before its window is just out of order
_FIRST_GAP_NS = 10**10
_SCAN = 1 << 16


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
        self.held = Pdws.empty()  # pulses that wait for their witnesses
        self._last = 0  # time of the last pulse that lay in its window

    def feed(self, pdws: Pdws) -> Iterator[Pdws | int]:
        if pdws.quiet_until:
            yield from self.settle()
            yield from self._close_through(pdws.quiet_until)
        if len(pdws):
            yield from self._cut(Pdws.concatenate([self.held, pdws]) if len(self.held) else pdws, _WITNESSES)

    def settle(self) -> Iterator[Pdws | int]:
        """No more pulses are coming for now, so judge the held ones on the witnesses that there are."""
        if len(self.held):
            yield from self._cut(self.held, 0)

    def _cut(self, pdws: Pdws, witnesses: int) -> Iterator[Pdws | int]:
        toa, start, at = pdws.toa, 0, 0
        if self.origin is None and len(toa) > witnesses:
            first = toa[: _WITNESSES + 1].tolist()
            middle = sorted(first)[(len(first) - 1) // 2]
            self.origin = first[0] if abs(first[0] - middle) < _FIRST_GAP_NS else middle
        while self.origin is not None and (at := self._next_outside(toa, at)) < len(toa) - witnesses:
            times = [value - self.origin for value in toa[at : at + _WITNESSES + 1].tolist()]
            earliest = min(times)
            if self.end <= earliest < self.end + MAX_GAP_NS and times[0] <= min(times[1:], default=earliest) + _LATE_NS:
                if len(times) > 1 or times[0] < self.end + _FIRST_GAP_NS:  # alone, a pulse cannot prove a long gap
                    if at > start:
                        yield pdws[start:at]
                    start = at
                    yield from self._close_through(earliest)
                    self._last = max(self._last, earliest)
            elif len(times) > 1 and self._is_reset(times):
                if at > start:
                    yield pdws[start:at]
                start = at
                self.origin += times[0] - max(self._last, self.end - self.window_ns)
                self.resets += 1
            at += 1
        at = min(at, len(toa))
        if at > start:
            yield pdws if at - start == len(toa) else pdws[start:at]
        self.held = pdws[at:] if at < len(toa) else _NONE

    def _is_reset(self, times: list[int]) -> bool:
        jumped = max(times) < self.end - self.window_ns - _LATE_NS or min(times) >= self.end + MAX_GAP_NS
        return jumped and max(times) - min(times) < _FIRST_GAP_NS

    def _next_outside(self, toa: NDArray[np.int64], at: int) -> int:
        """The first pulse from `at` that is not in the open window."""
        assert self.origin is not None
        limits = np.iinfo(np.int64)
        low = max(self.origin + self.end - self.window_ns - _LATE_NS, limits.min)
        high = min(self.origin + self.end - 1, limits.max)
        size = 256 if at else _SCAN
        while at < len(toa):
            part = toa[at : at + size]
            inside = (
                len(part) if low <= part.min() and part.max() <= high else int(((part < low) | (part > high)).argmax())
            )
            if inside:
                self._last = int(part[inside - 1]) - self.origin
                self.now = max(self.now, self._last)
            at, size = at + inside, min(size * 16, _SCAN)
            if inside < len(part):
                break
        return at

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
