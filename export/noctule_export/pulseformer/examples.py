"""Labelled pulses as training sees them: split, drawn into batches and augmented."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from noctule.engines.frontend import HYPOTHESES
from noctule.pdw import Pdws

BATCH = 256
HELD_OUT_SHARE, MAX_HELD_OUT = 0.1, 20_000
# The paper's best mix, Hybrid(2-7).
TRAINING_HYPOTHESES = tuple(code for name, code in HYPOTHESES.items() if name != "PSK")

# These shares of AMP and DOA values are blanked, or replaced at random. That teaches the network to fall back on RF and
# PD when a value is missing, or is one that no emitter had in training.
_BLANKED, _SCRAMBLED = 0.03, 0.05
_ANY_VALUE = {"amp": (-180.0, 80.0), "doa": (0.0, 360.0)}


def labels_of(pdws: Pdws) -> NDArray[np.int32]:
    assert pdws.label is not None
    return pdws.label


def label_counts(pdws: Pdws) -> NDArray[np.intp]:
    return np.bincount(labels_of(pdws), minlength=len(pdws.names))


def split(pdws: Pdws, rng: np.random.Generator) -> tuple[Pdws, Pdws]:
    """Pulses to train on, and held-out ones in random order. Every label keeps pulses to train on."""
    label = labels_of(pdws)
    drawn = rng.choice(len(pdws), min(round(len(pdws) * HELD_OUT_SHARE), MAX_HELD_OUT), replace=False)
    spare = np.bincount(label[drawn], minlength=len(pdws.names)) * 2 <= label_counts(pdws)
    held = drawn[spare[label[drawn]]]
    if not len(held):  # too few to spare any
        return pdws, pdws
    kept = np.ones(len(pdws), bool)
    kept[held] = False
    return pdws[kept], pdws[held]


def sampling_shares(pdws: Pdws) -> NDArray[np.float64]:
    """Each label's share of a batch. The square root lets a rare emitter be seen often enough to be learned."""
    roots = np.sqrt(label_counts(pdws))
    shares: NDArray[np.float64] = roots / roots.sum()
    return shares


def batches(pdws: Pdws, rng: np.random.Generator) -> Iterator[Pdws]:
    counts, shares = label_counts(pdws), sampling_shares(pdws)
    by_label, starts = np.argsort(labels_of(pdws), kind="stable"), counts.cumsum() - counts
    while True:
        label = rng.choice(len(counts), BATCH, p=shares)
        yield _drifted(pdws[by_label[starts[label] + rng.integers(counts[label])]], rng)


def _drifted(pdws: Pdws, rng: np.random.Generator) -> Pdws:
    for name, span in _ANY_VALUE.items():
        if (values := getattr(pdws, name)) is not None:
            lot, anything = rng.random(len(pdws)), rng.uniform(*span, len(pdws))
            drifted = np.select([lot < _BLANKED, lot < _BLANKED + _SCRAMBLED], [np.nan, anything], values)
            pdws = replace(pdws, **{name: drifted})  # type: ignore[arg-type]
    return pdws
