"""Whether two tracks are one transmitter: its channels, its carriers, or one mode after another."""

import math
from enum import Enum
from itertools import pairwise
from typing import Any, NamedTuple

from noctule.native import ffi, lib
from noctule.tracking import constants as k

Beam = tuple[float, float]  # its period and the time of a flash, in seconds


class Kinship(Enum):
    SAME = "one transmitter"
    LIKELY = "one transmitter, unless what comes next shows otherwise"
    POSSIBLE = "too few pulses to say"
    TAIL = "the edge of a busier one, unless its timing comes to say otherwise"
    UNRELATED = "nothing joins them"
    APART = "two transmitters, for good"


class Times(NamedTuple):
    """Sorted TOAs."""

    toa: Any  # an `int64_t[]`
    size: int
    first: int
    last: int

    @staticmethod
    def of(toa: Any, count: int) -> "Times":
        return Times(toa, count, toa[0], toa[count - 1]) if count else Times(toa, 0, 0, 0)


class History(NamedTuple):
    """A track's timing."""

    train: Times
    born_ns: float
    pulses: int
    flashes: list[int]
    beam: Beam | None
    regular: bool  # its own timing shows a transmitter
    pd_ns: float


def kinship(relative: Any, one: History, other: History, now_ns: float) -> Kinship:
    """`relative` is the `nt_relative` that says what they have in common in RF, PD and bearing."""
    if not (one.train.size and other.train.size):
        return Kinship.UNRELATED
    if one.beam and other.beam and not (relative.pd and _lattice_beats(one, other) > k.BEATS):
        is_sure = min(len(one.flashes), len(other.flashes)) >= k.SURE_FLASHES
        if not beams_agree(one.beam, other.beam, k.SAME_PERIOD if is_sure else k.BEAM_PERIOD):
            return Kinship.APART if is_sure else Kinship.UNRELATED
    pair = _Pair(relative, one, other) if one.born_ns <= other.born_ns else _Pair(relative, other, one)
    if pair.timing.coincident > k.COINCIDENT and (relative.rf or (relative.bearing and relative.pd)):
        return Kinship.SAME
    if pair.shares_a_train():
        return Kinship.SAME
    verdict = pair.at_once() or pair.in_turn(now_ns)
    return Kinship.TAIL if verdict is not Kinship.SAME and pair.is_tail(verdict) else verdict


