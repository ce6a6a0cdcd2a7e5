"""`run` on one core: from a capture to the downlink, beside a NumPy pipeline, and its delays on a live stream."""

import pickle
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec.structs import replace as changed

import peers
from harness import NOCTULE, SEED, main, show, timed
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
    elsewhere = crowd(3, SEED, rate_hz=RATE, band=(100, 200))
    yield "3 emitters", "", few, flown(few)
    yield "9 emitters", 20, nine, flown(nine)
    yield "low-overlap", 20, "low-overlap", at_full_rate("low-overlap")
    yield "high-overlap", 20, "high-overlap", at_full_rate("high-overlap")
    yield "same-type", "", "same-type", at_full_rate("same-type")
    yield "50 emitters", "", fifty, flown(fifty)
    yield "250 emitters", 10, many, flown(many)
    yield "50 emitters, half noise", "", fifty, flown(noisy)
    yield "9 unknown", 5, elsewhere, flown(nine)
    yield "50 unknown", 5, elsewhere, flown(fifty)
    yield "250 unknown", 5, elsewhere, flown(many)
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


if __name__ == "__main__":
    main(from_file)
