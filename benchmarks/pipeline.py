"""`run` on one core: flights, dense scenes beside a NumPy pipeline, the cost of a quiet window, and live delays.

Usage: pipeline.py [PART...] [--long] [--seed N].
The targets need --long: 40 million pulses a scene, and 100 live windows.
"""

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
from harness import NOCTULE, main, show, timed
from live import address, noctule
from noctule import Model, write_pdws
from noctule.bundle import read_bundle
from noctule.tracking import TrackManager
from noctule_export.metrics import score
from noctule_export.training import train
from noctule_ground.receiver import Receiver
from noctule_ground.runs import NamedEdw
from noctule_sim.crowd import crowd
from noctule_sim.fleets import fleet
from noctule_sim.replay.encoder import Encoder
from noctule_sim.scenario import load_scenario
from noctule_sim.synthesis import blocks, simulate

RATE = 1_000_000
HEADER = ["Scene", "Pulses", "No bundle", "With one", "MB", "NumPy pipeline", "Speed-up"]
RATES = "M PDW/s, start-up aside (and included)."
ELSEWHERE = crowd(3, 0, rate_hz=RATE, band=(100, 200))
PEER = Path(__file__).with_name("numpy_pipeline.py").read_text()


def at_full_rate(name, pulses, seed):
    """A shipped scenario's pulses, squeezed into the analyzer's full rate."""
    factor = simulate(name, RATE).toa[-1] / 1e9
    return (replace(b, toa=b.toa / factor) for b in blocks(load_scenario(name), pulses, seed + 1))


def scenes(pulses, seed, long):
    """Name, the scenario that is trained on, the blocks that are flown, and whether the peer can do the same job."""
    crowds = {count: crowd(count, seed, rate_hz=RATE) for count in (9, 50, 250)}
    noisy = crowd(50, seed, rate_hz=RATE / 2, noise=1)
    noise = changed(noisy, emitter=(), noise=changed(noisy.noise, rate_hz=RATE))
    for count, scene in crowds.items():
        yield f"{count} emitters", scene, blocks(scene, pulses, seed + 1), True
    yield "Noise alone", crowds[9], blocks(noise, pulses, seed + 1), False
    if long:
        yield "50 emitters, half noise", crowds[50], blocks(noisy, pulses, seed + 1), False
        for name in ("low-overlap", "high-overlap", "same-type"):
            yield name, name, at_full_rate(name, pulses, seed), True


def with_start_up(run, capture, first, repeats):
    """The cost of `run` on a capture, and the seconds of it that its `first` few pulses take too."""
    costs = [timed(NOCTULE, *run, "--source", source, repeats=repeats) for source in (first, capture)]
    return costs[1], costs[0].seconds


def through_run(name, flight, known, check, repeats):
    """A row for `run` on these blocks: with no bundle, with one trained on `known`, and the peer, given a `check`."""
    with tempfile.TemporaryDirectory() as scratch:
        bundle, tree, capture, first, down = (
            Path(scratch, part) for part in ("bundle", "tree", "a.pdw", "b.pdw", "down")
        )
        pulses = write_pdws(capture, (replace(block, label=None, names=()) for block in flight))
        write_pdws(first, [known[:10]])
        model = Model(train(known))
        model.bundle.write(bundle)
        row = [name, f"{pulses / 1e6:.3g} M"]
        for bundles in ([], [bundle]):
            cost, start_up = with_start_up(["run", *bundles, "--downlink", down], capture, first, repeats)
            row.append(f"{pulses / (cost.seconds - start_up) / 1e6:.1f} ({pulses / cost.seconds / 1e6:.1f})")
        if check is None:
            return [*row, cost.mb, "", ""]
        fitted = peers.smallest_tree(known, check, score(check, model.classify(check)).accuracy)
        tree.write_bytes(pickle.dumps((fitted, peers.leaf_labels(fitted))))
        theirs = timed(PEER, tree, capture, Path(scratch, "records"), repeats=repeats).seconds
        return [*row, cost.mb, f"({pulses / theirs / 1e6:.1f})", f"{theirs / cost.seconds:.1f}x"]


def flights(seed, long):
    rows = []
    for kind in ("coast", "harbour", "busy"):
        scene = fleet(kind, seed)
        flight = blocks(scene, 40_000_000 if long else 5_000_000, seed + 1, 600)
        known = simulate(scene, seed=seed, seconds=300 if kind == "harbour" else 60)
        rows.append(through_run(kind, flight, known, None, 5 if long else 1)[:-2])
    show(f"`run` on up to ten minutes of flight. {RATES} Target: 12", HEADER[:-2], rows)


def dense(seed, long):
    rows, pulses, repeats = [], *((40_000_000, 3) if long else (5_000_000, 1))
    for name, trained_on, flight, has_peer in scenes(pulses, seed, long):
        check = simulate(trained_on, 50_000, seed + 2) if has_peer else None
        rows.append(through_run(name, flight, simulate(trained_on, 200_000, seed), check, repeats))
    show(f"`run` at 1 M PDW/s. {RATES} Targets: 25, and 4x the NumPy pipeline with a bundle", HEADER, rows)


def quiet_window(seed, long):
    """What a window costs however few pulses it has."""
    scene, windows, rows = crowd(20, seed, rate_hz=1000), 1000 if long else 200, []
    pdws = simulate(scene, seed=seed + 1, seconds=windows)
    for name, model in (("None", None), ("Trained on these", Model(train(simulate(scene, 60_000, seed))))):
        manager, spent, reported = TrackManager(model), [], []
        for start, end in pairwise(pdws.toa.searchsorted(pdws.toa[0] + np.arange(windows + 1) * 10**9)):
            block, began = pdws[start:end], time.perf_counter()
            reported += [len(window.edws) for window in manager.feed(block)]
            spent.append((time.perf_counter() - began) * 1e3)
        rows.append([name, float(np.mean(reported)), float(np.mean(spent)), *np.percentile(spent, [50, 99]).tolist()])
    header = ["Bundle", "EDWs a window", "Mean, ms", "Median, ms", "99th percentile, ms"]
    show(f"The tracker on {windows} windows of 20 emitters and 1,000 pulses (target: 0.5 ms)", header, rows)


def fly_live(bundle, scene, seed, seconds):
    """Send the scene at its own pace. Gives the time until `run` listened, and each window's wait for its first EDW."""
    pulses = simulate(scene, 2 * RATE, seed + 1)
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


def latency(seed, long):
    nine, many = (crowd(count, seed, rate_hz=RATE) for count in (9, 250))
    rows = []
    for name, trained_on, scene in (
        ("9 emitters", nine, nine),
        ("250 emitters", many, many),
        ("9 unknown", ELSEWHERE, nine),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            train(simulate(trained_on, 200_000, seed)).write(bundle := Path(scratch, "bundle"))
            ready, waits = fly_live(bundle, scene, seed, 100 if long else 5)
        rows.append([name, ready, len(waits), *np.percentile(waits, [50, 99]).tolist(), float(waits.max())])
    header = ["Scene", "Ready, s", "Windows", "Median, ms", "99th percentile, ms", "Worst, ms"]
    show("From a window's end to its first EDW, live at 1 M PDW/s (targets: 0.5 s and 20 ms)", header, rows)


if __name__ == "__main__":
    main(__doc__, flights, dense, quiet_window, latency)
