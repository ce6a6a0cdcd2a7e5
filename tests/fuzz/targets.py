"""What the fuzzer calls: for each parser and the tracker, sound inputs to start from, and a check on any input.

Random changes almost never get past a checksum, so each target can make the checksums of its input right again.
"""

import io
import json
import os
import zlib
from contextlib import contextmanager, suppress
from functools import cache

import msgspec
import numpy as np

from noctule import InputError, Model, Pdws, load, native
from noctule.bundle import signatures
from noctule.bundle.archive import Bundle, Manifest
from noctule.bundle.table.stored import MEMBER
from noctule.downlink import frames
from noctule.downlink.mavlink import Tunnel, TunnelReader
from noctule.files import capture, open_pdws
from noctule.live.decoder import Decoder
from noctule.live.profile import Profile
from noctule.tracking import TrackManager
from noctule_ground import exports
from noctule_ground.live import terminal
from noctule_ground.live.board import Board
from noctule_ground.receiver import Receiver
from noctule_sim.replay.encoder import Encoder
from streams import PROFILES, feed_datagrams, packets, pulses
from support import GOLDEN

RAW, SEALED = b"\0", b"\1"


def joined(pieces):
    return b"".join(len(piece).to_bytes(2, "little") + piece for piece in pieces)


def pieces_of(data):
    while data:
        size = int.from_bytes(data[:2], "little")
        yield data[2 : 2 + size]
        data = data[2 + size :]


@contextmanager
def as_file(data):
    with io.FileIO(os.memfd_create("input"), "w") as file:
        file.write(data)
        yield f"/proc/self/fd/{file.fileno()}"


# Stream: a profile's number, or a profile of its own in JSON; then pieces that each begin with what to do with them.

_UNCHECKED = [
    msgspec.structs.replace(profile, frame=msgspec.structs.replace(profile.frame, checksum=None))
    for profile in PROFILES.values()
]
_STREAM_PROFILES = [*PROFILES.values(), *_UNCHECKED]
_AS_BYTES, _THEN_CUT, _AS_DATAGRAM = range(3)


def stream_seeds():
    for number, profile in enumerate(_STREAM_PROFILES):
        parts = packets(pulses(16), profile, packet_bytes=100, sequence=2**64 - 9)
        for action in (_AS_BYTES, _AS_DATAGRAM):
            script = [bytes([action]) + part for part in (parts[0], *parts[:0:-1], parts[0])]
            yield joined([bytes([number]), *script])
        yield joined([msgspec.json.encode(profile), *script[:2]])


def check_stream(data):
    choice, *script = pieces_of(data or b"\0")
    profile = _STREAM_PROFILES[sum(choice) % len(_STREAM_PROFILES)]
    if len(choice) > 1:
        try:
            profile = msgspec.json.decode(choice, type=Profile)
        except (msgspec.MsgspecError, UnicodeDecodeError):
            return
    decoder, blocks, overflows = Decoder(profile, capacity=1 << 17), [], 0
    for piece in filter(None, script):
        action, exact = piece[0] % 4, np.frombuffer(piece[1:], np.uint8).copy()  # with no spare byte to overrun into
        overflows += piece[0] >> 6
        if action >= _AS_DATAGRAM:
            blocks.append(feed_datagrams(decoder, [exact], overflows=overflows, now=len(blocks) * (action - 2.0)))
        else:
            blocks.append(decoder.feed(exact.data, last=action == _THEN_CUT))
    got, counts = Pdws.concatenate([*blocks, decoder.feed(b"", last=True)]), decoder.counts
    assert got.valid.all() and not np.isinf(got.amp).any()
    assert counts.delivered == len(got) and max(vars(counts).values()) < 2**48
    records = counts.delivered + counts.rejected
    assert counts.skipped_bytes + records * profile.record.bytes <= counts.bytes
    Encoder(profile).encode(got)


# Capture: a .pdw file.


def capture_seeds():
    golden = [path.read_bytes() for path in sorted(GOLDEN.glob("capture-v*.pdw"))]
    plain = io.BytesIO()
    capture.write_capture(plain, [pulses(3), pulses(2)])
    files = [*golden, plain.getvalue(), plain.getvalue() + golden[-1]]
    return [mode + data for mode in (RAW, SEALED) for data in files]


