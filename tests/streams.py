"""Pulses and profiles for the tests of live input and replay."""

import msgspec
import numpy as np

from noctule.live.profile import Profile, load_profile
from noctule.native import ffi, lib
from noctule.pdw import Pdws
from noctule_sim.replay.encoder import Encoder

_RECORD = """
[record]
bytes = 16
toa = { offset = 0, size = 6, clock_hz = 2.4e8 }
rf = { offset = 6, size = 4, scale = 0.001 }
pd = { offset = 10, size = 4 }
amp = { offset = 14, size = 2, type = "int", scale = 0.01 }
"""


def profile_of(frame, record=_RECORD, byte_order="little"):
    return msgspec.toml.decode(f'byte_order = "{byte_order}"\n[frame]\n{frame}\n{record}', type=Profile)


PROFILES = {
    **{name: load_profile(name) for name in ("noctule", "ppdw", "example")},
    "sync only": profile_of(
        'sync = "1a cf fc 1d"\nheader_bytes = 6\nsequence = { offset = 4, size = 2, counts = "frames" }'
    ),
    "checksum only": profile_of('records = 4\nchecksum = { type = "crc32c" }\ntrailer_bytes = 1', byte_order="big"),
    "length": profile_of(
        """sync = "7e"
        header_bytes = 5
        records = 20
        length = { offset = 1, size = 2, add = 3 }
        sequence = { offset = 3, size = 2, counts = "pulses" }
        checksum = { type = "crc16-modbus", start = 1, byte_order = "little" }""",
        """[record]
        bytes = 24
        toa_base = { offset = 0, size = 4, tick_ns = 1e9 }
        toa = { offset = 4, size = 4, clock_hz = 1e8 }
        rf = { offset = 8, size = 8, type = "float", scale = 1e-6 }
        pd = { offset = 16, size = 4, type = "float", scale = 1e9 }
        amp = { offset = 20, size = 1, add = -128, scale = 0.5 }
        doa = { offset = 22, size = 2, type = "int", scale = 0.01, missing = -32768 }""",
        "big",
    ),
}


def pulses(count, *, seed=0, gap_ns=10_000, start_ns=1_000_000):
    """Pulses that every profile above can carry, with TOAs that each holds exactly."""
    rng = np.random.default_rng(seed)
    toa = start_ns + np.cumsum(rng.integers(1, gap_ns // 25, count)) * 50
    rf, pd, amp, doa = rng.uniform((500, 100, -90, 0), (17_000, 90_000, -10, 179), (count, 4)).T
    return Pdws(toa, rf, pd, amp, doa)


def packets(pdws, profile="noctule", **options):
    return [bytes(payload) for payload in Encoder(profile, **options).encode(pdws).payloads()]


def feed_datagrams(decoder, datagrams, *, overflows=0, now=0.0):
    for data in datagrams:
        lib.nt_decoder_feed_datagram(decoder.c, ffi.from_buffer("uint8_t[]", data), len(data), overflows, now)
    return decoder.take()
