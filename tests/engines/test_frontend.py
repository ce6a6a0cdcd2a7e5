from dataclasses import replace

import numpy as np
import pytest

from noctule import native
from noctule.engines.frontend import HYPOTHESES, IQ_SAMPLES, front_end
from noctule.pdw import FEATURES, Pdws

BANDWIDTH_HZ = 1e6
HOPS = np.array([1, 5, 2, 7, 6, 4, 0, 3])
BARKER = np.array([0, 0, 0, 0, 0, 1, 1, 0, 0, 1, 0, 1, 0])
HARMONICS = np.array([87, 66, 50, 38, 29, 22, 17, 13, 10, 8, 6, 5, 4, 3, 2, 1])
EMBEDDING = {name: slice(128 + 16 * i, 144 + 16 * i) for i, name in enumerate(("pd", "amp", "rf", "doa"))}


def pulses(count, seed=0):
    rng = np.random.default_rng(seed)
    rf, pd = rng.uniform(100, 18_000, count), 10 ** rng.uniform(1.7, 6, count)
    return Pdws(np.arange(count), rf, pd, rng.uniform(-130, 20, count), rng.uniform(-400, 400, count))


def reference(pdws, hypothesis):
    """The paper's equations 2 to 9, longhand, in float64."""
    rf, pd, amp, doa = (getattr(pdws, name).astype(float)[:, None] for name in FEATURES)
    n, width = np.arange(128), pd * 1e-9
    t = width * n / 128
    kinds = hypothesis.replace("BPSK", "PSK").split("-")
    phase = 2 * np.pi * rf * 1e6 * t
    if "LFM" in kinds:
        phase += np.pi * BANDWIDTH_HZ / width * t**2
    if "NLFM" in kinds:
        phase += BANDWIDTH_HZ * width / 2 * np.sin(2 * np.pi * t / width)
    if "FSK" in kinds:
        phase += 2 * np.pi * BANDWIDTH_HZ * HOPS[n // 16] / 8 * t
    if "PSK" in kinds:
        phase += np.pi * BARKER[n * 13 // 128]
    iq = 10 ** (amp / 20) * np.exp(1j * phase)
    iq /= np.sqrt(np.mean(abs(iq) ** 2, axis=1, keepdims=True))
    scales = 10_000 ** (np.arange(16) / 16)
    angles = [100 * np.log(pd) / scales, amp / scales, rf / scales, np.radians(doa) * HARMONICS]
    signal = np.hstack([iq, *(np.exp(1j * angle) for angle in angles)])
    return np.stack([signal.real, signal.imag], axis=1)


@pytest.fixture
def restore_variant():
    before = native.variant()
    yield
    native.use_variant(before)


def extreme_pulses():
    values = [np.nan, np.inf, -np.inf, 0, -1, 1e-45, 3e38, -3e38, 1000]
    columns = np.array(np.meshgrid(*[values] * 4), np.float32).reshape(4, -1)
    return Pdws(np.arange(columns.shape[1]), *columns)


@pytest.mark.parametrize("hypothesis", HYPOTHESES)
def test_matches_the_equations(hypothesis):
    pdws = pulses(501)
    found, expected = front_end(pdws, FEATURES, HYPOTHESES[hypothesis]), reference(pdws, hypothesis)
    np.testing.assert_allclose(found[..., IQ_SAMPLES:], expected[..., IQ_SAMPLES:], atol=3e-6)
    np.testing.assert_allclose(found, expected, atol=1e-3 if hypothesis == "NLFM" else 3e-5)


def test_each_pulse_may_have_its_own_hypothesis():
    pdws, codes = pulses(7), np.array([*HYPOTHESES.values()], np.uint8)
    mixed = front_end(pdws, FEATURES, codes)
    for row, code in enumerate(codes):
        assert np.array_equal(mixed[row], front_end(pdws, FEATURES, code)[row])


def test_every_variant_gives_the_same_bits(restore_variant):
    pdws = Pdws.concatenate([pulses(333), extreme_pulses()])
    codes = np.resize(np.array([*HYPOTHESES.values()], np.uint8), len(pdws))
    outputs = set()
    for variant in native.variants():
        native.use_variant(variant)
        outputs.add(front_end(pdws, FEATURES, codes).tobytes())
    assert len(outputs) == 1


@pytest.mark.parametrize("hypothesis", HYPOTHESES.values())
def test_no_value_leaves_the_unit_circle(hypothesis):
    assert abs(front_end(extreme_pulses(), FEATURES, hypothesis)).max() <= 1


@pytest.mark.parametrize("name", FEATURES)
def test_an_unread_feature_has_no_effect(name):
    pdws, others = pulses(50), [other for other in FEATURES if other != name]
    changed = replace(pdws, **{name: getattr(pulses(50, seed=1), name)})
    assert np.array_equal(front_end(pdws, others), front_end(changed, others))
    assert not np.array_equal(front_end(pdws, FEATURES), front_end(changed, FEATURES))


@pytest.mark.parametrize(("name", "value"), [("doa", None), ("doa", [np.nan] * 3), ("amp", [np.nan, np.inf, -np.inf])])
def test_a_missing_value_blanks_only_its_embedding(name, value):
    expected = front_end(pulses(3), FEATURES)
    expected[..., EMBEDDING[name]] = 0
    assert np.array_equal(front_end(replace(pulses(3), **{name: value}), FEATURES), expected)


def test_doa_is_circular():
    same = Pdws([0] * 4, [3000] * 4, [1000] * 4, [-40] * 4, [-10, 350, 710, 360 * 1000 - 10])
    assert np.ptp(front_end(same, FEATURES), axis=0).max() < 1e-6


def test_refuses_a_buffer_that_is_too_small():
    with pytest.raises(ValueError, match="reshape"):
        front_end(pulses(3), FEATURES, out=np.empty((2, 2, 192), np.float32))
