"""`make bench`: every benchmark in turn, on one thread. Leave the machine otherwise idle."""

import os
import subprocess
import sys
from pathlib import Path

BENCHMARKS = (
    "kernels",
    "pipeline",
    "commands",
    "tables",
    "emitters",
    "downlink",
    "files",
    "live --soak 600 --surge 30",
    "report",
    "pulseformer_speed --training",
)

if __name__ == "__main__":
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    for name, *options in map(str.split, BENCHMARKS):
        print(f"\n## {name}.py", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *options], env=one_thread, check=True)
