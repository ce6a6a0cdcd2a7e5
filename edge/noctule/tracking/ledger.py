"""Counts each track's pulses, takes it through its life, and says in EDWs what has become of it."""

import math
from collections.abc import Sequence
from itertools import count

import numpy as np
from numpy.typing import NDArray

from noctule.edw import Edw, Identity
from noctule.native import ffi, lib, pointer, records
from noctule.tracking import constants as k
from noctule.tracking.gates import Gates
from noctule.tracking.parameters import Parameters
from noctule.tracking.tracks import NO_LABEL, SLOTS, Life, Slots, Tracks


class Ledger:
    def __init__(self, tracks: Tracks, gates: Gates, parameters: Parameters) -> None:
        self._tracks, self._gates, self._parameters = tracks, gates, parameters
        self.reported = 0  # the sum of every emitter's latest total
        self._latest: dict[Identity, Edw] = {}
        self._unknowns = 0
        self._fresh = np.zeros(SLOTS, bool)  # heard since its last EDW
        self._changed = np.zeros(SLOTS, bool)  # or owed one for another reason
        self._owed, self._any_owed = np.zeros(SLOTS, bool), False  # or waiting its turn for a routine one
        self._told_at, self._closed_at = np.full(SLOTS, -np.inf), 0.0
        self._presence = records("nt_presence", SLOTS)
        self._evidence = self._presence["evidence"]
        self._slots = np.empty(SLOTS, np.int64)
        self._columns = {
            "counts": pointer(np.zeros(SLOTS, np.uint32)),
            "presence": ffi.from_buffer("nt_presence[]", self._presence),
            "fresh": pointer(self._fresh.view(np.uint8)),
            **{name: pointer(getattr(tracks, name)) for name in ("life", "total", "host", "heard_at")},
        }
        self._c = ffi.new("nt_ledger *", {**self._columns, "ended": Life.ENDED})
        tracks.on_free.append(self._forget)
        tracks.on_merge.append(self._merge)

    def tally(self, owner: NDArray[np.uint16]) -> None:
        lib.nt_tally(pointer(owner), len(owner), self._c.counts)

    def enter(self, t: float, seconds: float) -> Slots:
        """Enter the pulses tallied for a batch. Returns the slots that have any, good until the next call."""
        return self._slots[: lib.nt_enter(self._gates.c, self._c, self._tracks.used, t, seconds, pointer(self._slots))]

    def heard(self) -> Slots:
        """The tracks heard since their last EDW, tentative ones included."""
        return self._fresh[: self._tracks.used].nonzero()[0]

    def close(self, t: float, last: bool) -> list[Edw]:
        """An EDW for each emitter heard in the window and, once, for each that has fallen silent or been merged."""
        tracks, used = self._tracks, self._tracks.used
        life, fresh, changed = tracks.life[:used], self._fresh[:used], self._changed[:used]
        is_heard = fresh & (life > Life.TENTATIVE)
        changed &= life > Life.TENTATIVE
        life[life == Life.CONFIRMED] = Life.COASTING
        life[is_heard] = Life.CONFIRMED
        fresh[:] = False
        changed |= self._whose_turn(is_heard, t, last)
        quiet = (life == Life.COASTING) & (tracks.heard_at[:used] <= t - k.LEAST_PATIENCE_S + 1e-9)
        for slot in quiet.nonzero()[0].tolist():
            if self._is_overdue(slot, t):
                life[slot], changed[slot] = Life.ENDED, True
        if last:
            for slot, name in tracks.identity.items():
                changed[slot] |= name not in self._latest or self._latest[name].pulses != tracks.total[slot]
        slots = (changed if last else changed & ~tracks.waiting[:used]).nonzero()[0]
        changed[slots], self._told_at[slots] = False, t
        if np.count_nonzero(changed):  # it waits for its name, and is put to the namer again
            fresh[:] = changed & (t - tracks.heard_at[:used] < k.LEAST_PATIENCE_S)
        return self._describe(slots, t, last) if len(slots) or tracks.retired else []

    def _whose_turn(self, is_heard: NDArray[np.bool_], t: float, last: bool) -> NDArray[np.bool_]:
        """Those that were heard, unless they are so many, in windows so short, that they must take turns."""
        window_s, self._closed_at, used = t - self._closed_at, t, len(is_heard)
        if window_s >= min(used / k.EDWS_A_SECOND, k.LONGEST_TURN_S) and not self._any_owed:
            return is_heard
        owed = self._owed[:used]
        owed |= is_heard
        turn_s = 0 if last else min(np.count_nonzero(owed) / k.EDWS_A_SECOND, k.LONGEST_TURN_S)
        is_due = owed & (self._told_at[:used] <= t - turn_s + window_s / 2)
        owed &= ~is_due
        self._any_owed = bool(owed.any())
        return is_due

    def relabel(self, old: Sequence[str], new: Sequence[str]) -> None:
        """Take up another bundle's labels. A name in both carries on; the other tracks are named afresh."""
        tracks, places = self._tracks, {name: place for place, name in enumerate(new)}
        latest = {name: edw for name, edw in self._latest.items() if not name.known}
        tracks.retired[:] = [entry for entry in tracks.retired if not entry[0].known]
        for slot in np.flatnonzero(tracks.life).tolist():
            tracks.name(
                slot, NO_LABEL if tracks.label[slot] == NO_LABEL else places.get(old[tracks.label[slot]], NO_LABEL)
            )
            if (name := tracks.identity.get(slot)) and name.known:
                del tracks.identity[slot]
                if old[name.emitter] in places and name in self._latest:
                    renamed = tracks.identity[slot] = name._replace(emitter=places[old[name.emitter]])
                    latest[renamed] = self._latest.pop(name)._replace(emitter=renamed.emitter)
        self.reported -= sum(edw.pulses for name, edw in self._latest.items() if name.known)
        self._latest = latest

    def _is_overdue(self, slot: int, t: float) -> bool:
        """Whether it has been quiet for longer than its rate and its earlier pauses explain."""
        tracks = self._tracks
        quiet, own = t - tracks.heard_at.item(slot) + 1e-9, self._c.presence[slot]
        due = min(k.MISSED_PULSES / (own.rate + 1e-9), k.LONGEST_PAUSE_S)
        if quiet < max(due, min(k.PAUSE_MARGIN * own.pause, k.LONGEST_PAUSE_S * 1.5)):
            return False
        if own.pause or quiet >= k.LONGEST_PAUSE_S or not len(train := self._parameters.train(slot)):
            return True
        return bool(train[len(train) * 3 // 4] / 1e9 - tracks.born_at[slot] > k.FLASH_S)

    def _describe(self, slots: Slots, t: float, last: bool) -> list[Edw]:
        tracks, edws, names = self._tracks, [], []
        columns = (slots, *(column[slots] for column in (tracks.label, tracks.like, tracks.total, tracks.life)))
        confidences = np.expm1(-k.TO_STAY - self._evidence[slots]) * -tracks.name_confidence[slots]
        rows = zip(
            *(c.tolist() for c in columns), confidences.tolist(), self._parameters.describe(slots, last), strict=True
        )
        for slot, label, like, total, life, confidence, (rf, low, high, pd, amp, doa, pri, kind, scan, levels) in rows:
            if not total or math.isnan(rf):
                continue
            name = tracks.identity.get(slot)
            if name is None or (name[0] if name[1] else NO_LABEL) != label or (name[2] > 1 and self._is_sole(name)):
                name = self._rename(slot, label)
            (number, known, unit), silent = name, life == Life.ENDED
            like, confidence = None if known or like == NO_LABEL else like, 0.0 if silent else confidence
            measured = (number, known, t, total, rf, low, high, pd, amp, doa, pri, kind)
            edws.append(tuple.__new__(Edw, (*measured, confidence, silent, unit, like, None, scan, levels)))
            names.append(name)
        farewells = self._farewells(t) if tracks.retired else []
        for name, edw in zip(names, edws, strict=True):
            before = self._latest.get(name)
            self.reported += edw.pulses - (before.pulses if before else 0)
            self._latest[name] = edw
        return farewells + edws

    def _is_sole(self, name: Identity) -> bool:
        """Whether a second unit's plain name has been given up."""
        return name._replace(unit=1) not in self._tracks.identity.values()

    def _rename(self, slot: int, label: int) -> Identity:
        tracks = self._tracks
        if old := tracks.identity.pop(slot, None):
            tracks.retired.append((old, int(tracks.serial[slot])))
        if label == NO_LABEL:
            self._unknowns += 1
            name = Identity(self._unknowns, False)
        else:
            taken = {held for other, held in tracks.identity.items() if tracks.label[other] == label}
            name = next(name for unit in count(1) if (name := Identity(label, True, unit)) not in taken)
            for other in [other for other, held in tracks.identity.items() if held == name]:  # it is renamed too
                tracks.retired.append((tracks.identity.pop(other), int(tracks.serial[other])))
                self._changed[other] = True
        tracks.identity[slot] = name
        return name

    def _farewells(self, t: float) -> list[Edw]:
        """The last word of each name that has been given up."""
        tracks, edws = self._tracks, []
        names = {int(tracks.serial[slot]): name for slot, name in tracks.identity.items()}
        for name, serial in tracks.retired:
            if edw := self._latest.pop(name, None):
                self.reported -= edw.pulses
                edws.append(edw._replace(t=t, confidence=0.0, silent=True, merged_into=names.get(serial)))
        tracks.retired.clear()
        return edws

    def _merge(self, into: int, gone: int) -> None:
        self._fresh[into] |= self._fresh[gone]
        self._changed[into] = True
        later = gone if self._tracks.heard_at[gone] > self._tracks.heard_at[into] else into
        pause = max(self._c.presence[into].pause, self._c.presence[gone].pause)
        self._c.presence[into] = self._c.presence[later]
        self._c.presence[into].pause = pause
        self._c.counts[into] += self._c.counts[gone]

    def _forget(self, slot: int) -> None:
        if name := self._tracks.identity.get(slot):
            self._latest.pop(name, None)
        self._presence[slot] = self._c.counts[slot] = self._fresh[slot] = self._changed[slot] = 0
        self._owed[slot], self._told_at[slot] = False, -np.inf
