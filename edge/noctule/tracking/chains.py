"""Shares interleaved pulses out among trains whose gap densities are known (docs/naming.md)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from noctule.bundle.gaps import Gaps, Toas
from noctule.native import ffi, lib, pointer

_RESTART = 0.01  # of a train's rate: how readily it takes up a pulse at any time, as it must after a pause
_ENDS_A_SECOND = 6e6  # pulses times chains times each chain's possible latest pulses, which time goes with,
_LEAST_ENDS = 3  # though a chain keeps this many: with two it loses a little, and with one its train
_LINKS = 1 << 14  # pulses are settled with hindsight about this many at a time, which fit a core's cache
_LINK_BYTES = ffi.sizeof("nt_link")


class Followed(NamedTuple):
    chain: NDArray[np.int32]  # each pulse's, or the number of chains for clutter
    density: NDArray[np.float32]  # per second, of the gap that ties it to its chain; 0 where timing does not


class Chains:
    """Each is given as its gap density or, if it has no usable timing, as its pulses a second.

    They remember their latest pulses, so a stream may be followed in batches.
    """

    def __init__(self, chains: Sequence[Gaps | float]) -> None:
        self._given = list(chains)  # keeps the steps alive
        self.restart_hz = np.array([_RESTART * given.rate if isinstance(given, Gaps) else given for given in chains])
        self.ends_tried = 0  # in the latest call, which its time goes with
        self._chains = ffi.new("nt_chain[]", len(chains))
        for index, given in enumerate(chains):
            if isinstance(given, Gaps):
                chain = self._chains[index]
                chain.steps, chain.count = ffi.from_buffer("nt_step[]", given.steps), len(given.steps)
            self._chains[index].most_ends = lib.NT_ENDS
            self._chains[index].restart = self.restart_hz[index]

    def __len__(self) -> int:
        return len(self._given)

    def ease(self, load: float) -> None:
        """Keep fewer ends in mind where these and other chains have a high `load`: pulses a second times chains."""
        ends = int(min(max(_ENDS_A_SECOND / max(load, 1), _LEAST_ENDS), lib.NT_ENDS))
        for chain in self._chains:
            chain.most_ends = ends

    def follow(
        self, toa: Toas, clutter_hz: ArrayLike, likelihood: ArrayLike = 1.0, row: ArrayLike | None = None
    ) -> Followed:
        """`toa` is in order. `clutter_hz` is the rate of pulses that are no chain's.

        `likelihood` (not its logarithm) has a column for each chain, and a row for each pulse, or one for all, or else
        `row` says which is each pulse's. It is measured against the clutter's, and `clutter_hz` may differ by row too.
        """
        count, toa, likelihood = len(self), np.ascontiguousarray(toa), np.asarray(likelihood)
        table = np.empty((len(likelihood) if likelihood.ndim == 2 else 1, count + 1), np.float32)
        table[:, :count], table[:, count] = likelihood, clutter_hz
        if row is None and len(table) == 1:
            rows = np.zeros(len(toa), np.int32)
        else:
            rows = np.arange(len(table), dtype=np.int32) if row is None else np.ascontiguousarray(row, np.int32)
            if len(rows) != len(toa) or np.count_nonzero(rows.view(np.uint32) >= len(table)):
                raise ValueError("every pulse needs a row of likelihoods")
        room = count + min(_LINKS, count * len(toa)) + 1
        links = ffi.from_buffer("nt_link[]", np.empty(room * _LINK_BYTES, np.uint8))
        found = Followed(np.empty(len(toa), np.int32), np.empty(len(toa), np.float32))
        self.ends_tried = lib.nt_follow(
            *(self._chains, count, pointer(toa), pointer(rows), len(toa), pointer(table)),
            *(links, room, pointer(np.empty(3 * count, np.uint64)), *map(pointer, found)),
        )
        return found
