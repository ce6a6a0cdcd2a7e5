"""How well `train`'s own figures foretell the next flight's, and what adding to a bundle loses."""

from collections import Counter

import numpy as np

from harness import SEED, main, show
from noctule import Model
from noctule_export.evaluation import evaluate
from noctule_export.metrics import score
from noctule_export.training import train
from noctule_sim.fleets import fleet, on_air
from noctule_sim.synthesis import simulate

FLEETS, FLIGHTS = 3, 6


def foretelling():
    rows = []
    for seed in range(SEED, SEED + FLEETS):
        ships = fleet("harbour", seed)
        flights = [
            simulate(on_air(ships, 8, seed + 10 * n), seed=seed + 10 * n, seconds=120) for n in range(1, FLIGHTS + 1)
        ]
        for captures, seconds in ((1, 600), (2, 300)):
            model = Model(train([simulate(ships, seed=seed + 1000 * n, seconds=seconds) for n in range(captures)]))
            own, results = model.bundle.manifest.validation, [evaluate(model, [flight]) for flight in flights]
            single = [result.scores.mean_recall for result, _ in results]
            named = [named.summary()["mean_recall"] for _, named in results]
            faults = Counter(
                kind for _, each in results for kind in ("missed", "phantoms") for _ in getattr(each, kind)
            )
            figures = (
                _percent(own["mean_recall"]),
                _spread(single),
                _percent(own["named"]["mean_recall"]),
                _spread(named),
            )
            rows.append([seed, f"{captures} x {seconds} s", *figures, faults["missed"], faults["phantoms"]])
    header = ["Fleet", "Trained on", "Single pulses: train", "Flown", "Named: train", "Flown", "Missed", "Phantoms"]
    show(f"Harbour, % right over emitters; {FLIGHTS} flights of 8 of the 12 ships (target: within 3)", header, rows)


def adding():
    """The last emitter is added. Each scene has more pulses than a bundle keeps."""
    ships, rows = fleet("harbour", SEED), []
    scenes = {name: [simulate(name, 600_000, SEED + n) for n in range(3)] for name in ("high-overlap", "same-type")}
    scenes["harbour"] = [simulate(ships, seed=SEED + n, seconds=600) for n in range(3)]
    for name, (first, second, test) in scenes.items():
        added = [label for label in first.names if label != "noise"][-1]
        old, new = first[first.labels != added], second[second.labels == added]
        earlier = train(old)
        scores = [score(test, Model(train([start, new])).classify(test)) for start in (old, earlier)]
        figures = (_percent(getattr(each, key)) for key in ("accuracy", "mean_recall") for each in scores)
        rows.append([name, *figures, f"{len(earlier.to_bytes()) / 1e6:.1f}"])
    header = ["Scene", "Accuracy: all captures", "From the bundle", "Over emitters: all", "From the bundle", "MB"]
    show("Adding an emitter, % of single pulses (target: within 0.5)", header, rows)


def _percent(share):
    return f"{100 * share:.2f}"


def _spread(shares):
    return f"{100 * np.mean(shares):.2f} ± {100 * np.std(shares):.1f}"


if __name__ == "__main__":
    main(__doc__, foretelling, adding)
