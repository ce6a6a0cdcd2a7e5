"""Pulses in, an analyzer's packets out: the inverse of noctule.live.decoder."""

import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from noctule.live.profile import Profile, load_profile
from noctule.native import ffi, lib, pointer
from noctule.pdw import Pdws

DATAGRAM_BYTES = 1452  # what a 1,500-byte MTU leaves on IPv6


@dataclass
class Packets:
    """Packet i is `sizes[i]` bytes of `data` from `starts[i]`. It holds `pulses[i]` pulses and is `due[i]`, in ns."""

    data: NDArray[np.uint8]
    starts: NDArray[np.int64]
    sizes: NDArray[np.int64]
    pulses: NDArray[np.int64]
    due: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> "Packets":
        return Packets(self.data, self.starts[rows], self.sizes[rows], self.pulses[rows], self.due[rows])

    def payloads(self) -> list[memoryview]:
        data = self.data.data
        return [
            data[start : start + size] for start, size in zip(self.starts.tolist(), self.sizes.tolist(), strict=True)
        ]


class Encoder:
    """A packet is whole frames: as many as fit `packet_bytes`, unless `one_frame`, and at least one. No pulse waits in
    it for longer than `span_ns`."""

    def __init__(
        self,
        profile: str | os.PathLike[str] | Profile = "noctule",
        *,
        packet_bytes: int = DATAGRAM_BYTES,
        one_frame: bool = False,
        span_ns: int = 2**62,
        stream: int = 0,
        sequence: int = 0,
    ) -> None:
        self.profile = profile = load_profile(profile)
        records = profile.records
        if profile.varies:
            records = min(max(profile.records_within(packet_bytes), 1), records)
        packet_bytes = 0 if one_frame or profile.varies else packet_bytes
        self._c = ffi.new("nt_encoder *", [profile.c()[0], records, packet_bytes, span_ns, stream, sequence])

    @property
    def clipped(self) -> int:
        """How many values were beyond their field's range, and were sent as its limit."""
        return int(self._c.clipped)

    def encode(self, pdws: Pdws, due: NDArray[np.int64] | None = None) -> Packets:
        """No pulses give one empty frame. A frame of fixed length is filled up with records of zeros."""
        profile, count = self.profile, max(len(pdws), 1)
        records = 1 if profile.varies else profile.records
        data = np.empty(-(-count // records) * profile.frame_bytes(records), np.uint8)
        due = np.zeros(count, np.int64) if due is None else due
        byte_ends, pulse_ends = np.empty((2, count), np.int64)
        made = lib.nt_encode(self._c, pdws.c, pointer(due), pointer(data), pointer(byte_ends), pointer(pulse_ends))
        byte_ends, pulse_ends = byte_ends[:made], pulse_ends[:made]
        sizes, pulses = np.diff(byte_ends, prepend=0), np.diff(pulse_ends, prepend=0)
        return Packets(data[: byte_ends[-1]], byte_ends - sizes, sizes, pulses, due[pulse_ends - 1])

    def sign_of_life(self, pulses_sent: int) -> Packets | None:
        """An empty frame for a quiet band, where the profile has such frames and they use up no sequence number."""
        sequence = self.profile.frame.sequence
        if not self.profile.varies or not sequence or sequence.counts == "frames":
            return None
        return Encoder(self.profile, stream=self._c.stream, sequence=pulses_sent).encode(Pdws.empty())