class _Pair:
    def __init__(self, relative: Any, older: History, newer: History) -> None:
        self.like, self.older, self.newer = relative, older, newer
        self.timing = ffi.new("nt_kinship *")
        overlap_ns = max(older.pd_ns, newer.pd_ns) + k.ECHO_DELAY_NS
        lib.nt_compare(older.train.toa, older.train.size, newer.train.toa, newer.train.size, overlap_ns, self.timing)
        self.old, self.new = old, new = self.timing.side
        leeway_ns = k.SAME_PACE * old.pace_ns + 3 * (old.pace_error + new.pace_error)
        leeway_ns = min(leeway_ns, k.MOST_PACE_ERROR * old.pace_ns)
        self.same_pace = relative.same_pace if relative.paced else abs(old.pace_ns - new.pace_ns) <= leeway_ns
        self.is_mature = min(older.train.last, newer.train.last) - newer.born_ns > k.MATURE_S * 1e9
        self.is_twin = relative.twin and relative.bearing

    def shares_a_train(self) -> bool:
        """Gates that overlap take turns at one constant PRI, as the two parts of a cluster that chance has cut do."""
        like, timing, old, new = self.like, self.timing, self.old, self.new
        return bool(
            like.touch
            and like.rf
            and like.bearing
            and timing.relays
            and not timing.clashes
            and min(old.on_pace, new.on_pace) > k.ON_PACE
            and abs(old.pace_ns - new.pace_ns) < k.ONE_CLOCK * old.pace_ns
        )

    def is_tail(self, verdict: Kinship) -> bool:
        """A few irregular pulses at a busy track's edge, or its echoes. One flash may yet be a mode or an emitter."""
        if not (self.like.touch or self.like.echo):
            return False
        (minor, side), (major, _) = sorted(((self.older, self.old), (self.newer, self.new)), key=lambda x: x[0].pulses)
        lasts = minor.train.last - minor.train.first > k.FLASH_S * 1e9
        # Echoes keep their parent's pause, but come at random.
        spread = side.pace_error * math.sqrt(min(minor.train.size, lib.NT_RHYTHM))
        is_regular = minor.regular and not (self.like.echo and spread > k.RANDOM_SPREAD * side.pace_ns)
        is_thin = not is_regular and minor.pulses < k.FRINGE * major.pulses
        return bool(is_thin and (lasts or verdict is Kinship.UNRELATED))

    def at_once(self) -> Kinship | None:
        """For tracks heard together. None if they are not, or if one only takes a few of the other's pulses."""
        like, timing = self.like, self.timing
        alike = like.has_bearing and (like.rf or like.pd) and not self.is_mature
        keeps_pause = timing.pause >= (k.INTERLEAVED if alike else k.INTERLEAVED_UNLIKE)
        beside = max(self.old.beside, self.new.beside)
        if timing.handovers < k.CONCURRENT or not (keeps_pause or beside > k.FRINGE):
            return None
        runs_through = self._runs_through()
        if keeps_pause and not runs_through:
            if not like.touch:
                return Kinship.SAME if like.bearing else Kinship.UNRELATED
            if self.is_twin or (like.bearing and like.pd and self.same_pace):
                return Kinship.SAME
            if beside < k.BESIDE:
                return None
            # One flash shared by two gates says nothing of whose their other flashes are.
            shares_more = self.newer.train.last - self.newer.born_ns > k.FLASH_S * 1e9
            return Kinship.SAME if shares_more or max(self.old.bursts, self.new.bursts) < 2 else Kinship.POSSIBLE
        if not (self.older.regular or self.newer.regular):
            fewer, more = sorted((self.older.pulses, self.newer.pulses))
            if self.is_twin or (like.touch and fewer < k.FRINGE * more and beside > k.BESIDE):
                return Kinship.SAME
        if timing.handovers >= k.SURELY_CONCURRENT:
            is_sure = runs_through and self.older.regular and self.newer.regular and not self.is_twin
            return Kinship.APART if is_sure else Kinship.UNRELATED
        return Kinship.UNRELATED if runs_through or not like.bearing else Kinship.POSSIBLE

    def _runs_through(self) -> bool:
        like, timing = self.like, self.timing
        looks_two = timing.clashes > k.CLASHES or max(self.old.unbroken, self.new.unbroken) > k.UNBROKEN
        looks_two = looks_two or (timing.locked and not like.has_bearing)
        # Two of many channels lie in each other's gaps as two locked trains would, since the rest are left out.
        are_many = like.channels > 2 if like.has_bearing else like.channels > 3 and self.old.pace_ns < k.SLOWEST_HOP_NS
        keeps_clear = timing.collisions < k.COLLISIONS and timing.pause > k.CHANNEL_PAUSE * min(timing.handovers, 100)
        return bool(timing.glides or (looks_two and not (are_many and (like.pd or like.in_step) and keeps_clear)))

    def _takes_spells(self) -> bool:
        """Each is heard many times running while the other is not, as modes are."""
        timing = self.timing
        is_enough = (
            min(self.old.visits, self.new.visits) >= max(k.BEATS, 2 * timing.switches)
            and timing.handovers < k.CONCURRENT
        )
        return bool(is_enough and timing.visits >= k.SPELL_VISITS * (timing.switches + 1))

    def in_turn(self, now_ns: float) -> Kinship:
        """For tracks not heard together: the newer may be a mode or a channel that the older has changed to."""
        like, older, newer, old, new = self.like, self.older, self.newer, self.old, self.new
        if not ((like.bearing and (like.rf or like.pd)) or like.twin):
            return Kinship.UNRELATED
        if like.steady_relay and like.rf and like.bearing and like.has_bearing:
            return Kinship.SAME
        if (beats := _shared_beats(older, newer)) < 0:
            # A strong side lobe passes for a flash, but it has the PRI of the rest and no beam of its own.
            is_lobe = self.is_twin and like.same_pace and not (older.beam and newer.beam)
            return (
                Kinship.UNRELATED if not is_lobe else Kinship.SAME if len(newer.flashes) > k.BEATS else Kinship.POSSIBLE
            )
        keeps_rf = like.rf and (like.bearing or self.same_pace)
        if like.bearing and like.rf and like.has_bearing and not (older.beam and newer.beam) and self._takes_spells():
            return Kinship.SAME
        fewer, more = sorted((len(older.flashes), len(newer.flashes)))
        is_flashing = older.beam or newer.beam or (fewer >= 2 and like.channels <= 2) or more >= 2 * k.SURE_FLASHES
        relays = self.timing.relays if self.timing.handovers <= 2 * self.timing.relays else 0
        is_first_meeting = min(old.bursts, new.bursts) <= 2 and abs(old.pace_ns - new.pace_ns) < old.pace_ns / 2
        enough = 1 if is_first_meeting else k.RELAYS * (1 + self.is_mature)
        if like.bearing and like.pd and like.has_bearing and relays >= enough:
            return Kinship.SAME
        if self.is_mature:
            is_one = like.bearing and (beats >= k.BEATS * (1 if like.rf else 2) or (like.twin and like.same_pace))
            is_swept = like.bearing and like.has_bearing and like.same_pace and not is_flashing
            return Kinship.SAME if (is_one or is_swept) and not self._runs_through() else Kinship.UNRELATED
        short, long = sorted((old.pace_ns, new.pace_ns))
        is_placed = like.has_bearing or like.twin
        handover_ns, dark_ns = k.HANDOVER_PACES * min(long, k.MODE_RATIO * short or long), newer.born_ns - old.last
        takes_over = abs(dark_ns) <= handover_ns and (is_placed or (older.regular and newer.regular))
        if beats >= (1 if keeps_rf else k.BEATS) or (takes_over and (keeps_rf or self.same_pace)):
            return Kinship.SAME
        if self.same_pace and like.pd and like.bearing:
            # As a sweeping analyzer hears one emitter's channels: never together, and with no beam to tell by.
            is_swept = like.has_bearing and min(old.bursts, new.bursts) > 2 and not is_flashing
            if like.twin or is_swept:
                return Kinship.SAME
            return Kinship.POSSIBLE if like.has_bearing and new.bursts < 3 else Kinship.UNRELATED
        if dark_ns < -handover_ns or not (keeps_rf and is_placed):
            return Kinship.UNRELATED
        if old.bursts > 1:
            has_stopped = now_ns - old.last > k.OVERDUE * max(old.pause_ns, new.pause_ns)
        else:  # it was steady, or a sweeping analyzer heard it once, and the newer at each visit since
            is_swept = new.bursts > 2 and not newer.beam and dark_ns < k.OVERDUE * new.pause_ns
            has_stopped = is_swept or old.last - older.born_ns > k.FLASH_S * 1e9
        if newer.regular and (has_stopped or now_ns - old.last > k.OVERDUE * k.LONGEST_PAUSE_S * 1e9):
            return Kinship.SAME
        return (
            Kinship.LIKELY
            if dark_ns * k.OVERDUE > old.pause_ns * bool(older.beam) and new.bursts + old.bursts > 2
            else Kinship.POSSIBLE
        )


