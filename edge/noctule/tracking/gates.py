"""The tracks' modes and bearings, the common turn and the analyzer's errors, as the C core holds them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.native import ffi, lib, pointer, records
from noctule.pdw import Pdws
from noctule.tracking import budget, constants
from noctule.tracking.parameters import Parameters
from noctule.tracking.tracks import NOBODY, SLOTS, Life, Slots, Tracks

NO_MODE = lib.NT_NO_MODE
TUNING = ffi.new("nt_tuning *", {name: getattr(constants, name.upper()) for name in dir(ffi.new("nt_tuning *"))})


class Verdicts(NamedTuple):
    """For each pulse. An echo is NOBODY's here, and has the number of rows back to its parent in `lag`."""

    mode: NDArray[np.uint16]
    owner: NDArray[np.uint16]
    bearing: NDArray[np.float32]
    level: NDArray[np.uint8]
    lag: NDArray[np.uint8]
    c: Any  # as an `nt_verdicts *`

    @staticmethod
    def blank(bearing: NDArray[np.float32]) -> "Verdicts":
        mode, owner = np.full((2, len(bearing)), NO_MODE, np.uint16)
        level, lag = np.zeros((2, len(bearing)), np.uint8)
        columns: tuple[NDArray[Any], ...] = mode, owner, bearing, level, lag
        return Verdicts(
            mode, owner, bearing, level, lag, ffi.new("nt_verdicts *", [pointer(column) for column in columns])
        )


