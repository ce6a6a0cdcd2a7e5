import numpy as np
import pytest

from noctule.tracking.boxes import BOX, enclose, offsets
from scenes import pulses


@pytest.mark.parametrize("count", [0, 1, 12, 13, 49, 400])
@pytest.mark.parametrize("length", [0, 1, 33, 8193])
def test_the_likeliest_box_matches_the_reference(variant, count, length):
    rng = np.random.default_rng([count, length])
    boxes = np.zeros(count, BOX)
    boxes["centre"] = rng.uniform((1000, 100, 0), (18_000, 5000, 360), (count, 3))
    boxes["half"], boxes["rate"] = (
        10 ** rng.uniform((1, 3, 1.5), (3.7, 3.7, 2.25), (count, 3)),
        rng.uniform(1, 99, count),
    )
    points = rng.uniform((1, 100, -360), (20_000, 5000, 360), (length, 3)).astype(np.float32)
    points[::7, 2], points[5::50, 0] = np.nan, rng.choice([np.nan, np.inf, -1, 3e38], len(points[5::50]))
    found = enclose(boxes, pulses(points[:, 0], points[:, 1], doa=points[:, 2]))

    squares = (offsets(points[:, None].astype(float), boxes["centre"]) / boxes["half"]) ** 2
    squares[..., 2] = np.nan_to_num(squares[..., 2])
    cost = 3 * squares.sum(axis=2) + np.log(boxes["half"].prod(axis=1) / boxes["rate"])
    cost = np.column_stack([np.where((squares <= 1).all(axis=2), cost, np.inf), np.full(length, 1e9)])
    assert (found != cost.argmin(axis=1)).sum() <= 2  # rounding, on an edge or between two equals
