import numpy as np
import pytest

from noctule.bundle.gaps import Gaps
from noctule.tracking.chains import Chains

PATTERNS = {
    "constant": lambda rng, count: np.full(count, 100_020.0),
    "near it": lambda rng, count: np.full(count, 100_430.0),
    "stagger": lambda rng, count: np.resize([85_000.0, 100_000, 115_100], count),
    "dwell": lambda rng, count: np.resize(np.repeat([90_000.0, 110_200], 24), count),
    "jitter": lambda rng, count: rng.uniform(85_000, 115_000, count),
}


def train(kind, rng, loss=0.1, count=3000):
    toa = rng.uniform(0, 1e5) + PATTERNS[kind](rng, count).cumsum() + rng.normal(0, 10, count)
    return toa[rng.random(count) >= loss].astype(np.int64)


def interleaved(trains):
    toa, truth = np.concatenate(trains), np.repeat(np.arange(len(trains)), list(map(len, trains)))
    order = np.argsort(toa, kind="stable")
    return toa[order], truth[order]


def learned(kinds, rng):
    return Chains([Gaps.of_trains([train(kind, rng, loss=0)]) for kind in kinds])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("batches", [1, 40])
def test_trains_of_every_pattern_are_told_apart_by_timing_alone(seed, batches):
    rng = np.random.default_rng(seed)
    toa, truth = interleaved([train(kind, rng) for kind in PATTERNS])
    chains = learned(PATTERNS, rng)
    found = np.concatenate([chains.follow(part, 10).chain for part in np.array_split(toa, batches)])
    assert (found == truth).mean() > 0.99


def test_noise_is_clutter_and_an_absent_train_gets_next_to_nothing():
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 300_000_000, 1500)
    toa, truth = interleaved([train("constant", rng), train("stagger", rng), noise[:0], noise])
    found = learned(["constant", "stagger", "near it"], rng).follow(toa + 1_800_000_000 * 10**9, 5000)
    assert (found.chain == truth).mean() > 0.99
    assert not found.density[found.chain == 3].any()


def test_trains_that_lose_nine_pulses_in_ten_are_followed():
    rng = np.random.default_rng(0)
    toa, truth = interleaved([train(kind, rng, 0.9, 20_000) for kind in ("constant", "near it")])
    chains = Chains([Gaps.of_levels([pri], 40) for pri in (100_020, 100_430)])
    assert (chains.follow(toa, 10).chain == truth).mean() > 0.97


def test_without_timing_each_pulse_goes_by_its_likelihood_and_the_rates():
    rng = np.random.default_rng(0)
    likelihood, rates = rng.random((500, 3)), [10.0, 20.0, 30.0]
    found = Chains(rates).follow(np.arange(500), 12, likelihood)
    assert (found.chain == np.column_stack([likelihood * rates, np.full(500, 12)]).argmax(axis=1)).all()


@pytest.mark.parametrize("seed", range(10))
def test_any_toas_and_likelihoods_give_every_pulse_an_owner(seed):
    rng = np.random.default_rng(seed)
    chains = learned(list(PATTERNS)[: seed % 6], rng)
    for limit in (1, 10**6, 2**63 - 1):
        toa = rng.integers(-limit, limit, rng.choice([0, 1, 9000]))
        table = rng.choice([0, 1e-30, 1, 1e20], (7, len(chains)))
        found = chains.follow(toa, rng.choice([0, 1e3]), table, rng.integers(0, 7, len(toa)))
        assert ((found.chain >= 0) & (found.chain <= len(chains))).all()


def test_a_row_that_is_not_there_is_refused():
    with pytest.raises(ValueError, match="row"):
        Chains([1.0]).follow(np.arange(2), 1, [[1.0]], [0, -1])


def test_sharp_trains_are_still_told_apart_with_few_ends():
    rng, kinds = np.random.default_rng(0), ("constant", "stagger", "dwell", "jitter")
    chains, (toa, truth) = learned(kinds, rng), interleaved([train(kind, rng) for kind in kinds])
    chains.follow(toa[:500], 100)
    chains.ease(1e7)
    found = chains.follow(toa[500:], 100).chain
    assert max(chain.ends for chain in chains._chains) <= 3
    assert np.mean(found == truth[500:]) > 0.95
