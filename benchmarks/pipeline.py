"""`run` on one core: from a capture to the downlink, beside a NumPy pipeline, and its delays on a live stream."""

import pickle
import socket
import subprocess
import tempfile
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from select import select

import numpy as np
from msgspec.structs import replace as changed

import peers
from harness import NOCTULE, SEED, main, show, timed
from live import address, noctule
from noctule import Model, write_pdws
from noctule.bundle import read_bundle
from noctule_export.metrics import score
from noctule_export.training import train
from noctule_ground.receiver import Receiver
from noctule_ground.runs import NamedEdw
from noctule_sim.crowd import crowd
from noctule_sim.replay.encoder import Encoder
from noctule_sim.scenario import load_scenario
from noctule_sim.synthesis import blocks, simulate

RATE = 1_000_000
PULSES = 40_000_000
WINDOWS = 100
ELSEWHERE = crowd(3, SEED, rate_hz=RATE, band=(100, 200))
PEER = Path(__file__).with_name("numpy_pipeline.py").read_text()


def at_full_rate(name):
    """A shipped scenario's pulses, squeezed into the analyzer's full rate."""
    factor = simulate(name, RATE).toa[-1] / 1e9
    return lambda: (replace(b, toa=b.toa / factor) for b in blocks(load_scenario(name), PULSES, SEED + 1))


def scenes():
    """Name, target, the scenario that is trained on, and the blocks that are flown."""

    def flown(scenario):
        return lambda: blocks(scenario, PULSES, SEED + 1)

    few, nine, fifty, many = (crowd(count, SEED, rate_hz=RATE) for count in (3, 9, 50, 250))
    noisy = crowd(50, SEED, rate_hz=RATE / 2, noise=1)
    yield "3 emitters", "", few, flown(few)
    yield "9 emitters", 20, nine, flown(nine)
    yield "low-overlap", 20, "low-overlap", at_full_rate("low-overlap")
    yield "high-overlap", 20, "high-overlap", at_full_rate("high-overlap")
    yield "same-type", "", "same-type", at_full_rate("same-type")
    yield "50 emitters", "", fifty, flown(fifty)
    yield "250 emitters", 10, many, flown(many)
    yield "50 emitters, half noise", "", fifty, flown(noisy)
    yield "9 unknown", 5, ELSEWHERE, flown(nine)
    yield "50 unknown", 5, ELSEWHERE, flown(fifty)
    yield "250 unknown", 5, ELSEWHERE, flown(many)
    yield "Noise alone", 5, nine, flown(changed(noisy, emitter=(), noise=changed(noisy.noise, rate_hz=RATE)))


def from_file():
    rows = []
    for name, target, trained_on, flight in scenes():
        with tempfile.TemporaryDirectory() as scratch:
            bundle, tree, capture, down = (Path(scratch, part) for part in ("bundle", "tree", "flight.pdw", "down"))
            known, check = simulate(trained_on, 200_000, SEED), simulate(trained_on, 50_000, SEED + 2)
            model = Model(train(known))
            model.bundle.write(bundle)
            write_pdws(capture, (replace(block, label=None, names=()) for block in flight()))
            run = "run", bundle, "--source", capture, "--downlink", down, "--stats", Path(scratch, "stats")
            ours = timed(NOCTULE, *run, repeats=3)
            heard = {item.name for item in Receiver([model.bundle]).read_log(down) if isinstance(item, NamedEdw)}
            row = [name, len(heard), PULSES / ours.seconds / 1e6, target, ours.mb, "", ""]
            if "unknown" not in name and "oise" not in name:
                fitted = peers.smallest_tree(known, check, score(check, model.classify(check)).accuracy)
                tree.write_bytes(pickle.dumps((fitted, peers.leaf_labels(fitted))))
                theirs = timed(PEER, tree, capture, down, repeats=2)
                row[-2:] = PULSES / theirs.seconds / 1e6, f"{theirs.seconds / ours.seconds:.1f}x"
            rows.append(row)
    header = ["Scene", "Emitters reported", "M PDW/s", "Target", "MB", "NumPy pipeline", "Speed-up"]
    show(f"`run` on {PULSES:,} pulses, start-up included (target beside NumPy: 4x)", header, rows)


def fly_live(bundle, scene, seconds):
    """Send the scene at its own pace. Gives the time until `run` listened, and each window's wait for its first EDW."""
    pulses = simulate(scene, 2 * RATE, SEED + 1)
    cuts = pulses.toa.searchsorted(np.arange(1001) * 10**6)
    slices = [pulses[start:end] for start, end in pairwise(cuts)]  # of a millisecond; one second is sent over and over
    encoder, receiver, waits = Encoder(), Receiver([read_bundle(bundle)]), {}
    with socket.socket(type=socket.SOCK_DGRAM) as analyzer, socket.socket(type=socket.SOCK_DGRAM) as ground:
        ground.bind(("127.0.0.1", 0))
        source, link = address("udp", None), f"udp://127.0.0.1:{ground.getsockname()[1]}"
        line = f"run {bundle} --source {source} --downlink {link} --budget 1000000"
        start = time.perf_counter()
        with noctule(line, None, stderr=subprocess.PIPE) as run:
            run.stderr.readline()
            ready, start = time.perf_counter() - start, time.perf_counter()
            analyzer.connect(("127.0.0.1", int(source.rpartition(":")[2])))
            for ms in range(1000 * seconds + 500):
                while select([ground], [], [], max(0, start + (ms + 1) / 1000 - time.perf_counter()))[0]:
                    now = time.perf_counter() - start
                    for item in receiver.feed(ground.recv(256)):
                        if isinstance(item, NamedEdw):
                            waits.setdefault(item.edw.t, now - item.edw.t)
                part = slices[ms % 1000]
                for payload in encoder.encode(replace(part, toa=part.toa + ms // 1000 * 10**9)).payloads():
                    analyzer.send(payload)
            run.terminate()
            run.communicate()
    return ready, np.array(list(waits.values())) * 1e3


def latency():
    nine, many = (crowd(count, SEED, rate_hz=RATE) for count in (9, 250))
    rows = []
    for name, trained_on, scene in (
        ("9 emitters", nine, nine),
        ("250 emitters", many, many),
        ("9 unknown", ELSEWHERE, nine),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            train(simulate(trained_on, 200_000, SEED)).write(bundle := Path(scratch, "bundle"))
            ready, waits = fly_live(bundle, scene, WINDOWS)
        rows.append([name, ready, len(waits), *np.percentile(waits, [50, 99]).tolist(), float(waits.max())])
    header = ["Scene", "Ready, s", "Windows", "Median, ms", "99th percentile, ms", "Worst, ms"]
    show("From a window's end to its first EDW, live at 1 M PDW/s (targets: 0.5 s and 20 ms)", header, rows)


if __name__ == "__main__":
    main(from_file, latency)
