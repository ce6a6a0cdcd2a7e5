"""Fuzz one target with atheris: run.py TARGET SECONDS. `make fuzz` builds the C core for this, and runs them all.

An input that fails is written to findings/, where test_targets.py checks it from then on.
"""

import logging
import sys
from pathlib import Path

import atheris

HERE = Path(__file__).resolve().parent
LONGEST_INPUT = 1 << 16
HANG_S = 20


def main(name, seconds):
    sys.path.insert(0, str(HERE.parent))
    logging.disable()
    with atheris.instrument_imports(include=["noctule", "noctule_ground"]):
        from fuzz.targets import TARGETS
    seeds, check = TARGETS[name]
    corpus = HERE.parents[1] / "build" / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    (HERE / "findings").mkdir(exist_ok=True)
    limits = [f"-max_total_time={seconds}", f"-max_len={LONGEST_INPUT}", f"-timeout={HANG_S}", "-rss_limit_mb=4096"]
    output = [f"-artifact_prefix={HERE}/findings/{name}-", "-verbosity=0", "-detect_leaks=0", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], str(corpus), *limits, *output], check)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
