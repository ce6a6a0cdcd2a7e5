"""Pulses for the tests of files and recordings."""

import numpy as np

from noctule.files import ReadOptions, open_pdws
from noctule.pdw import Pdws


def random_pdws(count, *, extras=True):
    rng = np.random.default_rng(count)
    toa = 1_798_888_888_000_000_001 + np.cumsum(rng.integers(1, 5000, count))
    rf, pd, amp, doa = rng.uniform([100, 50, -90, -180], [18_000, 1e6, 0, 360], (count, 4)).T
    if not extras:
        return Pdws(toa, rf, pd, amp)
    return Pdws(toa, rf, pd, amp, doa, rng.integers(-1, 3, count), ("alpha", "雷达 2", "a;b"), np.arange(count) * 3)


def assert_same(got, wanted):
    for name in ("toa", "rf", "pd", "amp", "doa", "labels"):
        np.testing.assert_array_equal(getattr(got, name), getattr(wanted, name), err_msg=name)


def read_with_report(path, **options):
    with open_pdws(path, ReadOptions(**options)) as reader:
        return Pdws.concatenate([block for block in reader.blocks() if len(block)]), reader.report
