"""What the readers of all formats share: the interface, the count of what was left out, and the labels' numbering."""

import dataclasses
import logging
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule.errors import InputError
from noctule.pdw import UNLABELLED, Pdws

BLOCK_ROWS = 1 << 16
MAX_NAMES = 1 << 16
NO_TOA = np.iinfo(np.int64).min

_PLACES_SHOWN = 5

log = logging.getLogger("noctule")


@dataclass
class Report:
    """What has been left out so far. Skipped rows were never pulses; damage is data that was written and is gone."""

    skipped_rows: int = 0
    first_skipped: list[int] = field(default_factory=list)  # line numbers in text, else row numbers, from 1
    damaged_pulses: int = 0
    damaged_bytes: int = 0
    cut_short: bool = False  # the end is missing, so the loss cannot be counted

    @property
    def data_lost(self) -> bool:
        return bool(self.damaged_pulses or self.damaged_bytes or self.cut_short)

    @property
    def damage(self) -> str:
        findings = {
            f"{self.damaged_pulses:,} pulses are missing": self.damaged_pulses,
            f"{self.damaged_bytes:,} bytes are damaged": self.damaged_bytes,
            "it was cut short, so later pulses may be missing": self.cut_short,
        }
        return "; ".join(text for text, found in findings.items() if found)


@dataclass(frozen=True, eq=False)
class TextIdPdws(Pdws):
    """A block whose IDs are not all whole numbers. They travel as an Arrow array, for the PDB writer to keep."""

    text_id: Any = None

    def __getitem__(self, rows: slice | NDArray[Any]) -> "TextIdPdws":
        from noctule.files.arrow import from_numpy

        kept = self.text_id.take(from_numpy(np.arange(len(self))[rows]))
        return TextIdPdws.of(super().__getitem__(rows), kept)

    @staticmethod
    def of(pdws: Pdws, text_id: Any) -> "TextIdPdws":
        return TextIdPdws(**{key.name: getattr(pdws, key.name) for key in dataclasses.fields(Pdws)}, text_id=text_id)


def usable(pdws: Pdws) -> NDArray[np.bool_]:
    """Which rows of a block read with `keep_invalid` are pulses."""
    mask: NDArray[np.bool_] = pdws.valid & (pdws.toa != NO_TOA)
    return mask


def _all_usable(pdws: Pdws) -> bool:
    """The same as usable(pdws).all(), at a third of the cost. A NaN is both the least and the greatest value."""
    if not len(pdws):
        return True
    return pdws.toa.min() != NO_TOA and all(0 < values.min() <= values.max() < np.inf for values in (pdws.rf, pdws.pd))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before the cause."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from error


class Reader(ABC):
    """An open PDW file. Use it as a context manager."""

    format: str
    has_doa = False
    labels_are_local = False  # the same label means another emitter in another file
    place = "row"  # what `Report.first_skipped` counts

    def __init__(self, path: Path) -> None:
        self.path = path
        self.report = Report()
        self.progress = 0.0
        self.columns: dict[str, str] = {}  # how each field was found, for people
        self.resources = ExitStack()
        self._codes: dict[str, int] = {}

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.resources.close()

    @abstractmethod
    def _read(self) -> Iterator[tuple[Pdws, Sequence[int] | NDArray[np.int64]]]:
        """Every row from the start, in blocks that number their own labels, each with its rows' places in the file."""

    def blocks(self, keep_invalid: bool = False) -> Iterator[Pdws]:
        """The pulses from the start of the file. A later block's `names` extend an earlier one's.

        With `keep_invalid`, rows that are no pulses stay in: see `usable`. An empty block carries `quiet_until`.
        """
        vars(self.report).update(vars(Report()))
        for block, places in self._read():
            if not _all_usable(block):
                block = self._skip(block, places, keep_invalid)
            if len(block) or block.quiet_until:
                yield self._renumbered(block)
        self.progress = 1.0
        self._tell()

    def _skip(self, block: Pdws, places: Sequence[int] | NDArray[np.int64], keep: bool) -> Pdws:
        good = usable(block)
        bad = np.flatnonzero(~good)
        self.report.skipped_rows += len(bad)
        shown = self.report.first_skipped
        shown.extend(int(places[row]) for row in bad[: _PLACES_SHOWN - len(shown)])
        return block if keep else dataclasses.replace(block[good], quiet_until=block.quiet_until)

    def _renumbered(self, block: Pdws) -> Pdws:
        """Number labels across the file, in order of first use. A name that no row carries gets no number."""
        if block.label is None or block.names == tuple(self._codes):
            return block
        if any(name and name not in self._codes for name in block.names):
            self._learn(block.names, block.label)
        codes = np.array([*(self._codes.get(name, UNLABELLED) for name in block.names), UNLABELLED], np.int32)
        return dataclasses.replace(block, label=codes.take(block.label), names=tuple(self._codes))

    def _learn(self, names: tuple[str, ...], label: NDArray[np.int32]) -> None:
        for code in np.flatnonzero(np.bincount(label + 1)[1:]):
            if name := names[code]:
                self._codes.setdefault(name, len(self._codes))
        if len(self._codes) > MAX_NAMES:
            raise InputError(
                f"{self.path} has over {MAX_NAMES:,} different labels: pass --columns label=- to drop them"
            )

    @property
    def skipped(self) -> str:
        """The skipped rows in words."""
        count, first = self.report.skipped_rows, self.report.first_skipped
        plural, more = "s" * (count > 1), ", ..." * (count > len(first))
        places = ", ".join(map(str, first))
        return f"{count:,} row{plural} with no usable RF, PD or TOA ({self.place}{plural} {places}{more})"

    def _tell(self) -> None:
        if self.report.skipped_rows:
            log.warning("%s: skipped %s", self.path, self.skipped)
        spellings: dict[str, str] = {}
        for name in self._codes:
            plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
            if (first := spellings.setdefault(plain, name)) != name:
                log.warning("%s: the labels %a and %a look alike, but count as two emitters", self.path, first, name)
                break
        if self.report.data_lost:
            log.warning("%s: data was lost: %s", self.path, self.report.damage)
