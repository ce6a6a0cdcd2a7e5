"""A bad radio link: a rate limit, loss, bit errors, duplicates, reordering and outages. Seeded, with no clock."""

import heapq
import math
import random
from dataclasses import dataclass
from typing import NamedTuple

BUFFER_BYTES = 1024  # what waits for the air when packets come faster than the rate
_LATEST_S = 2.0  # a reordered packet or a duplicate is up to this much late


class Outage(NamedTuple):
    start: float
    length: float
    every: float = math.inf

    def covers(self, t: float) -> bool:
        return t >= self.start and (t - self.start) % self.every < self.length


@dataclass(frozen=True)
class RadioFaults:
    rate: float = math.inf  # bit/s
    loss: float = 0.0  # these three are chances for each packet
    duplicates: float = 0.0
    reordering: float = 0.0
    bit_errors: float = 0.0  # the chance for each bit
    outages: tuple[Outage, ...] = ()
    seed: int = 0


@dataclass
class RadioCounts:
    """Once the radio is empty, offered + duplicated = delivered + lost + in_outage + overflowed."""

    offered: int = 0
    delivered: int = 0
    lost: int = 0
    in_outage: int = 0
    overflowed: int = 0
    duplicated: int = 0
    reordered: int = 0
    damaged: int = 0


class Radio:
    def __init__(self, faults: RadioFaults) -> None:
        self.counts = RadioCounts()
        self.free_at = 0.0  # when all that was offered has been on the air
        self._faults = faults
        self._random = random.Random(faults.seed)
        self._in_flight: list[tuple[float, int, bytes]] = []

    @property
    def next_arrival(self) -> float:
        return self._in_flight[0][0] if self._in_flight else math.inf

    def offer(self, t: float, packet: bytes) -> None:
        faults, counts = self._faults, self.counts
        counts.offered += 1
        if self.free_at - t > 8 * BUFFER_BYTES / faults.rate:
            counts.overflowed += 1
            return
        arrival = self.free_at = max(self.free_at, t) + 8 * len(packet) / faults.rate
        if any(outage.covers(arrival) for outage in faults.outages):
            counts.in_outage += 1
        elif self._happens(faults.loss):
            counts.lost += 1
        else:
            self._launch(arrival, self._damage(packet))

    def arrivals(self, t: float) -> list[tuple[float, bytes]]:
        """The packets that have come through by t, each with its time."""
        packets = []
        while self._in_flight and self.next_arrival <= t:
            arrival, _, packet = heapq.heappop(self._in_flight)
            packets.append((arrival, packet))
        self.counts.delivered += len(packets)
        return packets

    def _launch(self, arrival: float, packet: bytes) -> None:
        late, twice = self._happens(self._faults.reordering), self._happens(self._faults.duplicates)
        self.counts.reordered += late
        self.counts.duplicated += twice
        for delayed in [late] + [True] * twice:
            delay = self._random.uniform(0, _LATEST_S) if delayed else 0
            heapq.heappush(self._in_flight, (arrival + delay, self.counts.offered, packet))

    def _damage(self, packet: bytes) -> bytes:
        if not self._faults.bit_errors:
            return packet
        errors = sum(self._happens(self._faults.bit_errors) << bit for bit in range(8 * len(packet)))
        self.counts.damaged += errors > 0
        return (int.from_bytes(packet, "big") ^ errors).to_bytes(len(packet), "big")

    def _happens(self, chance: float) -> bool:
        return self._random.random() < chance
