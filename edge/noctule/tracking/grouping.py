"""A batch's rows, owner by owner."""

from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from noctule.native import lib, pointer
from noctule.tracking.tracks import SLOTS

Rows = NDArray[np.int64]

_EACH = np.arange(SLOTS, dtype=np.uint16)
_SCANS = 4  # for one owner each, that cost as much as sorting the batch by all owners


def flags_of(slots: ArrayLike) -> NDArray[np.bool_]:
    flags = np.zeros(SLOTS, bool)
    flags[np.asarray(slots, np.intp)] = True
    return flags


def select(values: NDArray[np.uint16], is_wanted: NDArray[np.bool_]) -> Rows:
    """The rows whose value is flagged. There must be a flag for every value."""
    rows = np.empty(len(values), np.int64)
    return rows[: lib.nt_select(pointer(values), len(values), pointer(is_wanted.view(np.uint8)), pointer(rows))]


class Grouping:
    """For owners that are asked for one by one. It is good for as long as `owner` does not change."""

    def __init__(self, owner: NDArray[np.uint16]) -> None:
        self._owner = owner
        self._known: dict[int, Rows] = {}
        self._sorted: tuple[Rows, NDArray[np.uint32]] | None = None

    def rows(self, slot: int) -> Rows:
        if (rows := self._known.get(slot)) is None:
            if len(self._known) < _SCANS:
                rows = (self._owner == slot).nonzero()[0]
            else:
                every, starts = self._sorted = self._sorted or _sorted(self._owner, _EACH, SLOTS)
                rows = every[starts[slot] : starts[slot + 1]]
            self._known[slot] = rows
        return rows

    def merge(self, into: int, gone: int) -> None:
        self._known[into] = np.sort(np.concatenate([self.rows(into), self.rows(gone)]), kind="stable")


def rows_of(owner: NDArray[np.uint16], slots: list[int]) -> list[Rows]:
    """The rows of each of these slots, which must differ."""
    if len(slots) <= _SCANS // 2:
        return [(owner == slot).nonzero()[0] for slot in slots]
    group_of = np.full(SLOTS, len(slots), np.uint16)
    group_of[slots] = np.arange(len(slots))
    return rows_by_group(owner, group_of, len(slots))


def rows_by_group(owner: NDArray[np.uint16], group_of: NDArray[np.uint16], groups: int) -> list[Rows]:
    """The rows of each group of slots. A slot whose group is `groups` is left out."""
    rows, starts = _sorted(owner, group_of, groups)
    return [rows[start:end] for start, end in pairwise(starts.tolist())]


def _sorted(owner: NDArray[np.uint16], group_of: NDArray[np.uint16], groups: int) -> tuple[Rows, NDArray[np.uint32]]:
    rows, starts = np.empty(len(owner), np.int64), np.zeros(groups + 2, np.uint32)
    scratch = np.empty(len(owner), np.uint32)
    lib.nt_group(
        pointer(owner), len(owner), pointer(group_of), groups, pointer(scratch), pointer(starts), pointer(rows)
    )
    return rows, starts[:-1]
