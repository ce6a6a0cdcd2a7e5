"""Bounds the work that a crowded scene can ask for. It runs on the pulses' own time, so results do not vary."""

import math


class Ration:
    """Units of work: so many are earned each second, and up to `saved` kept. The user takes them off `left`."""

    def __init__(self, a_second: float, saved: float) -> None:
        self.left = self._saved = saved
        self._a_second, self._t = a_second, 0.0

    def earn(self, t: float, *, unlimited: bool = False) -> None:
        """At the stream's end there is no later turn, so it is `unlimited`."""
        earned, self._t = self._a_second * (t - self._t), t
        self.left = math.inf if unlimited else min(self.left + earned, self._saved)
