"""Takes pulses in blocks of any size through the tracker's stages, and gives each window's EDWs."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.edw import Edw, Identity
from noctule.engines.model import Model
from noctule.errors import InputError
from noctule.native import lib, pointer
from noctule.pdw import FEATURES, Pdws
from noctule.tracking import budget
from noctule.tracking import constants as k
from noctule.tracking.attribution import Attribution, Witness
from noctule.tracking.gates import Gates
from noctule.tracking.ledger import Ledger
from noctule.tracking.parameters import Parameters
from noctule.tracking.review import Review
from noctule.tracking.search import Claimed, Search
from noctule.tracking.timeline import Timeline
from noctule.tracking.tracks import SLOTS, Tracks
from noctule.tracking.trains import Trains

if TYPE_CHECKING:
    from noctule.engines.engine import Engine
    from noctule.tracking.naming import Namer

MIN_WINDOW_S, MAX_WINDOW_S = 0.001, 3600.0


class Window(NamedTuple):
    t: float  # its end, in seconds since the first pulse
    pulses: int
    edws: list[Edw]  # every emitter heard in it and, once, each that has just fallen silent or been merged


class TrackManager:
    def __init__(
        self,
        model: Model | None = None,
        window_s: float = 1.0,
        *,
        engine: "Engine | None" = None,
        observer: Callable[[Attribution], object] | None = None,
        shows_pulses: bool = True,
    ) -> None:
        """`model` names the tracks, with `engine` for the doubtful ones. `observer` is shown every pulse's track.

        Without `shows_pulses` it is shown nothing else, which takes far less memory.
        """
        if not MIN_WINDOW_S <= window_s <= MAX_WINDOW_S:
            raise InputError(f"the window must be from {MIN_WINDOW_S:g} to {MAX_WINDOW_S:g} s, not {window_s:g}")
        self.timeline = Timeline(round(window_s * 1e9))
        self.unattributed = 0  # pulses of closed windows that are in no emitter's latest total
        self.full = False  # a new emitter has lately been refused
        self.shedding = False  # set by the caller under overload, to cut back all work that can wait
        self._tracks = tracks = Tracks()
        self._parameters = Parameters(SLOTS)
        tracks.on_free.append(self._parameters.clear)
        tracks.on_merge.append(self._parameters.merge)
        self._budget = budget.Budget()
        self._gates = Gates(tracks)
        self._search = Search(tracks, self._gates, self._budget.search)
        self._review = Review(tracks, self._gates, self._search, self._parameters, self._budget.review)
        self._ledger = Ledger(tracks, self._gates, self._parameters)
        self._witness = Witness(tracks, observer, shows_pulses) if observer else None
        self._trains = Trains(tracks, self._parameters, self._budget.trains)
        self._keepers = len(tracks.on_free), len(tracks.on_merge)
        self._labels: tuple[str, ...] = ()
        self._namer: Namer | None = None
        self._batch = Pdws.empty(k.BATCH_PULSES, doa=True)  # TOAs are ns since the first pulse
        self._heard_toa = np.empty(k.BATCH_PULSES if observer else 0, np.int64)  # and these are the analyzer's
        self._filled = self._in_window = self._judged = 0
        self._judged_until = 0.0
        self._refused_at = -np.inf
        if model:
            self.change_model(model, engine)

    def feed(self, pdws: Pdws) -> Iterator[Window]:
        """Every row must be a valid pulse."""
        return self._take(self.timeline.feed(pdws))

    def finish(self) -> Iterator[Window]:
        yield from self._take(self.timeline.settle())
        if self._judged or self._in_window:
            window = self._close(self.timeline.end, last=True)
            if window.pulses or window.edws:
                yield window
        if self._witness:
            self._witness.show(np.inf)

    def identity_of(self, track: int) -> Identity | None:
        """What a track of an Attribution is now called, after any merges. None if it was never reported."""
        return self._witness.identity_of(track) if self._witness and track else None

    def stats(self) -> dict[str, Any]:
        counts = {"unattributed": self.unattributed, "tracks": int(np.count_nonzero(self._tracks.life))}
        return counts | (self._namer.stats() if self._namer else {})

    def change_model(self, model: Model, engine: "Engine | None" = None) -> None:
        """The open window is judged by the new model. Every track keeps its total, and a label in both its name."""
        tracks = self._tracks
        del tracks.on_free[self._keepers[0] :], tracks.on_merge[self._keepers[1] :]
        self._ledger.relabel(self._labels, model.labels)
        self._labels = model.labels
        from noctule.tracking.naming import Namer  # a flight with no bundle starts sooner without it

        self._namer = Namer(model, tracks, self._parameters, self._budget, engine or model.engine)

    def _take(self, events: Iterator[Pdws | int]) -> Iterator[Window]:
        for event in events:
            if isinstance(event, Pdws):
                self._keep(event)
            else:
                yield self._close(event)

    def _keep(self, pdws: Pdws) -> None:
        batch, done, origin = self._batch, 0, self.timeline.origin or 0
        origin = (origin + 2**63) % 2**64 - 2**63  # wild TOAs can take it past the range that they wrap in
        assert batch.doa is not None
        while done < len(pdws):
            if self._filled == k.BATCH_PULSES:
                self._judge_batch(
                    min(max(int(batch.toa[-2:].min()) / 1e9, self._judged_until), self.timeline.end / 1e9)
                )
            count = min(len(pdws) - done, k.BATCH_PULSES - self._filled)
            to, rows = slice(self._filled, self._filled + count), slice(done, done + count)
            np.subtract(pdws.toa[rows], origin, out=batch.toa[to])
            batch.rf[to], batch.pd[to], batch.amp[to] = pdws.rf[rows], pdws.pd[rows], pdws.amp[rows]
            batch.doa[to] = np.nan if pdws.doa is None else pdws.doa[rows]
            if self._witness and self._witness.shows_pulses:
                self._heard_toa[to] = pdws.toa[rows]
            self._filled, done = self._filled + count, done + count
        self._in_window += len(pdws)

    def _judge_batch(self, t: float, last: bool = False) -> None:
        """Judge the pulses kept so far, which reach to time t, in parts of about BATCH_S."""
        count, start, self._filled = self._filled, 0, 0
        toa = self._batch.toa[:count]
        # A wild TOA counts as having come at the nearer end of its batch.
        earliest, latest = int((self._judged_until - k.STEP_S) * 1e9), int((t + k.STEP_S) * 1e9)
        if lib.nt_first_outside(self._batch.c.toa, 0, count, earliest, latest) < count:
            np.clip(toa, earliest, latest, out=toa)
        while start < count:
            end, until = count, t
            since = max(self._judged_until, min(min(toa[start : start + 2].tolist()) / 1e9, t) - k.BATCH_S)
            if t - since > 1.5 * k.BATCH_S:
                until = since + k.BATCH_S
                end = start + max(int(toa[start:].searchsorted(int(until * 1e9))), 1)
            self._judge(slice(start, end), since, until, last and end == count)
            start, self._judged_until = end, until
        self._judged_until = t

    def _judge(self, rows: slice, since: float, t: float, last: bool) -> None:
        tracks, gates, pdws = self._tracks, self._gates, self._batch[rows]
        seconds = max(t - since, MIN_WINDOW_S)
        self._earn(t, last)
        verdicts = gates.follow(pdws, t)
        self._budget.routine += budget.PULSE * len(pdws) + gates.work
        rest_s = k.SHED_SEARCH_S if self.shedding else 0 if last else k.SEARCH_S
        self._enter_late(self._search.run(pdws, verdicts, self._judged, since, t, rest_s))
        owner = verdicts.owner
        if self._namer:
            gates.publish_bearings()
            earlier = self._namer.settle(pdws, verdicts, t, seconds, last)
            self._search.yield_to(owner, self._judged)
            self._enter_late([self._search.give(slot, toa[toa < pdws.toa[0]]) for slot, toa in earlier])
        self._trains.settle(pdws, owner, t, self._namer.claims if self._namer else lambda slot: False)
        self._parameters.add(pdws, owner)
        lib.nt_follow_parents(pointer(owner), pointer(verdicts.lag), len(owner))
        self._ledger.tally(owner)
        if self._witness:
            self._show(self._witness, rows, tracks.serial.take(owner), since, t)
        self._judged += len(pdws)
        heard = self._ledger.enter(t, seconds)
        gates.expect_flashes(self._parameters, heard)
        self._review.run(heard, pdws, owner, t, last)

    def _earn(self, t: float, last: bool) -> None:
        if last:
            self._budget.lift()
        else:
            self._budget.earn(t, shedding=self.shedding)

    def _show(self, witness: Witness, rows: slice, track: NDArray[np.int32], since: float, t: float) -> None:
        rows, pool = rows if witness.shows_pulses else slice(0), self._search.pool
        columns = {name: getattr(self._batch, name)[rows].copy() for name in FEATURES}
        as_heard = Pdws.unchecked(toa=self._heard_toa[rows].copy(), **columns)
        oldest_loose = int(pool.times[1, 0]) if len(pool) else self._judged + len(track)
        witness.add(
            self._judged, Attribution(as_heard, np.clip(self._batch.toa[rows] / 1e9, since, t), track), oldest_loose
        )

    def _enter_late(self, claims: list[Claimed]) -> None:
        for claimed in claims:
            self._parameters.add(claimed.pool.pdws(bearings=False), claimed.owner)
            self._ledger.tally(claimed.owner)
            if self._witness:
                self._witness.amend(claimed)

    def _close(self, end_ns: int, last: bool = False) -> Window:
        t, tracks = end_ns / 1e9, self._tracks
        if self._filled:
            self._judge_batch(t, last)
        elif last:
            self._earn(t, last)
            self._review.run(self._ledger.heard(), self._batch[:0], np.empty(0, np.uint16), t, last)
        if self._namer:
            self._namer.judge(self._ledger.heard(), t, last)
        edws = self._ledger.close(t, last)
        self._budget.routine += budget.EDW * len(edws)
        self._refused_at, tracks.full = t if tracks.full else self._refused_at, False
        self.full = t - self._refused_at < k.LEAST_PATIENCE_S
        self.unattributed = self._judged - self._ledger.reported
        pulses, self._in_window = self._in_window, 0
        return Window(t, pulses, edws)
