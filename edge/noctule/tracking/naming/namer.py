"""Decides, batch by batch, which tracks need a look, and in what order."""

import math
from typing import Any

import numpy as np

from noctule.bundle.gaps import Toas
from noctule.engines.engine import Engine
from noctule.engines.model import Model
from noctule.pdw import Pdws
from noctule.tracking import budget
from noctule.tracking.gates import Verdicts
from noctule.tracking.grouping import flags_of, select
from noctule.tracking.naming import tuning
from noctule.tracking.naming.batch import Backoff, Batch, History
from noctule.tracking.naming.census import Census
from noctule.tracking.naming.examiner import Examiner
from noctule.tracking.naming.library import Indices, Library
from noctule.tracking.naming.opinions import STRANGER, Judge, Opinion
from noctule.tracking.naming.pools import Pools
from noctule.tracking.naming.roster import Roster, Standing
from noctule.tracking.naming.watch import Watch
from noctule.tracking.tracks import NO_LABEL, NOBODY, Life, Tracks


class Namer:
    def __init__(
        self, model: Model, tracks: Tracks, parameters: History, rations: budget.Budget, engine: Engine | None = None
    ) -> None:
        self._tracks, self._history = tracks, parameters
        self._library = library = Library(model, rations.naming)
        self._budget, self._ration = rations, rations.naming
        self._judge = judge = Judge(library, engine)
        self._roster = roster = Roster(library, tracks, parameters)
        self._census, self._pools = Census(library, roster, judge), Pools(library, roster, judge, rations)
        self._examiner = Examiner(library, roster, judge, self._pools, self._census, parameters)
        self._watch, self._backoff = Watch(roster), Backoff()
        self._sparse: list[Pdws] = []  # loose pulses in gates, since they were last searched
        for slot in np.flatnonzero(tracks.label[: tracks.used] != NO_LABEL).tolist():  # by an earlier bundle
            label = int(tracks.label[slot])
            standing = Standing.TIMED if library.timed[label] else Standing.COUNTED
            roster.name(slot, Opinion(label, tuning.SURE, label, None), standing, 0.0)

    def claims(self, slot: int) -> bool:
        """Whether the bundle says which trains are in this track."""
        return bool(self._pools.is_pooled[slot] or self._tracks.label[slot] != NO_LABEL)

    def stats(self) -> dict[str, Any]:
        """Pulses that the network has judged, opinions that it has changed, and pulses settled along trains."""
        return {"judged": self._judge.judged, "changed": self._judge.changed, "contested": self._pools.contested}

    def settle(self, pdws: Pdws, verdicts: Verdicts, t: float, seconds: float, last: bool) -> list[tuple[int, Toas]]:
        """Rewrite the verdicts' `owner` where the bundle knows better. The batch spans the `seconds` up to `t`.

        An echo's `lag` is cleared if it is no echo.
        Returns slots with the TOAs of loose pulses of earlier batches that have turned out to be theirs.
        """
        roster, pools, watch = self._roster, self._pools, self._watch
        self._examiner.batches += 1
        batch = Batch(pdws, verdicts, watch.heard, t, seconds, self._library.footprints, self._history)
        self._pool_suspects(batch)
        heard = watch.heard[: self._tracks.used].nonzero()[0]
        unnamed = heard[roster.standing[heard] != Standing.TIMED]
        pieces = self._examine(batch, unnamed, heard) if len(unnamed) else []
        loose = watch.heard.item(NOBODY) if self._ration.left > 0 else 0
        if loose and (loose < tuning.SPARSE_LOOSE or self._backoff.is_due(loose)):
            self._search_loose(batch)
        if pools.pools:
            pools.settle(batch)
        for slot, rows in batch.rows_of(np.array(sorted(pieces))) if pieces else ():
            if len(rows) > (1 - tuning.PIECE) * batch.heard[slot] and not pools.is_pooled[slot]:
                self._examiner.identify(slot, batch.sample(slot, rows), batch)
        if pieces and pools.pools:
            pools.settle(batch)
        if self._census.is_needed:
            self._census.settle(batch, heard, seconds, last)
            self._budget.routine += budget.CENSUS + budget.COUNTED_PULSE * len(pdws)
        return batch.earlier

    def judge(self, slots: Indices, t: float, last: bool) -> None:
        """At a window's end, with the tracks heard in it."""
        due = self._examiner.due(slots)
        for slot in due[self._roster.standing[due] == Standing.TIMED].tolist() if len(due) else ():
            if self._ration.left > 0 or self._roster.in_doubt[slot]:
                self._examiner.review(slot, t)
        self._roster.end_window(slots, t, last)
        self._pools.end_window(t)

    def _pool_suspects(self, batch: Batch) -> None:
        for slot in self._watch.check(batch.pdws.toa, batch.owner, self._tracks.used).tolist():
            self._pools.suspect(slot, self._watch.misfits.item(slot), batch.t)

    def _examine(self, batch: Batch, unnamed: Indices, heard: Indices) -> list[int]:
        """Look at the tracks that are due. Returns those that may be pieces of others, which wait for the pools."""
        examiner, roster, pools = self._examiner, self._roster, self._pools
        samples = self._samples(batch, examiner.due(unnamed))
        if not samples:
            return []
        slots = sorted(samples, key=lambda slot: -int(batch.heard[slot]))
        everyone = np.array(slots + heard[roster.standing[heard] == Standing.TIMED].tolist())
        # A row for each label, and a column for each of everyone.
        may_be = np.arange(len(self._library.timed))[:, None] == self._tracks.label[everyone]
        for row, slot in zip(may_be.T, slots, strict=False):
            gated = self._library.gated(samples[slot])
            row[gated.labels[gated.shares >= tuning.HELD_AMONG_OTHERS]] = True
        may_be &= self._library.timed[:, None]
        crowds = {}
        for row, slot in zip(may_be.T, slots, strict=False):
            examiner.put_off(slot)
            near = everyone[may_be[row].any(axis=0)]
            near = near[roster.are_near(slot, near)]
            sizes = batch.heard[near]
            if pools.is_pooled[slot] or roster.standing[slot] == Standing.TIMED:
                continue
            if len(near) < 2 or sizes.sum() < tuning.HISTORY:
                examiner.identify(slot, samples[slot], batch)
            elif 4 * batch.heard[slot] < sizes.max() or not examiner.name_if_whole(slot, samples[slot], batch):
                crowds[slot] = near
        searched: set[int] = set()
        for slot, near in crowds.items():
            is_named = roster.standing[near] == Standing.TIMED
            for named in near[is_named & (tuning.CALM_SHARE * batch.heard[near] < batch.heard[slot])].tolist():
                pools.try_out([named], batch.t)
            is_open = may_be[:, slots.index(slot)].copy()
            is_open[self._tracks.label[near[is_named]]] = False
            if is_open.any() and slot not in searched and roster.standing[slot] != Standing.TIMED:
                searched.update(near.tolist())
                rows = batch.rows_where(flags_of(near[~is_named]))
                examiner.search(batch.pulses(rows[-tuning.SAMPLE :]), batch)
        if (roster.standing[slots] == Standing.TIMED).any():
            self._pool_suspects(batch)
        return list(crowds)

    def _gated_tracks(self, batch: Batch, slots: Indices) -> Indices:
        """Those of these tracks that have enough pulses, with some in a gate. The other new ones are strangers."""
        roster, tracks, is_gated = self._roster, self._tracks, self._library.is_gated
        is_worth = (tracks.total[slots] + batch.heard[slots] >= tuning.LEAST_PULSES) & ~self._pools.is_pooled[slots]
        slots = slots[is_worth]
        has_gated = is_gated[batch.cells(self._watch.row[slots])]  # its latest pulse mostly settles it
        is_unsure = ~has_gated & (roster.standing[slots] != Standing.OUTSIDE)
        if np.count_nonzero(is_unsure):
            is_wanted = flags_of(slots[is_unsure])
            rows = select(batch.owner, is_wanted)
            is_wanted[batch.owner[rows[select(batch.cells(rows), is_gated)]]] = False
            has_gated |= is_unsure & ~is_wanted[slots]
            for slot in slots[~has_gated & (roster.standing[slots] == Standing.NEW)].tolist():
                roster.name(slot, STRANGER, Standing.OUTSIDE, batch.t)
        return slots[has_gated]

    def _samples(self, batch: Batch, slots: Indices) -> dict[int, Pdws]:
        """The latest pulses of as many of these tracks as there is work left for. New ones among the rest are held."""
        roster, turns = self._roster, max(self._ration.left, 0) / (tuning.USUAL_WORK * budget.WEIGHING)
        if not len(slots) or not len(slots := self._gated_tracks(batch, slots)):
            return {}
        if len(slots) > turns:
            is_new = roster.standing[slots] == Standing.NEW
            slots = np.concatenate([slots[is_new][np.argsort(self._tracks.born_at[slots[is_new]])], slots[~is_new]])
            slots, rest = np.split(slots, [math.ceil(turns)])
            roster.queued[rest] |= (roster.standing[rest] == Standing.NEW) & (self._tracks.life[rest] == Life.TENTATIVE)
        roster.queued[slots] = False
        self._library.charge(tuning.RHYTHM_WORK * len(slots))
        return {slot: batch.sample(slot, rows) for slot, rows in batch.rows_of(slots)}

    def _search_loose(self, batch: Batch) -> None:
        """Pulses of no track, inside gates, may be a named track's own, or a train that the tracker has not found."""
        library, pools = self._library, self._pools
        rows = batch.without_echoes((batch.owner == NOBODY).nonzero()[0])[-tuning.MOST_LOOSE :]
        cells = batch.cells(rows)
        is_open = library.is_timed_cell.copy()
        for pool in pools.pools:
            pool.prepare(library, self._roster)
            is_open &= ~pool.is_gated
        if not len(rows := rows[select(cells, is_open)]):
            return
        sample = batch.pulses(rows[-tuning.SAMPLE :])
        if batch.heard[NOBODY] < tuning.SPARSE_LOOSE:  # so few must add up over several batches
            self._sparse.append(sample)
            if sum(map(len, self._sparse)) < tuning.LEAST_LOOSE or not self._backoff.is_due(len(sample)):
                return
            sample = Pdws.concatenate(self._sparse)
        self._sparse.clear()
        if len(sample) < tuning.LEAST_LOOSE:
            return
        for slot in self._roster.neighbours(sample, NOBODY, batch):
            pools.try_out([slot], batch.t)
        if self._examiner.search(sample, batch):
            self._backoff.reset()
        else:
            self._examiner.note_noise(sample, batch)
