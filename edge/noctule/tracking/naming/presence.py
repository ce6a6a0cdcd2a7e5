"""Which trained emitters are on air, and with how many pulses, from a window's counts in the footprints' cells.

The counts are a mixture of the emitters' footprints and of noise. An emitter is believed only for pulses that neither
noise nor the other emitters, drifted as far as they may, can explain. Look-alikes are then told apart by `lookalikes`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.bundle.table.footprints import Footprints
from noctule.bundle.table.tree import AMP, LEAF
from noctule.pdw import Pdws
from noctule.tracking.grouping import select
from noctule.tracking.naming.counting import (
    TO_APPEAR,
    TO_RETURN,
    TO_STAY,
    Floats,
    belief,
    fading,
    spread_out,
    sum_by,
    surplus,
    tally,
)
from noctule.tracking.naming.library import Cells, Indices
from noctule.tracking.naming.lookalikes import LookAlikes
from noctule.tracking.naming.noise import Guards

_STRAYS_A_SECOND = 8_192  # that the noise is measured on
_NOISE_MARGIN = 2.0  # noise may be this much denser in a gate than around it
_OTHERS_MARGIN = 1.3
_UNSEEN = 2.0  # pulses that an emitter's training may by chance have lacked in any one cell
_ROUNDS = 10

Flags = NDArray[np.bool_]


class Finding(NamedTuple):
    present: Flags  # each label
    undecided: Flags  # present, it seems, but a look-alike might yet take its place
    hinted: Flags  # not present, but with pulses that nothing else explains
    confidence: Floats
    heirs: dict[int, int]  # for each look-alike that is not present, the one most easily taken for it that is
    expected: Floats  # the pulses of each entry of the footprints
    counts: Floats  # in each cell,
    noise: Floats  # of which this many are noise


class _Weighed(NamedTuple):
    weights: Floats  # pulses of each emitter
    evidence: Floats
    excess: Floats  # pulses that only this emitter explains
    others: Floats  # for each entry, the pulses of noise and of emitters outside its group,
    doubt: Floats  # give or take this many


class Presence:
    def __init__(self, footprints: Footprints) -> None:
        self._f = f = footprints
        self._is_stray = np.ones(f.cells, bool)
        self._is_stray[f.cell] = self._is_stray[-1] = False
        self._guards = Guards(f, self._is_stray)
        # A little of every emitter everywhere in its gates, so that it can own the pulses that drift takes there.
        self._floor = 0.005 * self._normalised(f.reach) + 1e-6 * self._normalised(f.area)
        self._shape = self._normalised(f.mass + self._floor)
        self._reach = _OTHERS_MARGIN * np.maximum(f.reach, self._shape) + _UNSEEN / f.trained[f.emitter]
        # Noise may have any AMP and DOA, so it may crowd into any one of the cells that divide on them.
        divides = np.flatnonzero((f.tree.axis >= AMP) & (f.tree.axis != LEAF))
        self._on_platform = (f.tree.subtrees(divides) < len(divides))[f.cell]
        self._groups = [LookAlikes(group, f.trained) for group in f.groups]
        family = np.arange(f.labels)
        for group in f.groups:
            family[group.emitter] = group.emitter[0]
        self._family_cell = np.unique(family[f.emitter] * f.cells + f.cell, return_inverse=True)[1]
        self._entries_of = [np.flatnonzero(np.isin(f.emitter, group.emitter)) for group in f.groups]

        self._counts, self._guard_counts, self._strays, self._stray_weight = (
            np.zeros(f.cells),
            self._guards.none,
            0.0,
            1.0,
        )
        self._needed = np.full(f.labels, TO_APPEAR)
        self.on = np.zeros(f.labels, bool)

    def forget(self, label: int) -> None:
        """The emitter has fallen silent, and its old pulses must not bring it back."""
        self._counts[self._f.cell[self._f.emitter == label]] = 0
        self.on[label], self._needed[label] = False, TO_RETURN

    def update(self, pdws: Pdws, rows: Indices, cell: Cells, seconds: float, last: bool, asked: Flags) -> Finding:
        """Judge the `asked` labels on these rows, from the latest `seconds`. After the `last`, no more will come."""
        f, kept = self._f, fading(seconds)
        counts = tally(cell, f.cells)
        self._counts = self._counts * kept + counts
        noise, past_noise = self._noise(pdws, rows, cell, counts[self._is_stray].sum(), seconds)

        now = self._weigh(counts, noise)
        heard = now.evidence >= np.where(self.on, TO_STAY, self._needed)
        evidence = now.evidence
        if (unproven := ~heard & ~self.on & (now.excess > 0)).any():
            past = self._weigh(self._counts, past_noise).evidence
            heard |= unproven & (past >= self._needed)
            evidence = np.where(unproven, past, evidence)
        confidence = belief(evidence + np.where(self.on, TO_STAY, -self._needed / 2))

        expected = (now.weights * heard)[f.emitter] * self._shape
        hinted = ~heard & (now.excess > 0.5)
        undecided, heirs = np.zeros(f.labels, bool), {}
        for group, entries in zip(self._groups, self._entries_of, strict=True):
            members = sorted(group.members)
            if not np.count_nonzero((heard & asked)[members]):
                continue
            cells = group.group.cells
            others, doubt = np.zeros((2, len(cells)))
            places = cells.searchsorted(f.cell[entries])
            others[places], doubt[places] = now.others[entries], now.doubt[entries]
            verdict = group.update(counts[cells], others, doubt, seconds, last)
            heard[members], hinted[members], expected[entries] = False, False, 0
            in_group = confidence[members].max()
            for emitter, pulses in verdict.expected.items():
                own = f.emitter[entries] == emitter
                expected[entries[own]] = pulses[places[own]] + pulses.sum() * self._floor[entries[own]]
                heard[emitter], undecided[emitter] = pulses.any(), emitter in verdict.undecided
                confidence[emitter] = min(in_group, verdict.confidence[emitter])
            if verdict.expected:
                heir = min(verdict.expected, key=verdict.confidence.__getitem__)
                heirs.update(dict.fromkeys(sorted(group.members - verdict.confidence.keys()), heir))
        self.on |= heard & ~undecided & asked
        return Finding(heard & asked, undecided, hinted & asked, confidence, heirs, expected, counts, noise)

    def _normalised(self, values: Floats) -> Floats:
        return values / (sum_by(self._f.emitter, values, self._f.labels) + 1e-300)[self._f.emitter]

    def _noise(self, pdws: Pdws, rows: Indices, cell: Cells, strays: float, seconds: float) -> tuple[Floats, Floats]:
        """The stray pulses to expect in each cell: in this window, and in the remembered counts."""
        kept, most = fading(seconds), _STRAYS_A_SECOND * min(seconds, 1)
        self._guard_counts, self._strays = self._guard_counts * kept, self._strays * kept + strays
        now, past = np.zeros((2, self._f.cells))
        if strays:
            some = spread_out(len(cell), int(len(cell) * most / strays))
            rows = rows.take(some.take(select(cell.take(some), self._is_stray)))
            self._stray_weight = strays / max(len(rows), 1)
            self._guard_counts += self._guards.count(pdws[rows]) * self._stray_weight
        if self._strays > 0.5:
            in_gates = self._guards.expected(self._guard_counts, self._stray_weight)
            np.maximum.at(past, self._f.cell, in_gates[self._f.gate] * self._f.area)
            now = past * (strays / self._strays)
        return now, past

    def _weigh(self, counts: Floats, noise: Floats) -> _Weighed:
        f, seen, noise = self._f, counts[self._f.cell], noise[self._f.cell]
        weights = sum_by(f.emitter, seen, f.labels)
        for _ in range(_ROUNDS):  # expectation-maximisation
            expected = weights[f.emitter] * self._shape
            total = sum_by(f.cell, expected, f.cells)[f.cell] + noise + 1e-300
            weights = sum_by(f.emitter, expected / total * seen, f.labels)

        def from_others(values: Floats) -> Floats:
            in_cell = sum_by(f.cell, values, f.cells)[f.cell]
            return (in_cell - sum_by(self._family_cell, values)[self._family_cell]).clip(0)

        expected = weights[f.emitter] * self._shape
        at_most = from_others(weights[f.emitter] * self._reach)
        rival = at_most + _NOISE_MARGIN * noise
        clear = expected > rival / 2
        own = sum_by(f.emitter, seen * clear, f.labels)
        due = sum_by(f.emitter, np.where(clear, rival, _NOISE_MARGIN * noise * self._on_platform), f.labels)
        crowding = sum_by(f.emitter, noise * self._on_platform, f.labels)[f.emitter] * self._on_platform
        others = from_others(expected)
        doubt = at_most - others + np.maximum(noise, crowding)
        return _Weighed(weights, surplus(own, due), (own - due).clip(0), others + noise, doubt)
