"""Splits pulses into clusters in RF, PD and DOA. It needs no scale: it cuts wherever one axis shows a valley.

It errs towards too many clusters, which `unknowns` joins up again.
"""

import numpy as np
from numpy.typing import NDArray

from noctule.pdw import Pdws
from noctule.tracking.counting import Floats

LEAST_PULSES = 12

RF, PD, DOA = range(3)
_ORDER = (DOA, PD, RF)  # RF last, since cutting there first would dice the agile emitters
# Density is read from the span of k sorted values. For each k, the ratio of spans that chance does not reach.
_VALLEYS = ((64, 3.5), (8, 24.0))
_SHOULDER = 20.0
_MOST_CUTS = 4_000


def resolution(centre: Floats) -> Floats:
    """Half the smallest difference in RF, PD and DOA that can set two emitters apart."""
    finest: Floats = np.array([0.5, 10, 0.5]) + np.array([0, 0.01, 0]) * centre
    return finest


def find_clusters(pdws: Pdws) -> list[tuple[Floats, Floats, Floats, int]]:
    """Each cluster's centre, the half-size of a box that holds it, the span of its middle 80%, and its pulses."""
    doa = np.full(len(pdws), np.nan) if pdws.doa is None else pdws.doa
    points = np.column_stack([pdws.rf, pdws.pd, np.where(np.abs(doa) < 1e5, doa, np.nan)]).astype(float)
    # Blurring by the resolution hides the analyzer's quantisation steps.
    points += np.random.default_rng(0).uniform(-1, 1, points.shape) * resolution(np.nan_to_num(points))
    found, waiting, cuts = [], [np.ascontiguousarray(points.T)], 0
    while waiting and cuts < _MOST_CUTS:
        columns = waiting.pop()
        if pieces := _split(columns):
            waiting += [piece for piece in pieces if piece.shape[1] >= LEAST_PULSES]
            cuts += len(pieces)
        else:
            found.append(_box(columns))
    return found


def _split(columns: Floats) -> list[Floats]:
    ordered = {axis: values for axis in _ORDER if len(values := _ordered(columns, axis)) >= LEAST_PULSES}
    for find_cuts in (_valleys, _shoulders):
        for axis, values in ordered.items():
            if len(cuts := find_cuts(values)):
                piece = cuts.searchsorted(columns[axis])
                piece[np.isnan(columns[axis])] = np.bincount(cuts.searchsorted(values)).argmax()
                if len(sizes := np.bincount(piece)) > 1 and sizes.max() < len(piece):
                    return np.split(
                        columns[:, np.argsort(piece.astype(np.uint16), kind="stable")], sizes.cumsum()[:-1], axis=1
                    )
    return []


def _ordered(columns: Floats, axis: int) -> Floats:
    """The sorted values. DOA is first turned, in place, so that the circle opens at its widest gap."""
    if axis != DOA:
        return np.sort(columns[axis])
    doa = columns[DOA]
    values = np.sort(doa[~np.isnan(doa)])
    if len(values) and values[-1] - values[0] > 180:
        doa -= np.floor(doa / 360) * 360
        values = np.sort(doa[~np.isnan(doa)])
        opening = values[np.diff(values, append=values[0] + 360).argmax()]
        doa[doa > opening] -= 360
        values = np.sort(doa[~np.isnan(doa)])
    return values


def _spans(values: Floats, k: int) -> Floats:
    return values[k :: k // 2] - values[: -k : k // 2]


def _valleys(values: Floats) -> Floats:
    """A cut in each stretch that is much sparser than some stretch on either side of it."""
    for k, ratio in _VALLEYS:
        spans = _spans(values, k)
        if len(spans) > 2:
            banks = np.maximum(np.minimum.accumulate(spans), np.minimum.accumulate(spans[::-1])[::-1])
            edges = np.flatnonzero(np.diff(spans > ratio * banks)) + 1
            stretches = [values[start * k // 2 : (end + 1) * k // 2 + 1] for start, end in edges.reshape(-1, 2)]
            if stretches:
                return np.unique([stretch[np.diff(stretch).argmax()] for stretch in stretches])
    return values[:0]


def _shoulders(values: Floats) -> Floats:
    """Cuts on both sides of the densest peak, where it has fallen to a floor of noise."""
    k = _VALLEYS[-1][0]
    spans = _spans(values, k)
    peak = int(spans.argmin())
    first, last = _extent(spans, peak, spans[peak] * _VALLEYS[-1][1])
    first, last = _extent(spans, peak, np.sort(spans[first:last])[(last - first) // 4] * _SHOULDER)
    cuts = [np.nextafter(values[first * k // 2], -np.inf)] * (first > 0) + [values[(last + 1) * k // 2]] * (
        last < len(spans)
    )
    return np.array(cuts)


def _extent(spans: Floats, peak: int, limit: float) -> tuple[int, int]:
    walls: NDArray[np.intp] = np.concatenate([[-1], np.flatnonzero(spans > limit), [len(spans)]])
    after = int(walls.searchsorted(peak))
    return int(walls[after - 1]) + 1, int(walls[after])


def _box(columns: Floats) -> tuple[Floats, Floats, Floats, int]:
    centre, half, span = np.zeros(3), np.full(3, 180.0), np.full(3, 360.0)
    for axis in (RF, PD, DOA):
        values = _ordered(columns, axis)
        if len(values) >= columns.shape[1] / 2:
            low, high = values[len(values) // 10], values[-1 - len(values) // 10]
            centre[axis], span[axis] = (low + high) / 2, high - low
            furthest = max(centre[axis] - values[0], values[-1] - centre[axis])
            half[axis] = min(1.8 * span[axis], 1.45 * furthest) * (1 + 6 / len(values))
    half += resolution(centre)
    centre[DOA], half[DOA] = centre[DOA] % 360, min(half[DOA], 180)
    return centre, half, span, columns.shape[1]
