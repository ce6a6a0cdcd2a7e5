"""The density of the gap from one pulse of a train to the next that is heard, missed pulses included."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Toas = NDArray[np.int64]

MAX_GAP_NS = 1 << 40  # 18 minutes
LEAST_FIT = 0.02  # a gap's density times its length, below which it misfits; a stray gap in training gives 0.005

_MOST_MISSED = 31  # pulses in a row; a train that is heard one pulse in twenty is still followed
_MISSED_SHARE = 0.2  # of gaps. It falls off as a power of their length, so that one density serves any loss
_POINTS = 2_048  # gaps that a density is learned from
_SMALL_LOSS = 2e-4  # nats a gap: neighbouring steps are joined where it costs no more
_JOINING_ROUNDS = 14
_PAUSE = 40  # times the lower quartile: a longer gap lies between two flashes of a beam
_NEIGHBOURS = 4  # on each side, over which a sample's own density is measured
_LEAST_ORDER = 0.3  # nats a gap: above what bursts of random pulses give, and below a jitter of ±50%
_SHARP_ORDER = 1.2  # that of a jitter of ±30% with loss; every ninth of a run of random times gives 1
_STEP_GAPS = 256  # that the clock's step is read from
_RUN = 16  # pulses, over which the evenness of a rate is measured
_LOST = 0.01  # the chance that a train stops after any one pulse
_STEP = np.dtype([("edge", np.int64), ("density", np.float32), ("survival", np.float32)])


class Gaps:
    """A step function: `mass[i]` of the gaps lie from `edges[i]` ns up to `edges[i + 1]`. The masses add up to 1."""

    def __init__(self, edges: ArrayLike, mass: ArrayLike) -> None:
        self.edges, mass = np.asarray(edges, np.int64), np.asarray(mass, float)
        widths = self.edges[1:] - self.edges[:-1]
        if not (len(widths) == len(mass) and mass.sum() > 0 and mass.min() >= 0 and widths.min() > 0):
            raise ValueError("a gap density is empty or out of order")
        self.mass: Floats = mass / mass.sum()
        self._density = np.concatenate([[0], self.mass / widths * 1e9, [0]])
        self._below, self._points = np.concatenate([[0], self.mass.cumsum()]), self.edges.astype(float)
        self._quantiles: dict[float, float] = {}

    def density(self, gaps_ns: NDArray[Any]) -> Floats:
        """Per second, so that it compares with a pulse rate."""
        return self._density[self.edges.searchsorted(gaps_ns, "right")]

    def quantile(self, share: float) -> float:
        if share not in self._quantiles:
            self._quantiles[share] = float(np.interp(share, self._below, self._points))
        return self._quantiles[share]

    def quantiles(self, shares: Floats) -> Floats:
        return np.asarray(np.interp(shares, self._below, self._points))

    def share_below(self, gaps_ns: Floats) -> Floats:
        return np.asarray(np.interp(gaps_ns, self._points, self._below))

    @cached_property
    def rate(self) -> float:
        """Pulses a second while the train is heard."""
        return 1e9 / max(self.quantile(0.5), 1)

    @cached_property
    def steps(self) -> NDArray[Any]:
        """As `nt_step`s."""
        steps = np.empty(len(self._density), _STEP)
        mass = np.concatenate([[0], self.mass, [0]])
        steps["edge"], steps["density"] = np.append(self.edges, 1 << 62), self._density * (1 - _LOST)
        steps["survival"] = 1 - (mass.cumsum() - mass / 2) * (1 - _LOST)
        return steps

    @cached_property
    def brief(self) -> "Gaps":
        """Nearly the same in far fewer steps, which a chain passes more quickly."""
        return Gaps(*_coarsened(self._points, self.mass))

    def fits(self, gaps_ns: Toas) -> NDArray[np.bool_]:
        return np.asarray(self.fitting.searchsorted(gaps_ns, "right") & 1, bool)

    @cached_property
    def fitting(self) -> Toas:
        """Gaps fit from the first of these edges up to the second, from the third up to the fourth, and so on."""
        low = np.maximum(self.edges[:-1], np.ceil(LEAST_FIT * 1e9 / (self._density[1:-1] + 1e-30)))
        any_fit = low < self.edges[1:]
        low, high = low[any_fit].astype(np.int64), self.edges[1:][any_fit]
        is_break = low[1:] > high[:-1]
        return np.sort(np.concatenate([low[:1], low[1:][is_break], high[:-1][is_break], high[-1:], [1 << 62] * 2]))

    def blurred(self, share: float, relative: float = 0.0, ns: float = 0.0) -> "Gaps":
        """With this share of the gaps off by up to `relative` of their length and `ns` more, either way."""
        low, high = self.edges[:-1], self.edges[1:]
        return Gaps.of_boxes(
            np.append(low, low * (1 - relative) - ns),
            np.append(high, high * (1 + relative) + ns),
            np.append(self.mass * (1 - share), self.mass * share),
        )

    @staticmethod
    def mixed(parts: Sequence["Gaps"], shares: Sequence[float]) -> "Gaps":
        if len(parts) == 1:
            return parts[0]
        return Gaps.of_boxes(
            np.concatenate([part.edges[:-1] for part in parts]),
            np.concatenate([part.edges[1:] for part in parts]),
            np.concatenate([part.mass * share for part, share in zip(parts, shares, strict=True)]),
        )

    @staticmethod
    def of_boxes(low_ns: ArrayLike, high_ns: ArrayLike, weight: ArrayLike) -> "Gaps":
        """The sum of uniform densities, which may overlap."""
        low = np.floor(np.clip(np.asarray(low_ns, float), 0, MAX_GAP_NS - 1))
        high = np.maximum(np.ceil(np.minimum(high_ns, MAX_GAP_NS)), low + 1)
        height = np.asarray(weight) / (high - low)
        edges, place = np.unique(np.append(low, high), return_inverse=True)
        covered = np.bincount(place, np.append(height > 0, -1.0 * (height > 0))).cumsum()[:-1] > 0
        density = np.bincount(place, np.append(height, -height)).cumsum()[:-1].clip(1e-30) * covered
        return Gaps(edges, density * np.diff(edges))

    @staticmethod
    def of_levels(levels_ns: Sequence[float], error_ns: float, jitter: float = 0.0) -> "Gaps":
        """Of a PRI that steps through these levels in order, each off by up to `jitter` of itself.

        A gap is measured to within `error_ns` either way.
        """
        orders = np.arange(1, _MOST_MISSED + 2)
        times = np.append(0, np.tile(levels_ns, len(orders) + 1).cumsum())
        first = np.arange(len(levels_ns))[:, None]
        gaps = times[first + orders] - times[first]
        half = error_ns + jitter * gaps / np.sqrt(orders)
        weight = np.broadcast_to(_order_shares(), gaps.shape)
        return Gaps.of_boxes((gaps - half).ravel(), (gaps + half).ravel(), weight.ravel()).brief

    @staticmethod
    def of_trains(trains: Sequence[Toas], error_ns: float = 1.0) -> "Gaps":
        """Learned from sorted TOAs, whatever their pattern. At least one train must have two pulses.

        Each gap is spread over the width of its nearest neighbours, and by `error_ns` either way.
        """
        toa = np.concatenate([train - train[0] for train in trains if len(train)])
        left = np.concatenate([np.arange(len(train))[::-1] for train in trains])  # pulses after each, in its train
        rng = np.random.default_rng(0)
        picked = rng.choice(len(toa), min(len(toa), _POINTS), replace=False)
        boxes = []
        for order, share in enumerate(_order_shares().tolist(), 1):
            rows = picked[left[picked] >= order][: _POINTS // min(order, 8)]
            if not len(rows):
                break
            gaps = np.sort(toa[rows + order] - toa[rows]).astype(float)
            near = max(int(len(gaps) ** 0.5 / 2), 2)
            half = np.minimum(spread_of_nearest(gaps, near), gaps / 4) + error_ns
            some = slice(near // 8, None, max(near // 4, 1))
            boxes.append([(gaps - half)[some], (gaps + half)[some], np.full(len(gaps[some]), share / len(gaps[some]))])
        return Gaps.of_boxes(*np.concatenate(boxes, axis=1)).brief


def spread_of_nearest(values: Floats, near: int) -> Floats:
    """How far each of these sorted values is from its `near`-th neighbour, on the side where that is nearer."""
    near = min(near, len(values) // 2)
    if not near:
        return np.zeros(len(values))
    spans, beyond = values[near:] - values[:-near], np.full(near, np.inf)
    return np.asarray(np.minimum(np.concatenate([spans, beyond]), np.concatenate([beyond, spans])))


def within_flashes(gaps: Toas) -> NDArray[np.bool_]:
    """Which gaps are no pause of the whole train."""
    if not len(gaps):
        return np.zeros(0, bool)
    return np.asarray(gaps <= _PAUSE * max(int(np.partition(gaps, len(gaps) // 4)[len(gaps) // 4]), 1))


def clock_step(gaps: Toas) -> int:
    """The ns that the analyzer's TOAs move by. A flawless train's own interval is not taken for it."""
    if math.gcd(*gaps[-8:].tolist()) == 1:
        return 1
    values = np.unique(gaps[-_STEP_GAPS:])
    step = int(np.gcd.reduce(values))
    return step if len(values) > 1 and values[0] != step and (np.diff(values) == step).any() else 1


def is_orderly(gaps: Toas, step_ns: int = 1, *, sharply: bool = False) -> bool:
    """Whether gaps within flashes crowd on some values far more than those of pulses at random times do."""
    values, reach = np.sort(gaps).astype(float), min(_NEIGHBOURS, (len(gaps) - 1) // 4)
    if reach < 1 or values[len(values) // 50] < 0 or (median := values[len(values) // 2]) < 4 * step_ns:
        return False
    shorter = len(values) * 4 // 5 - reach
    spans = (values[2 * reach :] - values[: -2 * reach])[:shorter] + step_ns
    rate = np.log(2) / median
    order = np.log((2 * reach - 0.5) / (len(values) * spans * rate)) + rate * values[reach:][:shorter]
    return bool(order.sum() / len(order) > (_SHARP_ORDER if sharply else _LEAST_ORDER) + 4 / len(values) ** 0.5)


def unevenness(gaps: Toas) -> float:
    """The variance of a pulse rate against that of random times: far less for a few trains, more for flashes.

    NaN where there are too few gaps to say.
    """
    spans = gaps[: len(gaps) // _RUN * _RUN].reshape(-1, _RUN).sum(axis=1, dtype=float)
    if len(spans) < 20 or not (total := float(spans.sum())) > 0:
        return np.nan
    return float(spans @ spans * len(spans) / total**2 - 1) * _RUN


def seems_random(toa: Toas) -> bool:
    """Whether all of a stream's pulses together come as if at random.

    Its TOAs may then be no better than the order of the pulses, and that alone makes each emitter's look jittered.
    """
    return bool(0.7 < unevenness(np.diff(toa[-8 * _POINTS :])) < 1.4)


def _coarsened(edges: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """With far fewer steps. Pairs are tried from the first step and from the second, by turns."""

    def worth(mass: Floats, width: Floats) -> Floats:
        return mass * np.log(mass / width + 1e-300)

    for turn in range(_JOINING_ROUNDS):
        width, first, second = (
            edges[1:] - edges[:-1],
            slice(turn % 2, len(mass) - 1, 2),
            slice(turn % 2 + 1, len(mass), 2),
        )
        alone = worth(mass, width)
        joined = worth(mass[first] + mass[second], width[first] + width[second])
        keep = np.ones(len(edges), bool)
        keep[second] = alone[first] + alone[second] - joined > _SMALL_LOSS
        edges, mass = edges[keep], np.add.reduceat(mass, keep[:-1].nonzero()[0])
    return edges, mass


def _order_shares() -> Floats:
    """The share of gaps that span one interval, two, and so on."""
    longer = np.arange(2, _MOST_MISSED + 2) ** -2.0
    return np.append(1 - _MISSED_SHARE, _MISSED_SHARE * longer / longer.sum())
