"""A block of pulse description words, held as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule import native
from noctule.errors import InputError

FEATURES = ("rf", "pd", "amp", "doa")
UNLABELLED = -1

_COLUMNS = {"toa": np.int64, **dict.fromkeys(FEATURES, np.float32), "label": np.int32, "id": np.int64}


@dataclass(frozen=True, eq=False)
class Pdws:
    """TOA in ns, RF in MHz, PD in ns, AMP in dB, DOA in degrees. An AMP or DOA that was not measured is NaN.

    `label` indexes `names`, or is UNLABELLED. `id` is the ID column of a file that has one. Any array-like column is
    converted; one that already has the right type is not copied.
    """

    toa: NDArray[np.int64]
    rf: NDArray[np.float32]
    pd: NDArray[np.float32]
    amp: NDArray[np.float32]
    doa: NDArray[np.float32] | None = None
    label: NDArray[np.int32] | None = None
    names: tuple[str, ...] = ()
    id: NDArray[np.int64] | None = None
    # Live streams and their recordings: before these pulses came, the source was quiet and the clock had closed the
    # windows up to this time, in ns since the first pulse.
    quiet_until: int = 0

    def __post_init__(self) -> None:
        for name, column in self._columns().items():
            array = np.ascontiguousarray(column, _COLUMNS[name])
            if array.shape != (len(self.toa),):
                raise InputError(f"{name} has shape {array.shape}, but there are {len(self.toa)} TOAs")
            object.__setattr__(self, name, array)

    def _columns(self) -> dict[str, NDArray[Any]]:
        return {name: column for name in _COLUMNS if (column := getattr(self, name)) is not None}

    def __len__(self) -> int:
        return len(self.toa)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Pdws":
        return Pdws(**{name: column[rows] for name, column in self._columns().items()}, names=self.names)  # type: ignore[arg-type]

    @property
    def valid(self) -> NDArray[np.bool_]:
        """Which rows are pulses: those with a positive, finite RF and PD."""
        return (self.rf > 0) & (self.rf < np.inf) & (self.pd > 0) & (self.pd < np.inf)

    @property
    def labels(self) -> NDArray[np.object_]:
        """Each pulse's label as text, empty where it has none."""
        codes = np.full(len(self), UNLABELLED) if self.label is None else self.label
        return np.array([*self.names, ""], dtype=object)[codes]

    @cached_property
    def c(self) -> Any:
        """This block as an `nt_pulses *`, good for as long as the block lives."""
        columns = [native.pointer(column) for column in (self.toa, self.rf, self.pd, self.amp, self.doa)]
        return native.ffi.new("nt_pulses *", [len(self), *columns])

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "c"}

    @staticmethod
    def empty(count: int = 0, *, doa: bool = False) -> "Pdws":
        """A block whose columns are there to be filled."""
        rf, pd, amp, bearing = np.empty((4, count), np.float32)
        return Pdws(np.empty(count, np.int64), rf, pd, amp, bearing if doa else None)

    @staticmethod
    def concatenate(blocks: Sequence["Pdws"]) -> "Pdws":
        """Join blocks, matching labels by name. Where only some have DOA or labels, the others' are left blank."""
        if not blocks:
            return Pdws.empty()
        names = tuple(dict.fromkeys(name for block in blocks for name in block.names))
        codes = {name: code for code, name in enumerate(names)}

        def column(block: Pdws, name: str) -> NDArray[Any]:
            values: NDArray[Any] | None = getattr(block, name)
            if values is None:
                return np.full(len(block), np.nan if name == "doa" else UNLABELLED, _COLUMNS[name])
            if name == "label":
                return np.array([*(codes[text] for text in block.names), UNLABELLED], np.int32).take(values)
            return values

        present = {name for block in blocks for name in block._columns()}
        if any(block.id is None for block in blocks):
            present.discard("id")
        joined = {name: np.concatenate([column(block, name) for block in blocks]) for name in present}
        return Pdws(**joined, names=names)  # type: ignore[arg-type]
