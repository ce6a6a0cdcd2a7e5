"""Timing and printing that the benchmarks share."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from inspect import signature
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table

SEED = 8000  # nothing was tuned on data from this seed or those just above it
NOCTULE = "from noctule.cli.main import main; main()"

# A child must report its own peak: the figure from wait4 starts at its parent's size.
_PEAK = """
import atexit
atexit.register(lambda: print("\\n" + open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""


class Cost(NamedTuple):
    seconds: float
    mb: int


def timed(script: str, *arguments: object, repeats: int = 1) -> Cost:
    """The best run of a Python script as a process of its own on one core, start-up included."""
    command = [sys.executable, "-c", _PEAK + script, *map(str, arguments)]
    core, costs = {min(os.sched_getaffinity(0))}, []
    for _ in range(repeats):
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, preexec_fn=lambda: os.sched_setaffinity(0, core))
        if done.returncode:
            sys.exit(done.stderr.decode())
        costs.append(Cost(time.perf_counter() - start, int(done.stdout.split()[-1]) // 1000))
    return min(costs)


def best_of(work: Callable[[], object], repeats: int = 5) -> float:
    """The shortest of several wall-clock times, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def main(description: str, *parts: Callable[..., None], default: int | None = None) -> None:
    """Run the parts that the command line names, or else all, or the first `default` of them.

    A part may take the seed, and whether to run its long form.
    """
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(by_name))
    if any("seed" in signature(part).parameters for part in parts):
        parser.add_argument("--long", action="store_true")
        parser.add_argument("--seed", type=int, default=SEED)
    options = vars(parser.parse_args())
    if strangers := set(options["parts"]) - by_name.keys():
        parser.error(f"no such part: {', '.join(strangers)}")
    for part in [by_name[name] for name in options["parts"]] or parts[:default]:
        part(**{name: options[name] for name in ("seed", "long") if name in signature(part).parameters})


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row))
    print(f"\n### {title}", flush=True)
    Console(width=220, markup=False).print(table)
