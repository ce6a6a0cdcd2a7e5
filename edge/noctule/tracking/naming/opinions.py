"""Whose train is this? The engine's per-pulse likelihoods, weighed together with RF, PD, timing and the beam."""

import math
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.bundle import drift
from noctule.bundle.gaps import Floats
from noctule.engines.engine import Engine, probabilities
from noctule.errors import NoctuleError
from noctule.pdw import Pdws
from noctule.tracking.naming import tuning
from noctule.tracking.naming.library import Gated, Indices, Library
from noctule.tracking.naming.rhythm import Fit, Rhythm
from noctule.tracking.tracks import NO_LABEL

_NEARBY = 9  # pulses, most of which must be in a label's gates for that stretch to be in one of its modes

# Every other pulse that the engine judges is moved as drift might move it, in RF, PD, AMP and DOA.
_MOVES = np.random.default_rng(0).uniform(-1, 1, (4, tuning.ENGINE_PULSES)) * (np.arange(tuning.ENGINE_PULSES) % 2)


class Opinion(NamedTuple):
    label: int  # NO_LABEL for a stranger
    confidence: float  # in that
    like: int  # the likeliest label, even for a stranger
    fit: Fit | None  # of the timing to that label's

    @property
    def is_proven(self) -> bool:
        """Whether timing alone shows a trained train."""
        fit = self.fit
        return self.label != NO_LABEL and fit is not None and fit.holds and fit.proof >= tuning.PROOF_ALONE_NATS


STRANGER = Opinion(NO_LABEL, 1.0, NO_LABEL, None)


class Judge:
    def __init__(self, library: Library, engine: Engine | None) -> None:
        self._library, self._engine = library, engine
        self.judged = 0  # pulses, by the network
        self.changed = 0  # opinions that it changed

    def weigh(
        self,
        pdws: Pdws,
        *,
        step_ns: int | None = None,
        scan_s: float | None = None,
        taken: Callable[[Indices], Collection[int]] = lambda labels: (),
        incumbent: int = NO_LABEL,
    ) -> Opinion:
        """Of one train's consecutive pulses. `taken` picks other tracks' labels; the `incumbent` may have drifted."""
        pdws, labels = _in_known_modes(pdws, self._library.gated(pdws))
        if not len(labels):
            return STRANGER
        pdws = pdws[-tuning.HISTORY :]
        rhythm = Rhythm(pdws, step_ns)
        labels = self._shortlist(rhythm, labels)
        self._library.charge(tuning.RHYTHM_WORK + len(labels))
        own, placing, rf, pd = np.zeros(len(labels)), np.zeros(len(labels)), np.sort(pdws.rf), np.sort(pdws.pd)
        fits: list[Fit | None] = [None] * len(labels)
        others = taken(labels)
        for index, label in enumerate(labels.tolist()):
            own[index] = tuning.SECOND_UNIT_NATS * (label in others) + scan_nats(scan_s, self._library.scan_s(label))
            if template := self._library.template(label, rhythm.step_ns):
                placing[index] = _offset_nats(template.rf.offset(rf)) + _offset_nats(template.pd.offset(pd))
                if self._library.timed[label] and rhythm.has_clock and (fit := rhythm.fit(template)).gaps:
                    fits[index] = fit
                    own[index] += _timing_nats(fit)
        known = _chance(_log_sum(own + placing * (labels != incumbent)) - tuning.STRANGER_NATS)
        best, chance = self.choose(pdws, labels, own + placing + _sharper_nats(fits))
        like = int(labels[best])
        if known < 0.5:
            return Opinion(NO_LABEL, 1 - known, like, fits[best])
        return Opinion(like, known * chance, like, fits[best])

    def _shortlist(self, rhythm: Rhythm, labels: Indices) -> Indices:
        """Where some of many labels fit a few gaps, those that fit next to none are not worth weighing."""
        library, gaps = self._library, rhythm.gaps[-2 * tuning.GAPS_AGAINST :]
        if (
            len(labels) <= 2
            or len(gaps) < tuning.GAPS_AGAINST
            or not (rhythm.has_clock and library.timed[labels].all())
        ):
            return labels
        shares = np.array(
            [np.count_nonzero(library.gaps(label, rhythm.step_ns).fits(gaps)) for label in labels.tolist()]
        )
        shares = shares / len(gaps)
        return labels[shares > 0.25] if shares.max() >= 1 - tuning.STRAY_MISFITS else labels

    def choose(self, pdws: Pdws, labels: Indices, evidence: Floats) -> tuple[int, float]:
        """Which of these labels the pulses have, given other `evidence` for each, and the chance of that."""
        if len(labels) == 1:
            return 0, 1.0
        sample = _drifted(pdws)
        self._library.charge(tuning.CHOICE_WORK)
        total = evidence + self._nats(self._table_chances(sample, labels), labels)
        best = int(total.argmax())
        # In doubt, that is, unless the other evidence stands whatever an engine may say.
        second, first = sorted(evidence.tolist())[-2:]
        margin = first - second + tuning.ENGINE_WEIGHT * math.log(tuning.ENGINE_FLOOR)
        if self._engine is not None and _chance(margin) < tuning.SETTLED:
            with suppress(NoctuleError):  # it is starting, busy or broken: the table's word stands
                total = evidence + self._nats(probabilities(self._engine.logits(sample)[:, labels]), labels)
                self.judged, self.changed = self.judged + len(sample), self.changed + int(total.argmax() != best)
                best = int(total.argmax())
        return best, math.exp(total[best] - _log_sum(total))

    def _table_chances(self, pdws: Pdws, labels: Indices) -> Floats:
        """The table gives one label and its chance. The rest is shared by the others that RF and PD allow."""
        model = self._library.model
        verdict = model.classify(pdws)
        chosen = verdict.index[:, None] == labels
        others = model.candidates(pdws)[:, labels] & ~chosen
        confidence = verdict.confidence[:, None].astype(float)
        return np.asarray(chosen * confidence + others * (1 - confidence) / np.maximum(others.sum(1, keepdims=True), 1))

    def _nats(self, chances: Floats | NDArray[np.float32], labels: Indices) -> Floats:
        """From each pulse's chances. How common a label was in training says nothing of this track."""
        likelihood = chances / self._library.footprints.trained[labels]
        shares = (likelihood / (likelihood.sum(axis=1, keepdims=True) + 1e-300)).sum(axis=0)
        return np.asarray(tuning.ENGINE_WEIGHT * np.log(shares / max(shares.max(), 1e-9) + tuning.ENGINE_FLOOR))


