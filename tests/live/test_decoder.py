import binascii
import struct
import zlib
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noctule import read_pdws
from noctule.live.decoder import QUEUE_PULSES, Decoder
from noctule.pdw import Pdws
from streams import PROFILES, feed_datagrams, packets, profile_of, pulses
from support import GOLDEN

every_profile = pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
quick = settings(max_examples=30, derandomize=True, deadline=None)
seeds = st.integers(0, 2**32)
NAN = float("nan")


def frame(sequence, toa, records, *, version=1, has_doa=1, stream=0):
    """Our format, written from docs/stream-format.md without the encoder."""
    body = struct.pack("<3sBBBHQq", b"\xa5NP", version, len(records), has_doa, stream, sequence, toa)
    body += b"".join(struct.pack("<i4f", *record) for record in records)
    return body + struct.pack("<I", zlib.crc32(body))


def decode(data, profile="noctule"):
    decoder = Decoder(profile)
    return decoder.feed(data if isinstance(data, bytes) else b"".join(data), last=True), decoder.counts


def test_golden_stream_decodes_and_is_what_the_encoder_writes():
    golden = (GOLDEN / "stream-v1.bin").read_bytes()
    epoch = 1_700_000_000_000_000_001
    first = [(0, 9400.25, 1000.5, -42.5, 359.75), (1001, 2800, 50, NAN, 0), (990, 18000, 1e6, 3, NAN)]
    assert golden == frame(0, epoch, first) + frame(3, epoch + 3 * 10**9, [(0, 100, 75, -90, -170)])
    pdws, counts = decode(golden)
    assert (pdws.toa - epoch).tolist() == [0, 1001, 990, 3 * 10**9]
    np.testing.assert_array_equal(np.c_[pdws.rf, pdws.pd, pdws.amp, pdws.doa][:3], np.array(first)[:, 1:])
    assert (counts.frames, counts.lost, counts.skipped_bytes) == (2, 0, 0)
    assert b"".join(packets(pdws)) == golden


def test_our_format_is_exact_and_fits_the_mtu():
    sent = pulses(1000, start_ns=-(2**62))
    datagrams = packets(sent)
    assert max(map(len, datagrams)) + 48 <= 1500
    got, _ = decode(datagrams)
    for name in ("toa", "rf", "pd", "amp", "doa"):
        np.testing.assert_array_equal(getattr(got, name), getattr(sent, name))
    assert decode(packets(replace(sent, doa=None)))[0].doa is None


def test_newer_version_is_refused_and_counted():
    pdws, counts = decode(frame(0, 0, [(0, 1000, 100, 0, 0)], version=2))
    assert (len(pdws), counts.other_versions, counts.skipped_bytes) == (0, 1, 48)


def test_malformed_pulses_are_rejected_and_counted():
    bad = [(0, value, 100, 0, 0) for value in (0, -1, NAN, np.inf)] + [(0, 1000, value, 0, 0) for value in (0, NAN)]
    pdws, counts = decode(frame(0, 0, [*bad, (7, 1000, 100, np.inf, -np.inf)]))
    assert pdws.toa.tolist() == [7] and np.isnan([pdws.amp, pdws.doa]).all()
    assert (counts.received, counts.delivered, counts.rejected) == (7, 1, 6)


def test_published_ppdw_record():
    record = bytes.fromhex("60b6837b0492c414 0a212e00 bc020078 f9023a00 0000b07e ff0f4000 00000010")
    pdws, _ = decode(record, "ppdw")
    assert (pdws.toa[0], pdws.rf[0], pdws.pd[0], pdws.doa) == (1496481524143601248, np.float32(3023.114), 700, None)
    assert pdws.amp[0] == np.float32(76.1)


def test_ppdw_stream_and_file_read_alike(tmp_path):
    data = b"".join(packets(replace(pulses(500), amp=np.arange(500)), "ppdw"))
    (tmp_path / "same.ppdw").write_bytes(data)
    live, stored = decode(data, "ppdw")[0], read_pdws(tmp_path / "same.ppdw")
    for name in ("toa", "rf", "pd", "amp"):
        np.testing.assert_array_equal(getattr(live, name), getattr(stored, name))


