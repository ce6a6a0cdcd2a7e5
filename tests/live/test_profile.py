import numpy as np
import pytest

from noctule.errors import InputError
from noctule.live.decoder import Decoder
from noctule.live.profile import load_profile
from streams import profile_of

GOOD = """
byte_order = "big"
[frame]
sync = "eb 90"
header_bytes = 4
count = { offset = 2, size = 1 }
[record]
bytes = 9
toa = { offset = 0, size = 4, tick_ns = 1 }
rf = { offset = 4, size = 2 }
pd = { offset = 6, size = 2 }
"""


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        ("offset = 6, size = 2", "offset = 8, size = 2", "pd ends at byte 10"),
        ("offset = 6, size = 2", "offset = 5, size = 2", "pd overlaps"),
        ("offset = 2, size = 1", "offset = 1, size = 1", "count overlaps"),
        ("offset = 2, size = 1", "offset = 4, size = 1", "count ends at byte 5"),
        ("offset = 6, size = 2", "offset = 6, size = 2, shift = 4, bits = 13", "reach beyond"),
        ("offset = 6, size = 2", "offset = 6, size = 2, shift = 16", "reach beyond"),
        ("offset = 6, size = 2", 'offset = 6, size = 2, type = "float"', "a float takes"),
        ("offset = 6, size = 2", "offset = 6, size = 2, scale = nan", "finite"),
        ("offset = 6, size = 2", "offset = 6, size = 2, missing = 65536", "does not fit"),
        ("offset = 6, size = 2", "offset = 6, size = 2, scael = 2", "scael"),
        (", tick_ns = 1", "", "tick_ns or clock_hz"),
        ('"eb 90"', '"0xeb90"', "hexadecimal"),
        ("header_bytes = 4", "header_bytes = 1", "sync must fit"),
        ("header_bytes = 4", "header_bytes = 65507", "must hold a record"),
        ("header_bytes = 4", "header_bytes = 4\nrecords = 256", "too narrow"),
        ("header_bytes = 4", 'header_bytes = 4\nchecksum = { type = "md5" }', "crc32, "),
        ("header_bytes = 4", 'header_bytes = 4\nchecksum = { type = "crc8", start = 5 }', "must start in"),
        ("rf =", "#", "`rf`"),
        ("[frame]", "format = 2\n[frame]", "newer Noctule"),
    ],
)
def test_refuses_a_profile_that_cannot_be_right(tmp_path, good, bad, cause):
    path = tmp_path / "mine.toml"
    path.write_text(GOOD)
    assert load_profile(path).records == 255
    path.write_text(GOOD.replace(good, bad))
    with pytest.raises(InputError, match=cause):
        load_profile(path)


def test_unknown_name_lists_the_shipped_ones():
    with pytest.raises(InputError, match="example, noctule, ppdw"):
        load_profile("pdw")


# Each algorithm's customary check value: that of the nine digits.
@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("crc32", "cbf43926"),
        ("crc32c", "e3069283"),
        ("crc32-mpeg2", "0376e6e7"),
        ("crc16-ccitt", "29b1"),
        ("crc16-xmodem", "31c3"),
        ("crc16-x25", "906e"),
        ("crc16-modbus", "4b37"),
        ("crc8", "f4"),
        ("sum8", "dd"),
        ("sum16", "01dd"),
        ("xor8", "31"),
    ],
)
def test_checksums_give_their_check_values(name, check):
    profile = profile_of(f'checksum = {{ type = "{name}" }}', GOOD[GOOD.index("[record]") :], "big")
    pulse = Decoder(profile).feed(b"123456789" + bytes.fromhex(check), last=True)
    assert (pulse.toa.tolist(), pulse.rf.tolist(), np.isnan(pulse.amp[0])) == ([0x31323334], [0x3536], True)
    assert not len(Decoder(profile).feed(b"123456788" + bytes.fromhex(check), last=True))
