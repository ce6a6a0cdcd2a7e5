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
DEINTERLEAVE = "import sys, noctule as n; p = n.read_pdws(sys.argv[1]); n.score(p, n.deinterleave(p).labels)"
TRACKER = "import sys, noctule as n; t = n.Tracker(n.load(sys.argv[1])); t.feed(n.read_pdws(sys.argv[2])); t.finish()"
FRAMES = "import sys, noctule; noctule.Pdws.from_frame(noctule.read_pdws(sys.argv[1]).to_frame())"
CLASSIFY = "import sys, noctule; noctule.load(sys.argv[1]).classify(noctule.read_pdws(sys.argv[2]))"


def scenario_file(path, emitters):
    def given(value):
        if isinstance(value, dict):
            return {key: given(item) for key, item in value.items() if item is not None}
        return list(map(given, value)) if isinstance(value, list | tuple) else value

    path.write_bytes(msgspec.toml.encode(given(msgspec.to_builtins(crowd(emitters, SEED, rate_hz=1e6, noise=0.1)))))
    return path


def jobs(folder, scenario, pulses, url):
    capture, pdb, bundle, down = (folder / name for name in ("a.pdw", "a.csv", "known.bundle", "down.bin"))
    found, new = folder / "found.csv", folder / "new.pdw"
    down.unlink(missing_ok=True)
    return {
        "simulate to .pdw": (NOCTULE, "simulate", scenario, "-o", capture, "--pulses", pulses, "--seed", SEED + 1),
        "convert to CSV": (NOCTULE, "convert", capture, pdb),
        "info on CSV": (NOCTULE, "info", pdb),
        "train on .pdw": (NOCTULE, "train", capture, "-o", folder / "new.bundle"),
        "evaluate on .pdw": (NOCTULE, "evaluate", bundle, capture),
        "classify, CSV to CSV": (NOCTULE, "classify", bundle, pdb, "-o", folder / "out.csv"),
        "deinterleave, CSV to CSV": (NOCTULE, "deinterleave", pdb, "-o", found),
        "score, two CSVs": (NOCTULE, "score", pdb, found),
        "Python: read, load, classify": (CLASSIFY, bundle, capture),
        "Python: read, deinterleave, score": (DEINTERLEAVE, capture),
        "Python: read, load, Tracker": (TRACKER, bundle, capture),
        "Python: read, to and from pandas": (FRAMES, capture),
        "replay to UDP, unpaced": (NOCTULE, "replay", capture, "--to", url, "--speed", 0),
        "run from .pdw": (NOCTULE, "run", bundle, "--source", capture, "--downlink", down),
        "ground from its log": (NOCTULE, "ground", "--listen", down, "--bundle", bundle),
        "report": (NOCTULE, "report", capture, down, "--bundle", bundle, "-o", folder / "report.html"),
        "extract": (NOCTULE, "extract", capture, "unknown-1=new", "--no-bundle", "-o", new),
    }


def scaling():
    rows, url = {}, address("udp", None)
    for emitters in (3, 250):
        with tempfile.TemporaryDirectory() as scratch, LiveSource(parse_url(url)):
            folder = Path(scratch)
            scenario = scenario_file(folder / "scene.toml", emitters)
            timed(NOCTULE, "simulate", scenario, "-o", folder / "known.pdw", "--seed", SEED)
            timed(NOCTULE, "train", folder / "known.pdw", "-o", folder / "known.bundle")
            for pulses in SIZES:
                for name, job in jobs(folder, scenario, pulses, url).items():
                    cost = timed(*job)
                    rows.setdefault(name, {}).setdefault(emitters, []).append(f"{cost.seconds:.2f} ({cost.mb})")
    header = ["Command", "Emitters", *(f"{size:,} pulses" for size in SIZES)]
    flat = [[name, emitters, *costs] for name, by_count in rows.items() for emitters, costs in by_count.items()]
    show("Seconds (peak MB), with a tenth as much noise as signal", header, flat)


def start_up():
    show("`noctule --help` (target: 0.2 s)", ["Seconds"], [[timed(NOCTULE, "--help", repeats=5).seconds]])


if __name__ == "__main__":
    main(__doc__, scaling, start_up)
