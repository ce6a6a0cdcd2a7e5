"""Bounds the work that a crowded scene can ask for. It runs on the pulses' own time, so results do not vary."""

import math


class Ration:
    """Units of work: so many are earned each second, and up to `saved` kept. The user takes them off `left`."""

    def __init__(self, a_second: float, saved: float) -> None:
        self.left = self._saved = saved
        self._a_second, self._t = a_second, 0.0

    def earn(self, t: float, effort: float) -> None:
        """`effort` is 1 as a rule, less under overload, and endless at the stream's end, where no turn comes later."""
        seconds, self._t = t - self._t, t
        self.left = effort if math.isinf(effort) else min(self.left + effort * self._a_second * seconds, self._saved)
