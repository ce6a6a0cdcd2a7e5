"""Finds a pulse train's PRI and its type, although pulses are missing and strays are among them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.edw import PriType
from noctule.tracking.counting import Floats

LEAST_PULSES = 24

_LONGEST_STAGGER = 16  # pulses to a frame
_SURE_REPEATS = 60
_FRAME_PULSES = 320  # enough to find the frame in
_TOLERANCE, _TOLERANCE_NS, _MOST_TOLERANCE = 0.0025, 200, 0.02  # within it, two intervals are the same


class Pri(NamedTuple):
    us: float
    kind: PriType


def estimate(toa: NDArray[np.int64]) -> Pri | None:
    """The mean interval as transmitted, or None unless the TOAs establish one."""
    steps = np.diff(toa)
    resets = np.flatnonzero(steps < -1e8)
    toa = np.sort(toa[resets[-1] + 1 :] if len(resets) else toa)
    if len(toa) < LEAST_PULSES:
        return None
    times = (toa - toa[len(toa) // 2]).astype(float)
    gaps = np.diff(times)
    typical = np.sort(gaps)[int(0.4 * len(gaps))]
    if typical <= 0:
        return None
    tolerance = min(_TOLERANCE * typical + _TOLERANCE_NS, _MOST_TOLERANCE * typical)
    found = _dwell(gaps, tolerance) or _periodic(times[-_FRAME_PULSES:], tolerance) or _jitter(gaps, tolerance)
    return found and Pri(found.us / 1e3, found.kind)


def _levels(values: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """The mean and number of each run of nearly equal values."""
    values = np.sort(values)
    starts = np.flatnonzero(np.diff(values, prepend=-np.inf) > tolerance)
    counts = np.diff(starts, append=len(values)).astype(float)
    return np.add.reduceat(values, starts) / counts, counts


def _dwell(gaps: Floats, tolerance: float) -> Pri | None:
    """Several intervals that each come three or more times running."""
    same = np.abs(np.diff(gaps)) <= tolerance
    runs = gaps[1:-1][same[:-1] & same[1:]]
    if len(runs) < max(0.06 * len(gaps), 8):
        return None
    levels, counts = _levels(runs, tolerance / 2)
    strong = counts >= max(0.08 * counts.max(), 2)
    levels, counts = levels[strong], counts[strong]
    # Losing every other pulse makes a run too, but a rarer one.
    ratio = levels[:, None] / levels
    multiple = (ratio > 1.5) & (np.abs(ratio - np.rint(ratio)) * levels <= tolerance) & (counts[:, None] < 0.3 * counts)
    levels = levels[~multiple.any(axis=1)]
    if len(levels) < 2 or np.ptp(levels) < 4 * tolerance:
        return None
    weights = (np.abs(gaps[:, None] - levels) <= tolerance).sum(axis=0)
    if weights.sum() < 0.4 * len(gaps):
        return None
    # Dwells of equal length are cut unequally by the ends of the sample.
    return Pri(
        float(levels.mean() if weights.min() > 0.55 * weights.max() else np.average(levels, weights=weights)), "dwell"
    )


def _periodic(times: Floats, tolerance: float) -> Pri | None:
    """A frame that repeats: of one pulse if the PRI is constant, or of several if it is staggered."""
    orders = min(_LONGEST_STAGGER + 2, len(times) // 3)
    lags = np.sort(
        (times[np.arange(len(times) - orders)[:, None] + np.arange(1, orders + 1)] - times[:-orders, None]).ravel()
    )
    pulses = len(times) - orders
    ends = lags.searchsorted(lags + 2 * tolerance)
    hits = ends - np.arange(len(lags))
    by_chance = 2 * tolerance * pulses / np.median(np.diff(times))
    # A short train must repeat almost without fail: a beam's few glimpses of one PRI can look like any stagger.
    if hits.max() < max(0.25 * pulses, 4 * by_chance + 6, min(0.85 * pulses, _SURE_REPEATS)):
        return None
    first = int((hits >= 0.8 * hits.max()).argmax())
    first += int(hits[first : ends[first]].argmax())
    frame = float(np.median(lags[first : ends[first]]))
    if frame < 4 * tolerance:
        return None

    # Pulses that recur a frame later belong to the train; the others are strays.
    later = np.minimum(times.searchsorted(times + frame - tolerance), len(times) - 1)
    recurs = np.abs(times[later] - times - frame) <= tolerance
    if recurs.sum() < 8:
        return None
    frame = float((times[later] - times)[recurs].mean())
    members = np.union1d(times[recurs], times[later[recurs]])
    frame, held = _hold_frame(members, frame, tolerance)
    if held is None:
        return None
    phases = np.sort(held % frame)
    opening = int(np.diff(phases, append=phases[0] + frame).argmax()) + 1
    _, counts = _levels(np.append(phases[opening:] - frame, phases[:opening]), tolerance)
    positions = int((counts >= 0.3 * counts.max()).sum())
    if counts[counts >= 0.3 * counts.max()].sum() < 0.8 * len(held):
        return None
    return Pri(frame / positions, "constant" if positions == 1 else "stagger")


def _hold_frame(members: Floats, frame: float, tolerance: float) -> tuple[float, Floats | None]:
    """Refine the frame over ever more periods. Gives the longest stretch too, or None if its phase wanders."""
    breaks = np.flatnonzero(np.diff(members) > 30 * frame) + 1  # a scanning beam may return at any phase
    members = max(np.split(members, breaks), key=len)
    periods, reached = 2, 1
    while periods * frame < (members[-1] - members[0]) * 0.6:
        starts = members[members + periods * frame <= members[-1]]
        later = members[np.minimum(members.searchsorted(starts + periods * frame - tolerance), len(members) - 1)]
        error = later - starts - periods * frame
        if (near := np.abs(error) <= tolerance).mean() < 0.2:
            return frame, None
        frame += float(error[near].mean()) / periods
        reached, periods = periods, periods * 4
    return frame, members if reached > 1 else None


def _jitter(gaps: Floats, tolerance: float) -> Pri | None:
    """Intervals spread smoothly about one mean, with few shorter ones."""
    mean = float(np.sort(gaps)[int(0.35 * len(gaps))])
    for _ in range(5):
        single = gaps[np.abs(gaps - mean) < 0.5 * mean]
        if len(single) < max(0.5 * len(gaps), LEAST_PULSES):
            return None
        mean = float(single.mean())
    short = np.count_nonzero(gaps <= 0.5 * mean)
    # Pulses at random times leave 0.39 of their gaps short and 0.38 single.
    if short > 0.45 * len(single) - 1.5 * np.sqrt(len(single)):
        return None
    low, middle, high = np.quantile(single, [0.25, 0.5, 0.75])
    core = np.sort(single[np.abs(single - middle) <= 1.1 * (high - low) + tolerance])
    peak = (core.searchsorted(core + tolerance) - np.arange(len(core))).max()
    if peak > 4 * len(core) * tolerance / (high - low + tolerance) + 6 + 0.03 * len(core):
        return None  # distinct levels in no order that we know
    return Pri(float(core.mean()), "jitter")
