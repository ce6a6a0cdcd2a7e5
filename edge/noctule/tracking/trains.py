"""Finds that one track's pulses are several trains, and keeps them apart from then on (docs/timing.md)."""

from collections.abc import Callable
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from noctule.bundle.gaps import Gaps, Toas
from noctule.native import lib
from noctule.pdw import Pdws
from noctule.tracking import budget, pri
from noctule.tracking.chains import Chains
from noctule.tracking.constants import STEP_S
from noctule.tracking.grouping import rows_of
from noctule.tracking.parameters import Parameters
from noctule.tracking.peeling import LEAST_PULSES, has_shortest_gap, leading, peel, share_out
from noctule.tracking.tracks import SLOTS, Tracks
from noctule.tracking.transmitters import Train, are_apart

_SEARCHES = 16.0  # that may be saved up. One that finds nothing costs about 0.5 ms, so they are earned:
_SEARCHES_A_BATCH, _PULSES_A_SEARCH = 0.25, 300_000  # other suspects wait their turn
_GLANCE = 0.1  # of a search: what it costs to see that none is needed
_MOST_WAIT = 128  # batches. After each search that finds nothing the wait triples, up to this,
_FRESH_DOUBT = 2.0  # unless the doubt has grown so many times
_LEAST_DOUBT = 0.02  # of gaps: smaller shares vary by more than that by chance
_UNTIED_SHARE = 0.05  # of a family's pulses that no chain wants, above which a new train is looked for among them
_SEARCHED = 16_384  # of a batch's pulses: all of them at up to 16 kHz
_HEARD_EXACTLY = 0.55  # of a guest's gaps must be single intervals, which allows for 45% lost,
_HEARD = 0.7  # or this many if it is jittered,
_HEARD_LATER = 0.78  # and more if it is found later, among what the members' chains let fall
_LEAST_PART = 0.15  # of the untied pulses, that a train among them must have; six at once have 0.17 each
_MODES = 3  # PRIs that a member is remembered by
_MOST_MEMBERS = 16  # of a family: each costs about 20 ns a pulse
_IN_BEAM = 0.04  # of a turn: how near a flash must come to when it is due

Owners = NDArray[np.uint16]


class _Family:
    """The tracks behind one host's gates, each with the gap densities of its latest modes."""

    def __init__(self) -> None:
        self.modes: dict[int, list[Gaps]] = {}
        self.untied: Toas = np.empty(0, np.int64)
        self._chains: Chains | None = None
        self._gaps: list[Gaps] = []

    def learn(self, slot: int, modes: list[Gaps]) -> None:
        self.modes[slot], self._chains = (self.modes.get(slot, []) + modes)[-_MODES:], None

    def forget(self, slot: int) -> list[Gaps]:
        self._chains = None
        return self.modes.pop(slot, [])

    def share(self, toa: Toas, load: float) -> tuple[Owners, NDArray[np.bool_]]:
        """Each sorted TOA's slot, and whether it is untied. An untied pulse goes with the last tied one."""
        if self._chains is None:
            self._gaps = [Gaps.mixed(modes, [1.0] * len(modes)) for modes in self.modes.values()]
            self._chains = Chains(self._gaps)
        self._chains.ease(load)
        first = leading(toa)
        if np.count_nonzero(first) == len(toa):
            chain = share_out(toa, self._gaps, self._chains)
        else:
            chain = np.full(len(toa), len(self.modes), np.int32)
            chain[first] = share_out(toa[first], self._gaps, self._chains)
        tied = chain < len(self.modes)
        if np.count_nonzero(tied) < len(toa):
            chain = chain.take(np.maximum.accumulate(np.where(tied, np.arange(len(toa)), tied.argmax())))
        return np.array([*self.modes, next(iter(self.modes))], np.uint16).take(chain), first & ~tied


