"""Takes interleaved TOAs apart into trains (docs/timing.md)."""

import numpy as np
from numpy.typing import NDArray

from noctule.bundle.gaps import MAX_GAP_NS, Gaps, Toas
from noctule.native import ffi, lib, pointer
from noctule.tracking import pri
from noctule.tracking.chains import Chains
from noctule.tracking.transmitters import Train, middle, one_level, united

MOST_TRAINS = 8  # looked for at once
LEAST_PULSES = 12  # of a train: a short flash
CLUTTER_SHARE = 0.02  # of the trains' rate: the strays that chains allow for; above the rate at which a chain restarts

_TOGETHER_NS, _TOGETHER_SHARE = 2_000, 0.25  # carriers of one pulse start within this, and leave this share of gaps
_FLOOR_RANK, _FLOOR_RATIO = 4, 0.8  # the 5th shortest gap is this near the 17th at a floor, and 0.3 of it without
_SHARP = 0.02  # the chance that another pulse falls where a train's is due, below which it cannot be made up
_HEARD = 0.62  # of a looser train's gaps must be single intervals; one made of leftovers has fewer
_EXPLAINED = 0.85  # of all pulses, before two loose trains are believed: chains can carve one out of anything
_WIDEST_JITTER = 0.38  # of the mean, either way: beyond it, one interval cannot be told from two
_PULSES_A_WIDTH = 300  # a jitter of ±20% needs 60 pulses: fewer can be picked from strays
_REFITS = 3  # rounds in which loose trains compete for pulses; more change little
_NARROW = 0.15  # of the mean gap: a train that strays less from its PRI is believed whatever is left over


def leading(toa: Toas) -> NDArray[np.bool_]:
    """Which of these sorted TOAs are no further carrier of the pulse before."""
    gaps = toa[1:] - toa[:-1]
    apart = np.ones(len(toa), bool)
    close = gaps <= _TOGETHER_NS
    if _TOGETHER_SHARE * len(gaps) <= np.count_nonzero(close) < len(gaps):
        apart[1:] = gaps > min(_TOGETHER_NS, 0.02 * middle(gaps[~close]))
    return apart


def has_shortest_gap(toa: Toas) -> bool:
    """Whether the gaps have a floor, as one train's do. Those between two trains go all the way down to nothing."""
    gaps = np.diff(toa[leading(toa)])
    if len(gaps) < 2 * LEAST_PULSES:
        return True
    few, more = np.partition(gaps, (_FLOOR_RANK, 4 * _FLOOR_RANK))[[_FLOOR_RANK, 4 * _FLOOR_RANK]]
    return bool(few > _FLOOR_RATIO * more > 0 and np.count_nonzero(gaps < 1.5 * more) > len(gaps) / 20)


def share_out(toa: Toas, gaps: list[Gaps], chains: Chains) -> NDArray[np.int32]:
    """Each sorted TOA's chain, or their number if it is a stray."""
    clutter_hz = CLUTTER_SHARE * sum(one.rate for one in gaps)
    chain = chains.follow(toa, clutter_hz).chain
    # Of two pulses close together, two chains may both want the same. The other then fills the hole that is left.
    left = (chain == len(gaps)).nonzero()[0]
    if 0 < len(left) < len(toa):
        fills = np.full((len(gaps) + 1, len(left)), clutter_hz)
        for index, density in enumerate(one.density for one in gaps):
            own = np.concatenate([[toa[0] - MAX_GAP_NS], toa[chain == index], [toa[-1] + MAX_GAP_NS]])
            after = own.searchsorted(toa[left])
            since, until = toa[left] - own[after - 1], own[after] - toa[left]
            fills[index] = density(since) * density(until) / (density(since + until) + clutter_hz)
        chain[left] = fills.argmax(axis=0)
    return chain


def peel(toa: Toas, least: int = 2) -> list[Train]:
    """The transmitters among these sorted TOAs, the plainest first; none unless there are `least`.

    Where one will do, it may be only a part of a transmitter's pulses.
    """
    toa = _most_crowded(toa[leading(toa)])
    sharp, loose, rest = list[Train](), list[Train](), toa
    open_to_loose = np.ones(len(toa), bool)
    for _ in range(2 * MOST_TRAINS):
        if len(rest) < LEAST_PULSES or len(sharp) + len(loose) == MOST_TRAINS:
            break
        own = _plainest(rest, alone=len(rest) == len(toa) and least > 1)
        if (count := np.count_nonzero(own)) < LEAST_PULSES // 2:
            break
        if count >= LEAST_PULSES and (known := pri.estimate(rest[own]) or _rough_pri(rest[own])):
            train = Train(rest[own], known)
            if known.kind != "jitter" and 2e3 * known.within_us < _SHARP * _spacing(toa):
                own = _with_recurrences(rest, own, train)
                sharp.append(train := Train(rest[own], known))
                open_to_loose[toa.searchsorted(train.toa)] = False
            else:
                loose.append(train)
        rest = rest[~own]
    if len(sharp) + len(loose) < least:
        return []
    transmitters = united(sharp + _borne_out(loose, toa[open_to_loose], len(toa)))
    transmitters = [train for train in transmitters if train.is_whole or least == 1]
    return transmitters if len(transmitters) >= least else []


