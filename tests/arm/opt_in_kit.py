"""`make test-kit`: a kit, made and installed as a user would, on an emulated aarch64 Python.

build/aarch64/jetpack-N holds that Python, with bin/emulated to start it.
"""

import json
import re
import signal
import socket
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

import noctule
from noctule_export.kit.boards import JETPACKS
from support import NOCTULE, cli, free_port, wait_for

PYTHONS = Path(__file__).parents[2] / "build/aarch64"
SECONDS = 600
CLASSIFY = """
import platform, sys, numpy, noctule, noctule.native
labels = noctule.load(sys.argv[1]).classify(noctule.read_pdws(sys.argv[2]))
numpy.savez(sys.argv[3], index=labels.index, confidence=labels.confidence)
print(platform.machine(), noctule.native.variant(), numpy.__version__)
"""


def call(*command, expect=0):
    done = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS)
    assert (done.returncode, "Traceback" in done.stderr) == (expect, False), done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def laptop(tmp_path_factory):
    """Look-alikes need SciPy, and the emitters of the other scenario are unknown to them."""
    folder = tmp_path_factory.mktemp("laptop")
    cli("simulate", "same-type", "-o", folder / "train.pdw", "--pulses", 60_000, "--seed", 1)
    cli("train", folder / "train.pdw", "-o", folder / "guided.bundle")
    cli("train", folder / "train.pdw", "-o", folder / "hypgd.bundle", "--method", "hypgd")
    for scenario in ("same-type", "low-overlap"):
        cli("simulate", scenario, "-o", folder / f"{scenario}.pdw", "--pulses", 100_000, "--seed", 2)
    return folder


@pytest.fixture(scope="module", params=JETPACKS)
def board(request, laptop, tmp_path_factory):
    return Board(request.param, laptop, tmp_path_factory.mktemp("board"))


class Board:
    def __init__(self, jetpack, laptop, folder):
        self.jetpack, self.kit, self.root = jetpack, folder / "kit.pyz", folder / "root"
        self.system_python = PYTHONS / f"jetpack-{jetpack}/bin/emulated"
        links = ["--source", "udp://127.0.0.1:5600", "--downlink", "mavlink+udp://127.0.0.1:14550"]
        call(*NOCTULE, "kit", laptop / "guided.bundle", *links, "--jetpack", jetpack, "-o", self.kit)
        call(self.system_python, self.kit, "--root", self.root)
        (self.python,) = self.root.glob("opt/noctule/*/bin/python")
        self.noctule = [self.python, "-I", self.root / "usr/local/bin/noctule"]
        self.bundle = self.root / "etc/noctule/emitters.bundle"


def edws(downlink, bundle):
    return [
        json.loads(line)
        for line in cli("ground", "--listen", downlink, "--bundle", bundle, "--json").stdout.splitlines()
    ]


@pytest.mark.parametrize("method", ["guided", "hypgd"])
def test_labels_are_those_of_this_machine(board, laptop, tmp_path, method):
    bundle, capture = laptop / f"{method}.bundle", laptop / "same-type.pdw"
    said = call(board.python, "-I", "-c", CLASSIFY, bundle, capture, tmp_path / "labels.npz").stdout
    assert said.startswith(f"aarch64 neon {'1.' if board.jetpack == '6' else '2.'}")
    there, here = np.load(tmp_path / "labels.npz"), noctule.load(bundle).classify(noctule.read_pdws(capture))
    np.testing.assert_array_equal(there["index"], here.index)
    np.testing.assert_array_equal(there["confidence"], here.confidence)


@pytest.mark.parametrize("scenario", ["same-type", "low-overlap"])
def test_edws_are_those_of_this_machine(board, laptop, tmp_path, scenario):
    for command, name in ((board.noctule, "there"), (NOCTULE, "here")):
        call(*command, "run", board.bundle, "--source", laptop / f"{scenario}.pdw", "--downlink", tmp_path / name)
    assert len({edw["emitter"] for edw in edws(tmp_path / "here", board.bundle)}) >= 5
    assert edws(tmp_path / "there", board.bundle) == edws(tmp_path / "here", board.bundle)


def test_a_live_stream_is_decoded_recorded_and_sent_by_mavlink(board, laptop, tmp_path):
    """Over TCP, since qemu-user lacks the socket option that counts UDP drops."""
    source, stats = f"tcp://127.0.0.1:{free_port(socket.SOCK_STREAM)}", tmp_path / "stats.json"
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as ground:
        ground.bind(("127.0.0.1", 0))
        links = ["--source", source, "--downlink", f"mavlink+udp://127.0.0.1:{ground.getsockname()[1]}"]
        files = ["--stats", stats, "--record", tmp_path / "flights"]
        with subprocess.Popen([*board.noctule, "run", board.bundle, *links, *files]) as run:
            try:
                wait_for(stats.exists, SECONDS)
                cli("replay", laptop / "same-type.pdw", "--to", source, "--speed", 100)
                wait_for(lambda: json.loads(stats.read_text())["classified"] == 100_000, 60)
            finally:
                run.send_signal(signal.SIGTERM)
        assert run.returncode == 0
        assert ground.recv(1000, socket.MSG_DONTWAIT)[0] == 0xFD
    sent, kept = (noctule.read_pdws(path) for path in (laptop / "same-type.pdw", tmp_path / "flights"))
    np.testing.assert_array_equal([kept.toa, kept.rf, kept.pd], [sent.toa, sent.rf, sent.pd])


def test_the_library_asks_for_no_newer_glibc_than_the_board_has(board):
    (library,) = board.root.glob("opt/noctule/*/lib/*/site-packages/noctule/*.so")
    assert max(map(int, re.findall(rb"GLIBC_2\.(\d+)", library.read_bytes()))) <= JETPACKS[board.jetpack].glibc_minor


def test_only_the_runtime_is_carried(board):
    with zipfile.ZipFile(board.kit) as kit:
        carried = {Path(name).name.partition("-")[0] for name in kit.namelist()}
    assert {"scipy", "pymavlink"} <= carried
    assert not {"pyarrow", "scikit_learn", "torch", "onnxruntime"} & carried


def test_laptop_commands_say_so_in_one_line(board, laptop, tmp_path):
    done = call(*board.noctule, "train", laptop / "train.pdw", "-o", tmp_path / "new.bundle", expect=1)
    assert re.fullmatch(r"Error: this needs \w+, .* on the laptop\n", done.stderr)


def test_doctor_finds_neon(board):
    done = subprocess.run([*board.noctule, "doctor", board.bundle, "--json"], capture_output=True, timeout=SECONDS)
    found = {finding["check"]: finding for finding in map(json.loads, done.stdout.splitlines())}
    assert found["kernel"]["detail"].startswith("neon on aarch64")
    assert (found["bundle"]["status"], "headroom" in found) == ("ok", True)  # an emulator's speed means nothing
