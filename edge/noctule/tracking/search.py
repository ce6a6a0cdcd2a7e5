"""The search for new tracks: pulses that no gate holds are pooled and clustered, and a likely cluster gets a gate."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.native import ffi, lib, pointer
from noctule.pdw import Pdws
from noctule.tracking import budget
from noctule.tracking import constants as k
from noctule.tracking.candidates import weigh
from noctule.tracking.gates import Gates, Verdicts
from noctule.tracking.tracks import NOBODY, SLOTS, Tracks

_CLUSTER_BYTES = ffi.sizeof("nt_cluster")
_ROUNDS = 3


class Pool(NamedTuple):
    """Loose pulses in the order in which they came, a column for each."""

    times: NDArray[np.int64]  # TOA, and the pulse's number in the stream
    values: NDArray[np.float32]  # RF, PD, AMP, bearing, DOA, and the mode that it may be an echo of, or -1

    def __len__(self) -> int:
        return self.times.size // 2

    def take(self, columns: slice | NDArray[np.intp]) -> "Pool":
        if isinstance(columns, slice):
            return Pool(self.times[:, columns], self.values[:, columns])
        return Pool(self.times.take(columns, axis=1), self.values.take(columns, axis=1))

    def pdws(self, *, bearings: bool = True) -> Pdws:
        of = self.values
        return Pdws.unchecked(toa=self.times[0], rf=of[0], pd=of[1], amp=of[2], doa=of[3 if bearings else 4])


class Claimed(NamedTuple):
    """Pulses of earlier batches that a new track has taken."""

    pool: Pool
    owner: NDArray[np.uint16]


_EMPTY = Pool(np.empty((2, 0), np.int64), np.empty((6, 0), np.float32))


class Search:
    def __init__(self, tracks: Tracks, gates: Gates, ration: budget.Ration) -> None:
        self._tracks, self._gates, self._ration = tracks, gates, ration
        self.pool = _EMPTY
        self.narrow = np.zeros(SLOTS, bool)  # founded on a cluster that noise is too scattered to give
        self._searched_at = self._swept_at = -k.SHED_SEARCH_S

    def run(self, pdws: Pdws, verdicts: Verdicts, number: int, since: float, t: float, rest_s: float) -> list[Claimed]:
        """Search among the batch's loose pulses and earlier ones, and give the new tracks theirs in `verdicts`.

        `number` is the first pulse's in the stream. No search comes within `rest_s` of one that found nothing.
        """
        earlier, claimed = self._still_kept(t), list[Claimed]()
        loose = lib.nt_count_loose(verdicts.c, 0, len(pdws))
        if t - self._searched_at < rest_s or self._ration.left <= 0:
            if loose <= k.POOL_PULSES // 16:  # more than that would only push the earlier ones out
                self.pool = self._joined(earlier, pdws, verdicts.c, loose, number, k.POOL_PULSES)
            return claimed
        is_thorough = not rest_s or t - self._swept_at >= k.THOROUGH_S or t < k.THOROUGH_S
        newer_than = int((min(since, self._searched_at) - k.FLASH_S / 2) * 1e9)
        most, finds, is_sampled = k.POOL_PULSES, 0, True
        while True:
            self.pool, share = self._joined(earlier, pdws, verdicts.c, loose, number, most), most / max(loose, most)
            searched = (
                self.pool if is_thorough else self.pool.take(slice(self.pool.times[0].searchsorted(newer_than), None))
            )
            if finds == _ROUNDS or not is_sampled or self._ration.left <= 0 or not self._found(searched, t):
                break
            self._gates.reassociate(pdws, verdicts)
            earlier, loose = self._offer(earlier, claimed), lib.nt_count_loose(verdicts.c, 0, len(pdws))
            most, finds, is_sampled = 4 * most, finds + 1, share < 1
        if is_thorough or finds:
            oldest = min(int(self.pool.times[0, 0]) / 1e9, since) if len(self.pool) else since
            some = self.pool.take(slice(-int(k.CLUTTER_PAIRS / max(len(self._gates.modes), 1)), None))
            share *= max(len(some), 1) / max(len(self.pool), 1)
            self._gates.measure_clutter(some.pdws(), max(t - oldest, k.STEP_S) * share)
        self._searched_at = self._searched_at if finds and rest_s <= k.SEARCH_S else t
        self._swept_at = t if is_thorough else self._swept_at
        return claimed

    def yield_to(self, owner: NDArray[np.uint16], number: int) -> None:
        """Let go of the pulses of the latest batch that have been given an owner since."""
        if not len(self.pool):
            return
        rows = self.pool.times[1] - number
        kept = (rows < 0) | (owner.take(rows, mode="clip") == NOBODY)
        if not kept.all():
            self.pool = self.pool.take(np.flatnonzero(kept))

    def give(self, slot: int, toa: NDArray[np.int64]) -> Claimed:
        """Hand a track the earlier loose pulses that have these TOAs."""
        taken = np.isin(self.pool.times[0], toa)
        given, self.pool = self.pool.take(taken.nonzero()[0]), self.pool.take((~taken).nonzero()[0])
        return Claimed(given, np.full(len(given), slot, np.uint16))

    def _still_kept(self, t: float) -> Pool:
        pool, since = self.pool, (int((t - k.POOL_S) * 1e9), int((t - k.SPARSE_POOL_S) * 1e9))
        recent, sparse = pool.times[0].searchsorted(since).tolist()
        first = max(min(recent, len(pool) - k.SPARSE_POOL), sparse)
        return pool.take(slice(first, None)) if first else pool

    def _found(self, pool: Pool, t: float) -> bool:
        """Open a track for each cluster that is narrow or regular, the largest first."""
        if len(pool) < k.LEAST_PULSES:
            return False
        loose = pool.pdws()
        self._ration.left -= budget.SEARCHED_PULSE * len(pool)
        lib.nt_learn_steps(self._gates.c, loose.c, pointer(pool.values[4]))
        members, scratch = np.empty(len(loose), np.uint32), np.empty(12 * len(loose), np.uint32)
        clusters = ffi.from_buffer("nt_cluster[]", np.empty(len(loose) // 2 * _CLUSTER_BYTES, np.uint8))
        count = lib.nt_find_clusters(self._gates.c, loose.c, pointer(members), pointer(scratch), clusters)
        likely = [candidate for index in range(count) if (candidate := weigh(clusters + index))]
        echoes = partial(lib.nt_is_echo, self._gates.c, pointer(pool.values[5]), pointer(members))
        likely = [candidate for candidate in likely if candidate.is_regular or not echoes(candidate.cluster)]
        likely.sort(key=lambda candidate: -candidate.cluster.count)
        for candidate in likely:
            lib.nt_bound_errors(self._gates.c, loose.c, pointer(members), candidate.cluster)
        families: dict[int, int] = {}
        opened = False
        for cluster, is_regular, is_narrow in likely:
            if not is_regular and lib.nt_is_tail(self._gates.c, cluster):
                continue
            if (slot := self._gates.found(loose, members, cluster, t, families.get(cluster.family))) is None:
                break
            if cluster.family:
                families[cluster.family] = slot
            self.narrow[slot], opened = is_narrow, True
            self._tracks.born_at[slot] = min(cluster.opening / 1e9, self._tracks.born_at[slot])
        return opened

    def _offer(self, earlier: Pool, claimed: list[Claimed]) -> Pool:
        """What is left of the earlier pulses once the gates have taken theirs."""
        if not len(earlier):
            return earlier
        verdicts = Verdicts.blank(earlier.values[3])
        self._gates.reassociate(earlier.pdws(), verdicts)
        owner = verdicts.owner
        taken = owner != NOBODY
        if len(rows := np.flatnonzero(taken)):
            claimed.append(Claimed(earlier.take(rows), owner[rows]))
        return earlier.take(np.flatnonzero(~taken))

    def _joined(self, earlier: Pool, pdws: Pdws, verdicts: Any, loose: int, number: int, most: int) -> Pool:
        """The latest of the earlier pulses, and the batch's `loose` ones or stretches of them: `most` in all."""
        if not loose and len(earlier) <= most:
            return earlier
        new = min(loose, most)
        old = min(len(earlier), most - new)
        each, every = (1, 1) if new == loose else (most // k.POOL_STRETCHES, loose // k.POOL_STRETCHES)
        times, values = np.empty((2, old + new), np.int64), np.empty((6, old + new), np.float32)
        if old:
            times[:, :old], values[:, :old] = earlier.times[:, -old:], earlier.values[:, -old:]
        pool = ffi.new("nt_pool *", [old + new, pointer(times), pointer(values)])
        lib.nt_pool_loose(self._gates.c, pdws.c, verdicts, number, each, every, pool, old)
        return Pool(times, values)