def _with_recurrences(toa: Toas, own: NDArray[np.bool_], train: Train) -> NDArray[np.bool_]:
    """With the pulses a few frames from the train's own, now that its tolerance is known."""
    if not (train.frame and train.pri):
        return own
    others, within = np.flatnonzero(~own), round(train.pri.within_us * 1e3)
    due = toa[others] + np.rint(train.frame * np.array([[-3], [-2], [-1], [1], [2], [3]])).astype(np.int64)
    met = train.toa.searchsorted(due + within, "right") > train.toa.searchsorted(due - within)
    taken = train.toa.searchsorted(toa[others] + 2 * within) > train.toa.searchsorted(toa[others] - 2 * within)
    own = own.copy()
    own[others] = met.any(axis=0) & ~taken
    return own


def _rough_pri(toa: Toas) -> pri.Pri | None:
    """A start for a train that still holds pulses of another with nearly its PRI."""
    low, usual, high = (np.sort(np.diff(toa))[[len(toa) // 4, len(toa) // 2, len(toa) * 3 // 4]] / 1e3).tolist()
    return pri.Pri(usual, "jitter", None, high - low) if high - low < _WIDEST_JITTER * usual else None


def _most_crowded(toa: Toas) -> Toas:
    """As many as can be searched, from where short gaps are commonest."""
    if len(toa) <= lib.NT_TOAS:
        return toa
    gaps, half = np.diff(toa), lib.NT_TOAS // 2
    short = np.cumsum(gaps < middle(gaps[:: 1 + len(gaps) // 256]) / 3)
    crowding: Toas = short[half:] - short[:-half]
    end = max(len(toa) - int(np.argmax(crowding[::-1] >= 0.8 * crowding.max())), lib.NT_TOAS)
    return toa[end - lib.NT_TOAS : end]


def _spacing(toa: Toas) -> float:
    """The mean gap in ns, pauses aside, were the pulses at random times."""
    return max(middle(np.diff(toa)), 1) / 0.7


def _plainest(toa: Toas, alone: bool) -> NDArray[np.bool_]:
    """Which pulses are one train's. `alone` says that there is no call to find it unless there may be another."""
    whole = pri.estimate(toa)
    if whole and whole.kind == "dwell" and whole.levels_us:
        on_level = np.abs(np.diff(toa)[:, None] / 1e3 - whole.levels_us).min(axis=1) <= whole.within_us
        return np.asarray(np.append(on_level, False) | np.append(False, on_level))
    found, member = ffi.new("nt_recurrence *"), np.empty(len(toa), np.uint8)
    lib.nt_find_recurrence(pointer(toa), len(toa), found, pointer(member))
    if found.members:
        return member.view(bool)
    gaps = np.diff(toa)
    if whole and np.count_nonzero(gaps < 300 * whole.us) <= (LEAST_PULSES // 4 if alone else len(toa) // 50):
        return np.ones(len(toa), bool)
    if not found.lag:
        return np.zeros(len(toa), bool)
    if whole and abs(found.lag - whole.us * 1e3) < found.half:
        guess = Train(toa, whole).gaps()
    else:
        guess = one_level(found.lag, min(1.2 * found.half / found.lag, _WIDEST_JITTER), jittered=True)
    return np.asarray(Chains([guess]).follow(toa, max(1e9 / _spacing(toa) - guess.rate, guess.rate / 2)).chain == 0)


def _is_plausible(train: Train) -> bool:
    width = train.pri.within_us / train.pri.us if train.pri else 1
    return width <= _WIDEST_JITTER and train.heard >= _HEARD and len(train.toa) >= _PULSES_A_WIDTH * width


def _borne_out(trains: list[Train], toa: Toas, pulses: int) -> list[Train]:
    """Those of the loose trains that stand up when they compete for these TOAs, out of `pulses` in all."""
    for _ in range(_REFITS):
        if not trains:
            return []
        gaps = [train.gaps() for train in trains]
        chain = share_out(toa, gaps, Chains(gaps))
        refitted = [Train(own, pri.estimate(own)) for own in (toa[chain == index] for index in range(len(gaps)))]
        trains = [train for train in refitted if train.pri and len(train.toa) >= LEAST_PULSES]
        if len(trains) > 1 and (worst := min(trains, key=lambda train: train.heard)).heard < _HEARD:
            trains = [train for train in trains if train is not worst]
        elif len(gaps) == 1:
            break
    trains = [train for train in trains if _is_plausible(train)]
    left_over = len(toa) - sum(len(train.toa) for train in trains)
    if left_over > (1 - _EXPLAINED) * pulses:
        trains = [train for train in trains if train.pri and train.pri.within_us * 1e3 < _NARROW * _spacing(toa)]
    return trains
