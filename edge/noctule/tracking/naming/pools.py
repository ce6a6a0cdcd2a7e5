"""Which tracks are pooled: pools form around contested pulses, grow with the trains found in them, and break up."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.bundle.gaps import Gaps
from noctule.pdw import Pdws
from noctule.tracking import budget
from noctule.tracking.grouping import flags_of, select
from noctule.tracking.naming import tuning, units
from noctule.tracking.naming.batch import Batch, commonest
from noctule.tracking.naming.library import Library
from noctule.tracking.naming.offers import Offers
from noctule.tracking.naming.opinions import Judge, Opinion
from noctule.tracking.naming.pool import Outcome, Pool
from noctule.tracking.naming.rhythm import Rhythm
from noctule.tracking.naming.roster import Roster, Standing
from noctule.tracking.naming.search import Found, Train, find_trains
from noctule.tracking.tracks import NO_LABEL, NOBODY, SLOTS, Life


class _Suspicion(NamedTuple):
    """Of a track that was pooled for its misfits."""

    misfits: int
    until: float  # when no more than those will have it pooled again
    wait_s: float


class Pools:
    def __init__(self, library: Library, roster: Roster, judge: Judge, rations: budget.Budget) -> None:
        self._library, self._roster, self._judge, self._tracks = library, roster, judge, roster.tracks
        self.pools: list[Pool] = []
        self.is_pooled = np.zeros(SLOTS, bool)
        self._budget, self._ration, self._offers = rations, rations.pools, Offers(library, roster, rations)
        self._suspected_at = -np.inf
        self.contested = 0  # pulses that have gone through chains
        self._calm = np.zeros(SLOTS, np.int64)  # batches in a row in which its pool has made no difference to a track
        self._rests_until = np.zeros(SLOTS)  # after that, it is not pooled on mere suspicion
        self._suspicion: dict[int, _Suspicion] = {}
        self._tracks.on_merge.append(self._replace)
        self._tracks.on_free.append(self._forget)

    @property
    def has_room(self) -> bool:
        return self._ration.left > 0

    def join(self, slots: Iterable[int]) -> None:
        """Put these in one pool, with all that share their gates and all that any of them is pooled with already."""
        tracks, slots = self._tracks, set(slots)
        hosts = {int(tracks.host[slot]) for slot in slots}
        guests = flags_of(list(hosts))[tracks.host[: tracks.used]].nonzero()[0]
        slots |= hosts | set(guests[tracks.life[guests] != Life.ENDED].tolist())
        if not any(slots.issubset(pool.slots) for pool in self.pools):
            self._calm[[slot for slot in slots if not self.is_pooled[slot]]] = 0
            self._form(slots)

    def suspect(self, slot: int, misfits: int, t: float) -> None:
        """Pool a track whose gaps misfit. While that keeps being in vain, it is done ever less often."""
        is_turn = t >= self._suspected_at + tuning.SUSPECT_EVERY_S and not self._budget.shedding
        if self.is_pooled[slot] or not (self.has_room or is_turn):
            return
        before, wait_s = self._suspicion.get(slot), tuning.FIRST_WAIT_S
        if before and t < self._rests_until[slot] and misfits <= tuning.FRESH_MISFITS * before.misfits:
            if t < before.until:
                return
            misfits, wait_s = max(misfits, before.misfits), min(2 * before.wait_s, tuning.REST_S / 2)
        self._suspicion[slot], self._suspected_at = _Suspicion(misfits, t + wait_s, wait_s), t
        self.join([slot])

    def try_out(self, slots: list[int], t: float, pooled_with: Collection[int] = ()) -> bool:
        """Pool these named tracks, since some pulses nearby may be theirs. False if that has lately been in vain."""
        slots = [slot for slot in slots if self._rests_until[slot] <= t and slot not in pooled_with]
        if not slots or not (self.has_room or pooled_with):
            return False
        self.join([*slots, *pooled_with])
        return True

    def adopt(self, found: Found, batch: Batch, busy: Collection[int] = ()) -> None:
        """Give each train a track, and pool it with its rivals and the `busy` tracks, which have trains already."""
        roster, tracks, slots = self._roster, self._tracks, list(busy)
        gates: dict[int, NDArray[np.bool_]] = {}
        for train in found.trains:
            owners, label = commonest(train.pdws), train.opinion.label
            is_lone = owners and roster.is_train[owners[0]] and tracks.label[owners[0]] == NO_LABEL
            if is_lone and roster.has_other_beam(owners[0], label):
                continue
            if (slot := self._track_for(train, owners, found, batch, slots)) is None:
                continue
            if roster.standing[slot] != Standing.TIMED:
                roster.step_ns[slot] = found.step_ns
                roster.name(slot, train.opinion, Standing.TIMED, batch.t, proven=True)
            if label in tracks.label[slots]:
                own = Gaps.of_trains([train.pdws.toa], found.step_ns)
                roster.own_gaps[slot] = Gaps.mixed([own, roster.gaps(slot)], [tuning.OWN_PRI, 1 - tuning.OWN_PRI])
            slots.append(slot)
            batch.claim_earlier(slot, train.pdws)
            gates[slot] = self._library.masses(label) > 0
            rivals = [other for other, gate in gates.items() if (gate & gates[slot]).any()]
            hosts = [each for each in owners if roster.standing[each] in (Standing.STRANGER, Standing.TIMED)]
            self.join([slot, *busy, *rivals, *hosts[:2]])

    def renew(self, slot: int) -> None:
        """Its label or its timing has changed."""
        self._replace(slot, slot)

    def settle(self, batch: Batch) -> None:
        """Rewrite the owners in every pool that has not yet settled this batch."""
        outcomes: dict[Pool, Outcome] = {}
        load = 1.0  # pulses a second, times their chains
        for rounds_left in reversed(range(tuning.PEELINGS + 1)):
            waiting, passed = self._offers.affordable([pool for pool in self.pools if pool.settled is not batch])
            for pool in passed:
                pool.settled = batch
                self._calm[pool.slots] += not pool.is_needed
            if mixed := [host for pool in passed if pool.feeds for host in pool.hosts]:
                batch.owner[select(batch.owner, flags_of(mixed))] = NOBODY  # their gates hold several emitters' pulses
            if not waiting:
                break
            offers = list(zip(waiting, self._offers.rows(batch, waiting, self.is_pooled), strict=True))
            load = max(load, sum(len(rows) * len(pool.members) for pool, rows in offers) / batch.seconds)
            for pool, rows in offers:
                pool.settled = batch
                if not len(rows):
                    self._calm[pool.slots] += 1
                elif pool in self.pools:
                    outcomes[pool] = outcome = pool.settle(batch, rows, load)
                    self._ration.left -= pool.cost
                    left = len(outcome.left)
                    may_grow = rounds_left and self._library.ration.left > 0
                    if may_grow and left >= tuning.LEAST_PULSES and pool.backoff.is_due(left):
                        self._grow(pool, outcome, batch)
        pieces = [slot for pool in self.pools if pool in outcomes for slot in self._enter(pool, outcomes[pool], batch)]
        if pieces:  # what they have left is noise
            batch.owner[select(batch.owner, flags_of(pieces))] = NOBODY

    def end_window(self, t: float) -> None:
        """Guests that have fallen silent leave their pools, and so do tracks whose pulses nothing contests."""
        if not self.pools:
            return
        tracks, slots = self._tracks, np.flatnonzero(self.is_pooled[: self._tracks.used])
        is_fed = self._roster.gateless[slots] | (tracks.host[slots] != slots)
        is_calm = ~is_fed & (self._calm[slots] >= tuning.CALM_BATCHES)
        for slot in slots[is_calm | (is_fed & (tracks.life[slots] == Life.ENDED))].tolist():
            if np.count_nonzero(tracks.host[slots] == slot) <= 1:
                self._rests_until[slot] = t + tuning.REST_S * (self._calm[slot] >= tuning.CALM_BATCHES)
                self._replace(None, slot)

    def _track_for(self, train: Train, owners: list[int], found: Found, batch: Batch, busy: list[int]) -> int | None:
        """The one that has its label already, or else one that its pulses came from, or else a new one."""
        tracks, roster, label = self._tracks, self._roster, train.opinion.label
        for slot in owners:
            if tracks.label[slot] == label and slot not in busy:
                return slot
        if (known := roster.unit_of(label, train.pdws, batch, busy)) is not None:
            return known
        for slot in owners:
            # A stranger that the ground has heard of stays one, unless it turns out to be made of trained trains.
            has_rest = np.count_nonzero(found.rest.id == slot) > tuning.STRAY_MISFITS * len(train.pdws)
            if tracks.label[slot] == NO_LABEL and slot not in busy and not (has_rest and slot in tracks.identity):
                return slot
        return roster.open(owners[0] if owners else None, batch.t)

    def _enter(self, pool: Pool, outcome: Outcome, batch: Batch) -> list[int]:
        """Write the new owners. Returns the nameless tracks that lost most of their pulses, being only pieces."""
        tracks, (rows, before, after, *_) = self._tracks, outcome
        self.contested += len(rows)
        is_moved = before != after
        moved = is_moved.nonzero()[0]
        pool.moved = len(moved) / max(len(rows), 1)
        lost, gained = (np.bincount(owners[moved], minlength=SLOTS) for owners in (before, after))
        loose = select(before, ~pool.is_own)
        spurned, taken = loose[~is_moved[loose]], loose[is_moved[loose]]
        after[spurned], batch.lag[rows[taken]] = batch.owner[rows[spurned]], 0  # another pool may have taken those
        batch.owner[rows] = after
        slots = np.array(pool.slots)
        shed = np.bincount(before[moved[after[moved] == NOBODY]], minlength=SLOTS)[slots]
        is_calm = (
            lost[slots] - (1 - tuning.SHED_WEIGHT) * shed + gained[slots]
            <= tuning.CALM_SHARE * batch.heard[slots] + tuning.CALM_PULSES
        )
        self._calm[slots] = (self._calm[slots] + 1) * is_calm
        pieces_of = []
        pieces = (lost[: tracks.used] >= tuning.LEAST_PULSES).nonzero()[0]
        for slot in pieces[(tracks.label[pieces] == NO_LABEL) & (pieces != pool.stranger)].tolist():
            takers = np.bincount(after[before == slot], minlength=SLOTS)[pool.members]
            heir = pool.members[takers.argmax()]
            if takers.sum() >= tuning.PIECE * batch.heard[slot] and self._roster.are_near(slot, heir):
                self._roster.same(slot, heir)
                pieces_of.append(slot)
        return pieces_of

    def _grow(self, pool: Pool, outcome: Outcome, batch: Batch) -> None:
        """Look into the pulses that are on no member's train."""
        roster, tracks = self._roster, self._tracks
        left, is_strange = outcome.rows[outcome.left][-tuning.SAMPLE :], outcome.is_strange[-tuning.SAMPLE :]
        strange = batch.pulses(left[is_strange])
        self._library.charge(tuning.SEARCH_WORK)
        host = int(tracks.host[commonest(strange)[0]]) if len(strange) else pool.slots[0]
        if self.try_out(roster.neighbours(strange, host, batch), batch.t, pool.slots):
            return

        def train_of(slot: int) -> Pdws:
            return batch.pdws[outcome.rows[outcome.chain == pool.members.index(slot)][-tuning.SAMPLE :]]

        def is_new(train: Train) -> bool:
            return all(
                units.kinship(train.pdws, train_of(slot), roster.gaps(slot)) is units.Kinship.TWO
                for slot in pool.members
                if tracks.label[slot] == train.opinion.label
            )

        found = find_trains(batch.pulses(left), self._library, self._judge)
        if trains := list(filter(is_new, found.trains)):
            self.adopt(found._replace(trains=trains), batch, pool.members)
            return
        rhythm = Rhythm(strange, found.step_ns)
        if len(rhythm) < tuning.ENOUGH_GAPS or found.trains or not rhythm.is_orderly:
            if pool.stranger not in (None, *pool.hosts) and len(strange) > tuning.HISTORY:  # it has given way to noise
                self._form(set(pool.slots) - {pool.stranger}, instead_of=pool)
            return
        for slot in pool.members:
            if not roster.crept[slot] and self._has_crept(slot, strange, train_of(slot)):
                roster.crept[slot] = True
                roster.own_gaps.pop(slot, None)
                roster.changed(slot)
                self.renew(slot)
                return
        if pool.stranger is not None or len(strange) < tuning.UNIT_PULSES:
            return
        opinion = self._judge.weigh(strange)
        is_dropped = opinion.fit and opinion.fit.misfits < 0.5  # by the chains, from a trained train
        if not is_dropped and (stranger := self._stranger_behind(host, batch.t)) is not None:
            roster.name(stranger, Opinion(NO_LABEL, 1.0, opinion.like, None), Standing.STRANGER, batch.t)
            roster.is_train[stranger] = True
            tracks.life[stranger] = max(tracks.life[stranger], Life.CONFIRMED)
            self._form({*pool.slots, stranger})

    def _stranger_behind(self, host: int, t: float) -> int | None:
        """The track without a name behind these gates, or a new one."""
        tracks, used = self._tracks, slice(self._tracks.used)
        nameless = np.flatnonzero((tracks.host[used] == host) & (tracks.label[used] == NO_LABEL))
        return int(nameless[0]) if len(nameless) else self._roster.open(host, t)

    def _has_crept(self, slot: int, rest: Pdws, own: Pdws) -> bool:
        """Whether these pulses carry on a member's train, at very nearly its PRI."""
        gaps, step_ns = Rhythm(rest).gaps, int(self._roster.step_ns[slot])
        crept = self._library.gaps(int(self._tracks.label[slot]), step_ns, crept=True)
        return bool(
            self._tracks.life[slot] != Life.ENDED
            and crept.fits(gaps).mean() >= 1 - tuning.STRAY_MISFITS
            and np.median(gaps) < tuning.TOO_SLOW * crept.quantile(0.7)
            and units.kinship(rest, own, crept) is not units.Kinship.TWO
        )

    def _forget(self, slot: int) -> None:
        self._replace(None, slot)
        self._suspicion.pop(slot, None)
        self._rests_until[slot] = 0

    def _replace(self, new: int | None, old: int) -> None:
        """A track has been merged into `new`, or has left."""
        if self.is_pooled[old]:
            (pool,) = (pool for pool in self.pools if old in pool.slots)
            self._calm[old] = 0
            self._form({slot for slot in pool.slots if slot != old} | ({new} if new is not None else set()), pool)

    def _form(self, slots: set[int], instead_of: Pool | None = None) -> None:
        """Pool these tracks with all others in their pools, unless bearings keep them apart. A pool needs a member."""
        roster, tracks = self._roster, self._tracks
        for old in [pool for pool in self.pools if pool is instead_of or slots.intersection(pool.slots)]:
            self.pools.remove(old)
            self.is_pooled[old.slots] = False
            slots = slots if old is instead_of else slots.union(old.slots)
        for part in roster.by_bearing(slots):
            members = [slot for slot in part if roster.standing[slot] == Standing.TIMED]
            strangers = [slot for slot in part if roster.standing[slot] == Standing.STRANGER and roster.is_train[slot]]
            if members:
                hosts = [slot for slot in part if tracks.host[slot] == slot and not roster.gateless[slot]]
                self.pools.append(pool := Pool(hosts, members, min(strangers, default=None)))
                self.is_pooled[pool.slots] = True