def test_worked_example_of_the_manual():
    good = bytes.fromhex("00000050 0e57e0 000501 feac 0384")
    invalid, no_doa = good[:9] + b"\0" + good[10:], good[:12] + b"\x0f\xff"
    body = b"\x03\0\0\0" + good + invalid + no_doa
    pdws, counts = decode(b"\xeb\x90" + body + binascii.crc_hqx(body, 0xFFFF).to_bytes(2, "big"), "example")
    assert (pdws.toa[0], pdws.rf[0], pdws.pd[0], pdws.amp[0], pdws.doa[0]) == (1000, 9400, 1000, -42.5, 90)
    assert np.isnan(pdws.doa[1]) and counts.rejected == 1


def test_toa_as_floating_seconds():
    record = """[record]
    bytes = 12
    toa = { offset = 0, size = 8, type = "float", tick_ns = 1e9 }
    rf = { offset = 8, size = 2 }
    pd = { offset = 10, size = 2 }"""
    profile = profile_of('sync = "aa 55"\nheader_bytes = 2', record)
    data = [struct.pack("<2sdHH", b"\xaa\x55", toa, 3000, 100) for toa in (1.5, NAN, 1e300, 1.500000001)]
    pdws, counts = decode(data, profile)
    assert (pdws.toa.tolist(), counts.rejected) == ([1_500_000_000, 1_500_000_001], 2)
    assert packets(pdws, profile) == [data[0] + data[3]]


@every_profile
@quick
@given(seed=seeds, as_datagrams=st.booleans())
def test_round_trip_however_the_bytes_are_split(profile, seed, as_datagrams):
    sent = pulses(200, seed=seed)
    data = b"".join(packets(sent, profile))
    cuts = [0, *sorted(np.random.default_rng(seed).integers(0, len(data), 60)), len(data)]
    pieces = [data[start:end] for start, end in pairwise(cuts)]
    decoder = Decoder(profile)
    got = feed_datagrams(decoder, pieces) if as_datagrams else Pdws.concatenate([*map(decoder.feed, pieces)])
    np.testing.assert_array_equal(got.toa, sent.toa)
    np.testing.assert_allclose(got.rf, sent.rf, atol=0.006)
    np.testing.assert_allclose(got.pd, sent.pd, atol=6.3)
    if profile.record.doa:
        np.testing.assert_allclose(np.c_[got.amp, got.doa], np.c_[sent.amp, sent.doa], atol=0.26)
    assert (decoder.counts.skipped_bytes, decoder.counts.lost) == (0, 0)


@every_profile
@quick
@given(seed=seeds, zeros=st.booleans())
def test_garbage_before_between_and_after_costs_no_pulse(profile, seed, zeros):
    rng = np.random.default_rng(seed)
    sent = pulses(400, seed=seed, start_ns=10**12 * (profile.record.toa.width == 64))
    parts = packets(sent, profile, packet_bytes=400)
    sizes = rng.integers(1, 300, len(parts) + 1) | 1  # garbage of just one bare record's size passes for a wild TOA
    garbage = [bytes(size) if zeros else rng.bytes(size) for size in sizes]
    got, counts = decode([piece for pair in zip(garbage, [*parts, b""], strict=True) for piece in pair], profile)
    np.testing.assert_array_equal(got.toa, sent.toa)
    assert counts.skipped_bytes + counts.rejected * profile.frame_bytes(1) == sum(map(len, garbage))


@every_profile
@pytest.mark.parametrize("as_datagrams", [False, True])
def test_a_frame_cut_short_costs_only_itself(profile, as_datagrams):
    sent = pulses(10 * profile.records, start_ns=10**12 * (profile.record.toa.width == 64))
    parts = packets(sent, profile, one_frame=True)
    whole, _ = decode(parts[:5] + parts[6:], profile)
    for size in range(1, len(parts[5]) - 1):
        damaged = [*parts[:5], parts[5][:size], *parts[6:]]
        got = feed_datagrams(Decoder(profile), damaged) if as_datagrams else decode(damaged, profile)[0]
        assert (got.toa.tolist(), got.amp.tolist()) == (whole.toa.tolist(), whole.amp.tolist()), size


