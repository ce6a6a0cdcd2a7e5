"""What a bundle does not know: noise, and untrained emitters. Usage: emitters.py [PART...] [--long] [--seed N].

--long listens to noise for an hour where the default takes a minute, and clusters 50,000 pulses for 20,000.
"""

import time

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.metrics import v_measure_score

from harness import main, show
from noctule import Model, Tracker, deinterleave
from noctule_export.training import train
from noctule_sim.crowd import crowd
from noctule_sim.scenario import Emitter, Noise, Scenario, load_scenario
from noctule_sim.synthesis import blocks, simulate


def names(model, stream):
    tracker = Tracker(model)
    return {edw.emitter for block in stream for edw in tracker.feed(block)} | {edw.emitter for edw in tracker.finish()}


def noise(seed, long):
    rows, factor = [], 60 if long else 1
    for name in ("low-overlap", "high-overlap", "same-type", "pri-1"):
        pdws = simulate(name, 100_000, seed)
        model = Model(train(pdws))
        spans = [(float(column.min()), float(column.max())) for column in (pdws.rf, pdws.pd, pdws.amp)]
        for where, rf, pd in (("whole band", (100, 18_000), (50, 100_000)), ("the emitters' ranges", *spans[:2])):
            for rate, seconds in ((20, 60 * factor), (1000, 60 * factor), (200_000, 60 if long else 5)):
                scene = Scenario(noise=Noise(rate_hz=rate, rf_mhz=rf, pd_ns=pd, amp_db=spans[2], doa_deg=(0, 360)))
                rows.append([name, where, rate, seconds, len(names(model, blocks(scene, rate * seconds, seed)))])
    show("Noise alone", ["Bundle", "Noise over", "Pulses/s", "Seconds", "Emitters reported"], rows)


def unknowns(seed, long):
    elsewhere = Scenario(emitter=(Emitter("far", 150.0, 100.0, 900_000.0),))
    model, pulses, rows = Model(train(simulate(elsewhere, 1000))), 50_000 if long else 20_000, []
    scenes = {
        f"{count} over {band[0] / 1000:g} to {band[1] / 1000:g} GHz, {share:.0%} noise": crowd(
            count, seed + count, rate_hz=20_000, noise=share, band=band
        )
        for count in (5, 15, 30)
        for band, share in (((1000, 18_000), 0), ((9000, 9600), 0.1))
    }
    scenes |= {name: load_scenario(name) for name in ("low-overlap", "high-overlap", "pri-2")}
    for name, scene in scenes.items():
        pdws = simulate(scene, pulses, seed)
        start = time.perf_counter()
        found = deinterleave(pdws, model)
        middle = time.perf_counter()
        points = np.column_stack([pdws.rf, pdws.pd, pdws.amp, pdws.doa])
        points = (points - points.mean(axis=0)) / points.std(axis=0)
        theirs = HDBSCAN(min_cluster_size=50, copy=False).fit_predict(points)
        ratio = (time.perf_counter() - middle) / (middle - start)
        scores = [v_measure_score(pdws.label, labels) for labels in (found.index, theirs)]
        rows.append([name, len(scene.emitter), len(found.emitters), *scores, f"{ratio:.0f}x"])
    header = ["Scene", "On air", "Reported", "V-measure", "HDBSCAN's", "Speed"]
    show(f"Untrained emitters, {pulses:,} pulses", header, rows)


if __name__ == "__main__":
    main(__doc__, noise, unknowns)
