"""The C core, cross-built for aarch64 and run under qemu-user, gives what it gives here."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from arm_cases import CASES, encode

NATIVE = Path(__file__).parents[2] / "native"
COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    if not (shutil.which(COMPILER) and shutil.which(EMULATOR)):
        pytest.skip("Arm is not tested: install gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user")
    build = tmp_path_factory.mktemp("aarch64")
    cmake = shutil.which("cmake", path=sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"])
    cross = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64", f"-DCMAKE_C_COMPILER={COMPILER}"]
    subprocess.run([cmake, "-S", NATIVE / "tests", "-B", build, "-DCMAKE_BUILD_TYPE=Release", *cross], check=True)
    subprocess.run([cmake, "--build", build, "--parallel", "2"], check=True)

    def run(name, case):
        # The nearest core to an Orin's that qemu has: like it, Armv8.2 with no SVE.
        command = [EMULATOR, "-cpu", "cortex-a76", build / "check_core", name]
        return subprocess.run(command, input=encode(case), capture_output=True, timeout=120)

    return run


@pytest.mark.parametrize("name", CASES)
def test_aarch64_gives_the_same_results(check, name):
    results = [check(name, case) for case in CASES[name]()]
    assert {(done.returncode, done.stdout + done.stderr) for done in results} == {
        (0, f"{name} agrees on neon\n".encode())
    }


@pytest.mark.parametrize("name", ["descend", "front_end"])
def test_one_wrong_value_is_noticed(check, name):
    case = next(CASES[name]())
    case[-1].flat[-1] += 1
    done = check(name, case)
    assert done.returncode == 1
    assert b"differs at" in done.stderr


def test_every_kernel_has_cases():
    sources = "".join(path.read_text() for path in (NATIVE / "kernels").glob("*.c"))
    assert {"descend"} <= set(re.findall(r"NT_KERNEL\(\w+, nt_(\w+)", sources)) <= set(CASES)
