"""What is measured of a track: PRI, the beam's period, and trains in one track. Usage: timing.py [PART...]"""

import time
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np

from harness import SEED, main, show
from noctule import Pdws
from noctule.tracking import TrackManager, pri
from noctule.tracking.budget import Ration
from noctule.tracking.parameters import Parameters
from noctule.tracking.tracks import SLOTS, Life, Tracks
from noctule.tracking.trains import Trains
from noctule_sim.crowd import PRI_TYPES, random_pri
from noctule_sim.fleets import fleet
from noctule_sim.scenario import Emitter, Levels, Measurement, Mode, Noise, Scenario, bounds
from noctule_sim.synthesis import simulate


def truth_of(pri_us):
    """The mean and type of a scenario's PRI. A sliding one has no type of its own."""
    if isinstance(pri_us, Levels):
        return np.mean(pri_us.levels or pri_us.range), None if pri_us.pattern == "slide" else pri_us.pattern
    return np.mean(pri_us), "jitter" if isinstance(pri_us, tuple) else "constant"


def grade(us, kind, pri_us):
    """Right is the right type, and the mean within 0.2% if constant or staggered and else within 5%."""
    mean, wanted = truth_of(pri_us)
    if us is None:
        return "null"
    close = abs(us / mean - 1) < (0.002 if wanted in ("constant", "stagger") else 0.05)
    return "right" if close and wanted in (kind, None) else "wrong"


def shares(counts):
    return " / ".join(f"{counts[key] / max(counts.total(), 1):.1%}" for key in ("right", "null", "wrong"))


def pris(trains=100):
    """pri.estimate on one train at a time."""
    usual = Measurement(toa_noise_ns=20)
    conditions = {  # the PRI's range in µs, pulses, loss, strays, and the analyzer for that PRI
        "25% lost, 10% strays": ((20, 3000), 1000, 0.25, 0.1, lambda _: usual),
        "PRI of 1 to 20 µs": ((1, 20), 1000, 0.05, 0.01, lambda _: Measurement(toa_noise_ns=10)),
        "PRI of 0.1 to 3 s, TOA in whole ms": ((1e5, 3e6), 500, 0.1, 0.02, lambda _: Measurement(toa_step_ns=1e6)),
        "TOA noise 1% of the PRI": ((20, 3000), 1000, 0.1, 0.02, lambda us: Measurement(toa_noise_ns=10 * us)),
        "TOA in whole µs": ((20, 300), 1000, 0.1, 0.02, lambda _: Measurement(toa_step_ns=1000)),
        "One flash of 100 pulses": ((200, 3000), 100, 0.05, 0.01, lambda _: usual),
        "One flash of 30": ((200, 3000), 30, 0.05, 0, lambda _: usual),
        "One flash of 10": ((200, 3000), 10, 0, 0, lambda _: usual),
    }
    rng, rows = np.random.default_rng(SEED), []
    for name, (span, pulses, loss, strays, analyzer) in conditions.items():
        rows.append([name])
        for kind in PRI_TYPES:
            counts = Counter()
            for _ in range(trains):
                mean = float(np.exp(rng.uniform(*np.log(span))))
                one = Emitter("one", 9400.0, random_pri(kind, mean, rng), 100.0)
                scene = Scenario(loss=loss, emitter=(one,), noise=Noise(ratio=strays), measurement=analyzer(mean))
                found = pri.estimate(simulate(scene, pulses, int(rng.integers(1 << 30))).toa)
                counts[grade(*(found or (None, None))[:2], one.pri_us)] += 1
            rows[-1].append(shares(counts))
    show(f"PRI right / null / wrong, {trains} trains each", ["Condition", *PRI_TYPES], rows)


def graded_edws(scenario, pdws):
    """Each EDW of the whole tracker, graded against the emitter that most of its window's pulses came from."""
    seen = []
    tracker = TrackManager(observer=lambda batch: seen.append((batch.t.copy(), batch.track.copy())))
    windows = [*tracker.feed(pdws), *tracker.finish()]
    t, track = map(np.concatenate, zip(*seen, strict=True))
    emitters = {emitter.name: emitter for emitter in scenario.emitter}
    identities = {number: tracker.identity_of(number) for number in np.unique(track).tolist()}
    story, first_heard = defaultdict(list), {}
    for window in windows:
        rows = slice(*t.searchsorted([window.t - 1, window.t]))
        for edw in window.edws:
            own = np.isin(track[rows], [number for number, name in identities.items() if name == edw.identity])
            if edw.silent or not own.any():
                continue
            if not (emitter := emitters.get(pdws.names[np.bincount(pdws.label[rows][own]).argmax()])):
                continue
            modes, pd = [Mode(emitter.pd_ns, emitter.pri_us), *emitter.modes], pdws.pd[rows][own]
            in_mode = np.bincount(np.abs(pd[:, None] - [np.mean(bounds(mode.pd_ns)) for mode in modes]).argmin(axis=1))
            mode, told = modes[in_mode.argmax()], story[edw.identity]
            if told and (told[-1][0] != mode or in_mode.max() < 0.9 * len(pd)):
                told.clear()
            told.append((mode, len(pd)))
            if len(told) >= 2 and sum(count for _, count in told) >= 30:
                yield "pri", grade(edw.pri_us, edw.pri_type, mode.pri_us), edw, emitter
            period = emitter.scan.period_s if emitter.scan else np.inf
            if edw.scan_s:
                yield "scan", "right" if abs(edw.scan_s / period - 1) < 0.02 else "wrong", edw, emitter
            elif window.t - first_heard.setdefault(edw.identity, window.t) > 4 * period:
                yield "scan", "null", edw, emitter


