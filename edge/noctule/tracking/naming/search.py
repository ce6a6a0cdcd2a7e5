"""Finds the trains of trained labels among interleaved pulses."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noctule.bundle.gaps import Floats, Gaps, Toas
from noctule.pdw import Pdws
from noctule.tracking.chains import Chains
from noctule.tracking.naming import tuning
from noctule.tracking.naming.library import Indices, Library, likelihoods
from noctule.tracking.naming.opinions import Judge, Opinion
from noctule.tracking.naming.rhythm import Rhythm
from noctule.tracking.tracks import NO_LABEL

_CLUTTER = 0.3  # of the pulses, supposed while it is not known how many belong to trains


class Train(NamedTuple):
    opinion: Opinion
    pdws: Pdws


class Found(NamedTuple):
    trains: list[Train]  # the busiest first
    rest: Pdws
    step_ns: int


def find_trains(pdws: Pdws, library: Library, judge: Judge) -> Found:
    """A sharp train shows among many others. Once it is taken out, a jittered one shows among the rest."""
    trains: list[Train] = []
    whole = Rhythm(pdws)
    step_ns, whole_toa = whole.step_ns, pdws.toa
    for _ in range(tuning.PEELINGS if whole.has_clock else 0):
        left = np.ones(len(pdws), bool)
        for rows in _proven(pdws, library, step_ns):
            if _is_part_of_faster(whole_toa, pdws.toa[rows]):
                continue
            own = pdws[rows]
            opinion = judge.weigh(own, step_ns=step_ns)
            if opinion.label != NO_LABEL and opinion.fit and opinion.fit.holds:
                _add(trains, Train(opinion, own), library, step_ns)
                left[rows] = False
        if left.all():
            break
        pdws = pdws[left]
    return Found(sorted(trains, key=lambda train: -len(train.pdws)), pdws, step_ns)


def _proven(pdws: Pdws, library: Library, step_ns: int) -> list[Indices]:
    """The rows of each chain that is far likelier than pulses at random times."""
    if len(pdws) < tuning.LEAST_PULSES:
        return []
    gated = library.gated(pdws)
    pulses = gated.shares * len(pdws) * library.timed[gated.labels]
    tried = np.argsort(-pulses, kind="stable")[: tuning.MOST_CHAINS]
    tried = tried[pulses[tried] >= tuning.LEAST_PULSES]
    if not len(tried):
        return []
    library.charge(tuning.SEARCH_WORK + tuning.CHAIN_WORK * len(tried) + tuning.PULSE_WORK * len(pdws))
    densities = [library.gaps(label, step_ns) for label in gated.labels[tried].tolist()]
    rate, mass = Rhythm(pdws, step_ns).rate, gated.mass[:, tried]
    chain = Chains(densities).follow(pdws.toa, _CLUTTER * rate, likelihoods(mass) * (mass > 0), gated.row).chain
    return _standing_out(pdws.toa, chain, densities, rate)


def _standing_out(toa: Toas, chain: NDArray[np.int32], densities: list[Gaps], rate: float) -> list[Indices]:
    sizes, total = np.bincount(chain, minlength=len(densities) + 1), len(toa)
    found = np.flatnonzero(sizes[:-1] >= tuning.LEAST_PULSES)
    rows, sizes = [np.flatnonzero(chain == index) for index in found], sizes[found]
    # Against the rate of all the pulses. A gap that does not fit costs as much as starting at any other pulse would.
    odds = [densities[index].density(np.diff(toa[own])) / rate for index, own in zip(found, rows, strict=True)]
    nats = np.array([np.log(each + 1 / total).sum() for each in odds]) - np.log(total)
    proven = nats + _thinning_nats(sizes, total) > tuning.PROOF_NATS
    together = (
        nats.sum() + _thinning_nats(sizes.sum(), total) + tuning.OTHER_PATHS_NATS * sizes.sum() * (len(found) > 1)
    )
    if not proven.any() and together > tuning.PROOF_NATS * len(found):
        # Several jittered trains, which only together account for the pulses. Each is held against its own rate.
        proven = nats + sizes * (1 + np.log(total / (sizes + total - sizes.sum()))) > tuning.PROOF_NATS
    return [own for own, is_proven in zip(rows, proven, strict=True) if is_proven]


def _is_part_of_faster(toa: Toas, own: Toas) -> bool:
    """Whether these are only every second or third pulse of a steady train."""
    since, gap = own[1:] - toa[toa.searchsorted(own[1:]) - 1], np.sort(np.diff(own))[len(own) // 4]
    times = np.rint(gap / max(np.sort(since)[len(since) // 3], 1))
    return bool(times >= 2 and (np.abs(since * times - gap) <= tuning.PRI_DRIFT * gap).mean() > 0.5)


def _thinning_nats(taken: Indices, total: int) -> Floats:
    """What it gains that the clutter is thinner by these pulses."""
    rest = total - taken
    return np.asarray(taken + rest * np.log(np.maximum(rest, 1) / total))


def _add(trains: list[Train], new: Train, library: Library, step_ns: int) -> None:
    """Two chains with the same timing may each have taken a part of one train."""
    gaps = Rhythm(new.pdws).gaps
    for index, old in enumerate(trains):
        template = library.template(old.opinion.label, step_ns)
        if template and template.gaps.fits(gaps).mean() >= 1 - tuning.STRAY_MISFITS:
            both = Pdws.concatenate([old.pdws, new.pdws])
            both = both[np.argsort(both.toa, kind="stable")]
            misfits = (fit := Rhythm(both, step_ns).fit(template)).misfits * fit.gaps
            if misfits <= tuning.STRAY_MISFITS * 2 * min(len(old.pdws), len(new.pdws)):
                trains[index] = Train(max(old, new, key=lambda train: len(train.pdws)).opinion, both)
                return
    trains.append(new)
