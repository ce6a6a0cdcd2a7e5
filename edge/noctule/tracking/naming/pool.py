"""One pool of contested pulses, settled along their trains.

Its hosts are tracks whose gates admit pulses of several trains, and its members a track for each trained train among
them. It is also offered the pulses of no track that lie in its members' gates.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.bundle.drift import allowance
from noctule.bundle.gaps import Gaps, Toas
from noctule.tracking import budget
from noctule.tracking.chains import Chains
from noctule.tracking.naming import tuning
from noctule.tracking.naming.batch import Backoff, Batch, Owners
from noctule.tracking.naming.library import Indices, Library, likelihoods
from noctule.tracking.naming.rhythm import Rhythm, amid
from noctule.tracking.naming.roster import Roster
from noctule.tracking.tracks import NOBODY, SLOTS


class Outcome(NamedTuple):
    rows: Indices  # of the batch
    before: Owners
    after: Owners
    chain: NDArray[np.int32]  # each pulse's member, or their number
    left: Indices  # among `rows`, those on no member's train,
    is_strange: NDArray[np.bool_]  # and which of those a host has admitted and cannot account for


class Pool:
    """A change of membership makes a new one."""

    def __init__(self, hosts: Iterable[int], members: Iterable[int], stranger: int | None = None) -> None:
        self.hosts, self.members = sorted(set(hosts)), sorted(set(members))
        self.stranger = stranger  # the track of the trains that no label has
        self.slots = sorted({*self.hosts, *self.members, *([] if stranger is None else [stranger])})
        self.feeds = self.slots != self.hosts  # some track gets no pulses but through it
        self.cost, self.moved = budget.POOL, 1.0  # in the latest batch: its work, and its share of new owners
        self.backoff = Backoff()
        self.settled: Batch | None = None
        self._chains: Chains | None = None

    @property
    def is_needed(self) -> bool:
        return self.feeds or self.moved > tuning.USEFUL

    def prepare(self, library: Library, roster: Roster) -> None:
        if self._chains:
            return
        labels = roster.tracks.label[self.members].tolist()
        densities = [roster.own_gaps.get(slot) or roster.gaps(slot) for slot in self.members]
        mass = np.column_stack([library.masses(label) for label in labels])
        self._inside = mass > 0
        self.is_gated = np.asarray(self._inside.any(axis=1))
        used = np.flatnonzero(self.is_gated)
        self._outside = len(used)
        self._row_of_cell = np.full(len(mass), self._outside, np.int32)
        self._row_of_cell[used] = np.arange(len(used))
        likelihood = likelihoods(np.vstack([mass[used], np.zeros(len(labels))]))
        self._row_of_slot = None
        if len(set(labels)) < len(labels):
            # Units of one label would each take half of every train for ever, were they exactly alike. So each prefers
            # what its own gates admit, and the first comes first.
            self._row_of_slot = np.zeros(SLOTS, np.int32)
            self._row_of_slot[self.hosts] = len(likelihood) * np.arange(1, len(self.hosts) + 1)
            rank = np.array([labels[:index].count(label) for index, label in enumerate(labels)])
            is_home = roster.tracks.host[self.members] == np.array([NOBODY, *self.hosts])[:, None]
            likelihood = np.vstack([likelihood * 0.5**rank * np.where(home, 8, 1) for home in is_home])
        self._chains, self._likelihood = Chains([gaps.brief for gaps in densities]), likelihood
        self._least_tie = np.append(tuning.CLUTTER * self._chains.restart_hz, 0).astype(np.float32)
        self._clutter_hz = tuning.CLUTTER * (likelihood * self._chains.restart_hz).max(axis=1)
        self._gaps = densities
        self._reach_ns = tuning.REACH * 1e9 / np.array([gaps.rate for gaps in densities])
        self._owners = np.array([*self.members, NOBODY], np.uint16)
        self.is_own = np.zeros(SLOTS, bool)
        self.is_own[self.slots] = True

    def settle(self, batch: Batch, rows: Indices, load: float) -> Outcome:
        """`load` is as for `Chains.ease`."""
        assert self._chains
        self._chains.ease(load)
        cells = batch.cells(rows)
        row = self._row_of_cell.take(cells)
        away = _long_runs((row == self._outside).nonzero()[0], len(row)) if len(self.members) == 1 else rows[:0]
        if len(away) and _is_one_train(batch, rows[away]):
            kept = np.delete(np.arange(len(rows)), away)  # it has left its gates
            rows, cells, row = rows[kept], cells[kept], row[kept]
        toa, before = batch.pdws.toa.take(rows), batch.owner.take(rows)
        if self._row_of_slot is not None:
            row += self._row_of_slot.take(before)
        chain, density = self._chains.follow(toa, self._clutter_hz, self._likelihood, row)
        self.cost = budget.POOL + budget.POOLED_PULSE * len(rows) + budget.CHAIN_END * self._chains.ends_tried
        count, untied = len(self.members), (density < self._least_tie.take(chain)).nonzero()[0]
        if len(untied):
            starts = np.bincount(chain[untied], minlength=count)
            by_chance = starts > (1 - tuning.LEAST_TIED) * np.bincount(chain, minlength=count)[:count]
            if by_chance.any():
                chain[np.append(by_chance, False).take(chain)] = count
        self._prefer_parents(batch, rows, before, chain)
        self._keep_echoes(batch, rows, before, chain)
        after, left = self._owners.take(chain), (chain == count).nonzero()[0]
        left = left.compress(~batch.is_echo(rows[left]))
        former = before[left]
        stays = ~self.is_own[former]
        is_strange = ~stays
        is_weak = ~(batch.pdws.amp[rows[left]] > batch.pdws.amp[rows[left - 1]] - tuning.ECHO_DB)
        # A member keeps what is in a mode that was never trained, and the odd pulse at the edge of its own flash.
        for slot in sorted({*former[is_strange].tolist()}.intersection(self.members)):
            index, own = self.members.index(slot), np.flatnonzero(former == slot)
            tied = toa.compress(chain == index)
            is_clear = ~amid(toa[left[own]], tied, self._reach_ns[index])
            is_other_mode = is_clear & ~self._inside[cells[left[own]], index]
            if is_other_mode.any() and not _is_one_train(batch, rows[left[own[is_other_mode]]]):
                is_other_mode[:] = False
            is_few = len(own) < min(len(tied), tuning.EDGE_PULSES) and self.stranger is None
            is_kept = is_other_mode | (is_weak[own] & _stands_in(toa[left[own]], tied, self._gaps[index]))
            is_strange[own], stays[own] = ~is_kept, is_kept | (is_clear & is_few)
        after[left] = np.where(stays, former, NOBODY if self.stranger is None else self.stranger)
        return Outcome(rows, before, after, chain, left, is_strange)

    def _keep_echoes(self, batch: Batch, rows: Indices, before: Owners, chain: NDArray[np.int32]) -> None:
        """A train has room for only one of a pulse and an echo that the tracker has missed. The other goes with it."""
        pdws, count = batch.pdws, len(self.members)
        left = (chain == count).nonzero()[0]
        left = left[self.is_own[before[left]]]
        for side in (-1, 1) if len(left) else ():
            own = left[(chain[left] == count) & (left != (0 if side < 0 else len(rows) - 1))]
            first, second = (rows[own - 1], rows[own]) if side < 0 else (rows[own], rows[own + 1])
            is_pair = pdws.toa[second] - pdws.toa[first] <= pdws.pd[first] + tuning.ECHO_NS
            if not np.count_nonzero(is_pair):
                continue
            is_pair &= ~(pdws.amp[second] > pdws.amp[first] - tuning.ECHO_DB) & (
                np.abs(pdws.rf[second] - pdws.rf[first]) <= 2 * allowance(pdws.rf[first, None].astype(float))[:, 0]
            )
            chain[own[is_pair]] = chain[own[is_pair] + side]

    def _prefer_parents(self, batch: Batch, rows: Indices, before: Owners, chain: NDArray[np.int32]) -> None:
        """What seemed an echo is a pulse of its own if it lies on a train, unless it has only displaced its parent."""
        count, loose = len(self.members), (before == NOBODY).nonzero()[0]
        if not len(echoes := loose[batch.is_echo(rows[loose]) & (chain[loose] < count)]):
            return
        parent_rows = rows[echoes] - batch.lag[rows[echoes]]
        parents = rows.searchsorted(parent_rows)
        is_displaced = (rows[parents] == parent_rows) & (chain[parents] == count) & self.is_own[before[parents]]
        chain[parents[is_displaced]], chain[echoes[is_displaced]] = chain[echoes[is_displaced]], count


def _stands_in(toa: Toas, train: Toas, gaps: Gaps) -> NDArray[np.bool_]:
    """Which of these come just after a pulse that the train has lost, as its echo would."""
    if len(train) < 2:
        return np.zeros(len(toa), bool)
    after, usual = train.searchsorted(toa).clip(1, len(train) - 1), 1e9 / gaps.rate
    since, until = (toa - train[after - 1]).astype(float), train[after] - toa
    was_due = gaps.share_below(since) - gaps.share_below(since - tuning.ECHO_SHARE * usual) > 0.01
    return np.asarray(was_due & (until > usual / 2) & (until < 2 * usual))


def _is_one_train(batch: Batch, rows: Indices) -> bool:
    rhythm = Rhythm(batch.pulses(rows[-tuning.HISTORY :]))
    return len(rhythm) < tuning.ENOUGH_GAPS or rhythm.is_orderly


def _long_runs(rows: Indices, count: int) -> Indices:
    """Those of these rows, out of `count`, that follow each other for as long as a mode lasts."""
    if len(rows) < min(tuning.EDGE_PULSES, count):
        return rows[:0]
    run = np.cumsum(np.diff(rows, prepend=-2) > 1)
    return rows[np.bincount(run)[run] >= min(tuning.EDGE_PULSES, count)]
