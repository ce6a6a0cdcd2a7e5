"""The way into the C core. cffi releases the GIL around every call."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noctule._native import ffi, lib
from noctule.errors import InputError

__all__ = ["dtype_of", "ffi", "lib", "pointer", "records", "use_variant", "variant", "variants"]

_ARRAY_TYPES: dict[np.dtype[Any], Any] = {
    np.dtype(np.float32): ffi.typeof("float[]"),
    np.dtype(np.float64): ffi.typeof("double[]"),
    **{
        np.dtype(f"{kind}{bits}"): ffi.typeof(f"{kind}{bits}_t[]")
        for kind in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
}
_CACHE_LINE = 64
_FLOATS = {"float": "float32", "double": "float64"}


def pointer(array: NDArray[Any] | None) -> Any:
    """A contiguous array as a C pointer of its own type, so that cffi refuses a mismatch. Keep the array alive."""
    return ffi.NULL if array is None else ffi.from_buffer(_ARRAY_TYPES[array.dtype], array)


def dtype_of(c_type: Any) -> np.dtype[Any]:
    """The NumPy type with the layout of a C one."""
    if c_type.kind == "array":
        return np.dtype((dtype_of(c_type.item), c_type.length))
    if c_type.kind == "pointer":
        return np.dtype(np.uintp)
    if c_type.kind != "struct":
        return np.dtype(_FLOATS.get(c_type.cname) or c_type.cname.removesuffix("_t"))
    names, fields = zip(*c_type.fields, strict=True)
    formats, offsets = [dtype_of(field.type) for field in fields], [field.offset for field in fields]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": ffi.sizeof(c_type)})


def records(c_name: str, count: int) -> NDArray[Any]:
    """Zeroed C structures, the first of which starts a cache line."""
    dtype = dtype_of(ffi.typeof(c_name))
    memory = np.zeros(count * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.frombuffer(memory.data, dtype, count, -memory.ctypes.data % _CACHE_LINE)


def variants() -> list[str]:
    """The instruction sets that this processor runs, slowest first."""
    return [ffi.string(lib.nt_variant_name(index)).decode() for index in range(lib.nt_variant_count())]


def variant() -> str:
    return variants()[int(lib.nt_variant())]


def use_variant(name: str) -> None:
    if name not in variants():
        raise InputError(f"this processor has no kernel variant '{name}'; it runs {', '.join(variants())}")
    lib.nt_use_variant(variants().index(name))


if _forced := os.environ.get("NOCTULE_KERNEL"):
    use_variant(_forced)
