"""Tests on pulse timing. One transmitter leaves a pause after each pulse; noise and separate transmitters do not."""

from enum import Enum

import numpy as np
from numpy.typing import NDArray

from noctule.tracking.counting import shortfall

Toas = NDArray[np.int64]

_SHORTEST_PAUSE_NS = 3_000  # a shorter one may be the analyzer's own dead time
_STRAY_SHARES = (0.003, 0.03, 0.1)  # of pulses that may be noise, and ignore the pause
_RUN = 16  # pulses
_REGULAR = 14.0  # nats
_SAME, _LIKELY = 10.0, 2.5


class Kinship(Enum):
    SAME = "one transmitter"
    LIKELY = "one transmitter, if more pulses bear it out"
    APART = "two transmitters"
    UNSURE = "too few pulses to say"


def is_regular(toa: Toas) -> bool:
    """Whether short gaps are much rarer than among pulses at random times. `toa` is sorted."""
    gaps = np.sort(np.diff(toa))
    if len(gaps) < 10:
        return False
    median = max(gaps[len(gaps) // 2], 1)
    for share in (*_STRAY_SHARES, 0.25):
        rank = int(share * len(gaps)) + 1
        expected = len(gaps) * (1 - 0.5 ** (gaps[rank - 1] / median))
        if gaps[rank - 1] > _SHORTEST_PAUSE_NS and expected > 1.6 * rank and shortfall(rank, expected) > _REGULAR:
            return True
    return False


def is_steady(toa: Toas) -> bool:
    """Whether the pulses come at a far more even rate than random ones, as several regular trains together do."""
    spans = np.diff(toa[::_RUN]).astype(float)
    if len(spans) < 20 or spans.mean() < 3 * _RUN * _SHORTEST_PAUSE_NS:
        return False
    variance = max(spans.var() / spans.mean() ** 2 * _RUN, 1e-3)  # 1 for random times
    return bool(variance < 0.6 and (len(spans) - 1) / 2 * (variance - 1 - np.log(variance)) > _REGULAR)


def kinship(train: Toas, other: Toas) -> Kinship:
    """Whether two sorted sets of pulses keep clear of each other, as those of one transmitter do."""
    if min(len(train), len(other)) < 4:
        return Kinship.UNSURE
    if _take_turns(train, other):
        return Kinship.SAME
    inside = other[(other > train[0]) & (other < train[-1])]
    if not len(inside):
        return Kinship.UNSURE
    after = train.searchsorted(inside)
    since, until = inside - train[after - 1], train[after] - inside
    nearest = np.sort(np.minimum(since, until))
    evidence = 0.0
    for share in _STRAY_SHARES:
        rank = int(share * len(inside)) + 1
        expected = float(np.minimum(2.0 * nearest[rank - 1] / (since + until), 1).sum())  # as near, were they unrelated
        if nearest[rank - 1] > _SHORTEST_PAUSE_NS and expected > 4 * rank:
            evidence = max(evidence, shortfall(rank, expected))
    if evidence > _LIKELY:
        return Kinship.SAME if evidence > _SAME else Kinship.LIKELY
    return Kinship.APART if len(inside) >= 40 and expected < 2.5 * rank and is_regular(train) else Kinship.UNSURE


def _take_turns(train: Toas, other: Toas) -> bool:
    """Long runs of each, at one pace, with one taking over just as the other stops."""
    merged = np.concatenate([train, other])
    order = np.argsort(merged, kind="stable")
    gaps, changes = np.diff(merged[order]), np.diff(order < len(train))
    if not 0 < changes.sum() < min(len(train), len(other)) / 3:
        return False
    pace, other_pace = np.median(np.diff(train)), np.median(np.diff(other))
    clashes, prompt = (gaps[changes] < 0.3 * pace).mean(), (gaps[changes] < 3.5 * pace).mean()
    # With three channels or more, a pair of them hands over only one way.
    return bool(0.5 < pace / max(other_pace, 1) < 2 and clashes < 0.1 and prompt > 0.35 and is_regular(merged[order]))
