"""Helpers that many test files share."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

GOLDEN = Path(__file__).with_name("golden")
SAMPLES = Path(__file__).parents[2] / "shared" / "samples"
NOCTULE = [sys.executable, "-m", "noctule"]

needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public samples are not beside the checkout")


def cli(*arguments, expect=0, **options):
    """Run the real command to its end, and check its exit code."""
    done = subprocess.run([*NOCTULE, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == expect, done.stderr
    return done


def free_port(kind=socket.SOCK_DGRAM):
    with socket.socket(socket.AF_INET, kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result
