"""Parquet, HDF5 and PPDW."""

import os
from decimal import Decimal

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from noctule.errors import InputError
from noctule.files import open_pdws, read_pdws, write_pdws
from pulses import random_pdws, read_with_report
from support import SAMPLES, needs_samples

EPOCH = 1798888888000001002
TURING = np.array([[10.5, 9400, 1.5, -170, -60], [0, 0, 0, 0, 0], [12, 3000, 0.25, 20, -70]], np.float32)
PPDW = bytes.fromhex("60b6837b0492c414 0a212e00 bc020078 f9023a00 0000b07e ff0f4000 00000010")


def hdf5(path, datasets, **attributes):
    with h5py.File(path, "w") as file:
        file.update(datasets)
        file.attrs.update(attributes)
    return path


@pytest.mark.parametrize(
    ("title", "toa"),
    [
        ("toa_ns", pa.array([EPOCH, None], pa.uint64())),
        ("Timestamp", pa.array([EPOCH, None], pa.timestamp("ns", "UTC"))),
        ("toa_s", pa.array([Decimal("1798888888.000001002"), None])),
        ("toa_s", pa.array(["1798888888.000001002", "?"])),
    ],
)
def test_parquet_columns_of_any_type(tmp_path, title, toa):
    columns = {
        "Freq": [9_400_000_000, 3_000_000_000],
        "pw_us": ["1.5", "2"],
        "emitter_id": [4.0, None],
        "notes": [[], []],
    }
    pq.write_table(pa.table({title: toa, **columns}), tmp_path / "a.bin")
    pdws, report = read_with_report(tmp_path / "a.bin")
    assert (pdws.toa[0], pdws.rf[0], pdws.pd[0], pdws.names, report.first_skipped) == (EPOCH, 9400, 1500, ("4",), [2])


def test_damaged_parquet_is_refused(tmp_path):
    path = tmp_path / "a.parquet"
    write_pdws(path, random_pdws(1000))
    data = path.read_bytes()
    for damaged in (data[:-20], data[:9000] + bytes(8) + data[9008:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="Parquet"):
            read_pdws(path)


@pytest.mark.parametrize("shape", [(3,), (3, 1)])
@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 2, 1, 0, 3]])
def test_turing(tmp_path, shape, order):
    names = np.array([b"ToA", b"Frequency", b"PulseWidth", b"AoA", b"Amplitude"])[order]
    labels = np.array([3, 0, -1], np.int8).reshape(shape)
    path = hdf5(tmp_path / "a.h5", {"data": TURING[:, order], "labels": labels, "metadata/feature_names": names})
    with open_pdws(path) as reader:
        [pdws] = reader.blocks()
    columns = [column.tolist() for column in (pdws.toa, pdws.rf, pdws.pd, pdws.doa, pdws.amp, pdws.labels)]
    assert columns == [[10_500, 12_000], [9400, 3000], [1500, 250], [-170, 20], [-60, -70], ["3", "-1"]]
    assert reader.labels_are_local and reader.report.first_skipped == [2]


def test_turing_without_labels_or_names(tmp_path):
    pdws = read_pdws(hdf5(tmp_path / "a.h5", {"data": TURING}))
    assert (pdws.label, pdws.pd.tolist()) == (None, [1500, 250])


@pytest.mark.parametrize("centre", ["9.4GHz", "9400", 9.4e9, "9400 MHz"])
def test_older_gr_pdw_with_trailing_zeros(tmp_path, centre):
    row = {"toa_course": 1798888888, "toa_fine": 3, "pulse_width_samps": 8, "pulse_power": -9, "freq_start": -250e3}
    path = hdf5(tmp_path / "a.hdf5", {name: [float(value), 0] for name, value in row.items()}, samp_rate=4e6)
    pdws = read_pdws(path, centre_frequency=centre)
    assert (pdws.toa.tolist(), pdws.rf[0], pdws.pd[0], pdws.amp[0]) == ([1798888888000000750], 9399.75, 2000, -9)
    for wrong in (None, "high", "50"):
        with pytest.raises(InputError, match="--centre-frequency"):
            read_pdws(path, centre_frequency=wrong)


@needs_samples
def test_the_gr_pdw_sample():
    pdws = read_pdws(SAMPLES / "public" / "gr-pdw.hdf5", centre_frequency="3GHz")
    assert (len(pdws), pdws.toa[1], pdws.pd[0], pdws.rf[0]) == (3000, 1730941604001000000, 4000, 3000)


@pytest.mark.parametrize(
    ("datasets", "cause"),
    [
        ({"other": [1]}, "neither"),
        ({"data": TURING[:, :4]}, "shape"),
        ({"data/group": [1]}, "not an array"),
        ({"data": TURING, "labels": [1]}, "/labels has shape"),
    ],
)
def test_other_hdf5_is_refused(tmp_path, datasets, cause):
    path = hdf5(tmp_path / "a.h5", datasets)
    with pytest.raises(InputError, match=cause):
        read_pdws(path)
    os.truncate(path, 900)
    with pytest.raises(InputError, match="cannot be read as HDF5"):
        read_pdws(path)


def test_ppdw(tmp_path, caplog):
    path = tmp_path / "a.ppdw"
    path.write_bytes(PPDW + PPDW[:24] + (905).to_bytes(4, "little") + PPDW[28:] + PPDW[:5])
    pdws, report = read_with_report(path)
    assert (pdws.toa[0], pdws.pd[0], pdws.doa, report.damaged_bytes) == (1496481524143601248, 700, None, 5)
    assert (pdws.rf[0], pdws.amp[0]) == (np.float32(3023.114), np.float32(76.1))
    assert "--units doa=" in caplog.text
    np.testing.assert_array_equal(read_pdws(path, units="doa=0.1deg").doa, [np.nan, 90.5])