def _sealed_capture(data):
    data, start = bytearray(data), data.find(capture.MAGIC)
    while 0 <= start <= len(data) - capture.HEADER_BYTES:
        header, end = capture.Header._make(capture._FIELDS.unpack_from(data, start)), start + capture.HEADER_BYTES
        payload_hash = capture.payload_hash([data[end : start + header.size]])
        data[start:end] = header._replace(payload_hash=payload_hash).to_bytes()
        start = data.find(capture.MAGIC, end)
    return bytes(data)


def check_capture(data):
    content = _sealed_capture(data[1:]) if data[:1] == SEALED else data[1:]
    if not content.startswith(capture.MAGIC):  # it would go to another format's reader
        return
    with as_file(content) as path, suppress(InputError), open_pdws(path) as reader:
        got = Pdws.concatenate(list(reader.blocks()))
        assert got.valid.all() and len(got.labels) == len(got)
        assert 0 <= reader.report.damaged_bytes <= len(content) and reader.report.damaged_pulses >= 0
        assert reader.window_s is None or reader.window_s > 0


# Bundle: a whole file; or a manifest, signatures and a table, which get their hashes before they are loaded.


@cache
def _probe():
    """Pulses like those that the seeds are trained on, and the extremes."""
    extremes = np.array([0, -1, 1e-40, 9400, 3e38, -3e38, np.inf, np.nan], np.float32)
    odd = Pdws(np.arange(67), *np.random.default_rng(0).choice(extremes, (4, 67)))
    return Pdws.concatenate([_scene()[::23], odd])


def _scene():
    rng, label = np.random.default_rng(0), np.arange(1500) % 3
    means = np.array([[9400, 1000, -40, 10], [9400, 1000, -55, 200], [3000, 5000, -50, 90]])
    features = means[label] + rng.normal(size=(len(label), 4)) * (1, 10, 2, 3)
    return Pdws(np.arange(len(label)) * 500_000, *features.T, label=label, names=("a", "b", "c"))


def bundle_seeds():
    from noctule_export.training import train

    for method, depth in (("guided", None), ("gd", 2), ("hypgd", 2)):
        bundle = train(_scene(), method, depth=depth)
        manifest = msgspec.json.encode(msgspec.structs.replace(bundle.manifest, validation={}))
        yield SEALED + joined([manifest, bundle.members[signatures.MEMBER]]) + bundle.members[MEMBER]
    yield SEALED + joined([manifest, b""]) + bundle.members[MEMBER]
    yield RAW + bundle.to_bytes()
    yield from (RAW + path.read_bytes() for path in sorted(GOLDEN.glob("guided-v*.bundle")))


def _load(data):
    if data[:1] != SEALED:
        with as_file(data[1:]) as path:
            return load(path)
    manifest, signed, *_ = *pieces_of(data[1:]), b"", b""
    members = {MEMBER: data[5 + len(manifest) + len(signed) :]} | ({signatures.MEMBER: signed} if signed else {})
    try:
        bundle = Bundle(msgspec.json.decode(manifest, type=Manifest), members)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise InputError(str(error)) from error
    return Model(bundle)


def check_bundle(data):
    try:
        model = _load(data)
    except InputError:
        return
    verdicts = []
    for variant in native.variants():  # ends with the fastest, which is the default
        native.use_variant(variant)
        verdicts.append(model.classify(_probe()))
    for verdict in verdicts:
        assert np.array_equal(verdict.index, verdicts[0].index) and verdict.index.max() < len(verdict.names)
        assert ((verdict.confidence >= 0) & (verdict.confidence <= 1.001)).all()
    assert model.candidates(_probe()).shape == (len(_probe()), len(model.labels))
    assert model.footprints.locate(_probe()).max() < model.footprints.cells
    assert all(signature.described() for signature in model.signatures or () if signature)
    tracker = TrackManager(model, 0.25)  # naming takes the signatures' timing into C
    for window in [*tracker.feed(_scene()), *tracker.finish()]:
        assert all(0 <= edw.confidence <= 1 for edw in window.edws)


# Downlink: pieces that are bytes off the radio, frames less their length and CRC, or MAVLink.

_MAVLINK, _PAYLOAD_TYPE = b"\2", 40_000


