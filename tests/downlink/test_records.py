import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from link_support import edw
from noctule.downlink.records import MAX_RECORD, Status, pack_edw, pack_status, unpack_records
from noctule.edw import Edw, Health

quick = settings(max_examples=300, deadline=None, derandomize=True, database=None)
PRI_TYPES = st.sampled_from(["constant", "stagger", "dwell", "jitter"])
ANY = st.floats()


def back(word):
    (decoded,) = unpack_records(pack_edw(word, None), has_status=False)
    return decoded


@st.composite
def edws_in_range(draw):
    low, rf, high = sorted(draw(st.floats(0.1, 100_000)) for _ in range(3))
    pri = draw(st.none() | st.floats(0.1, 10e6))
    return Edw(
        *draw(st.tuples(st.integers(0, 2_000_000), st.booleans())),
        draw(st.integers(0, 49 * 86_400_000)) / 1000,
        draw(st.integers(0, 49 * 86_400 * 10**6)),
        *(rf, low, high),
        draw(st.floats(1, 10e9)),
        *draw(st.tuples(st.none() | st.floats(-250, 100), st.none() | st.floats(0, 360))),
        *(pri, pri and draw(PRI_TYPES)),
        *draw(st.tuples(st.floats(0, 1), st.booleans())),
    )


@quick
@given(edws_in_range())
def test_every_field_keeps_its_precision(word):
    decoded = back(word)
    for name in ("emitter", "known", "t", "pulses", "pri_type", "silent"):
        assert getattr(decoded, name) == getattr(word, name)
    for name, error in (("rf_mhz", 0.05), ("rf_min_mhz", 0.05), ("rf_max_mhz", 0.05), ("amp_db", 0.25)):
        assert getattr(decoded, name) == pytest.approx(getattr(word, name), abs=error * 1.0001)
    assert decoded.confidence == pytest.approx(word.confidence, abs=0.00501)
    assert decoded.pd_ns == pytest.approx(word.pd_ns, rel=0.0035)
    assert decoded.pri_us == (word.pri_us and pytest.approx(word.pri_us, rel=0.0002))
    if word.doa_deg is None:
        assert decoded.doa_deg is None
    else:
        assert abs((decoded.doa_deg - word.doa_deg + 180) % 360 - 180) <= 0.2501
        assert 0 <= decoded.doa_deg < 360


@quick
@given(st.builds(Edw, st.integers(), st.booleans(), ANY, st.integers(), *[ANY] * 7, PRI_TYPES, ANY))
def test_any_edw_packs_small_and_unpacks_finite(word):
    assert len(pack_edw(word, None)) <= MAX_RECORD
    decoded = back(word)
    assert all(math.isfinite(value) for value in decoded if isinstance(value, float))
    assert decoded.rf_min_mhz <= decoded.rf_mhz <= decoded.rf_max_mhz


def test_values_out_of_range_saturate():
    word = back(edw(1, 1e9, pulses=10**30, rf_mhz=1e9, pd_ns=math.inf, amp_db=-1e9, confidence=7, doa_deg=-90))
    assert (word.pulses, word.rf_mhz, word.amp_db, word.confidence, word.doa_deg) == (2**42 - 1, 104857.5, -300, 1, 270)
    assert word.pd_ns > 10e9


def test_values_that_are_not_numbers_are_null():
    word = back(edw(1, 1, amp_db=math.nan, doa_deg=math.nan, pri_us=math.nan))
    assert (word.amp_db, word.doa_deg, word.pri_us, word.pri_type) == (None, None, None, None)


@quick
@given(st.builds(Health, st.integers(0, 10**8), *[st.integers(0, 2**42 - 1)] * 3, *[st.booleans()] * 3), st.booleans())
def test_health_comes_back_whole(health, ended):
    packed = pack_status(Status(12.5, health, 2400, ended))
    assert len(packed) <= MAX_RECORD
    assert list(unpack_records(packed, has_status=True)) == [Status(12.5, health, 2400, ended)]


def test_a_record_may_leave_out_the_time_but_not_the_first_in_a_frame():
    first, second = pack_edw(edw(1, 5), None), pack_edw(edw(2, 5), 5)
    assert len(second) == len(first) - 4
    assert list(unpack_records(first + second, has_status=False)) == [edw(1, 5), edw(2, 5)]
    for body in (second, first[:-1], first[:14] + b"\xff" * 9):
        with pytest.raises(ValueError):
            list(unpack_records(body, has_status=False))