@pytest.mark.parametrize("start_ns", [0, 1_496_481_524_000_000_000])
def test_bare_records_are_found_from_any_starting_byte(start_ns):
    """One steady emitter is the hard case: its records also look like pulses when read a byte early or late."""
    for seed in range(100):
        sent = pulses(12, seed=seed, start_ns=start_ns)
        steady = Pdws(sent.toa, *(np.full(12, value) for value in (sent.rf[0], sent.pd[0] / 10, -sent.amp[0])))
        data = b"".join(packets(steady if seed % 4 else sent, "ppdw"))
        for skip in range(1, 32):
            decoder = Decoder("ppdw")
            decoder.cut()
            assert decoder.feed(data[skip:]).toa.tolist() == sent.toa[1:].tolist(), (seed, skip)


@pytest.mark.parametrize("start_ns", [0, 10**12, 1_496_481_524_000_000_000])
def test_one_byte_too_many_or_too_few_never_shifts_bare_records(start_ns):
    for seed in range(200):
        sent = pulses(20, seed=seed, start_ns=start_ns)
        steady = Pdws(sent.toa, *(np.full(20, value) for value in (sent.rf[0], sent.pd[0] / 10, -sent.amp[0])))
        data = b"".join(packets(steady, "ppdw"))
        assert decode([data[:320], b"\x10", data[320:]], "ppdw")[0].toa.tolist() == sent.toa.tolist(), seed
        after_loss = decode([data[:320], data[321:]], "ppdw")[0].toa  # the lost byte is the lowest of a TOA
        assert set(sent.toa >> 8) >= set(after_loss >> 8) >= set(np.delete(sent.toa, [9, 10]) >> 8), seed


def test_sparse_bare_records_with_a_narrow_toa_all_pass():
    record = (
        "[record]\nbytes = 8\ntoa = {offset=0, size=4, tick_ns=1}\nrf = {offset=4, size=2}\npd = {offset=6, size=2}"
    )
    sent = replace(pulses(2000, gap_ns=10**9), pd=np.full(2000, 700))
    profile = profile_of("", record)
    assert decode(packets(sent, profile), profile)[0].toa.tolist() == sent.toa.tolist()