def downlink_seeds():
    golden = frames.Scanner().feed(
        b"".join(path.read_bytes() for path in sorted([*GOLDEN.glob("downlink-v*.bin"), *GOLDEN.glob("*.downlink")]))
    )
    for start in range(0, len(golden), 3):
        some = golden[start : start + 3]
        yield RAW + joined(some)
        yield SEALED + joined(frame[:1] + frame[2:-4] for frame in some)
        yield _MAVLINK + joined(Tunnel(_PAYLOAD_TYPE, 1, 191).wrap(frame[:128]) for frame in some)


def _sealed_frame(piece):
    frame = piece[:1] + bytes([len(piece[:250]) + 5]) + piece[1:250]
    return frame + zlib.crc32(frame).to_bytes(4, "big")


def check_downlink(data):
    pieces = list(pieces_of(data[1:]))
    if data[:1] == SEALED:
        pieces = [*map(_sealed_frame, pieces)]
    elif data[:1] == _MAVLINK:
        pieces = [*map(TunnelReader(_PAYLOAD_TYPE).feed, pieces)]
    receiver, keyed = Receiver(), Receiver(key=bytes(32))
    board = Board(receiver.counts)
    for piece in pieces:
        for delivery in receiver.deliveries(piece):
            board.take(delivery, 0, receiver.clock)
        assert not keyed.feed(piece)
    assert min(vars(receiver.counts).values()) >= 0
    for line in exports.json_lines(receiver.emitters).splitlines():
        json.dumps(json.loads(line), allow_nan=False)
    terminal.screen(board, width=80, height=24)


# Tracker: whether a bundle names the tracks, and the window; then for each train a row of float32: its start, PRI and
# jitter in ns, its number of pulses, and the centres and spreads of its RF, PD, AMP and DOA.

_TRAIN_FIELDS, _MOST_TRAINS, _MOST_PULSES = 12, 24, 400
_WINDOWS_S = (0.01, 0.1, 1.0, 30.0)


def tracker_seeds():
    trains = [
        [0, 1.5e6, 0, 399, 9400, 1000, -40, 10, 1, 10, 2, 3],
        [2e5, 1.5e6, 1e5, 399, 9400, 1000, -55, 359, 1, 10, 2, 3],
        [3e8, 2e6, 20, 200, 3000, 5000, -50, np.nan, 90, 10, 0, 0],
        [0, 3e6, 1e9, 399, 5000, 9000, -60, 180, 2000, 4000, 10, 200],
        [-1e18, 1e16, 0, 99, 3e38, 1e-40, np.inf, 9e4, 1e37, 0, 0, 1e5],
    ]
    for options in range(8):
        yield bytes([options]) + np.array(trains[: 4 + options % 2], np.float32).tobytes()


@cache
def _model():
    return _load(next(bundle_seeds()))


def check_tracker(data):
    count = min(len(data[1:]) // (4 * _TRAIN_FIELDS), _MOST_TRAINS)
    rng, blocks = np.random.default_rng(0), []
    with np.errstate(all="ignore"):
        for train in (
            np.frombuffer(data[1:], np.float32, count * _TRAIN_FIELDS).reshape(-1, _TRAIN_FIELDS).astype(float)
        ):
            start, pri, jitter, pulses = np.nan_to_num(train[:4])
            errors = rng.standard_normal((5, int(abs(pulses) % _MOST_PULSES)))
            toa = np.nan_to_num(start + pri * np.arange(errors.shape[1]) + jitter * errors[4]).clip(-9e18, 9e18)
            blocks.append(Pdws(toa.astype(np.int64), *(train[4:8, None] + train[8:, None] * errors[:4])))
    pdws, options = Pdws.concatenate(blocks), sum(data[:1])
    pdws = pdws[np.argsort(pdws.toa) if options & 8 == 0 else slice(None)]
    pdws = pdws[pdws.valid]
    tracker = TrackManager(_model() if options & 1 else None, _WINDOWS_S[options >> 1 & 3])
    edws = [edw for window in [*tracker.feed(pdws), *tracker.finish()] for edw in window.edws]
    standing = [edw for edw in {edw.identity: edw for edw in edws}.values() if not edw.merged_into]
    assert all(0 <= edw.confidence <= 1 for edw in edws)
    assert sum(edw.pulses for edw in standing) + tracker.unattributed == len(pdws)


TARGETS = {
    "tracker": (tracker_seeds, check_tracker),
    "stream": (stream_seeds, check_stream),
    "capture": (capture_seeds, check_capture),
    "bundle": (bundle_seeds, check_bundle),
    "downlink": (downlink_seeds, check_downlink),
}
