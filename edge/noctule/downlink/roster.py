"""Which emitter's EDW goes next: new ones, then changed ones, then refreshes, and nobody starves."""

from collections import OrderedDict
from dataclasses import dataclass

from noctule.edw import Edw

MAX_SILENT_UNKNOWNS = 512

_REPEAT_S = 3.0  # the same EDW goes again after this long, in case it was lost
_OVERDUE_S = 5.0
_PARTING_SENDS = 8  # all lost once in 15,000 times at 30% loss
_PARTING_TURN = 8  # while refreshes are overdue, repeats of a last word get one turn in this many
_RETIRED_SHARE = 0.15
_LONG_OVERDUE_S = 8.0
_RETIRED_TURN = 32  # while refreshes are long overdue, the retired get one turn in this many
# While refreshes are overdue, news spends credit and routine words earn it. So a burst of news goes first, and a
# flood gets a third of the link. Changes leave half of the credit to new emitters.
_FULL_CREDIT = 16.0
_CREDIT_PER_ROUTINE = 0.5

Key = tuple[int | None, int]  # the bundle's tag and a label's index, or None and the N of unknown-N


@dataclass(slots=True, eq=False)
class Entry:
    key: Key
    edw: Edw
    since: float  # when it was last sent, or else first heard
    last_sent: Edw | None = None
    sends: int = 0  # of `edw`


Queue = OrderedDict[Key, Entry]


