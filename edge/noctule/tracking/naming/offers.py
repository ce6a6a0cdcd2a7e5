"""Which pools a batch has time for, and the pulses that each is offered."""

import numpy as np
from numpy.typing import NDArray

from noctule.tracking.budget import Budget
from noctule.tracking.grouping import rows_by_group, select
from noctule.tracking.naming import tuning
from noctule.tracking.naming.batch import Batch
from noctule.tracking.naming.library import Indices, Library
from noctule.tracking.naming.pool import Pool
from noctule.tracking.naming.roster import Roster


class Offers:
    def __init__(self, library: Library, roster: Roster, budget: Budget) -> None:
        self._library, self._roster, self._tracks, self._budget = library, roster, roster.tracks, budget

    def affordable(self, pools: list[Pool]) -> tuple[list[Pool], list[Pool]]:
        """Those to settle, and those to pass over. But for overload, pools that are needed go beyond the ration."""
        left, kept, passed = self._budget.pools.left, [], []
        if sum(pool.cost for pool in pools) <= left:
            return pools, []
        for pool in sorted(pools, key=lambda pool: (not pool.feeds, -pool.moved)):
            if left > 0 or (pool.is_needed and not self._budget.shedding):
                kept.append(pool)
                left -= pool.cost
            else:
                passed.append(pool)
        return kept, passed

    def rows(self, batch: Batch, pools: list[Pool], is_pooled: NDArray[np.bool_]) -> list[Indices]:
        """Each pool's own pulses, with the loose ones in its gates. Several pools may be offered the same."""
        number_of = np.uint16(len(pools) + 1) - (self._roster.is_loose() & ~is_pooled)
        for number, pool in enumerate(pools):
            pool.prepare(self._library, self._roster)
            number_of[pool.slots] = number
        *own, loose = rows_by_group(batch.owner, number_of, len(pools) + 1)
        cells = batch.cells(loose)
        if len(pools) > 1:
            gated = select(cells, np.logical_or.reduce([pool.is_gated for pool in pools]))
            loose, cells = loose.take(gated), cells.take(gated)
        offered = [loose.take(select(cells, pool.is_gated)) for pool in pools]
        if self._budget.pools.left <= 0 or sum(map(len, offered)) - len(loose) > tuning.OFFERS_A_SECOND * batch.seconds:
            offered = [self._near(batch, pool, rows) for pool, rows in zip(pools, offered, strict=True)]
        parts = zip(own, offered, strict=True)
        return [np.sort(np.concatenate(both), kind="stable") if len(both[1]) else both[0] for both in parts]

    def _near(self, batch: Batch, pool: Pool, rows: Indices) -> Indices:
        """Those of these rows that lie near the bearing of any of the pool's tracks, or may."""
        tracks = self._tracks
        if not len(rows) or np.isnan(tracks.bearing[pool.slots]).any():
            return rows
        bearing, is_far = batch.bearing.take(rows), np.ones(len(rows), bool)
        for host in {*tracks.host[pool.slots].tolist()}:
            turns = (bearing - tracks.bearing.item(host)) / 360
            is_far &= np.abs(turns - np.rint(turns)) > (tuning.OFFERED_DEG + tracks.bearing_reach.item(host)) / 360
        return rows.compress(~is_far)
