"""A block of pulse description words, held as columns; and the arithmetic of their bearings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from noctule import native
from noctule.errors import InputError

FEATURES = ("rf", "pd", "amp", "doa")
UNLABELLED = -1
NO_TOA = np.iinfo(np.int64).min  # of a row whose TOA could not be read
TITLES = {"toa": "toa_ns", "rf": "rf_mhz", "pd": "pd_ns", "amp": "amp_db", "doa": "doa_deg"}
LEAST_MEAN_GAP_NS = 50  # 20 times an analyzer's top rate: fractional TOAs that are denser are in a larger unit

_COLUMNS = {"toa": np.int64, **dict.fromkeys(FEATURES, np.float32), "label": np.int32, "id": np.int64}
_NAMES_SHOWN = 5

_Degrees = TypeVar("_Degrees", bound=float | NDArray[np.floating[Any]])


def wrap_bearing(degrees: _Degrees) -> _Degrees:
    """The same direction, from 0 up to but not including 360."""
    return degrees % 360 % 360  # type: ignore[return-value]  # twice, as a tiny negative angle rounds to 360


def wrap_turn(degrees: _Degrees) -> _Degrees:
    """A difference of bearings, taken the short way round: from -180 to 180."""
    return (degrees + 180) % 360 - 180  # type: ignore[return-value]


def too_dense_for_ns(toa: NDArray[np.floating[Any]], least_gap: float = LEAST_MEAN_GAP_NS) -> bool:
    """Whether these TOAs have fractions, and follow each other more closely than pulses could if they were in ns."""
    if len(toa) < 2 or (toa == np.rint(toa)).all():
        return False
    low, high = np.percentile(toa, [10, 90])  # a few wild TOAs do not count
    return bool(0 < high - low < least_gap * 0.8 * (len(toa) - 1))


def _nanoseconds(toa: Any) -> Any:
    toa = np.asarray(toa)
    if toa.dtype.kind in "mM":
        return toa.astype(f"{toa.dtype.kind}8[ns]").view(np.int64)
    if toa.dtype.kind != "f" or toa.ndim != 1:
        return toa
    if not (np.abs(toa) < 2.0**63).all():
        raise InputError("a TOA is not a number, or is too large for 64 bits of ns")
    if too_dense_for_ns(toa):
        raise InputError(
            f"TOA is in ns, but values like {toa[len(toa) // 2]:.9g} seem to be in a larger unit: multiply seconds by "
            "1e9, or use Pdws.from_frame(frame, units='toa=s')"
        )
    return np.rint(toa)


@dataclass(frozen=True, eq=False, repr=False)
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
    # Likewise: real time could not account for these TOAs, so a step forward among them is a clock reset.
    doubted: bool = False

    def __post_init__(self) -> None:
        for name, column in self._columns().items():
            array = np.ascontiguousarray(_nanoseconds(column) if name == "toa" else column, _COLUMNS[name])
            if array.shape != (len(self.toa),):
                raise InputError(f"{name} has shape {array.shape}, but there are {len(self.toa)} TOAs")
            object.__setattr__(self, name, array)

    def _columns(self) -> dict[str, NDArray[Any]]:
        return {name: column for name in _COLUMNS if (column := getattr(self, name)) is not None}

    def __len__(self) -> int:
        return len(self.toa)

    def __repr__(self) -> str:
        pulses = self if self.valid.all() else self[self.valid]
        facts = [f"{len(pulses):,} pulse{'s' * (len(pulses) != 1)}"]
        if len(pulses):
            facts[0] += f" over {(int(pulses.toa.max()) - int(pulses.toa.min())) / 1e9:.6g} s"
            for name, unit in zip(FEATURES, ("MHz", "ns", "dB", "deg"), strict=True):
                values = getattr(pulses, name)
                if values is not None and not np.isnan(values).all():
                    facts.append(f"{name.upper()} {np.nanmin(values):.6g} to {np.nanmax(values):.6g} {unit}")
        if len(pulses) < len(self):
            facts.append(f"{len(self) - len(pulses):,} invalid")
        if self.names:
            more = f" and {len(self.names) - _NAMES_SHOWN:,} more" * (len(self.names) > _NAMES_SHOWN)
            facts.append(f"labels {' '.join(map(repr, self.names[:_NAMES_SHOWN]))}{more}")
        return f"<Pdws: {', '.join(facts)}>"

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Pdws":
        columns = {name: column[rows] for name, column in vars(self).items() if name in _COLUMNS and column is not None}
        if rows.step is None if isinstance(rows, slice) else isinstance(rows, np.ndarray) and rows.ndim == 1:
            return Pdws.unchecked(**columns, names=self.names)
        return Pdws(**columns, names=self.names)

    @staticmethod
    def unchecked(**fields: Any) -> "Pdws":
        """From columns that are known to be contiguous, of one length and of the right types, ten times as fast."""
        pdws = object.__new__(Pdws)
        vars(pdws).update(fields)
        return pdws

    @property
    def valid(self) -> NDArray[np.bool_]:
        """Which rows are pulses: those with a TOA, and a positive, finite RF and PD."""
        measured = (self.rf > 0) & (self.rf < np.inf) & (self.pd > 0) & (self.pd < np.inf)
        return measured & np.not_equal(self.toa, NO_TOA)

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
    def from_frame(frame: Any, **options: Any) -> "Pdws":
        """A pandas or polars frame or an Arrow table, row for row. Rows that are no pulses are not `valid`.

        Columns and units are found as in a file, and the options are those of `read_pdws`.
        """
        from noctule.files.frames import from_frame

        return from_frame(frame, **options)

    def to_frame(self, library: str = "pandas") -> Any:
        """A frame of "pandas", "polars" or "pyarrow", with the units in its titles: toa_ns, rf_mhz and so on."""
        from noctule.files.frames import to_frame

        return to_frame(self, library)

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
