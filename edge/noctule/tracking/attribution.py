"""Shows an observer whose each pulse was, once no later search can claim it."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.edw import Identity
from noctule.pdw import Pdws
from noctule.tracking.constants import HINDSIGHT_PULSES
from noctule.tracking.search import Claimed
from noctule.tracking.tracks import Tracks


class Attribution(NamedTuple):
    """Whose pulses were whose, in the order in which they came."""

    pdws: Pdws
    t: NDArray[np.float64]  # of each pulse, in seconds since the first
    track: NDArray[np.int32]  # a number that `TrackManager.identity_of` names, or 0 for nobody's


class Witness:
    def __init__(self, tracks: Tracks, observer: Callable[[Attribution], object], shows_pulses: bool) -> None:
        self._tracks, self._observer, self.shows_pulses = tracks, observer, shows_pulses
        self._waiting: deque[tuple[int, Attribution]] = deque()  # each with its first pulse's number in the stream
        self._merged: dict[int, int] = {}
        self._departed: dict[int, Identity] = {}
        tracks.on_merge.append(lambda into, gone: self._merged.update({self._serial(gone): self._serial(into)}))
        tracks.on_free.append(self._depart)

    def add(self, number: int, attribution: Attribution, oldest_loose: int) -> None:
        """`oldest_loose` is the number of the first pulse that the search still keeps."""
        self._waiting.append((number, attribution))
        self.show(max(oldest_loose, number - HINDSIGHT_PULSES))

    def amend(self, claimed: Claimed) -> None:
        numbers, serials = claimed.pool.times[1], self._tracks.serial[claimed.owner]
        for first, attribution in self._waiting:
            start, end = numbers.searchsorted([first, first + len(attribution.track)])
            attribution.track[numbers[start:end] - first] = serials[start:end]

    def show(self, before: float) -> None:
        while self._waiting and self._waiting[0][0] + len(self._waiting[0][1].track) <= before:
            self._observer(self._waiting.popleft()[1])

    def identity_of(self, serial: int) -> Identity | None:
        while serial in self._merged:
            serial = self._merged[serial]
        slots = np.flatnonzero(self._tracks.serial[: self._tracks.used] == serial).tolist()
        return self._departed.get(serial) or next(map(self._tracks.identity.get, slots), None)

    def _serial(self, slot: int) -> int:
        return int(self._tracks.serial[slot])

    def _depart(self, slot: int) -> None:
        if name := self._tracks.identity.get(slot):
            self._departed[self._serial(slot)] = name
