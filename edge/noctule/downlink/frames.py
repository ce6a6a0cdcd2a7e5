"""Frames that each decode alone, and finding them in a damaged stream (docs/downlink-format.md).

| 0xA0 + version | length | run | sequence | keyed, status, bundle tag | records | MAC if keyed | CRC-32 |
         1           1       4       3                   3                              6           4
"""

import hmac
import re
import zlib
from typing import NamedTuple

from noctule.downlink.records import MAX_RECORD

VERSION = 1
SEQUENCE_BITS = 24
LARGEST_FRAME = 255

_SYNC = 0xA0
_ANY_VERSION = re.compile(rb"[\xa1-\xaf]")
_HEADER_BYTES, _MAC_BYTES, _CRC_BYTES = 12, 6, 4
_TAG_BITS = 22
_KEYED, _HAS_STATUS = 2 << _TAG_BITS, 1 << _TAG_BITS


class Frame(NamedTuple):
    serial: int  # the run's number, then SEQUENCE_BITS that count its frames
    tag: int  # of the bundle whose labels the records index
    has_status: bool
    body: bytes


def bundle_tag(digest: bytes) -> int:
    return int.from_bytes(digest[:3], "big") >> (24 - _TAG_BITS)


def overhead(keyed: bool) -> int:
    return _HEADER_BYTES + keyed * _MAC_BYTES + _CRC_BYTES


def smallest_frame(keyed: bool) -> int:
    """The least limit on frames that any record fits in."""
    return overhead(keyed) + MAX_RECORD


def pack_frame(frame: Frame, key: bytes | None) -> bytes:
    keyed = key is not None
    word = keyed * _KEYED | frame.has_status * _HAS_STATUS | frame.tag
    data = bytes([_SYNC | VERSION, overhead(keyed) + len(frame.body)])
    data += frame.serial.to_bytes(7, "big") + word.to_bytes(3, "big") + frame.body
    if key is not None:
        data += _mac(data, key)
    return data + zlib.crc32(data).to_bytes(_CRC_BYTES, "big")


def unpack_frame(data: bytes) -> Frame:
    """`data` is a frame of this version, as a `Scanner` found it."""
    word = int.from_bytes(data[9:_HEADER_BYTES], "big")
    body = data[_HEADER_BYTES : _HEADER_BYTES - overhead(is_keyed(data))]
    return Frame(int.from_bytes(data[2:9], "big"), word % (1 << _TAG_BITS), bool(word & _HAS_STATUS), body)


def version_of(data: bytes) -> int:
    return data[0] - _SYNC


def is_keyed(data: bytes) -> bool:
    return bool(data[9] << 16 & _KEYED)


def is_authentic(data: bytes, key: bytes) -> bool:
    end = len(data) - _CRC_BYTES - _MAC_BYTES
    return is_keyed(data) and hmac.compare_digest(_mac(data[:end], key), data[end:-_CRC_BYTES])


def _mac(data: bytes, key: bytes) -> bytes:
    return hmac.digest(key, data, "sha256")[:_MAC_BYTES]


class Scanner:
    """Finds the frames of any version whose CRC holds, in bytes that come in any pieces."""

    def __init__(self) -> None:
        self.skipped_bytes = 0
        self._held = b""

    def feed(self, data: bytes) -> list[bytes]:
        data = self._held + data
        frames = []
        position, hold_from = 0, len(data)
        while match := _ANY_VERSION.search(data, position):
            start, position = match.span()
            length = data[position] if position < len(data) else LARGEST_FRAME
            frame = data[start : start + length]
            if len(frame) < length:
                # Look on past it: a false start must not hold back the whole frames behind it.
                hold_from = min(hold_from, start)
            elif length >= overhead(False) and _crc_holds(frame):
                frames.append(frame)
                position, hold_from = start + length, len(data)
        self.skipped_bytes += hold_from - sum(map(len, frames))
        self._held = data[hold_from:]
        return frames

    def end(self) -> None:
        """No more will come, so an unfinished frame is damage."""
        self.skipped_bytes += len(self._held)
        self._held = b""


def _crc_holds(frame: bytes) -> bool:
    return zlib.crc32(frame[:-_CRC_BYTES]) == int.from_bytes(frame[-_CRC_BYTES:], "big")
