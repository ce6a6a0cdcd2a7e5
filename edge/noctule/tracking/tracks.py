"""The track table: one kind of track, with one life, and the name that each goes by on the ground."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from noctule.edw import Identity

MAX_TRACKS = 8192
NOBODY = MAX_TRACKS  # the owner of pulses that are no track's
SLOTS = MAX_TRACKS + 1
NO_LABEL = -1

Slots = NDArray[np.intp]


class Life:
    """A merged track leaves the table, so it has no state here. NumPy is slow to compare with an Enum."""

    FREE = 0
    TENTATIVE = 1  # gathers pulses, and is not reported
    CONFIRMED = 2  # heard in the latest window
    COASTING = 3  # not heard, but its rate or its beam explains that
    ENDED = 4  # reported silent. It may return under its name until its slot is needed


def _seniority(name: Identity) -> tuple[bool, int, int]:
    return not name.known, name.unit, name.emitter


class Tracks:
    """Columns with a row for each slot. Whoever keeps more about a slot joins `on_free` and `on_merge`."""

    def __init__(self) -> None:
        self.used = 0  # no slot from here on has held a track
        self.full = False  # a track has been refused since this was last cleared
        self.life = np.zeros(SLOTS, np.uint8)
        self.serial = np.zeros(SLOTS, np.int32)  # from 1, and never reused
        self.host = np.arange(SLOTS)  # the track whose gates this one's pulses come through; mostly itself
        self.total = np.zeros(SLOTS, np.int64)
        self.born_at, self.heard_at = np.zeros((2, SLOTS))
        self.bearing = np.full(SLOTS, np.nan)  # with the common turn taken out
        self.bearing_reach = np.zeros(SLOTS)  # degrees to either side, within which nearly all its pulses lie
        self.label, self.like = np.full((2, SLOTS), NO_LABEL)
        self.name_confidence = np.ones(SLOTS)
        self.waiting = np.zeros(SLOTS, bool)  # for its name: no EDW is made of it meanwhile
        self.identity: dict[int, Identity] = {}  # of the slots that have been reported
        self.retired: list[tuple[Identity, int]] = []  # names given up, each with the serial that has its pulses
        self.on_free: list[Callable[[int], None]] = []
        self.on_merge: list[Callable[[int, int], None]] = []  # (into, gone), called before `gone` is freed
        self._free: list[int] = []
        self._serials = 0

    def open(self, t: float, life: int = Life.TENTATIVE) -> int | None:
        """A slot for a new track, which may be that of the one longest ended. None if all are on air."""
        if not self._free and self.used == MAX_TRACKS:
            ended = np.setdiff1d(np.flatnonzero(self.life == Life.ENDED), self.host[self.host != np.arange(SLOTS)])
            if not len(ended):
                self.full = True
                return None
            self.free(int(ended[self.heard_at[ended].argmin()]))
        if self._free:
            slot = self._free.pop()
        else:
            slot, self.used = self.used, self.used + 1
        self._serials += 1
        self.life[slot], self.serial[slot] = life, self._serials
        self.born_at[slot] = self.heard_at[slot] = t
        return slot

    def split(self, slot: int, t: float) -> int | None:
        """A confirmed track behind the same gates as `slot`, for a second train among the pulses that they admit."""
        host = self.host[slot]
        self.life[host] = self.life[host] if self.life[host] != Life.TENTATIVE else Life.CONFIRMED
        guest = self.open(t, Life.CONFIRMED)
        if guest is not None:
            self.host[guest] = host
        return guest

    def merge(self, into: int, gone: int) -> None:
        """They have proved to be one transmitter."""
        for keeper in self.on_merge:
            keeper(into, gone)
        self.total[into] += self.total[gone]
        self.total[gone] = 0
        self.born_at[into] = min(self.born_at[into], self.born_at[gone])
        self.heard_at[into] = max(self.heard_at[into], self.heard_at[gone])
        if self.life[into] == Life.TENTATIVE or self.life[gone] in (Life.CONFIRMED, Life.COASTING):
            self.life[into] = self.life[gone]
        if self.host[into] == gone:
            self.host[into] = into
        self.host[: self.used][self.host[: self.used] == gone] = self.host[into]
        if self.label[into] == NO_LABEL != self.label[gone]:
            self.name(into, self.label[gone], self.name_confidence[gone])
        names = sorted((self.identity.pop(slot) for slot in (into, gone) if slot in self.identity), key=_seniority)
        if names:
            self.identity[into] = names[0]
        old, new = self.serial[[gone, into]].tolist()
        self.retired = [(name, new if serial == old else serial) for name, serial in self.retired]
        self.retired += [(name, new) for name in names[1:]]
        self.free(gone)

    def name(self, slot: int, label: int, confidence: float = 1.0, like: int = NO_LABEL) -> None:
        """`label` is NO_LABEL for a stranger. The unit's number, and telling the ground of a change, follow."""
        self.label[slot], self.name_confidence[slot], self.like[slot] = label, confidence, like
        self.waiting[slot] = False

    def free(self, slot: int) -> None:
        for keeper in self.on_free:
            keeper(slot)
        guests = np.flatnonzero(self.host[: self.used] == slot)
        self.host[guests] = guests
        self.identity.pop(slot, None)
        self.life[slot], self.total[slot], self.host[slot] = Life.FREE, 0, slot
        self.name(slot, NO_LABEL)
        self._free.append(slot)
