"""Following emitters with no bundle, on fresh fleets and flights, beside the peers in deinterleavers.py.

Usage: flights.py [PART...] [--long] [--seed N].

--long flies ten fleets of each kind, an hour where the default is ten minutes, and the peers on every kind.
"""

import itertools
import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import deinterleavers
import noctule
from deinterleavers import HEADER, NOCTULE_PEER, cells, judged, spread
from harness import NOCTULE, main, show, timed
from noctule.tracking.hindsight import Hindsight
from noctule_sim import receivers
from noctule_sim.fleets import fleet
from noctule_sim.synthesis import blocks, simulate

FLIGHTS = ("coast", "harbour", "busy")


def fleet_seeds(seed, long):
    return range(seed, seed + (10 if long else 2))


def fresh(kind, seeds):
    return (simulate(fleet(kind, seed), seed=seed) for seed in seeds)


def unlabelled(stream):
    return (replace(block, label=None, names=()) for block in stream)


def edws(stream):
    """Every EDW, and the pulses that are in no emitter's total."""
    tracker = noctule.Tracker()
    return [edw for block in stream for edw in tracker.feed(block)] + tracker.finish(), tracker.unattributed


def standing(every):
    """Each name's last EDW, without the names that were merged."""
    return [edw for edw in {edw.emitter: edw for edw in every}.values() if not edw.merged_into]


def through_run(stream, folder):
    """The cost of `run`, and the names that `ground` is left with."""
    capture, down = Path(folder, "flight.pdw"), Path(folder, "down.bin")
    pulses = noctule.write_pdws(capture, unlabelled(stream))
    cost = timed(NOCTULE, "run", "--source", capture, "--downlink", down)
    ground = [sys.executable, "-m", "noctule", "ground", "--listen", down, "--json"]
    lines = subprocess.run(ground, capture_output=True, check=True, text=True).stdout.splitlines()
    last = {edw["emitter"]: edw for edw in map(json.loads, lines)}
    return pulses, cost, sum(not edw["merged_into"] for edw in last.values())


def accuracy(seed, long):
    seeds = fleet_seeds(seed, long)
    rows = []
    for kind in (*FLIGHTS, "turing-stare", "turing-scan"):
        rows.append([kind, *cells([judged(NOCTULE_PEER, pdws) for pdws in fresh(kind, seeds)])])
    targets = "F1 0.98 and 1.1 names per emitter; on the Turing scenes V-measure 0.99, and F1 0.95 on stare"
    show(f"`deinterleave` on {len(seeds)} fleets of each kind. Targets: {targets}", ["Scene", *HEADER], rows)


def peers(seed, long):
    seeds = fleet_seeds(seed, long)
    rows, seeds = [], seeds[: 3 if long else 1]
    for kind in (*FLIGHTS, "turing-stare", "turing-scan") if long else ("harbour",):
        methods = [NOCTULE_PEER, *deinterleavers.tuned(fleet(kind, seeds[0] - 1), seeds[0] - 1)]
        results = [[judged(method, pdws) for method in methods] for pdws in fresh(kind, seeds)]
        for method, own in zip(methods, zip(*results, strict=True), strict=True):
            ratio = np.mean([row[0].rate / result.rate for row, result in zip(results, own, strict=True)])
            rows.append([kind, method.name, *cells(own), float(ratio)])
    title = f"Beside the peers, on the same flights: {len(seeds)} of each kind"
    show(title, ["Scene", "Method", *HEADER, "Noctule's speed over it"], rows)


def hdbscan_speed(seed, long):
    """Every pulse is clustered here, and none is left to its nearest neighbour."""
    rows = []
    for kind in FLIGHTS:
        pdws = simulate(fleet(kind, seed), 200_000 if long else 40_000, seed)
        rates = []
        for library in deinterleavers.LIBRARIES.values():
            label = deinterleavers.whole(library)
            label(pdws[:500])
            rates.append(judged(deinterleavers.Peer("", label), pdws).rate)
        own = judged(NOCTULE_PEER, pdws).rate
        rows.append([kind, f"{len(pdws):,}", own / 1e6, *(cell for rate in rates for cell in (rate / 1e6, own / rate))])
    header = [cell for name in deinterleavers.LIBRARIES for cell in (name, "Ratio")]
    show("M PDW/s on the same pulses. Target: 100x scikit-learn", ["Scene", "Pulses", "Noctule", *header], rows)