class Gates:
    def __init__(self, tracks: Tracks) -> None:
        self._tracks = tracks
        self._modes = records("nt_mode", lib.NT_MODES)
        self._headings = records("nt_heading", SLOTS)
        self._memory = np.zeros(ffi.sizeof("nt_tracker"), np.uint8)
        self._free: list[int] = []
        self.c = c = ffi.from_buffer("nt_tracker *", self._memory)
        c.tuning, c.nobody = TUNING[0], NOBODY
        c.modes, c.headings = ffi.from_buffer("nt_mode[]", self._modes), ffi.from_buffer("nt_heading[]", self._headings)
        c.turn.rate_variance = constants.MOST_TURN_RATE**2
        self.clutter = self._headings["clutter"]  # nobody's pulses a second that fall in each track's gates
        self._verdicts = Verdicts.blank(np.empty(lib.NT_STEP_PULSES, np.float32))
        self._count = 0  # of the pulses that they are on
        self._c_relatives = ffi.new("nt_relative[]", lib.NT_RELATIVES)
        self._c_fused = ffi.new("uint32_t[]", lib.NT_MODES)
        self._relatives = list(self._c_relatives)
        self._gated = np.zeros(SLOTS, bool)
        self._published = [pointer(column) for column in (tracks.host, tracks.bearing, tracks.bearing_reach)]
        tracks.on_free.append(self._forget)
        tracks.on_merge.append(self._join)

    @property
    def modes(self) -> NDArray[Any]:
        return self._modes[: self.c.mode_count]

    @property
    def work(self) -> float:
        """What the latest batch took beyond its pulses."""
        return float(budget.PAIR * self.c.tried + budget.MODE_STEP * self.c.mode_steps)

    def follow(self, pdws: Pdws, until: float) -> Verdicts:
        """Associate a batch whose TOAs are in stream time, and move every estimate on with it.

        The verdicts are good until the next call.
        """
        if len(pdws) > len(self._verdicts.mode):
            raise ValueError(f"a batch of {len(pdws)} pulses is too large")
        lib.nt_echo_lags(pdws.c, TUNING, self._verdicts.c.lag)
        lib.nt_associate(self.c, pdws.c, self._verdicts.c, until)
        self._count = count = len(pdws)
        return Verdicts._make([*(column[:count] for column in self._verdicts[:-1]), self._verdicts.c])

    def reassociate(self, pdws: Pdws, verdicts: Verdicts) -> None:
        lib.nt_reassociate(self.c, pdws.c, verdicts.c)

    def measure_clutter(self, loose: Pdws, seconds: float) -> None:
        lib.nt_measure_clutter(self.c, loose.c, seconds)

    def publish_bearings(self) -> None:
        lib.nt_publish_bearings(self.c, self._tracks.used, *self._published)

    def expect_flashes(self, parameters: Parameters, slots: Slots) -> None:
        lib.nt_expect_flashes(self.c, parameters.c, pointer(slots), len(slots))

    def beam(self, slot: int) -> tuple[float, float] | None:
        """The period that a track's flashes keep, and the time of the latest that kept it, in seconds."""
        heading = self.c.headings[slot]
        return (heading.period_s, heading.flash_at) if heading.period_s else None

    def found(self, loose: Pdws, members: NDArray[np.uint32], cluster: Any, t: float, slot: int | None) -> int | None:
        """Make this cluster a mode of `slot`, or of a new, tentative track. None if the table is full."""
        if not self._free and self.c.mode_count == lib.NT_MODES and not self._reclaim(t):
            self._tracks.full = True
            return None
        is_first = slot is None
        if (slot := self._tracks.open(t) if slot is None else slot) is not None:
            mode = self._free.pop() if self._free else self.c.mode_count
            self.c.mode_count, self.c.track_count = max(self.c.mode_count, mode + 1), self._tracks.used
            lib.nt_found(self.c, loose.c, pointer(members), cluster, mode, slot, is_first)
            self._gated[slot] = True
        return slot

    def relatives(self, slot: int) -> list[Any]:
        """The `nt_relative` of each track that could be the same transmitter, nearest first, until the next call."""
        relatives = self._relatives[: lib.nt_relatives(self.c, slot, self._c_relatives)]
        alike = [each for each in relatives if each.pd or each.touch or each.in_step or (each.rf and each.has_bearing)]
        most = constants.MOST_UNLIKE if relatives and relatives[0].has_bearing else constants.MOST_UNPLACED
        return relatives if len(relatives) - len(alike) <= most else alike

    def _reclaim(self, t: float) -> bool:
        """Free the modes that have long been idle while their track was heard in another."""
        modes = self.modes
        idle = self._tracks.heard_at[modes["track"]] - modes["heard_at"] > constants.IDLE_MODE_S
        self._disown(np.isin(self._verdicts.mode[: self._count], np.flatnonzero(idle)))
        self._release(np.flatnonzero(idle))
        return bool(self._free)

    def _disown(self, is_lost: NDArray[np.bool_]) -> None:
        """These pulses of the batch are loose again, or they would go to whatever takes the place of theirs."""
        self._verdicts.mode[: self._count][is_lost], self._verdicts.owner[: self._count][is_lost] = NO_MODE, NOBODY

    def _release(self, modes: NDArray[np.intp]) -> None:
        self._modes["track"][modes] = -1
        self._free += modes.tolist()

    def _forget(self, slot: int) -> None:
        if self._tracks.life[slot] == Life.ENDED:  # it may be making room in the middle of a batch
            modes = np.flatnonzero(self.modes["track"] == slot)
            mode, owner = self._verdicts.mode[: self._count], self._verdicts.owner[: self._count]
            self._disown((owner == slot) | np.isin(mode, modes, kind="sort"))
        if self._gated[slot]:
            self._release(np.flatnonzero(self.modes["track"] == slot))
        self._gated[slot], self.clutter[slot], self._tracks.bearing[slot] = False, 0, np.nan

    def _join(self, into: int, gone: int) -> None:
        """A guest has no gates, so those of `gone` go to its host."""
        host = int(self._tracks.host[into])
        host = into if host == gone else host
        if self._gated[gone]:
            self.c.track_count = self._tracks.used
            self._free += ffi.unpack(self._c_fused, lib.nt_join(self.c, host, gone, self._c_fused))
            self._free.sort()
            self._gated[host], self._gated[gone] = True, False
