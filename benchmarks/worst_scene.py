"""A seeded search for the scene that the tracker is slowest on.

It draws scenes at random, then changes one trait of the slowest at a time and keeps what is slower still. Slow means
much CPU time for each second of the scene, since that is what falls behind an analyzer. At 1 M PDW/s, a load of 1/6 is
6 M PDW/s. NOCTULE_KERNEL=baseline searches with the narrowest kernels.

To profile one scene: python -m cProfile -s tottime worst_scene.py --scene emitters=250,channels=64,trained=1
"""

import argparse
import sys
import time
from dataclasses import replace as changed
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import scipy.optimize  # noqa: F401  As a live run does at start-up.
from msgspec.structs import replace

from harness import SEED, show
from noctule import Model, native
from noctule.tracking import TrackManager
from noctule_export.training import train
from noctule_sim.crowd import crowd
from noctule_sim.scenario import Levels, Platform, Receiver, Scan, bounds
from noctule_sim.synthesis import simulate

BLOCK_PULSES = 65_536
TRAINING_PULSES = 100_000
MOST_TRAINED = 250  # labels; the other emitters are strangers


class Scene(NamedTuple):
    emitters: int = 50
    channels: int = 0  # of one emitter in four; 0 leaves the usual mix
    lookalikes: int = 0  # emitters that share the first one's RF and PD
    noise: float = 0.0  # share of all pulses
    rate: int = 1_000_000
    window: float = 1.0
    trained: int = 0
    flying: int = 0  # with turns, echoes and rotating beams
    doa: int = 1  # the analyzer measures it


TRAITS = {
    "emitters": (1, 3, 12, 50, 250, 1000, 2000, 4000),
    "channels": (0, 8, 64, 200, 1000),
    "lookalikes": (0, 3, 10, 30),
    "noise": (0.0, 0.1, 0.5, 0.9),
    "rate": (10_000, 100_000, 1_000_000, 1_000_000),
    "window": (0.1, 0.25, 1.0, 5.0),
    "trained": (0, 1),
    "flying": (0, 1),
    "doa": (0, 1, 1),
}


class Cost(NamedTuple):
    load: float  # CPU seconds for each second of the scene
    rate: float  # pulses for each CPU second
    names: int


def scenario_of(scene, seed):
    rng = np.random.default_rng([seed, 8])
    signal_hz = max(scene.rate * (1 - scene.noise), scene.emitters)  # a scenario has no PRI of over 10 s
    base = crowd(scene.emitters, seed, rate_hz=signal_hz, noise=scene.rate * scene.noise / signal_hz)
    emitters = []
    for number, emitter in enumerate(base.emitter):
        if scene.channels and number % 4 == 0:
            levels = bounds(emitter.rf_mhz)[0] + 5.0 * np.arange(scene.channels)
            emitter = replace(emitter, rf_mhz=Levels(tuple(levels.tolist()), pattern="random"))
        if 0 < number < scene.lookalikes:
            emitter = replace(emitter, rf_mhz=emitters[0].rf_mhz, pd_ns=emitters[0].pd_ns * rng.uniform(0.99, 1.01))
        if scene.flying:
            emitter = replace(emitter, range_km=(4.0, 25.0), scan=Scan(rng.uniform(1.3, 5), 2.0, patchy_db=4.0))
        emitters.append(emitter)
    flight = {"platform": Platform(leg_s=(1.0, 3.0)), "receiver": Receiver(echoes=0.05)} if scene.flying else {}
    measurement = replace(base.measurement, missing=() if scene.doa else ("doa",))
    # More emitters than a scenario file may have: the limit is checked only as a file is read.
    return replace(base, emitter=tuple(emitters), measurement=measurement, **flight)


@cache
def model_of(scene, seed):
    scenario = scenario_of(scene, seed)
    return Model(train(simulate(replace(scenario, emitter=scenario.emitter[:MOST_TRAINED]), TRAINING_PULSES, seed)))


def cost(scene, seed, seconds, after, shedding):
    model = model_of(scene._replace(window=1.0), seed) if scene.trained else None
    seconds = max(seconds, after + scene.window)
    pdws = changed(simulate(scenario_of(scene, seed), seed=seed + 1, seconds=seconds), label=None, names=())
    manager, names = TrackManager(model, scene.window), set()

    def fly(part):
        start = time.process_time()
        for at in range(0, len(part), BLOCK_PULSES):
            names.update(edw.identity for window in manager.feed(part[at : at + BLOCK_PULSES]) for edw in window.edws)
        if not after:
            names.update(edw.identity for window in manager.finish() for edw in window.edws)
        return time.process_time() - start

    if first := int(pdws.toa.searchsorted(pdws.toa[0] + after * 1e9)):
        fly(pdws[:first])
    manager.shedding = shedding
    spent = fly(pdws[first:])
    return Cost(spent / (seconds - after), (len(pdws) - first) / spent, len(names))


def search(seed, tries, cost_of):
    rng, costs = np.random.default_rng(seed), {}

    def drawn(*traits):
        return {trait: TRAITS[trait][rng.integers(len(TRAITS[trait]))] for trait in traits}

    while len(costs) < tries:
        if len(costs) < tries / 2 or rng.random() < 0.1:
            scene = Scene(**drawn(*TRAITS))
        else:
            scene = max(costs, key=costs.get)._replace(**drawn(rng.choice(list(TRAITS))))
        if scene not in costs:
            print(
                ",".join(f"{trait}={value}" for trait, value in scene._asdict().items()),
                end=" ",
                file=sys.stderr,
                flush=True,
            )
            costs[scene] = cost_of(scene)
            print(f"load {costs[scene].load:.3f}", file=sys.stderr)
    return costs


def parsed(text):
    pairs = (pair.split("=") for pair in text.split(","))
    return Scene(**{trait: type(TRAITS[trait][0])(value) for trait, value in pairs})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--tries", type=int, default=8, help="scenes to time; 100 is a thorough search")
    parser.add_argument("--seconds", type=float, default=4, help="of each scene, from a cold start")
    parser.add_argument(
        "--after", type=float, default=0, help="leave out the first so many seconds, and the end's work"
    )
    parser.add_argument("--shedding", action="store_true", help="time it as under overload")
    parser.add_argument("--scene", type=parsed, help="time just this one: TRAIT=VALUE,...")
    options = parser.parse_args()
    timed = partial(cost, seed=options.seed, seconds=options.seconds, after=options.after, shedding=options.shedding)
    found = {options.scene: timed(options.scene)} if options.scene else search(options.seed, options.tries, timed)
    rows = [[*scene, c.load, c.rate / 1e6, c.names] for scene, c in sorted(found.items(), key=lambda x: -x[1].load)]
    title = (
        f"The slowest of {len(rows)} scenes, with the {native.variant()} kernels. Target: 6 M PDW/s at the full rate"
    )
    show(title, [*map(str.capitalize, Scene._fields), "Load on one core", "M PDW/s", "Names"], rows[:12])
