"""The C core, cross-built for aarch64 and run under qemu-user, gives what it gives here."""

import io
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import noctule.tracking.naming  # noqa: F401  (the recorder must find it loaded)
from arm_cases import CASES, blocks, encode, model
from arm_replay import ARENA, PAGE, Recorder, differences, source_of_calls
from noctule.files.pdb import PdbWriter
from noctule.native import pointer
from noctule.tracking import TrackManager, parameters, pri, scan
from noctule_sim.synthesis import simulate
from pulse_trains import heard, sent, settled

NATIVE = Path(__file__).parents[2] / "native"
COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
HEADERS = "".join(
    (NATIVE / f"include/noctule/{part}.h").read_text() for part in ("window", "track", "timing", "chains", "pdb")
)
REPLAYED = re.findall(r"^\w[\w *]*\b(nt_\w+)\(", HEADERS, re.MULTILINE)


@pytest.fixture(scope="module")
def emulate(tmp_path_factory):
    if not (shutil.which(COMPILER) and shutil.which(EMULATOR)):
        pytest.skip("Arm is not tested: install gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user")
    build = tmp_path_factory.mktemp("aarch64")
    cmake = shutil.which("cmake", path=sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"])
    cross = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64", f"-DCMAKE_C_COMPILER={COMPILER}"]
    (build / "calls.c").write_text(source_of_calls(REPLAYED))
    options = ["-DCMAKE_BUILD_TYPE=Release", f"-DCALLS={build / 'calls.c'}", *cross]
    subprocess.run([cmake, "-S", NATIVE / "tests", "-B", build, *options], check=True)
    subprocess.run([cmake, "--build", build, "--parallel", "2"], check=True)

    def run(program, case, *arguments):
        # The nearest core to an Orin's that qemu has: like it, Armv8.2 with no SVE.
        command = [EMULATOR, "-cpu", "cortex-a76", build / program, *arguments]
        return subprocess.run(command, input=encode(case), capture_output=True, timeout=120)

    return run


@pytest.fixture(scope="module")
def check(emulate):
    return lambda name, case: emulate("check_core", case, name)


@pytest.fixture(scope="module")
def replay(emulate):
    def run(call):
        head = np.array([ARENA, (1 << 16) * PAGE, REPLAYED.index(call.name)], np.uint64)
        done = emulate("replay", [head, call.arguments, call.pages, call.before])
        assert done.returncode == 0, (call.name, done.stderr)
        return differences(call, done.stdout)

    return run


@pytest.fixture(scope="module")
def calls():
    """What a flight with no bundle, look-alikes with one, and a track of two trains ask of the core."""
    flight, table, rng = simulate("coast", None, 1, 12), model("same-type", "guided"), np.random.default_rng(0)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(parameters, "NOBODY", 128)  # slots, of which each call is given a copy
        monkeypatch.setattr(np, "empty", np.zeros)  # the recorder would take a stale pointer in scratch for a live one
        recorder = Recorder(monkeypatch, REPLAYED)
        for known, pdws in ((None, flight), (table, simulate("same-type", 60_000, 2))):
            tracker = TrackManager(known)
            assert any(window.edws for window in [*tracker.feed(pdws), *tracker.finish()])
        found = settled([heard(sent(np.array([ns]), 1500, rng), rng, 0.1, noise=30) for ns in (8.1e5, 1.27e6)])
        assert found.parameters.pri_of(1) and pri.estimate(found.parameters.latest(0).toa)
        assert found.parameters.scan_s(0) is None and not len(found.parameters.flashes(0))
        for count in (1, 5, 100, 1024):
            recorder.nt_sort_gaps(pointer(flight.rf[:count].copy()), count)
        own = flight[flight.label == 0]
        assert scan.beam_period(own.toa, own.amp)
        start, low = np.arange(300), flight.pd[:300] - 20
        between = (flight.pd, start, 2 * start, low, low + 50, np.empty(300, np.uint32))
        recorder.nt_count_between(*map(pointer, between[:5]), 300, pointer(between[5]))
        for pdws in blocks("high-overlap", 501):
            PdbWriter(io.BytesIO(), doa=True).write(pdws)
    return recorder.calls


@pytest.mark.parametrize("name", CASES)
def test_aarch64_gives_the_same_results(check, name):
    results = [check(name, case) for case in CASES[name]()]
    assert {(done.returncode, done.stdout + done.stderr) for done in results} == {
        (0, f"{name} agrees on neon\n".encode())
    }


def test_aarch64_repeats_the_tracker_s_calls(replay, calls):
    assert {call.name for call in calls} == set(REPLAYED)
    assert {call.name: offsets[:8] for call in calls if len(offsets := replay(call))} == {}


def test_one_wrong_count_in_a_repeated_call_is_noticed(replay, calls):
    call = next(call for call in calls if call.name == "nt_history_train")
    after = call.after.copy()
    after[0] += 1
    assert replay(call._replace(after=after)).tolist() == [0]


@pytest.mark.parametrize("name", ["descend", "front_end"])
def test_one_wrong_value_is_noticed(check, name):
    case = next(CASES[name]())
    case[-1].flat[-1] += 1
    done = check(name, case)
    assert done.returncode == 1
    assert b"differs at" in done.stderr


def test_every_kernel_has_cases():
    sources = "".join(path.read_text() for path in (NATIVE / "kernels").glob("*.c"))
    kernels = set(re.findall(r"NT_KERNEL\(\w+, nt_(\w+)", sources))
    within_associate = {"sieve"}
    assert {"descend"} <= kernels <= set(CASES) | {name[3:] for name in REPLAYED} | within_associate
