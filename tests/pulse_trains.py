"""TOAs of one transmitter, as analyzers of every quality report them. Times are in ns."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from noctule import Pdws
from noctule.tracking.budget import Ration
from noctule.tracking.parameters import Parameters
from noctule.tracking.tracks import SLOTS, Life, Tracks
from noctule.tracking.trains import Trains

KINDS = ("constant", "stagger", "dwell", "jitter")


def intervals(kind, mean, rng, positions=None):
    """A cycle of intervals with this mean. That of a jitter is too long to repeat."""
    if kind == "constant":
        return np.array([mean])
    if kind == "jitter":
        return mean * (1 + rng.uniform(0.05, 0.3) * rng.uniform(-1, 1, 20_000))
    count = positions or int(rng.integers(2, 7))
    levels = 0.6 + 0.8 * (rng.permutation(count) + rng.uniform(0.3, 0.7, count)) / count
    return np.repeat(levels * mean / levels.mean(), rng.integers(8, 33) if kind == "dwell" else 1)


def sent(cycle, count, rng, start=0.0):
    return start + np.cumsum(np.resize(np.roll(cycle, rng.integers(len(cycle))), count)) + rng.random() * cycle[0]


def heard(times, rng, loss=0.0, strays=0.0, noise=0.0, tick=1.0):
    times = times[rng.random(len(times)) >= loss]
    extra = rng.uniform(times[0], times[-1], int(strays * len(times)))
    times = np.sort(np.concatenate([times + rng.normal(0, noise, len(times)), extra]))
    return np.rint(np.floor(times / tick) * tick).astype(np.int64)


def as_pdws(toa, rf=9400.0, pd=500.0, amp=-50.0, doa=90.0):
    return Pdws(toa, *(np.broadcast_to(column, len(toa)) for column in (rf, pd, amp, doa)))


def flashing(times, period_s, pulses, interval, rng):
    """Those that a beam lets through, about `pulses` to a flash."""
    return times[(times + rng.uniform(0, period_s * 1e9)) % (period_s * 1e9) < pulses * interval]


def in_windows(toa):
    """The rows of each second that has pulses."""
    return np.split(np.arange(len(toa)), np.flatnonzero(np.diff(toa // 10**9)) + 1)


def settled(trains, skip=lambda slot: False):
    """Runs the trains' TOAs through `Trains` as one track. Gives each pulse's true train and slot, and the table."""
    tracks, parameters = Tracks(), Parameters(SLOTS)
    splitter, host = Trains(tracks, parameters, Ration()), tracks.open(0, Life.CONFIRMED)
    toa, truth = np.concatenate(trains), np.repeat(np.arange(len(trains)), [len(train) for train in trains])
    order = np.argsort(toa, kind="stable")
    pdws, found = as_pdws(toa[order]), np.full(len(toa), host, np.uint16)
    for rows in in_windows(pdws.toa):
        batch, owner = pdws[rows], found[rows[0] : rows[-1] + 1]
        splitter.settle(batch, owner, batch.toa[-1] / 1e9, skip)
        parameters.add(batch, owner)
        parameters.describe(np.unique(owner))
    return Settled(pdws.toa, truth[order], found, tracks, parameters)


class Settled(NamedTuple):
    toa: np.ndarray
    truth: np.ndarray
    slot: np.ndarray
    tracks: Tracks
    parameters: Parameters

    def right(self, from_s=0.0):
        """The share of pulses that are with their own train, for the train that fares worst."""
        late = self.toa >= from_s * 1e9
        counts = np.zeros((self.truth.max() + 1, max(self.tracks.used, self.truth.max() + 1)))
        np.add.at(counts, (self.truth[late], self.slot[late]), 1)
        return (counts[linear_sum_assignment(counts, maximize=True)] / counts.sum(axis=1)).min()