def test_any_flipped_bit_loses_its_frame_and_no_other():
    sent = pulses(24)
    before, hit, after = packets(sent, packet_bytes=188)
    for bit in range(8 * len(hit)):
        damaged = bytearray(hit)
        damaged[bit // 8] ^= 1 << bit % 8
        got, counts = decode([before, damaged, after])
        assert got.toa.tolist() == [*sent.toa[:8], *sent.toa[16:]]
        assert (counts.lost, counts.skipped_bytes) == (8, len(hit))


def through(profile, toa):
    return decode(packets(replace(pulses(len(toa)), toa=toa), PROFILES[profile]), PROFILES[profile])[0].toa


@pytest.mark.parametrize(("profile", "range_ns"), [("example", 2**32 * 25 // 2), ("sync only", 2**48 * 25 // 6)])
def test_toa_counter_unwraps_through_disorder_and_any_wild_toa(profile, range_ns):
    toa = range_ns // 50 * 50 + (np.arange(100) - 50) * 1000
    toa[[49, 50, 51]] = toa[[51, 49, 50]]
    assert through(profile, toa).tolist() == toa.tolist()
    for row in (20, 48, 52):
        for share in (0.001, 0.02, 0.25, 0.49999999, 0.5, 0.75, 0.99):
            wild = toa.copy()
            wild[row] += round(range_ns * share)
            assert np.delete(through(profile, wild), row).tolist() == np.delete(toa, row).tolist()


def test_sparse_pulses_unwrap_for_hours():
    toa = np.arange(1000) * 20 * 10**9  # the counter's range is 54 s
    assert through("example", toa).tolist() == toa.tolist()


@pytest.mark.parametrize("profile", ["noctule", "ppdw", "sync only"])
def test_clock_reset_and_wild_toa_leave_later_pulses_true(profile):
    toa = np.r_[3600 * 10**9 + np.arange(50) * 1000, np.arange(50) * 1000]
    toa[20] = 10**15
    assert np.delete(through(profile, toa), 20).tolist() == np.delete(toa, 20).tolist()


@quick
@given(seed=seeds, name=st.sampled_from(["noctule", "example", "sync only", "length"]))
def test_any_mix_of_loss_duplicates_and_reordering_is_counted_exactly(seed, name):
    rng, profile = np.random.default_rng(seed), PROFILES[name]
    sent = pulses(600, seed=seed)
    parts = packets(sent, profile, packet_bytes=100, one_frame=True, sequence=2**64 - 300)
    inner = rng.choice(np.arange(1, len(parts) - 1), len(parts))
    order = [0, *inner[np.argsort(inner + rng.uniform(0, 20, len(inner)))], len(parts) - 1]
    got, counts = decode([parts[index] for index in order], profile)
    unique = decode([parts[index] for index in sorted(set(order))], profile)[0]
    assert sorted(got.toa) == unique.toa.tolist()
    assert (counts.lost, counts.restarts) == (len(sent) - len(got), 0)
    assert counts.duplicates and counts.reordered


@pytest.mark.parametrize("name", ["noctule", "example", "sync only"])
@pytest.mark.parametrize(("before", "after"), [(0, 0), (30_000, 0), (60_000, 5), (2**24 - 40_000, 0)])
def test_restart_loses_nothing_and_repeats_nothing(name, before, after):
    first = packets(pulses(500, seed=1), PROFILES[name], sequence=before)
    second = packets(pulses(500, seed=2), PROFILES[name], sequence=after)
    _, counts = decode(first + second, PROFILES[name])
    assert (counts.delivered, counts.lost, counts.duplicates, counts.restarts) == (1000, 0, 0, 1)


def test_restart_is_told_from_an_outage():
    first = packets(pulses(100), stream=1)
    outage = decode(first + packets(pulses(100), stream=1, sequence=5_000_100))[1]
    assert (outage.lost, outage.restarts) == (5_000_000, 0)
    for restart in ({"stream": 2, "sequence": 0}, {"stream": 2, "sequence": 900}, {"stream": 1, "sequence": 2**40}):
        counts = decode(first + packets(pulses(100), **restart))[1]
        assert (counts.delivered, counts.lost, counts.restarts) == (200, 0, 1)


def test_one_damaged_sequence_number_is_no_loss():
    parts = packets(pulses(300), PROFILES["sync only"], one_frame=True, sequence=2000)
    for bit in range(8):
        damaged = bytearray(parts[100])
        damaged[5] ^= 1 << bit
        _, counts = decode([*parts[:100], damaged, *parts[101:]], PROFILES["sync only"])
        assert (counts.delivered, counts.lost, counts.restarts, counts.reordered) == (300, 0, 0, 0)


def test_repeated_datagram_without_a_sequence_is_a_duplicate_unless_after_a_silence():
    decoder, parts = Decoder("ppdw"), packets(pulses(90), "ppdw")
    assert len(feed_datagrams(decoder, parts + parts)) == 90
    assert len(feed_datagrams(decoder, parts, now=1.0)) == 90
    assert decoder.counts.duplicates == 90


def test_socket_overflow_is_dropped_and_not_also_lost():
    decoder, parts = Decoder(), packets(pulses(710))
    feed_datagrams(decoder, parts[:2])
    feed_datagrams(decoder, [b""], overflows=3)
    assert (decoder.counts.dropped, decoder.counts.lost) == (3 * 71, 0)
    feed_datagrams(decoder, parts[6:], overflows=3)
    counts = decoder.counts
    assert (counts.dropped, counts.lost, counts.socket_drops, counts.received) == (3 * 71, 71, 3, 9 * 71)


def test_full_queue_sheds_its_oldest_and_feed_never_does():
    sent = pulses(QUEUE_PULSES + 100_000)
    data = b"".join(packets(sent))
    assert np.array_equal(decode(data)[0].toa, sent.toa)
    decoder = Decoder()
    decoder.put(data)
    kept = decoder.take()
    assert np.array_equal(kept.toa, sent.toa[2 * 65536 :]) and np.array_equal(kept.doa, sent.doa[2 * 65536 :])
    assert (decoder.counts.dropped, decoder.counts.received) == (2 * 65536, len(sent))
