"""Every command that takes a capture, on one core with start-up included, as the pulses and the emitters grow."""

import tempfile
from pathlib import Path

import msgspec

from harness import NOCTULE, SEED, main, show, timed
from live import address
from noctule.live import LiveSource
from noctule.transport.url import parse_url
from noctule_sim.crowd import crowd

SIZES = (1000, 1_000_000, 10_000_000)
PYTHON = "import sys, noctule; noctule.load(sys.argv[1]).classify(noctule.read_pdws(sys.argv[2]))"


def scenario_file(path, emitters):
    def given(value):
        if isinstance(value, dict):
            return {key: given(item) for key, item in value.items() if item is not None}
        return list(map(given, value)) if isinstance(value, list | tuple) else value

    path.write_bytes(msgspec.toml.encode(given(msgspec.to_builtins(crowd(emitters, SEED, rate_hz=1e6, noise=0.1)))))
    return path


def jobs(folder, scenario, pulses, url):
    capture, pdb, bundle, down = (folder / name for name in ("a.pdw", "a.csv", "known.bundle", "down.bin"))
    down.unlink(missing_ok=True)
    return {
        "simulate to .pdw": (NOCTULE, "simulate", scenario, "-o", capture, "--pulses", pulses, "--seed", SEED + 1),
        "convert to CSV": (NOCTULE, "convert", capture, pdb),
        "info on CSV": (NOCTULE, "info", pdb),
        "train on .pdw": (NOCTULE, "train", capture, "-o", folder / "new.bundle"),
        "evaluate on .pdw": (NOCTULE, "evaluate", bundle, capture),
        "classify, CSV to CSV": (NOCTULE, "classify", bundle, pdb, "-o", folder / "out.csv"),
        "Python: read, load, classify": (PYTHON, bundle, capture),
        "replay to UDP, unpaced": (NOCTULE, "replay", capture, "--to", url, "--speed", 0),
        "run from .pdw": (NOCTULE, "run", bundle, "--source", capture, "--downlink", down),
        "ground from its log": (NOCTULE, "ground", "--listen", down, "--bundle", bundle),
        "report": (NOCTULE, "report", capture, down, "--bundle", bundle, "-o", folder / "report.html"),
    }


def scaling():
    rows, url = {}, address("udp", None)
    for emitters in (3, 50, 250):
        with tempfile.TemporaryDirectory() as scratch, LiveSource(parse_url(url)):
            folder = Path(scratch)
            scenario = scenario_file(folder / "scene.toml", emitters)
            timed(NOCTULE, "simulate", scenario, "-o", folder / "known.pdw", "--seed", SEED)
            timed(NOCTULE, "train", folder / "known.pdw", "-o", folder / "known.bundle")
            for pulses in SIZES:
                for name, job in jobs(folder, scenario, pulses, url).items():
                    cost = timed(*job, repeats=2)
                    rows.setdefault(name, {}).setdefault(emitters, []).append(f"{cost.seconds:.2f} ({cost.mb})")
    header = ["Command", "Emitters", *(f"{size:,} pulses" for size in SIZES)]
    flat = [[name, emitters, *costs] for name, by_count in rows.items() for emitters, costs in by_count.items()]
    show("Seconds (peak MB), with a tenth as much noise as signal", header, flat)


def start_up():
    show("`noctule --help` (target: 0.2 s)", ["Seconds"], [[timed(NOCTULE, "--help", repeats=5).seconds]])


if __name__ == "__main__":
    main(__doc__, scaling, start_up)