def _in_known_modes(pdws: Pdws, gated: Gated) -> tuple[Pdws, Indices]:
    """The latest stretches in the gates of the label that holds most pulses, and the labels that hold those."""
    if not len(gated.labels):
        return pdws, gated.labels
    if gated.shares.max() >= 1:
        return pdws, gated.labels[gated.shares >= tuning.HELD]
    is_inside, near = gated.mass > 0, np.ones(min(_NEARBY, len(pdws)))
    anchor = is_inside[:, gated.shares.argmax()][gated.row]
    kept = (np.convolve(anchor - 0.5, near, "same") > 0).nonzero()[0]
    if len(kept) < max(min(tuning.LEAST_PULSES, len(pdws)), 0.6 * np.count_nonzero(anchor)):
        return pdws, gated.labels[:0]
    pulses = np.bincount(gated.row[kept], minlength=len(is_inside)) @ is_inside
    return pdws[kept[-tuning.HISTORY :]], gated.labels[pulses >= tuning.HELD * len(kept)]


def _drifted(pdws: Pdws) -> Pdws:
    """The fixed sample that an engine judges."""
    sample = pdws[np.arange(tuning.ENGINE_PULSES) * (len(pdws) - 1) // (tuning.ENGINE_PULSES - 1)]
    rf, pd = drift.allowance(np.column_stack([sample.rf, sample.pd]).astype(float)).T * _MOVES[:2] * tuning.USUAL_DRIFT
    doa = None if sample.doa is None else sample.doa + _MOVES[3] * drift.DOA_DEG
    pd = np.maximum(sample.pd + pd, sample.pd / 2)
    return Pdws(sample.toa, np.abs(sample.rf + rf), pd, sample.amp + _MOVES[2] * drift.AMP_DB, doa)


def _offset_nats(deviations: float) -> float:
    """Student's t with four degrees of freedom: drift is now and then far greater than usual."""
    return -2.5 * math.log1p(deviations**2 / 4)


def _timing_nats(fit: Fit) -> float:
    """For a label against a stranger: the luck that one would need to fit so well, less the gaps that do not."""
    luck = min(max(fit.sharpness + tuning.PRI_SPREAD_NATS, 0), tuning.MOST_FOR_TIMING)
    excess = max(fit.misfits - tuning.STRAY_MISFITS, 0) * min(fit.gaps, tuning.GAPS_AGAINST)
    return (
        luck * min(fit.gaps / tuning.LEAST_PULSES, 1) - tuning.SAME_KIND_NATS - tuning.MISFIT_NATS * excess - fit.unlike
    )


def _sharper_nats(fits: list[Fit | None]) -> Floats:
    """For each label against the one whose gap density suits the pulses best."""
    best = max((fit.sharpness for fit in fits if fit), default=0.0)
    return np.array([(fit.sharpness - best) * min(fit.gaps, tuning.GAPS_BETWEEN_LABELS) if fit else 0 for fit in fits])


def scan_nats(measured: float | None, trained: float | None) -> float:
    if not (measured and trained):
        return 0.0
    times = max(round(measured / trained), 1)
    match, multiple, mismatch = tuning.SCAN_NATS
    return max(
        (match if times == 1 else multiple) - (math.log(measured / trained / times) / tuning.SCAN_ERROR) ** 2 / 2,
        mismatch,
    )


def _log_sum(nats: Floats) -> float:
    return float(np.logaddexp.reduce(nats))


def _chance(nats: float) -> float:
    return 1 / (1 + math.exp(-min(max(nats, -30), 30)))
