"""What the bundle knows of each label, laid out for naming."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.bundle.drift import allowance
from noctule.bundle.gaps import Floats, Gaps
from noctule.bundle.labels import NOISE_LABELS
from noctule.bundle.signatures import Level, Signature
from noctule.engines.model import Model
from noctule.pdw import Pdws
from noctule.tracking import budget
from noctule.tracking.grouping import select
from noctule.tracking.naming import tuning

Cells = NDArray[np.uint16]
Indices = NDArray[np.intp]

_REMEMBERED = 32  # samples, since each is asked about several times in a batch


class _Levels:
    """The channels, or the widths, of all of a label's modes."""

    def __init__(self, by_mode: list[tuple[Level, ...]], axis: int) -> None:
        rows = sorted((*level, mode) for mode, levels in enumerate(by_mode) for level in levels)
        self.centre, self.spread, mode = np.array(rows).T
        self.mode = mode.astype(np.intp)
        self._between = (self.centre[1:] + self.centre[:-1]) / 2
        self._drift = tuning.USUAL_DRIFT * allowance(self.centre[:, None])[:, axis]

    def nearest(self, values: NDArray[np.float32]) -> Indices:
        return np.asarray(self._between.searchsorted(values))

    def offset(self, values: NDArray[np.float32]) -> float:
        """How far these sorted values as a whole lie from these levels, in standard deviations."""
        cut, middle = tuning.CUT_SPREAD + len(values) ** -0.5, len(values) // 2
        if len(self.centre) == 1:
            return float((values.item(middle) - self.centre[0]) / math.hypot(self._drift[0], self.spread[0] * cut))
        near = self.nearest(values)
        deviations = (values - self.centre[near]) / np.hypot(self._drift, self.spread * cut)[near]
        deviations.partition(middle)
        return float(deviations[middle])


class Template:
    """One label's signature, with room for drift and for a clock that moves in steps of `step_ns`."""

    def __init__(self, signature: Signature, step_ns: int) -> None:
        self.signature, self._step_ns = signature, step_ns
        self.rf = _Levels([mode.rf_mhz for mode in signature.modes], 0)
        self.pd = _Levels([mode.pd_ns for mode in signature.modes], 1)

    @cached_property
    def by_mode(self) -> list[Gaps | None]:
        """Each mode's gap density."""
        coarse = [mode.gaps for mode in self.signature.modes]
        if self._step_ns > 1:
            coarse = [gaps and gaps.blurred(1, ns=self._step_ns) for gaps in coarse]
        return [gaps and gaps.blurred(tuning.DRIFTED_SHARE, tuning.PRI_DRIFT) for gaps in coarse]

    @cached_property
    def gaps(self) -> Gaps:
        """In whichever mode. The label must be timed."""
        timed = [gaps for gaps in self.by_mode if gaps]
        return Gaps.mixed(timed, [1.0] * len(timed))

    @cached_property
    def crept(self) -> Gaps:
        """For a track whose PRI has moved since it was named."""
        return self.gaps.blurred(1 - tuning.DRIFTED_SHARE, tuning.PRI_CREEP)


class Gated(NamedTuple):
    """The labels in whose gates some pulses lie."""

    labels: Indices
    mass: Floats  # a row for each cell with pulses, a column for each label: its share there, or 0 outside its gates
    row: Indices  # of each pulse
    shares: Floats  # of the pulses, in each label's gates


class Library:
    def __init__(self, model: Model, ration: budget.Ration) -> None:
        self.model, self.footprints = model, model.footprints
        self._signatures = model.signatures or [None] * len(model.labels)
        self._templates: dict[tuple[int, int], Template] = {}
        self.is_emitter = np.array([name not in NOISE_LABELS for name in model.labels])
        self.timed = np.array([bool(each and each.timed) for each in self._signatures]) & self.is_emitter
        self.is_gated, self.is_timed_cell = self.cells_of(self.is_emitter), self.cells_of(self.timed)
        f = self.footprints
        own = self.is_emitter[f.emitter]
        self._cell, self._emitter = f.cell[own].astype(np.uint16), f.emitter[own]
        self._mass = f.mass[own] + 0.1 / f.trained[self._emitter]
        self.ration = ration  # all that consult the library draw on it
        self.gated = lru_cache(_REMEMBERED)(self._gated)

    def charge(self, weighings: float) -> None:
        self.ration.left -= budget.WEIGHING * weighings

    def template(self, label: int, step_ns: int = 1) -> Template | None:
        if (signature := self._signatures[label]) is None:
            return None
        key = label, 1 << (step_ns - 1).bit_length()  # few enough steps to keep them all
        if key not in self._templates:
            self._templates[key] = Template(signature, key[1])
            self.charge(tuning.TEMPLATE_WORK)
        return self._templates[key]

    def gaps(self, label: int, step_ns: int = 1, *, crept: bool = False) -> Gaps:
        """Of a timed label."""
        template = self.template(label, step_ns)
        assert template is not None
        return template.crept if crept else template.gaps

    def scan_s(self, label: int) -> float | None:
        signature = self._signatures[label]
        return signature.scan_s if signature else None

    def cells_of(self, labels: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which cells lie in a gate of any of these labels."""
        flags = np.zeros(self.footprints.cells, bool)
        flags[self.footprints.cell[labels.take(self.footprints.emitter)]] = True
        return flags

    def masses(self, label: int) -> Floats:
        """The label's share of pulses in every cell: above 0 inside its gates."""
        mass, own = np.zeros(self.footprints.cells), self._emitter == label
        mass[self._cell[own]] = self._mass[own]
        return mass

    def _gated(self, pdws: Pdws) -> Gated:
        cell = self.footprints.locate(pdws).astype(np.intp)
        pulses = np.bincount(cell, minlength=self.footprints.cells)
        is_used = pulses > 0
        used, entries = is_used.nonzero()[0], select(self._cell, is_used)
        emitter, place = self._emitter[entries], np.empty(len(pulses), np.intp)
        place[used] = np.arange(len(used))
        labels = np.bincount(emitter).nonzero()[0]
        mass = np.zeros((len(used), len(labels)))
        mass[place[self._cell[entries]], labels.searchsorted(emitter)] = self._mass[entries]
        return Gated(labels, mass, place[cell], pulses[used] @ np.sign(mass) / max(len(cell), 1))


def likelihoods(mass: Floats) -> Floats:
    """Rows of several labels' masses, each against the row's mean. A row in no gate favours none."""
    mean = mass.sum(axis=1, keepdims=True) / mass.shape[1]
    floor = np.where(mass > 0, *tuning.LIKELIHOOD_FLOORS)
    return np.asarray(np.maximum(np.divide(mass, mean, out=np.ones_like(mass), where=mean > 0), floor))
