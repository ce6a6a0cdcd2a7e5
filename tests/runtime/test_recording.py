import dataclasses
import os
import shutil
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from noctule.errors import InputError
from noctule.files import open_pdws, read_pdws
from noctule.runtime import recording
from noctule.runtime.recording import Recorder
from pulses import assert_same, random_pdws, read_with_report
from support import wait_for

PULSES = random_pdws(100_000, extras=False)
STEP = 10_000
ENDLESS = """
import itertools, sys, time, numpy as np
from noctule.pdw import Pdws
from noctule.runtime.recording import Recorder
recorder = Recorder(sys.argv[1], floor_bytes=0, segment_bytes=int(sys.argv[2]))
for first in itertools.count(0, 1000):
    recorder.write(Pdws(np.arange(first, first + 1000), *np.full((3, 1000), 900)))
    print(recorder.stats()["recorded"], flush=True)
    time.sleep(0.002)
    if recorder.stopped:
        break
recorder.close()
print(recorder.stats()["recorded"])
"""


def record(folder, pdws=PULSES, **options):
    with Recorder(folder, **{"floor_bytes": 0, "segment_bytes": 300_000, **options}) as recorder:
        for first in range(0, len(pdws), STEP):
            recorder.write(pdws[first : first + STEP])
    return recorder


def small_disk(monkeypatch, size):
    def usage(folder):
        return SimpleNamespace(free=size - sum(path.stat().st_size for path in folder.iterdir()))

    monkeypatch.setattr(shutil, "disk_usage", usage)


def test_segments_read_as_one_capture_or_alone(tmp_path):
    stats = record(tmp_path / "new" / "folder").stats()
    segments = sorted((tmp_path / "new" / "folder").iterdir())
    assert [path.name for path in segments] == [f"0001-00000{n}.pdw" for n in range(1, 6)]
    assert (stats["recorded"], stats["unrecorded"], stats["recording_stopped"]) == (len(PULSES), 0, False)
    for path, wanted in ((segments[0].parent, PULSES), (segments[1], PULSES[20_000:40_000])):
        pdws, report = read_with_report(path)
        assert_same(pdws, wanted)
        assert not report.data_lost


def test_quiet_marks_keep_their_places_among_tiny_blocks(tmp_path):
    with Recorder(tmp_path, floor_bytes=0, segment_bytes=100) as recorder:
        for first, end, quiet in [(0, 1, 0), (1, 3, 0), (3, 3, 5), (3, 3, 0), (3, 3, 6), (3, 4, 7), (4, 9, 0)]:
            recorder.write(dataclasses.replace(PULSES[first:end], quiet_until=quiet))
    marks, count = [], 0
    with open_pdws(tmp_path) as reader:
        for block in reader.blocks():
            marks += [(count, block.quiet_until)] if block.quiet_until else []
            count += len(block)
    assert (marks, count) == ([(3, 5), (3, 6), (3, 7)], 9)
    # The marks count from the first pulse, so they go with it.
    (tmp_path / "0001-000001.pdw").unlink()
    with open_pdws(tmp_path) as reader:
        assert not any(block.quiet_until for block in reader.blocks())


def test_a_restart_is_another_flight_and_flights_are_not_fused(tmp_path):
    record(tmp_path, PULSES[:10])
    record(tmp_path, PULSES[:0])
    assert len(read_pdws(tmp_path)) == 10
    record(tmp_path, PULSES[10:15])
    with pytest.raises(InputError, match="flights 1, 3: pass --flight"):
        read_pdws(tmp_path)
    with pytest.raises(InputError, match="no flight"):
        read_pdws(tmp_path, flight=4)
    assert_same(read_pdws(tmp_path, flight="3"), PULSES[10:15])
    pdws, report = read_with_report(tmp_path, flight="all")
    assert (len(pdws), report.data_lost) == (15, False)