class Roster:
    """Every emitter's latest EDW. `slot_s` is about how long one EDW takes on the link."""

    def __init__(self, tag: int, slot_s: float) -> None:
        self.tag = tag
        self.unreported = 0  # emitters forgotten before their last word went out
        self._entries: dict[Key, Entry] = {}
        # An entry is in one of these four, each ordered by `since`.
        self._new: Queue = OrderedDict()
        self._on_air: Queue = OrderedDict()
        self._parting: Queue = OrderedDict()  # silent, and still being repeated against loss
        self._retired: Queue = OrderedDict()  # silent, and repeated slowly for a ground that joins late
        self._changed: Queue = OrderedDict()  # those of the above that should not wait for their turn
        self._silent_unknowns: Queue = OrderedDict()
        self._credit = _FULL_CREDIT
        self._turn = 0
        self._retired_gap = slot_s / _RETIRED_SHARE
        self._retired_at = 0.0

    def update(self, now: float, edws: list[Edw]) -> None:
        for edw in edws:
            key = (self.tag if edw.known else None, edw.emitter)
            entry = self._entries.get(key)
            if entry is None:
                entry = self._entries[key] = Entry(key, edw, now)
            entry.edw, entry.sends = edw, 0
            if edw.silent or (key not in self._on_air and key not in self._new):
                self._file(entry, now)
            elif entry.last_sent and key not in self._changed and _differs(entry.last_sent, edw):
                self._changed[key] = entry
        while len(self._silent_unknowns) > MAX_SILENT_UNKNOWNS:
            self._forget(next(iter(self._silent_unknowns.values())))

    def change_bundle(self, tag: int, now: float) -> None:
        """The old bundle's emitters are sent as they last were, as often as any last word, and then forgotten."""
        if tag == self.tag:
            return
        for key, entry in list(self._entries.items()):
            if key[0] == self.tag:
                self._unqueue(key)
                entry.since = now
                self._parting[key] = entry
                if not entry.sends:
                    self._changed[key] = entry
        self.tag = tag

    def pick(self, now: float) -> Entry | None:
        """The entry to send now, if any is due. Nothing changes until `sent` is called."""
        new, changed = _first(self._new), _first(self._changed)
        routine = self._routine(now)
        starving = routine is not None and self._overdue(now, new)
        if new and (self._credit >= 1 or not starving):
            return new
        if changed and (self._credit > _FULL_CREDIT / 2 or not starving):
            return changed
        return routine

    def sent(self, entry: Entry, now: float) -> None:
        key = entry.key
        if self._new.pop(key, None) or self._changed.pop(key, None):
            self._credit = max(self._credit - 1, 0)
        else:
            self._credit = min(self._credit + _CREDIT_PER_ROUTINE, _FULL_CREDIT)
            self._turn += 1
        entry.last_sent, entry.since = entry.edw, now
        entry.sends += 1
        if key in self._retired:
            self._retired.move_to_end(key)
            self._retired_at = max(self._retired_at, now - 1) + self._retired_gap
        elif not self._parting.pop(key, None):
            self._on_air[key] = entry
            self._on_air.move_to_end(key)
        elif entry.sends < _PARTING_SENDS:
            self._parting[key] = entry
        elif entry.edw.silent and key[0] in (None, self.tag):
            self._retired[key] = entry
        else:
            self._forget(entry)

    def unsent(self) -> list[Entry]:
        """Those whose latest EDW has never gone out, the most urgent first."""
        queued = {**self._new, **self._changed, **self._on_air, **self._parting}
        return [entry for entry in queued.values() if not entry.sends]

    def recent(self) -> list[Entry]:
        """Those on air or lately silent, the least often sent first."""
        return sorted([*self._on_air.values(), *self._parting.values()], key=lambda entry: entry.sends)

    def _routine(self, now: float) -> Entry | None:
        refresh, parting = _first_due(self._on_air, now), _first_due(self._parting, now)
        retired = _first_due(self._retired, now) if now >= self._retired_at else None
        if retired and (not refresh or now - refresh.since < _LONG_OVERDUE_S or self._turn % _RETIRED_TURN == 1):
            return retired
        if not refresh or not parting:
            return refresh or parting
        if now - refresh.since > _OVERDUE_S:
            return refresh if self._turn % _PARTING_TURN else parting
        return refresh if refresh.since <= parting.since else parting

    def _overdue(self, now: float, new: Entry | None) -> bool:
        """Whether some emitter has waited too long, and longer than any new one."""
        limit = min(now - _OVERDUE_S, new.since if new else now)
        heads = (_first(self._on_air), _first(self._parting))
        return any(head and head.since < limit for head in heads)

    def _file(self, entry: Entry, now: float) -> None:
        """Queue an emitter that has come on air or left it."""
        key = entry.key
        self._unqueue(key)
        entry.since = now
        if not entry.edw.silent:
            self._new[key] = entry
            return
        self._parting[key] = entry
        if entry.last_sent and not entry.last_sent.silent:  # the ground believes that it is on air
            self._changed[key] = entry
        if not entry.edw.known:
            self._silent_unknowns[key] = entry

    def _unqueue(self, key: Key) -> None:
        for queue in (self._new, self._on_air, self._parting, self._retired, self._changed, self._silent_unknowns):
            queue.pop(key, None)

    def _forget(self, entry: Entry) -> None:
        self.unreported += not entry.sends
        self._unqueue(entry.key)
        del self._entries[entry.key]


def _first(queue: Queue) -> Entry | None:
    return next(iter(queue.values()), None)


def _first_due(queue: Queue, now: float) -> Entry | None:
    for entry in queue.values():
        if not entry.sends or now - entry.since >= _REPEAT_S:
            return entry
    return None


def _differs(old: Edw, new: Edw) -> bool:
    """By enough that an operator would want to know before the next refresh."""
    return (
        abs(new.rf_mhz - old.rf_mhz) > 2 + (old.rf_max_mhz - old.rf_min_mhz) / 4
        or abs(new.pd_ns - old.pd_ns) > 0.1 * old.pd_ns
        or abs(new.confidence - old.confidence) > 0.25
        or new.pri_type != old.pri_type
        or abs((new.pri_us or 0) - (old.pri_us or 0)) > 0.05 * (old.pri_us or 0)
        or abs((new.amp_db or 0) - (old.amp_db or 0)) > 6
        or abs(((new.doa_deg or 0) - (old.doa_deg or 0) + 180) % 360 - 180) > 5
    )
