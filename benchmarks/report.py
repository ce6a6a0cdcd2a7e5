"""`report` and `extract`.

flight  9 million pulses of the busy flight, and of many fast radars: 3 s each
large   100 million pulses: a minute and 15 MB, in the memory that 10 million take. Needs 2.5 GB of temporary space
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness import NOCTULE, SEED, main, show, timed
from noctule.files import write_pdws
from noctule_export.training import train
from noctule_sim.scenario import Emitter, Measurement, Scenario, load_scenario
from noctule_sim.synthesis import blocks, simulate

RATE = 1e6
PIECE = 1_000_000  # pulses that are simulated, and then repeated


def scenario(emitters: int, of: int) -> Scenario:
    rng = np.random.default_rng(of)
    made = [
        Emitter(
            f"radar-{index}",
            rf_mhz=1000 + 16_000 * index / of,
            pri_us=of * 1e6 / RATE * rng.uniform(0.7, 1.4),
            pd_ns=rng.uniform(200, 3000),
            amp_db=rng.uniform(-80, -30),
            doa_deg=rng.uniform(0, 360),
        )
        for index in range(emitters)
    ]
    noise = Measurement(rf_noise_mhz=0.5, pd_noise_ns=15, amp_noise_db=2, doa_noise_deg=1)
    return Scenario(emitter=tuple(made), loss=0.05, measurement=noise)


def flight(pulses: int = 9_000_000) -> None:
    rows = []
    for name, scene in (("busy", load_scenario("busy")), ("50 fast radars", scenario(50, 50))):
        with tempfile.TemporaryDirectory() as folder:
            recording, page, new = (Path(folder, name) for name in ("flight.pdw", "report.html", "new.csv"))
            write_pdws(recording, (replace(block, label=None, names=()) for block in blocks(scene, pulses, SEED)))
            report = timed(NOCTULE, "report", recording, "-o", page)
            extract = timed(NOCTULE, "extract", recording, "unknown-3=new", "--no-bundle", "-o", new)
            written = new.read_bytes().count(b"\n") - 1
            rows.append([name, report.seconds, page.stat().st_size / 1e6, extract.seconds, f"{written:,}"])
    header = ["Scene", "report s", "Page MB", "extract s", "Rows extracted"]
    show(f"{pulses:,} pulses with no bundle, start-up included (targets: 3 s each)", header, rows)


def measure(folder: Path, emitters: int, pulses: int) -> list[object]:
    """A ninth of the emitters are not in the bundle."""
    bundle, recording, log, page = (folder / name for name in ("bundle", "flight.pdw", "log", "report.html"))
    train(simulate(scenario(emitters - emitters // 9, emitters), 150_000, SEED)).write(bundle)
    piece = replace(simulate(scenario(emitters, emitters), min(PIECE, pulses), SEED + 1), label=None, names=())
    span = int(piece.toa[-1]) + 1
    write_pdws(recording, (replace(piece, toa=piece.toa + turn * span) for turn in range(pulses // len(piece))))
    timed(NOCTULE, "run", bundle, "--source", recording, "--downlink", log)
    cost = timed(NOCTULE, "report", recording, log, "--bundle", bundle, "-o", page)
    return [f"{pulses:,}", emitters, *cost, page.stat().st_size / 1e6]


def large(most: int = 100_000_000) -> None:
    rows = []
    for emitters, pulses in ((9, most), (250, most // 10), (250, most)):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(Path(folder), emitters, pulses))
    header = ["Pulses", "Emitters", "Seconds", "Peak MB", "Page MB"]
    show("report, from a recording and its log (targets: 60 s and 15 MB)", header, rows)


if __name__ == "__main__":
    main(__doc__, flight, large, default=1)
