"""`make bench`: every benchmark in turn, on one thread. Leave the machine otherwise idle.

With --long each runs at the size that its targets name, which takes hours.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

BENCHMARKS = {  # and the options of each one's long form
    "kernels": "",
    "pipeline": "--long",
    "worst_scene": "--tries 100 --seconds 15 --after 10",
    "commands": "",
    "flights": "--long",
    "deinterleavers": "",
    "timing": "",
    "naming": "--long",
    "emitters": "--long",
    "next_flight": "",
    "tables": "",
    "downlink": "",
    "files": "",
    "live": "--soak 600 --surge 30",
    "soak": "--seconds 3600",
    "live_page": "delay hours",
    "report": "flight large",
    "pulseformer_speed": "--training",
    "pulseformer_accuracy": "--full",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", action="store_true")
    long, failed = parser.parse_args().long, []
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    for name, options in BENCHMARKS.items():
        print(f"\n## {name}.py", flush=True)
        command = [sys.executable, Path(__file__).with_name(f"{name}.py"), *(options.split() if long else ())]
        if subprocess.run(command, env=one_thread).returncode:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else None)
