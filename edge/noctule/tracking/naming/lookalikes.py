"""Decides which of several look-alike emitters are on air, by fitting their shapes to the counts in their cells."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from noctule.bundle.table.footprints import Group
from noctule.tracking.naming.counting import Floats, belief, fading

# What an emitter must take off the fit's chi-square.
_TO_JOIN = 20.0
_TO_REMAIN = 9.0
_DRIFT_PRICE = 18.0  # and what it costs that all its pulses have drifted
_DRIFT_SHOWS = 12.0  # and what drift must take off it, to count in the totals

_SHAPE_ERROR = 0.05  # of each cell's count: what no drift variant explains
_VARIANT_SHARE = 0.2  # of the training pulses, that a variant may have been measured on
_VARIANT_PULSES = 1_500  # a variant only resembles real drift, so it is trusted as if measured on this many at most
_MEMORY_PULSES = 2_000  # earlier counts fade by 1/e for this many new ones
_SURE = 0.95
_PATIENCE = 3  # windows to wait for an identity to become sure, before it is reported with its doubt
_LEAST_OF_USUAL = 0.2  # below this share of its recent part, an emitter is not heard in a window

Members = frozenset[int]


class Verdict(NamedTuple):
    expected: dict[int, Floats]  # for each emitter on air, its pulses in each cell
    confidence: dict[int, float]
    undecided: set[int]  # on air, it seems, but a look-alike might yet take its place


class _Fit:
    """Weighted least squares with the weights fixed, reduced so that any subset of emitters is quick to try."""

    def __init__(self, group: Group, counts: Floats, variance: Floats, toll: Floats | float = 0.0) -> None:
        """`toll` is added to the chi-square for each pulse that a shape takes."""
        from scipy.linalg import cholesky, solve_triangular

        weighted = group.shapes / variance
        gram = weighted @ group.shapes.T
        gram[np.diag_indices_from(gram)] += 1e-9 * gram.diagonal().max() + 1e-300
        self._factor = cholesky(gram, check_finite=False)
        self._target = solve_triangular(self._factor, weighted @ counts - toll / 2, trans="T", check_finite=False)
        self._emitter = group.emitter.tolist()
        self._solved: dict[tuple[int, ...], tuple[Floats, float]] = {}

    def shapes_of(self, members: Members) -> list[int]:
        return [index for index, emitter in enumerate(self._emitter) if emitter in members]

    def solve(self, shapes: list[int]) -> tuple[Floats, float]:
        """The pulses given to each shape, and the chi-square less a constant."""
        from scipy.optimize import nnls

        if (key := tuple(shapes)) not in self._solved:
            weights, distance = np.zeros(len(self._emitter)), np.linalg.norm(self._target)
            if shapes:
                weights[shapes], distance = nnls(self._factor[:, shapes], self._target, maxiter=100 * len(shapes))
            self._solved[key] = weights, float(distance) ** 2
        return self._solved[key]

    def misfit(self, members: Members) -> float:
        return self.solve(self.shapes_of(members))[1]

    def plainest(self, members: Members) -> list[int]:
        """The shapes to count pulses by. Variants make the totals noisier, so they must show that they are needed."""
        trained = sorted(map(self._emitter.index, members))
        return trained if self.solve(trained)[1] - self.misfit(members) < _DRIFT_SHOWS else self.shapes_of(members)


class LookAlikes:
    def __init__(self, group: Group, trained: Floats) -> None:
        self.group = group
        self.members = frozenset(group.emitter.tolist())
        self._is_drifted = np.diff(group.emitter, prepend=-1) == 0
        pulses = trained[group.emitter]
        self._trained = np.where(self._is_drifted, np.minimum(pulses * _VARIANT_SHARE, _VARIANT_PULSES), pulses)
        self._history = np.zeros((3, len(group.cells)))
        self._on: Members = frozenset()
        self._waited = 0

    def update(self, counts: Floats, others: Floats, doubt: Floats, seconds: float, last: bool) -> Verdict:
        """`others` is what noise and emitters outside the group put in each cell, give or take `doubt`."""
        now = np.array([counts, others, doubt])
        kept = fading(seconds) * math.exp(-counts.sum() / _MEMORY_PULSES)
        has_history = kept * self._history[0].sum() > 0.05 * counts.sum()
        self._history = self._history * kept * has_history + now
        fit = self._fit(self._history, self.members)
        chosen = self._choose(fit)
        confidence = {emitter: self._confidence(fit, chosen, emitter) for emitter in chosen}
        unsure = {emitter for emitter in chosen - self._on if confidence[emitter] < _SURE}
        self._waited = self._waited + 1 if unsure else 0
        undecided = unsure if self._waited <= _PATIENCE and not last else set()
        self._on = chosen - undecided

        shapes = fit.plainest(chosen)
        weights = usual = fit.solve(shapes)[0]
        if has_history and chosen:
            usual = usual * counts.sum() / self._history[0].sum()
            fit = self._fit(now, chosen)
            weights = fit.solve(shapes)[0]
            chosen = frozenset(e for e in chosen if self._part(weights, e) >= _LEAST_OF_USUAL * self._part(usual, e))
            weights = fit.solve([shape for shape in shapes if self.group.emitter[shape] in chosen])[0]
        expected = {emitter: (weights * (self.group.emitter == emitter)) @ self.group.shapes for emitter in chosen}
        return Verdict(expected, confidence, undecided)

    def _part(self, weights: Floats, emitter: int) -> float:
        return float(weights[self.group.emitter == emitter].sum())

    def _fit(self, observed: Floats, members: Members) -> _Fit:
        """Each cell's variance comes from a first fit, and allows for the error in the trained shapes themselves."""
        counts, others, doubt = observed
        shapes = self.group.shapes
        rough = counts + 1
        first = _Fit(self.group, counts - others, rough + (_SHAPE_ERROR * rough) ** 2 + doubt**2)
        weights = first.solve(first.shapes_of(members))[0]
        fitted = weights @ shapes + others
        # The first fit trusts low counts too much, so it falls short.
        shortness = counts.sum() / max(fitted.sum(), 1e-9)
        mean = np.maximum(fitted * shortness, (fitted + counts) / 2) + 0.1
        totals = np.bincount(self.group.emitter, weights)[self.group.emitter]
        sampling = (weights * totals / self._trained) @ (shapes + 1 / self._trained[:, None])
        toll = _DRIFT_PRICE * self._is_drifted / np.maximum(totals, counts.sum() / 6 + 1)
        return _Fit(self.group, counts - others, mean + (_SHAPE_ERROR * mean) ** 2 + sampling + doubt**2, toll)

    def _price(self, members: Iterable[int]) -> float:
        return sum(_TO_REMAIN if emitter in self._on else _TO_JOIN for emitter in members)

    def _choose(self, fit: _Fit) -> Members:
        """The set with the least misfit plus price: drop emitters while that pays, then try swaps and additions."""

        def cost(members: Members) -> float:
            return fit.misfit(members) + self._price(members)

        chosen = frozenset(self.group.emitter[fit.solve(fit.shapes_of(self.members))[0] > 0].tolist())
        while chosen:
            best = min((chosen - {emitter} for emitter in sorted(chosen)), key=cost)
            if cost(best) >= cost(chosen):
                best = min(self._rivals(chosen), key=cost, default=chosen)
                if cost(best) >= cost(chosen):
                    break
            chosen = best
        return chosen

    def _rivals(self, chosen: Members) -> list[Members]:
        """Sets with one absent emitter put in: besides the chosen, or in place of one or two of them."""
        order = sorted(chosen)
        leaving = [set(), *({first, second} for index, first in enumerate(order) for second in order[index:])]
        return [
            chosen - gone | {new}
            for new in sorted(self.members - chosen)
            for gone in leaving
            if len(gone) < 2 or len(chosen) < 5
        ]

    def _confidence(self, fit: _Fit, chosen: Members, emitter: int) -> float:
        rest = chosen - {emitter}
        without = min([fit.misfit(rest) - _TO_REMAIN, *(fit.misfit(rest | {new}) for new in self.members - chosen)])
        return float(belief((without - fit.misfit(chosen)) / 2))
