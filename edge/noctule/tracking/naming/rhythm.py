"""A sample's timing: what kind it is, and how well it fits a label's."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.bundle.gaps import LEAST_FIT, Floats, Gaps, Toas, clock_step, is_orderly, unevenness, within_flashes
from noctule.pdw import Pdws
from noctule.tracking.naming import tuning
from noctule.tracking.naming.library import Template

_MISFIT = math.log(LEAST_FIT)
_COMMONER = np.linspace(0.05, 0.75, 15)  # quantiles of a label's gaps, among which its commonest lies
# Times a gap: the ends of a jitter's window, and two spans of a few drifts that show whether the density is sharp.
_AROUND = 1 + np.array([-tuning.JITTER_WINDOW, tuning.JITTER_WINDOW, *(tuning.PRI_DRIFT * np.array([-6, -2, 2, 6]))])


class Fit(NamedTuple):
    gaps: int  # that say anything
    misfits: float  # their share
    sharpness: float  # the mean log of a gap's density times its length
    proof: float  # nats, against pulses at random times
    unbroken: float  # the share of gaps that miss no pulse
    unlike: float  # nats by which their spread differs from the label's

    @property
    def holds(self) -> bool:
        return self.gaps > 0 and self.misfits <= tuning.STRAY_MISFITS


class Rhythm:
    """The gaps within flashes of some consecutive pulses."""

    def __init__(self, pdws: Pdws, step_ns: int | None = None) -> None:
        gaps, pd = pdws.toa[1:] - pdws.toa[:-1], pdws.pd[:-1]
        near = within_flashes(gaps)
        self.gaps, self._pd = (gaps, pd) if np.count_nonzero(near) == len(near) else (gaps[near], pd[near])
        self._step_ns = step_ns
        self.rate = 1e9 / max(int(self.gaps.sum()) / len(self.gaps), 1) if len(self.gaps) else 1.0

    def __len__(self) -> int:
        return len(self.gaps)

    @cached_property
    def step_ns(self) -> int:
        return self._step_ns or clock_step(self.gaps)

    @cached_property
    def _sorted(self) -> Toas:
        return np.sort(self.gaps)

    def _quantile(self, share: float) -> int:
        return int(self._sorted.item(int(share * len(self.gaps))))

    @cached_property
    def has_clock(self) -> bool:
        """False where TOAs are out of order, stuck, too coarse for these gaps, or closer than the pulses are long."""
        if not len(self):
            return True
        longer = self._quantile(0.75)
        return self._quantile(0.1) >= 0 and longer >= 4 * self.step_ns and bool(np.count_nonzero(self.gaps != self._pd))

    @cached_property
    def is_one(self) -> bool:
        """Whether it leaves a pause after its pulses, as one transmitter does."""
        return self.has_clock and (not len(self) or self._quantile(0.03) > tuning.PAUSE * self._quantile(0.5))

    @cached_property
    def is_orderly(self) -> bool:
        """Whether it is made of trains, one or several, and not of pulses at random times."""
        if not self.has_clock:
            return False
        return unevenness(self.gaps) < tuning.STEADY or is_orderly(self.gaps, self.step_ns)

    @cached_property
    def is_sharp(self) -> bool:
        return self.has_clock and is_orderly(self.gaps, self.step_ns, sharply=True)

    def fit(self, template: Template) -> Fit:
        """Each gap is held against the mode that the width of the pulse before it shows."""
        count = fitted = unbroken = 0
        sharpness = proof = unlike = 0.0
        for trained, gaps, ordered in self._by_mode(template):
            fits, says = _fitting(gaps, ordered, trained, self.step_ns)
            kept = gaps[fits]
            density, misfits = trained.density(kept), says - len(kept)
            count, fitted = count + says, fitted + len(kept)
            sharpness += float(np.log(density * kept / 1e9 + LEAST_FIT).sum()) + misfits * _MISFIT
            proof += float(np.log(density / self.rate + LEAST_FIT).sum()) + misfits * _MISFIT + says
            unlike += _unlike(kept, trained) if self.step_ns * 1000 < 1e9 / trained.rate else 0
            unbroken += int(ordered.searchsorted(int(tuning.TOO_SLOW * trained.quantile(0.5)), "right"))
        if not count:
            return Fit(0, 0.0, 0.0, 0.0, 0.0, 0.0)
        return Fit(count, 1 - fitted / count, sharpness / count, proof, unbroken / len(self), unlike)

    def _by_mode(self, template: Template) -> Iterator[tuple[Gaps, Toas, Toas]]:
        """Each timed mode's density, with its gaps as they came and sorted."""
        if len(template.by_mode) == 1:
            if trained := template.by_mode[0]:
                yield trained, self.gaps, self._sorted
            return
        mode = template.pd.mode[template.pd.nearest(self._pd)]
        for number in np.bincount(mode).nonzero()[0].tolist():
            if trained := template.by_mode[number]:
                gaps = self.gaps[mode == number]
                yield trained, gaps, np.sort(gaps)


