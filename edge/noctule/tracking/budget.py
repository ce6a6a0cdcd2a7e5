"""Bounds the work that a crowded scene can ask for (docs/tracker.md, "In a crowd").

Work is counted, not timed, and is earned on the pulses' own time, so results do not vary with the machine. Its unit is
a µs of the core that docs/benchmarks.md names.
"""

import math

A_SECOND = 140_000.0  # routine work included. With reading and the downlink, a sixth of a core
LEAST_A_SECOND = 33_000.0  # beyond routine work: about 100 new emitters, or six times what a downlink can carry
SHED_SHARE = 0.3  # of that, and of the savings, under overload

# What may be saved up, and spent at once
SAVED_FOR_SEARCH = 300_000.0  # a million pulses, in which a few thousand emitters are found
SAVED_FOR_REVIEW = 100_000.0  # 500 emitters that appear together
SAVED_FOR_NAMING = 250_000.0  # 250 trained ones
SAVED_FOR_TRAINS = 30_000.0  # a dozen searches
SAVED_FOR_POOLS = 100_000.0  # several hundred pools

# Routine work, which is always done
PULSE = 0.025  # from its gate to its track's history
PAIR = 0.008  # of a pulse and a gate that it is tried in
MODE_STEP = 0.5  # a mode, for each step of the filters
EDW = 10.0
CENSUS, COUNTED_PULSE = 1500.0, 0.02  # a batch in which counts must name some labels

# Work that can wait
SEARCHED_PULSE = 0.3
TRACK_LOOK, PAIR_LOOK, MERGE = 30.0, 65.0, 100.0  # in a review
PEELING = 2500.0  # a search of one track for several trains
FAMILY = 150.0  # of such trains, for each batch
WEIGHING = 100.0  # of a train against one label; the other steps of naming are counted in these
POOL, POOLED_PULSE = 250.0, 0.08  # for each batch, and each pulse in it
CHAIN_END = 0.012  # a possible latest pulse of a chain, that a pulse is tried on


class Ration:
    """One stage's part of the budget. The stage takes its work off `left`, and starts no more once that is gone."""

    def __init__(self, saved: float = math.inf, shares: int = 1) -> None:
        self.left = self.saved = saved
        self.shares = shares


class Budget:
    """What routine work leaves is shared by the stages that have room to save it."""

    def __init__(self) -> None:
        self.routine = 0.0  # done since the last earning
        self.search = Ration(SAVED_FOR_SEARCH)
        self.review = Ration(SAVED_FOR_REVIEW, 4)  # it goes first, since each merge saves routine work
        self.trains = Ration(SAVED_FOR_TRAINS)
        self.naming = Ration(SAVED_FOR_NAMING, 2)
        self.pools = Ration(SAVED_FOR_POOLS)
        self._rations = self.search, self.review, self.trains, self.naming, self.pools
        self._t, self.shedding = 0.0, False

    def earn(self, t: float, *, shedding: bool) -> None:
        seconds, self._t, self.shedding = t - self._t, t, shedding
        income, self.routine = max(A_SECOND * seconds - self.routine, LEAST_A_SECOND * seconds), 0.0
        if shedding:
            income = SHED_SHARE * LEAST_A_SECOND * seconds
        most = SHED_SHARE if shedding else 1
        needy = [ration for ration in self._rations if ration.left != most * ration.saved]
        needy.sort(key=lambda ration: (ration.left - most * ration.saved) / ration.shares)
        shares = sum(ration.shares for ration in needy)
        for ration in reversed(needy):
            # No debt outlasts a few seconds, since what goes on costing cannot be stopped.
            before = max(ration.left, -ration.saved)
            ration.left = min(before + income * ration.shares / shares, most * ration.saved)
            income, shares = income - max(ration.left - before, 0), shares - ration.shares

    def lift(self) -> None:
        """At the stream's end, where no turn comes later."""
        for ration in self._rations:
            ration.left = math.inf
