"""Boxes in RF, PD and DOA, and which of them each pulse belongs to."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from noctule.native import ffi, lib, pointer
from noctule.pdw import Pdws
from noctule.tracking.counting import Floats
from noctule.tracking.ledger import Ledger

BOX = np.dtype([("centre", float, 3), ("half", float, 3), ("rate", float), ("owner", np.intp), ("idle_s", float)])

Boxes = NDArray[Any]


def enclose(boxes: Boxes, pdws: Pdws, stretch: ArrayLike = 1) -> NDArray[np.uint16]:
    """Each pulse's box, or len(boxes). Where boxes overlap, the one whose pulses lie denser there wins."""
    if len(boxes) > lib.NT_MAX_BOXES:
        raise ValueError(f"{len(boxes)} boxes are too many")
    half = boxes["half"] * np.asarray(stretch)
    cost = np.log(half).sum(axis=1) - np.log(boxes["rate"] + 1e-9)
    packed = np.column_stack([boxes["centre"], 1 / half, cost]).astype(np.float32)
    found = np.empty(len(pdws), np.uint16)
    lib.nt_enclose(pdws.c, ffi.from_buffer("nt_box[]", packed), len(boxes), pointer(found))
    return np.minimum(found, np.uint16(len(boxes)), out=found)


def owners(boxes: Boxes, found: NDArray[np.uint16]) -> NDArray[np.uint16]:
    """The ledger's slot for each result of `enclose`."""
    return np.append(boxes["owner"], Ledger.nobody).astype(np.uint16).take(found)


def offsets(points: Floats, centres: Floats) -> Floats:
    """points - centres, with DOA the short way round."""
    offset = points - centres
    offset[..., 2] = (offset[..., 2] + 180) % 360 - 180
    return offset