class Trains:
    def __init__(self, tracks: Tracks, parameters: Parameters, ration: budget.Ration) -> None:
        self._tracks, self._parameters, self._ration = tracks, parameters, ration
        self._families: dict[int, _Family] = {}  # by host
        self._batch, self._searches = 0, _SEARCHES
        self._t = self._load = 0.0  # of the latest batch: its end, and its families' pulses a second times members
        self._due, self._wait = np.zeros((2, SLOTS), np.int64)  # in batches
        self._doubt = np.zeros(SLOTS, np.float32)  # at the last search
        tracks.on_free.append(self._free)
        tracks.on_merge.append(self._merge)

    def settle(self, pdws: Pdws, owner: Owners, t: float, skip: Callable[[int], bool]) -> None:
        """Moves pulses in `owner` from hosts to their guests. Call it for each batch before the batch is counted."""
        self._batch += 1
        slots, doubt = self._parameters.suspects(pdws, owner)
        self._searches = min(self._searches + _SEARCHES_A_BATCH + len(pdws) / _PULSES_A_SEARCH, _SEARCHES)
        known = [host for host in self._families if not skip(host)]
        self._ration.left -= budget.FAMILY * len(known)
        if len(slots) and self._may_search:
            due = (self._due[slots] <= self._batch) | (doubt > _FRESH_DOUBT * self._doubt[slots])
            slots, doubt = slots[due], doubt[due]
            for index in np.argsort(-doubt / (1 + self._wait[slots]), kind="stable").tolist():
                slot = int(slots[index])
                if not self._may_search:
                    break
                if slot not in self._families and not skip(slot):
                    self._search(slot, float(doubt[index]), pdws, owner, t)
        seconds, self._t, own = max(t - self._t, STEP_S), t, dict(zip(known, rows_of(owner, known), strict=True))
        self._load = (
            sum(len(rows) * len(self._families[host].modes) for host, rows in own.items() if host in self._families)
            / seconds
        )
        for host, rows in own.items():
            if len(rows):
                self._keep_apart(host, *_in_order(pdws, rows), owner, t)

    @property
    def _may_search(self) -> bool:
        return self._searches >= 1 and self._ration.left > 0

    def _search(self, host: int, doubt: float, pdws: Pdws, owner: Owners, t: float) -> None:
        rows, toa = _in_order(pdws, (owner == host).nonzero()[0])
        earlier = self._parameters.train(host)
        recent = np.sort(np.concatenate([earlier, toa[-_SEARCHED:]]), kind="stable")
        self._doubt[host] = max(doubt, _LEAST_DOUBT)
        if doubt and has_shortest_gap(recent):  # it has only changed to a shorter PRI
            self._searches -= _GLANCE
            return
        gaps, family = [train.gaps() for train in peel(recent)], _Family()
        if gaps:  # they were found in a thousand pulses, and must hold for all
            chain = share_out(recent := recent[leading(recent)], gaps, Chains(gaps))
            trains = [recent[chain == index] for index in range(len(gaps))]
            whole = [_stands_alone(train, _HEARD) for train in trains]
            gaps, trains = list(compress(gaps, whole)), list(compress(trains, whole))
        self._searched(host, len(gaps) > 1)
        if len(gaps) < 2:
            return
        before = [train.searchsorted(earlier[-1], "right") if len(earlier) else 0 for train in trains]
        own = int(np.argmax(before))  # the track's name stays with its own train
        family.learn(host, [gaps.pop(own)])
        for other in gaps:
            if (guest := self._tracks.split(host, t)) is not None:
                family.learn(guest, [other])
        if len(family.modes) > 1:
            self._families[host] = family
            self._parameters.clear(host)  # what it has kept is a mixture
            self._keep_apart(host, rows, toa, owner, t)

    def _searched(self, slot: int, found: bool) -> None:
        self._searches -= not found
        self._ration.left -= budget.PEELING
        self._wait[slot] = 0 if found else min(3 * self._wait[slot] + 1, _MOST_WAIT)
        self._due[slot] = self._batch + self._wait[slot]

    def _keep_apart(self, host: int, rows: NDArray[np.intp], toa: Toas, owner: Owners, t: float) -> None:
        if (family := self._families.get(host)) is None:  # its slot has just been needed for a guest
            return
        slots, untied = family.share(toa, self._load)
        count = np.count_nonzero(untied)
        if count > _UNTIED_SHARE * len(toa):
            family.untied = np.sort(np.concatenate([family.untied, toa[untied]]))[-lib.NT_TOAS :]
            due = self._due[host] <= self._batch or count > _FRESH_DOUBT * self._doubt[host] * len(toa)
            if due and self._may_search and len(family.untied) >= LEAST_PULSES:
                trains = [train for train in peel(family.untied, least=1) if _is_much_of(train, family.untied)]
                self._doubt[host] = count / len(toa)
                self._searched(host, sum(len(train.toa) for train in trains) > len(family.untied) / 2)
                for train in trains:
                    self._adopt(host, family, train, toa[~untied], slots[~untied], t)
                if trains:
                    family.untied, (slots, _) = family.untied[:0], family.share(toa, self._load)
        owner[rows] = slots

    def _adopt(self, host: int, family: _Family, train: Train, toa: Toas, slots: Owners, t: float) -> None:
        """A train that no member has claimed is a new mode of one that it does not cross, or else a new guest."""
        claims = {}
        for slot in family.modes:
            own = np.sort(np.concatenate([self._parameters.train(slot), toa[slots == slot]]))
            own = own[family.untied.take(family.untied.searchsorted(own), mode="clip") != own]
            own = own[leading(own)]
            if len(own) < 2:
                claims[slot] = (False, False, False, -np.inf)
            elif not (apart := are_apart(train, Train(own, None))):
                stopped = bool(np.count_nonzero(own > train.toa[0]) < LEAST_PULSES)
                pause = abs(float(own[-1] - train.toa[0]))
                claims[slot] = (apart is False, self._is_in_beam(slot, train.toa), stopped, -pause)
        member = max(claims, key=claims.__getitem__) if claims else None
        if member is None and len(family.modes) < _MOST_MEMBERS and _stands_alone(train.toa, _HEARD_LATER):
            member = self._tracks.split(host, t)
        if member is not None:
            family.learn(member, [train.gaps()])

    def _is_in_beam(self, slot: int, toa: Toas) -> bool:
        """Whether these pulses came when the member's flash was due."""
        period, flashes = self._parameters.scan_s(slot), self._parameters.flashes(slot)
        if period is None or not len(flashes):
            return False
        turns = (toa - flashes[-1]) / (period * 1e9)
        return bool(np.mean(np.abs(turns - np.rint(turns)) < _IN_BEAM) > 0.3)

    def _free(self, slot: int) -> None:
        self._due[slot] = self._wait[slot] = self._doubt[slot] = 0
        self._families.pop(slot, None)
        host = int(self._tracks.host[slot])
        if family := self._families.get(host):
            family.forget(slot)
            if not family.modes.keys() - {host}:
                del self._families[host]

    def _merge(self, into: int, gone: int) -> None:
        host, old_host = int(self._tracks.host[into]), int(self._tracks.host[gone])
        old = self._families.get(old_host)
        if old is None:
            return
        modes = old.forget(gone)
        if old_host == gone:  # its guests pass to the host of `into`, which may have been one of them
            del self._families[gone]
            host = into if host == gone else host
            family = self._families.setdefault(host, _Family())
            for slot, own in old.modes.items():
                family.learn(slot, own)
        elif host != old_host:
            return
        family = self._families[host]
        if modes:
            family.learn(into, modes)
        if not family.modes.keys() - {host}:
            del self._families[host]


def _stands_alone(toa: Toas, heard_if_jittered: float) -> bool:
    """Whether these TOAs are a whole train with a PRI, and not the tail of an emitter that has a track of its own."""
    train = Train(toa, pri.estimate(toa))
    if len(toa) < LEAST_PULSES or not train.pri:
        return False
    return train.is_whole and train.heard >= (heard_if_jittered if train.pri.kind == "jitter" else _HEARD_EXACTLY)


def _is_much_of(train: Train, toa: Toas) -> bool:
    """Whether it is a good part of the TOAs that came while it ran, and more than the few that any chain lets fall."""
    first, last = toa.searchsorted(train.toa[[0, -1]])
    return bool(len(train.toa) >= _LEAST_PART * max(last - first, len(toa) / 2))


def _in_order(pdws: Pdws, rows: NDArray[np.intp]) -> tuple[NDArray[np.intp], Toas]:
    toa = pdws.toa[rows]
    if np.count_nonzero(toa[1:] < toa[:-1]):
        rows = rows[np.argsort(toa, kind="stable")]
        toa = pdws.toa[rows]
    return rows, toa