@pytest.mark.parametrize("segment", [1, 3, 5])
def test_a_missing_segment_is_reported(tmp_path, segment):
    record(tmp_path)
    (tmp_path / f"0001-00000{segment}.pdw").unlink()
    pdws, report = read_with_report(tmp_path)
    assert_same(pdws, PULSES[np.arange(len(PULSES)) // 20_000 != segment - 1])
    assert (report.damaged_pulses, report.cut_short) == ((0, True) if segment == 5 else (20_000, False))


@pytest.mark.parametrize("size", [0, 2_000_000])
def test_recording_stops_at_the_floor_and_deletes_nothing(tmp_path, monkeypatch, caplog, size):
    small_disk(monkeypatch, size)
    stats = record(tmp_path, floor_bytes=1 << 20).stats()
    assert stats["recording_stopped"] and stats["recorded"] + stats["unrecorded"] == len(PULSES)
    assert "floor of 1 MiB" in caplog.text
    if size:
        pdws, report = read_with_report(tmp_path)
        assert_same(pdws, PULSES[: stats["recorded"]])
        assert len(pdws) and report.cut_short and shutil.disk_usage(tmp_path).free >= 1 << 20


def test_old_segments_go_only_when_asked_and_only_if_that_helps(tmp_path, monkeypatch):
    (tmp_path / "notes.pdw").touch()
    small_disk(monkeypatch, 2_300_000)
    assert not record(tmp_path, floor_bytes=1 << 20, delete_old=True).stopped
    pdws, report = read_with_report(tmp_path)
    assert 0 < report.damaged_pulses < len(PULSES) and (tmp_path / "notes.pdw").exists()
    assert_same(pdws, PULSES[report.damaged_pulses :])
    stats = record(tmp_path, floor_bytes=1 << 30, delete_old=True).stats()
    assert stats["recording_stopped"] and not stats["segments_deleted"]


@pytest.fixture
def stuck_disk(monkeypatch):
    disk = SimpleNamespace(stuck=threading.Event(), freed=threading.Event())
    monkeypatch.setattr(os, "fsync", lambda _: (disk.stuck.set(), disk.freed.wait(60)))
    yield disk
    disk.freed.set()


def test_a_slow_disk_sheds_blocks_and_the_reader_counts_the_same(tmp_path, monkeypatch, stuck_disk):
    monkeypatch.setattr(recording, "_QUEUE_PULSES", 25_000)
    with Recorder(tmp_path, floor_bytes=0) as recorder:
        assert stuck_disk.stuck.wait(30)
        for first in range(0, 90_000, STEP):
            recorder.write(PULSES[first : first + STEP])
        stuck_disk.freed.set()
        wait_for(lambda: recorder.stats()["recorded"] == 30_000)
        recorder.write(PULSES[90_000:])
    pdws, report = read_with_report(tmp_path)
    assert_same(pdws, PULSES[np.r_[:30_000, 90_000:100_000]])
    assert report.damaged_pulses == recorder.stats()["unrecorded"] == 60_000


def test_a_hung_disk_does_not_hang_closing(tmp_path, monkeypatch, stuck_disk):
    monkeypatch.setattr(recording, "_CLOSE_SECONDS", 0.05)
    assert record(tmp_path).stopped


def test_a_file_in_place_of_the_folder_is_refused_at_once(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(FileExistsError):
        Recorder(tmp_path / "file")


def test_a_write_that_the_system_refuses_stops_only_the_recording(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))"
    command = [sys.executable, "-c", limit + ENDLESS, tmp_path, "1000000000"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    assert "has stopped: File too large" in done.stderr and "Traceback" not in done.stderr
    pdws, report = read_with_report(tmp_path)
    assert pdws.toa.tolist() == list(range(int(done.stdout.split()[-1]))) and report.data_lost


def test_a_killed_recorder_leaves_all_that_it_counted(tmp_path):
    for flight in (1, 2, 3):
        with subprocess.Popen([sys.executable, "-c", ENDLESS, tmp_path, "200000"], stdout=subprocess.PIPE) as child:
            counted = next(count for count in map(int, child.stdout) if count > flight * 30_000)
            child.kill()
        pdws, report = read_with_report(tmp_path, flight=flight)
        assert len(pdws) >= counted and (pdws.toa == np.arange(len(pdws))).all() and report.cut_short
