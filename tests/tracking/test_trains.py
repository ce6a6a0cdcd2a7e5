import numpy as np
import pytest

from noctule.tracking.budget import Ration
from noctule.tracking.parameters import Parameters
from noctule.tracking.tracks import SLOTS, Life, Tracks
from noctule.tracking.trains import Trains
from pulse_trains import KINDS, as_pdws, flashing, heard, intervals, sent, settled
from support import SAMPLES

TWO_TRAINS = SAMPLES / "cases/two-trains.csv"
SEEDS = range(500, 505)


def train(kind, rng, mean=None, seconds=3, start=0, **faults):
    mean = mean or 10 ** rng.uniform(5.5, 6.3)
    dither = mean * (1 + rng.uniform(0.01, 0.05) * rng.uniform(-1, 1, 20_000))
    times = sent(
        dither if kind == "dither" else intervals(kind, mean, rng), int(seconds * 1e9 / mean), rng, start * 1e9
    )
    return heard(times[times < (start + seconds) * 1e9], rng, **{"loss": 0.1, "noise": 30, **faults})


def pris(found):
    return sorted(found.parameters.pri_of(slot).us for slot in range(found.tracks.used))


@pytest.mark.parametrize(
    ("kinds", "right"),
    [
        (["constant"] * 2, 0.99),
        (["stagger"] * 3, 0.99),
        (["constant", "stagger"] * 3, 0.97),
        (["constant", "jitter"], 0.98),
        (["constant", "dwell"], 0.98),
        (["dither"] * 2, 0.9),
        (["constant", "stagger", "dither", "constant"], 0.9),
    ],
)
def test_trains_that_run_through_each_other_are_apart_from_the_first_batch(kinds, right):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        found = settled([train(kind, rng) for kind in kinds])
        assert found.tracks.used == len(kinds) and found.right() > right
        assert (found.tracks.host[: len(kinds)] == 0).all()


@pytest.mark.parametrize("means_us", [(410, 1270), (700, 1000), (1000, 1010), (20, 33.3), (20_000, 47_000)])
@pytest.mark.parametrize("tick", [1, 1000])
def test_each_train_gets_its_own_pri(means_us, tick):
    rng, seconds = np.random.default_rng(500), max(means_us[0] / 2000, 0.3) + 2 * (means_us[0] > 100)
    found = settled([train("constant", rng, us * 1e3, seconds, tick=tick) for us in means_us])
    assert pris(found) == pytest.approx(means_us, rel=1e-3)


@pytest.mark.skipif(not TWO_TRAINS.exists(), reason="the samples are not here")
def test_the_two_trains_sample():
    toa = np.loadtxt(TWO_TRAINS, np.int64, delimiter=",", skiprows=1, usecols=0)
    assert pris(settled([toa])) == pytest.approx([410, 1270], rel=1e-4)


def test_carriers_of_one_pulse_stay_together():
    rng = np.random.default_rng(500)
    found = settled([np.sort(heard(np.repeat(train("constant", rng), 3), rng, noise=20)), train("stagger", rng)])
    assert found.tracks.used == 2 and found.right() > 0.98


def test_a_train_that_starts_later_is_the_guest():
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        found = settled([train("stagger", rng, seconds=6), train("constant", rng, start=3.3, seconds=2.7)])
        assert found.right() > 0.99 and np.mean(found.slot[found.truth == 0] == 0) > 0.99


def test_a_member_keeps_its_track_through_a_change_of_mode_and_a_third_train_gets_its_own():
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        changing = np.append(train("constant", rng, seconds=2.4), train("stagger", rng, start=2.41, seconds=5.5))
        found = settled([changing, train("constant", rng, seconds=8), train("constant", rng, start=5.2, seconds=2.8)])
        assert found.tracks.used == 3 and found.right() > 0.95


def test_a_beam_that_flashes_through_a_steady_train():
    rng = np.random.default_rng(500)
    beam = flashing(train("constant", rng, 8.3e5, 12, loss=0.03), 2.3, 40, 8.3e5, rng)
    found = settled([train("stagger", rng, 1.1e6, 12), beam])
    assert found.tracks.used == 2 and found.right() > 0.95


