"""Tests on pulse timing. One transmitter leaves a pause after each pulse; noise and separate transmitters do not."""

from enum import Enum

import numpy as np
from numpy.typing import NDArray

from noctule.tracking.counting import shortfall

Toas = NDArray[np.int64]

_SHORTEST_PAUSE_NS = 3_000  # a shorter one may be the analyzer's own dead time
_STRAY_SHARE = 0.03  # of pulses that may be noise, and ignore the pause
_REGULAR = 14.0  # nats
_SAME = 9.0


class Kinship(Enum):
    SAME = "one transmitter"
    APART = "two transmitters"
    UNSURE = "too few pulses to say"


def is_regular(toa: Toas) -> bool:
    """Whether short gaps are much rarer than among pulses at random times. `toa` is sorted."""
    gaps = np.sort(np.diff(toa))
    if len(gaps) < 10:
        return False
    median = max(gaps[len(gaps) // 2], 1)
    for share in (_STRAY_SHARE, 0.25):
        rank = int(share * len(gaps)) + 1
        expected = len(gaps) * (1 - 0.5 ** (gaps[rank - 1] / median))
        if gaps[rank - 1] > _SHORTEST_PAUSE_NS and expected > 1.6 * rank and shortfall(rank, expected) > _REGULAR:
            return True
    return False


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
    rank = int(_STRAY_SHARE * len(inside)) + 1
    near = np.partition(np.minimum(since, until), rank - 1)[rank - 1]
    expected = float(np.minimum(2.0 * near / (since + until), 1).sum())  # as near, were the two unrelated
    if near > _SHORTEST_PAUSE_NS and expected > 4 * rank and shortfall(rank, expected) > _SAME:
        return Kinship.SAME
    return Kinship.APART if len(inside) >= 40 and expected < 2.5 * rank and is_regular(train) else Kinship.UNSURE


def _take_turns(train: Toas, other: Toas) -> bool:
    """Long runs of each, at one pace, with one taking over just as the other stops."""
    merged = np.concatenate([train, other])
    order = np.argsort(merged, kind="stable")
    gaps, changes = np.diff(merged[order]), np.diff(order < len(train))
    if not 0 < changes.sum() < min(len(train), len(other)) / 8:
        return False
    pace, other_pace = np.median(np.diff(train)), np.median(np.diff(other))
    in_step = (gaps[changes] > pace / 2) & (gaps[changes] < 4.5 * pace)
    return bool(abs(pace - other_pace) < 0.1 * pace and in_step.mean() > 0.8 and is_regular(merged[order]))