def amid(toa: Toas, train: Toas, reach_ns: float) -> NDArray[np.bool_]:
    """Which of these times fall between two pulses of a running train."""
    if len(train) < 2:
        return np.zeros(len(toa), bool)
    after = train.searchsorted(toa)
    near = after.clip(1, len(train) - 1)
    return np.asarray((after == near) & (train[near] - train[near - 1] <= reach_ns))


def _fitting(gaps: Toas, ordered: Toas, trained: Gaps, step_ns: int) -> tuple[NDArray[np.bool_], int]:
    """Which gaps fit, and how many say anything. Some patterns contradict a label though each gap is possible."""
    fits, count = trained.fits(gaps), len(gaps)
    says = fits | (gaps <= int(tuning.REACH * 1e9 / trained.rate))
    saying = int(np.count_nonzero(says))
    if count >= tuning.LEAST_PULSES and (np.count_nonzero(fits) > count / 4 or saying < count):
        short, median = ordered.item(count // 10), ordered.item(count // 2)
        if median < tuning.TOO_SLOW * short and short > tuning.TOO_SLOW * trained.quantile(0.7):
            return np.zeros_like(fits), count
        if count >= tuning.ENOUGH_GAPS:
            value = ordered.item(count // 3)
            width = 2 * tuning.PRI_DRIFT + step_ns / max(value, 1)
            common = np.abs(gaps - value) <= int(width * value)
            if np.count_nonzero(common) >= tuning.DOMINANT * count and not _is_plausible(value, width, trained):
                return fits & ~common, int(np.count_nonzero(says | common))
    return fits, saying


def _unlike(gaps: Toas, trained: Gaps) -> float:
    """The evidence that a jitter is narrower than the label's, or off its centre, by Kolmogorov's test."""
    if len(gaps) < tuning.LEAST_PULSES:
        return 0.0
    middle = float(np.sort(gaps)[len(gaps) // 3])
    drift, window = tuning.PRI_DRIFT * middle, tuning.JITTER_WINDOW * middle
    low, high, *around = trained.share_below(middle * _AROUND).tolist()
    if around[2] - around[1] > 0.6 * (around[3] - around[0]):  # the label has a level here, and no jitter
        return 0.0
    near = gaps[np.abs(gaps - middle) <= window].astype(float)
    if (count := len(near)) < tuning.LEAST_PULSES:
        return 0.0
    ordered = np.sort(near)
    spread = _median(np.abs(near - ordered[count // 2]))
    # A dwell or a slide shows only some of its levels at a time.
    if spread > drift and _median(np.abs(near[1:] - near[:-1])) < 0.7 * spread:
        return 0.0
    ranks, mass = np.arange(count) / count, max(high - low, 1e-9)
    early, late = ((trained.share_below(ordered + shift) - low) / mass - ranks for shift in (-drift, drift))
    distance = max(early.max(), 1 / count - late.min())
    return float(2 * min(count, tuning.JITTER_GAPS) * max(distance - tuning.JITTER_LEEWAY, 0) ** 2)


def _median(values: Floats) -> float:
    """Sorts them."""
    values.sort()
    return float(values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2


def _is_plausible(gap: float, width: float, trained: Gaps) -> bool:
    """Whether the label would dwell on this one gap, give or take `width` of it."""
    values = np.concatenate([trained.quantiles(_COMMONER), [gap]])
    mass = trained.share_below(values * (1 + width)) - trained.share_below(values * (1 - width))
    of_commonest, of_all = tuning.PLAUSIBLE
    return bool(mass[-1] >= max(of_commonest * mass.max(), of_all))