def flights(runs=2):
    """PRI from a mode's second window on, once it has 30 pulses. A null scan_s counts after four turns."""
    rows = []
    for kind in ("coast", "harbour", "busy", "turing-stare", "turing-scan"):
        counts = defaultdict(Counter)
        for seed in range(SEED, SEED + runs):
            scenario = fleet(kind, seed)
            for what, result, *_ in graded_edws(
                scenario, simulate(scenario, None, seed, 40 if kind == "busy" else None)
            ):
                counts[what][result] += 1
        rows.append([kind, counts["pri"].total(), shares(counts["pri"]), shares(counts["scan"])])
    show(f"EDWs right / null / wrong, {runs} flights each", ["Flight", "EDWs", "PRI", "scan_s"], rows)


def table(slots):
    tracks, parameters = Tracks(), Parameters(SLOTS)
    for _ in range(slots):
        tracks.open(0, Life.CONFIRMED)
    return tracks, parameters, Trains(tracks, parameters, Ration())


def seconds_of(pdws):
    edges = pdws.toa.searchsorted(np.arange(0, pdws.toa[-1] + 10**9, 10**9))
    return [slice(start, end) for start, end in pairwise(edges)]


def trains(runs=20):
    """Trains with PRIs of 300 to 2,000 µs and a tenth lost, all in one track for four windows."""

    def pri_of(kind, rng):
        mean, dither = 10 ** rng.uniform(2.48, 3.3), rng.uniform(0.01, 0.05)
        return (mean * (1 - dither), mean * (1 + dither)) if kind == "dither" else random_pri(kind, mean, rng)

    rng, rows = np.random.default_rng(SEED), []
    for kinds in ("constant", "stagger", "dither", "jitter", "constant stagger dither", "constant jitter"):
        rows.append([kinds])
        for count in (1, 2, 3, 6):
            extra, right = [], []
            for run in range(runs):
                chosen = np.resize(kinds.split(), count)
                emitters = tuple(Emitter(f"{i}", 9400.0, pri_of(kind, rng), 500.0) for i, kind in enumerate(chosen))
                scene = Scenario(loss=0.1, emitter=emitters, measurement=Measurement(toa_noise_ns=30))
                pdws, (tracks, parameters, splitter) = simulate(scene, None, SEED + run, 4), table(1)
                owner = np.zeros(len(pdws), np.uint16)
                for second in seconds_of(pdws):
                    splitter.settle(pdws[second], owner[second], 0, lambda _: False)
                    parameters.add(pdws[second], owner[second])
                    parameters.describe(np.unique(owner[second]))
                extra.append(tracks.used - count)
                together = sum(np.bincount(owner[pdws.label == i]).max() for i in range(count))
                right += [together / len(pdws)] * (tracks.used == count)
            found = f"{extra.count(0)}, {sum(more > 0 for more in extra)}"
            rows[-1].append(found + (f", {np.median(right):.1%}" if right else ""))
    title = f"Of {runs} runs: the right number of trains, too many, and pulses rightly placed in the former"
    show(title, ["Kinds", "1 train", "2", "3", "6"], rows)


def speed(windows=24):
    """CPU time, on trains of every type with a tenth lost."""
    rng, rows = np.random.default_rng(SEED), []
    for count, rate in ((20, 50), (20, 50_000), (250, 4000), (2000, 500)):
        emitters = [
            Emitter(f"{i}", 9400.0, random_pri(PRI_TYPES[i % 4], 0.9e6 / rate, rng), 100.0) for i in range(count)
        ]
        scene = Scenario(loss=0.1, emitter=tuple(emitters), measurement=Measurement(toa_noise_ns=10, rf_noise_mhz=1))
        pdws, (_, parameters, splitter) = (
            simulate(scene, None, SEED, min(windows, 12e6 // (count * rate))),
            table(count),
        )
        slots, costs, known = np.arange(count), [], []
        for second in seconds_of(pdws):
            batch = Pdws(pdws.toa[second], pdws.rf[second], pdws.pd[second], pdws.amp[second], pdws.amp[second])
            owner, marks = pdws.label[second].astype(np.uint16), [time.thread_time()]
            splitter.settle(batch, owner, 0, lambda _: False)
            marks.append(time.thread_time())
            parameters.add(batch, owner)
            marks.append(time.thread_time())
            described = parameters.describe(slots)
            costs.append(np.diff([*marks, time.thread_time()]) * 1e3)
            known.append(np.mean([row[6] is not None for row in described]))
        rows.append([count, rate, *np.mean(costs[3:], axis=0).tolist(), float(costs[0].sum()), f"{known[0]:.1%}"])
    header = ["Tracks", "Pulses each", "settle", "add", "describe", "All, first window", "With a PRI after it"]
    show("ms a window, from the fourth on", header, rows)


if __name__ == "__main__":
    main(__doc__, pris, flights, trains, speed)
