"""Measures how many times over one core can track the analyzer's full rate, on the scenes that cost most."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.deploy.doctor.finding import Finding
from noctule.engines.model import Model
from noctule.pdw import Pdws
from noctule.tracking import TrackManager

RATE = 1_000_000
_BLOCK_PULSES = 5000  # what a live source gathers at this rate
_WARM_SECONDS, _SECONDS = 2, 2  # of stream time
_MOST_CPU_SECONDS = 3  # for each of those, by when a scene has failed anyway
_LEAST, _AMPLE = 1.25, 2  # decoding, recording and the downlink need their share too
_CHANNELS, _CHANNEL_MHZ, _CROWD = 1000, 5, 2000
_HOPPER_EVERY = 4  # of the crowd's emitters
_GATES, _LOOK_ALIKES = 6, 8  # and trains in each
_STRANGERS = 5
# RF in MHz, PD in ns, AMP in dB and DOA in degrees: the range of emitters, and an analyzer's errors.
_LOW, _HIGH, _ERRORS = (500, 200, -70, 10), (18_000, 50_000, -30, 350), (0.5, 10, 1, 1)

Floats = NDArray[np.float64]


class Rates(NamedTuple):
    """Pulses a second."""

    usual: float
    shed: float  # with the work that can wait cut back


def check(model: Model | None, window_s: float) -> Iterator[Finding]:
    rates = {name: measure(model, window_s, second) for name, second in scenes(model)}
    usual, shed = (min(both) / RATE for both in zip(*rates.values(), strict=True))
    each = ", ".join(f"{name} {rate.usual / RATE:.1f}" for name, rate in rates.items())
    detail = f"one core tracks {usual:.1f} times 1 M PDW/s at worst ({each}), and {shed:.1f} times under overload"
    if usual >= _AMPLE:
        yield Finding("headroom", "ok", detail)
    else:
        fix = "use a longer window or a lower pulse rate; on a Jetson, choose a faster power mode with nvpmodel"
        yield Finding("headroom", "warn" if max(usual, shed) >= _LEAST else "FAIL", detail, fix)


def measure(model: Model | None, window_s: float, second: Pdws) -> Rates:
    """For each second of CPU time, so that other work on the machine does not count."""
    tracker, numbers = TrackManager(model, window_s), count()

    def rate(seconds: int) -> float:
        pulses, spent = 0, 0.0
        for number in islice(numbers, seconds):
            stream = replace(second, toa=second.toa + number * 10**9)
            for start in range(0, len(stream), _BLOCK_PULSES):
                block, began = stream[start : start + _BLOCK_PULSES], time.thread_time()
                list(tracker.feed(block))
                pulses, spent = pulses + len(block), spent + time.thread_time() - began
                if spent > _MOST_CPU_SECONDS:
                    return pulses / spent
        return pulses / spent

    rate(_WARM_SECONDS)
    usual, tracker.shedding = rate(_SECONDS), True
    return Rates(usual, rate(_SECONDS))


def scenes(model: Model | None) -> Iterator[tuple[str, Pdws]]:
    """A second of each at the full rate, which can be repeated without a seam."""
    rng = np.random.default_rng(0)
    yield f"a hopper of {_CHANNELS:,} channels", _pulses(*_trains(rng, rng.uniform(_LOW, _HIGH, (1, 4)), hop_every=1))
    yield f"{_CROWD:,} emitters", _pulses(*_trains(rng, rng.uniform(_LOW, _HIGH, (_CROWD, 4))))
    centres = rng.uniform(_LOW, _HIGH, (_CROWD, 4))
    centres[:, 1] = np.geomspace(_LOW[1], _HIGH[1], _CROWD)  # so that the short ones crowd together
    toa, features = _trains(rng, centres, hop_every=_HOPPER_EVERY)
    features[:, 3] = np.nan
    yield "as many with wide hoppers and no DOA", _pulses(toa, features)
    gates = rng.uniform(_LOW, _HIGH, (_GATES, 4)).repeat(_LOOK_ALIKES, axis=0)
    yield "look-alikes", _pulses(*_trains(rng, gates))
    yield "noise", _pulses(rng.uniform(0, 1e9, RATE), rng.uniform(_LOW, _HIGH, (RATE, 4)))
    if model:
        middles = model.footprints.gates.reshape(-1, 2, 2).mean(axis=2)
        centres = rng.uniform(_LOW, _HIGH, (len(middles) + _STRANGERS, 4))
        centres[: len(middles), :2] = middles
        yield "the bundle's emitters", _pulses(*_trains(rng, centres))


def _trains(rng: np.random.Generator, centres: Floats, hop_every: int = 0) -> tuple[Floats, Floats]:
    """Each emitter has a constant PRI of its own, and one in `hop_every` hops over all the channels."""
    shares = rng.uniform(1, 3, len(centres))
    counts = rng.multinomial(RATE, shares / shares.sum())
    toa = np.concatenate([(np.arange(own) + rng.random()) * 1e9 / max(own, 1) for own in counts])
    features = centres.repeat(counts, axis=0) + rng.standard_normal((RATE, 4), np.float32) * _ERRORS
    if hop_every:
        hops = (np.arange(len(centres)) % hop_every == 0).repeat(counts)
        features[:, 0] += _CHANNEL_MHZ * rng.integers(0, _CHANNELS, RATE) * hops
    return toa, features


def _pulses(toa: Floats, features: Floats) -> Pdws:
    order = np.argsort(toa)
    rf, pd, amp, doa = (column.astype(np.float32)[order] for column in features.T)
    pulses = Pdws(toa[order].astype(np.int64), rf, pd, amp, doa)
    return pulses[pulses.valid]
