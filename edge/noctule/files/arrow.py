"""Between NumPy and Arrow through their buffers: pyarrow's own conversions import pandas, which takes longer than
reading most files."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def from_numpy(values: NDArray[Any], present: NDArray[np.bool_] | None = None) -> Any:
    validity = None if present is None or present.all() else pa.py_buffer(np.packbits(present, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_texts(texts: Sequence[str]) -> Any:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(
        pa.string(), len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    )


def to_flags(array: Any) -> NDArray[np.bool_]:
    """A Boolean array, with False for its nulls."""
    return to_numpy(array, np.uint8, 0).astype(np.bool_)


def to_numpy(array: Any, kind: type[np.number[Any]], missing: float) -> NDArray[Any]:
    """The array as numbers of that kind, with `missing` for its nulls. Raises ArrowInvalid if they do not fit."""
    array = array.cast(pa.from_numpy_dtype(kind), safe=not issubclass(kind, np.floating))
    if array.null_count == len(array):
        return np.full(len(array), missing, kind)
    values = np.frombuffer(array.buffers()[1], kind, array.offset + len(array))[array.offset :]
    return np.where(to_flags(array.is_valid()), values, np.array(missing, kind)) if array.null_count else values