def beams_agree(one: Beam, other: Beam, tolerance: float) -> bool:
    """Whether one antenna could flash as both do. One period may be a multiple of the other, if flashes were missed."""
    (short, short_at), (long, long_at) = sorted((one, other))
    turns = (long_at - short_at) / short
    is_in_phase = abs(turns - round(turns)) <= k.BEAM_PHASE * (2 + abs(turns) / 3)
    return is_in_phase and abs(long / short / min(round(long / short), k.MISSED_FLASHES + 1) - 1) <= tolerance


def _shared_beats(one: History, other: History) -> int:
    """How many flashes fall where one beam would put them, beyond those that fix it. Negative if they do not."""
    if not (one.flashes and other.flashes):
        return 0
    if (beats := _lattice_beats(one, other)) > k.BEATS or not (one.beam or other.beam):
        return beats
    known, unknown = sorted((one, other), key=lambda history: history.beam or (math.inf,))
    assert known.beam
    period_s, flash_s = known.beam
    nearest = sorted(((flash / 1e9 - flash_s) / period_s for flash in unknown.flashes), key=abs)[: k.BEATS + 1]
    on_time = sum(abs(turns - round(turns)) <= k.BEAM_PHASE * (1 + abs(turns) / 6) for turns in nearest)
    return on_time if on_time / len(nearest) > 0.6 else -1 if abs(nearest[0]) < 10 else 0


def _lattice_beats(one: History, other: History) -> int:
    """Likewise, where the period is the shortest time between any two of their flashes. 0 if they do not."""
    if not (one.flashes and other.flashes):
        return 0
    gaps = [later - earlier for earlier, later in pairwise(sorted(one.flashes + other.flashes))]
    period = max(min(gaps), k.FLASH_S * 1e9)
    near = [(gap, turns) for gap in gaps if (turns := round(gap / period) or 1) <= k.LONGEST_HOP]
    if not near:
        return 0
    span, all_turns = map(sum, zip(*near, strict=True))
    if not span or any(abs(gap * all_turns / span - turns) > 2 * k.BEAM_PHASE for gap, turns in near):
        return 0
    # Where most turns are empty, the period is in doubt, and one more flash goes to fix it.
    return max(len(near) - 1 - int(all_turns > 1.5 * len(near)), 0)