def test_beams_that_flash_in_turn_with_different_periods():
    rng = np.random.default_rng(500)
    beams = [(8.3e5, 2.13), (1.21e6, 2.87)]
    found = settled([flashing(train("constant", rng, ns, 45, loss=0.03), s, 25, ns, rng) for ns, s in beams])
    assert found.tracks.used == 2 and found.right(from_s=30) > 0.95


def test_one_beam_that_changes_pri_every_turn_is_one():
    rng = np.random.default_rng(500)
    turns = [sent(np.array([(8.3e5, 1.21e6)[turn % 2]]), 25, rng, turn * 2.13e9) for turn in range(40)]
    assert settled([heard(np.concatenate(turns), rng, noise=30)]).tracks.used == 1


PATTERNS = {
    **{kind: lambda rng, kind=kind: intervals(kind, 1e6, rng) for kind in KINDS},
    "uneven stagger": lambda rng: 10 ** rng.uniform(4.5, 6.3, rng.integers(2, 40)),
    "round stagger": lambda rng: 1e5 * rng.integers(1, 12, rng.integers(2, 9)),
    "bursts": lambda rng: np.concatenate(
        [[10 ** rng.uniform(4.7, 6)] * rng.integers(2, 20) + [10 ** rng.uniform(6, 7)] for _ in range(3)]
    ),
    "slide": lambda rng: np.linspace(rng.uniform(1e5, 7e5), 1.3e6, rng.integers(8, 100)),
    "pairs": lambda rng: np.column_stack([np.full(3000, 3e4), rng.uniform(0.8e6, 1.2e6, 3000)]).ravel(),
    "levels at random": lambda rng: rng.choice(10 ** rng.uniform(5, 6.3, 4), 3000),
    "noise": lambda rng: rng.exponential(1e6, 3000),
    "clumps": lambda rng: rng.lognormal(13, rng.uniform(0.3, 2), 3000),
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_one_transmitter_is_never_several(pattern):
    for seed in range(500, 515):
        rng = np.random.default_rng(seed)
        toa = heard(sent(PATTERNS[pattern](rng), 3000, rng), rng, rng.uniform(0, 0.4), rng.uniform(0, 0.2), 30)
        assert settled([toa]).tracks.used == 1


def test_a_skipped_track_is_left_alone():
    rng = np.random.default_rng(500)
    assert settled([train("constant", rng), train("constant", rng)], skip=lambda slot: True).tracks.used == 1


@pytest.mark.parametrize(
    ("change", "owners"),
    [
        (lambda tracks, other: tracks.free(2), 2),
        (lambda tracks, other: tracks.merge(0, 2), 2),
        (lambda tracks, other: tracks.merge(2, 3), 2),
        (lambda tracks, other: tracks.merge(2, 0), 2),
        (lambda tracks, other: tracks.merge(other, 0), 3),
        (lambda tracks, other: tracks.merge(other, 2), 2),
        (lambda tracks, other: (tracks.merge(0, 2), tracks.free(3)), 1),
    ],
)
def test_pulses_go_only_to_living_tracks_after_a_merge_or_a_free(change, owners):
    rng, tracks, parameters = np.random.default_rng(500), Tracks(), Parameters(SLOTS)
    trains, _, other = (
        Trains(tracks, parameters, Ration()),
        tracks.open(0, Life.CONFIRMED),
        tracks.open(0, Life.CONFIRMED),
    )
    toa = np.sort(np.concatenate([train("constant", rng, seconds=2) for _ in range(3)]))
    first, second = as_pdws(toa[toa < 1e9]), as_pdws(toa[toa >= 1e9])
    trains.settle(first, np.zeros(len(first), np.uint16), 1, lambda slot: False)
    assert tracks.used == 4
    change(tracks, other)
    host = 0 if tracks.life[0] else tracks.host[3]
    owner = np.full(len(second), host, np.uint16)
    trains.settle(second, owner, 2, lambda slot: False)
    assert len(np.unique(owner)) >= owners and tracks.life[owner].all() and (tracks.host[owner] == host).all()