def on_the_ground(seed, long):
    seeds = fleet_seeds(seed, long)
    rows = []
    for kind in FLIGHTS:
        ratios = []
        for pdws in fresh(kind, seeds):
            with tempfile.TemporaryDirectory() as folder:
                ratios.append(through_run([pdws], folder)[2] / noctule.score(pdws, pdws).emitters_true)
        rows.append([kind, spread(ratios, 2)])
    show("Through `run` and `ground`. Target: 0.9 to 1.25", ["Scene", "Names per emitter"], rows)


def long_flight(seed, long):
    """Scoring holds every pulse in memory, so it takes every tenth."""
    rows, seconds = [], 3600 if long else 600
    for kind in FLIGHTS if long else FLIGHTS[:2]:
        scenario, runs = fleet(kind, seed), []
        for length in (120, seconds):
            with tempfile.TemporaryDirectory() as folder:
                runs.append(through_run(blocks(scenario, seed=seed, seconds=length), folder))
        result = scored_as_it_streams(blocks(scenario, seed=seed, seconds=seconds))
        names = f"{result.emitters_found} and {runs[1][2]} of {result.emitters_true}"
        rows.append([kind, f"{runs[1][0]:,}", result.f1, names, runs[0][1].mb, runs[1][1].mb])
    header = ["Scene", "Pulses", "Identity F1", "Names with hindsight, and on the ground", "MB at 120 s", "At the end"]
    show(f"A flight of {seconds:,} s. Target: the same figures, in flat memory", header, rows)


def scored_as_it_streams(stream, every=10):
    truth, tracks, names, seen = [], [], [], [0, 0]

    def keep(side, into, values):
        into.append(values[-seen[side] % every :: every].copy())
        seen[side] += len(values)

    def noted(block):
        keep(0, truth, block.label)
        names[:] = block.names
        return block

    hindsight = Hindsight(None, 1.0, lambda track: keep(1, tracks, track))
    hindsight.follow(unlabelled(map(noted, stream)))
    found = np.array(hindsight.names, object)[hindsight.codes(np.concatenate(tracks))]
    return noctule.score(np.array(names, object)[np.concatenate(truth)], found)


def other_receivers(seed, long):
    seeds = fleet_seeds(seed, long)
    rows = [
        [scene.__name__, *cells([judged(NOCTULE_PEER, simulate(scene(seed), seed=seed)) for seed in seeds])]
        for scene in receivers.RECEIVERS
    ]
    show("Other receivers, with the same settings", ["Scene", *HEADER], rows)


def hoppers(seed, long):
    seeds = fleet_seeds(seed, long)
    rates, rows = (20, 1000, 50_000, 1_000_000), []
    for channels in (2, 5, 16, 64, 200):
        names = [
            [len(standing(edws(blocks(receivers.hopper(seed, channels, rate), seed=seed))[0])) for seed in seeds[:3]]
            for rate in rates
        ]
        rows.append([channels, *(" ".join(map(str, counts)) for counts in names)])
    show("Names for one hopper, in each run. Target: 1", ["Channels", *(f"{rate:,} a second" for rate in rates)], rows)


def noise(seed, long):
    rows, seconds = [], 3600 if long else 600
    for quantised, rate in itertools.product((False, True), (30, 1000, 10_000)):
        every, _ = edws(blocks(receivers.noise(rate, quantised), seed=seed, seconds=seconds))
        rows.append(["Quantised" if quantised else "Smooth", f"{rate:,}", len(every)])
    show(f"{seconds:,} s of noise. Target: no EDW", ["Noise", "Pulses a second", "EDWs"], rows)


def bookkeeping(seed, long):
    rows = []
    for kind in FLIGHTS:
        pdws = simulate(fleet(kind, seed), seed=seed, seconds=40)
        every, unattributed = edws([pdws])
        sizes = (len(pdws), 65_536, 997)
        same = all(edws(pdws[at : at + size] for at in range(0, len(pdws), size))[0] == every for size in sizes)
        rows.append([kind, len(pdws) - unattributed - sum(edw.pulses for edw in standing(every)), same])
    show("Totals, and block sizes", ["Scene", "Pulses not accounted for", "The same EDWs"], rows)


if __name__ == "__main__":
    every = (accuracy, on_the_ground, long_flight, other_receivers, hoppers, noise, bookkeeping, hdbscan_speed)
    main(__doc__, *every, peers)
