"""Frames inside MAVLink 2 TUNNEL messages. pymavlink is only the codec: its connections are not used."""

import re
from typing import Any

from noctule.errors import require

LARGEST_PAYLOAD = 128
TUNNEL_OVERHEAD = 17
HEARTBEAT_BYTES = 21

_ENVELOPE_BYTES, _SIGNATURE_BYTES = 12, 13
_HEADER = re.compile(rb"\xfd.[\x00\x01].{4}\x81\x01\x00", re.DOTALL)  # of message 385, signed or not
_HEADER_BYTES = 10


def _dialect() -> Any:
    return require("pymavlink.dialects.v20.common", "mavlink", "MAVLink")


class Tunnel:
    """The payload's end."""

    def __init__(self, payload_type: int, system: int, component: int) -> None:
        self._payload_type = payload_type
        self._dialect = _dialect()
        self._codec = self._dialect.MAVLink(None, system, component)

    def wrap(self, frame: bytes) -> bytes:
        payload = frame.ljust(LARGEST_PAYLOAD, b"\0")
        return self._pack(self._codec.tunnel_encode(0, 0, self._payload_type, len(frame), payload))

    def heartbeat(self) -> bytes:
        names = self._dialect
        return self._pack(
            self._codec.heartbeat_encode(
                names.MAV_TYPE_ONBOARD_CONTROLLER, names.MAV_AUTOPILOT_INVALID, 0, 0, names.MAV_STATE_ACTIVE
            )
        )

    def _pack(self, message: Any) -> bytes:
        packet = bytes(message.pack(self._codec))
        self._codec.seq = (self._codec.seq + 1) % 256
        return packet


class TunnelReader:
    """Takes our payloads out of a stream that also carries flight telemetry and noise.

    pymavlink's own parser trusts a damaged length, and so loses the sound messages behind it.
    """

    def __init__(self, payload_type: int, system: int | None = None) -> None:
        self.damaged_messages = 0
        self.other_tunnels = 0
        self._payload_type = payload_type
        self._system = system
        self._dialect = _dialect()
        self._codec = self._dialect.MAVLink(None)
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        data = self._held + data
        payloads = []
        position = 0
        while match := _HEADER.search(data, position):
            start = match.start()
            end = start + _ENVELOPE_BYTES + data[start + 1] + data[start + 2] * _SIGNATURE_BYTES
            if end > len(data):
                self._held = data[start:]
                break
            try:
                payloads.append(self._payload(self._codec.decode(bytearray(data[start:end]))))
                position = end
            except self._dialect.MAVError:
                self.damaged_messages += 1
                position = start + 1
        else:
            self._held = data[max(position, len(data) - _HEADER_BYTES) :]
        return b"".join(payloads)

    def _payload(self, message: Any) -> bytes:
        if message.payload_type == self._payload_type and self._system in (None, message.get_srcSystem()):
            return bytes(message.payload[: message.payload_length])
        self.other_tunnels += 1
        return b""
