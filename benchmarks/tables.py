"""The particle tables' accuracy, the geometrical-divide paper's comparison, and the cost of training."""

import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import peers
from harness import NOCTULE, SEED, main, show, timed
from noctule import Labels, Model, Pdws, read_pdws, write_pdws
from noctule.bundle.labels import INVALID, UNKNOWN
from noctule.bundle.table.stored import MEMBER
from noctule_export.metrics import score
from noctule_export.training import train
from noctule_sim.crowd import crowd
from noctule_sim.scenario import load_scenario
from noctule_sim.synthesis import blocks, simulate

PUBLIC = Path(__file__).parents[2] / "shared" / "samples" / "public"
TARGETS = {"low-overlap": 98.26, "high-overlap": 91.48, "same-type": "", "pri-1": 97.0, "pri-2": 98.3, "pri-3": 95.8}


def accuracy():
    scenes = {name: name for name in TARGETS} | {f"{n} emitters": crowd(n, SEED, rate_hz=1e6) for n in (3, 50, 250)}
    pairs = {name: (simulate(s, 200_000, SEED), simulate(s, 1_000_000, SEED + 1)) for name, s in scenes.items()}
    if PUBLIC.is_dir():
        pairs["eight-radars"] = tuple(read_pdws(PUBLIC / f"eight-radars-{part}.csv") for part in "ab")
    rng, count, rows = np.random.default_rng(SEED), 1_000_000, []
    spans = (100, 18_000), (50, 100_000), (-90, 20), (0, 360)
    strays = Pdws(np.arange(count), *(rng.uniform(*span, count) for span in spans))
    for name, (known, test) in pairs.items():
        model = Model(train(known))
        scores, unknown = score(test, model.classify(test)), model.classify(strays).labels
        kib, target = len(model.bundle.members[MEMBER]) / 1024, TARGETS.get(name, 99 if name == "eight-radars" else "")
        found = f"{100 * scores.accuracy:.2f}", target, f"{scores.ece:.4f}", f"{100 * (unknown == UNKNOWN).mean():.2f}"
        rows.append([name, *found, round(kib)])
    header = ["Scene", "Accuracy, %", "Target", "Calibration error", "Strays unknown, %", "Table, KiB"]
    show("The default table", header, rows)


def _ours(method, **options):
    return lambda known: Model(train(known, method, **options)).classify


def _theirs(estimator):
    def fit(known):
        estimator.fit(peers.matrix(known), known.label)
        names = (*known.names, UNKNOWN, INVALID)
        return lambda test: Labels(estimator.predict(peers.matrix(test)), np.ones(len(test), np.float32), names)

    return fit


def comparison():
    methods = {
        "GD, depth 5": _ours("gd"),
        **{f"HypGD, depth {depth}": _ours("hypgd", depth=depth) for depth in (1, 3, 5, 7)},
        "Guided": _ours("guided"),
        **{f"k-NN, k = {k}": _theirs(make_pipeline(StandardScaler(), KNeighborsClassifier(k))) for k in (5, 25, 125)},
        "Naive Bayes": _theirs(GaussianNB()),
        "LightGBM": _theirs(lightgbm.LGBMClassifier(n_jobs=1, reg_lambda=1, verbose=-1)),
    }
    scenes, rows = ("same-type", "low-overlap", "high-overlap"), {name: [name] for name in methods}
    for scene in scenes:
        known, test = simulate(scene, 200_000, SEED), simulate(scene, 200_000, SEED + 1)
        for name, fit in methods.items():
            classify = fit(known)
            start = time.perf_counter()
            verdict = classify(test)
            rate = len(test) / (time.perf_counter() - start) / 1e6
            rows[name] += [f"{score(test, verdict).f_macro:.3f}", float(f"{rate:.2g}")]
    show("F_macro and M PDW/s", ["Method", *(title for s in scenes for title in (s, "M PDW/s"))], rows.values())


def training():
    scenes = {name: load_scenario(name) for name in ("same-type", "high-overlap")}
    scenes["250 emitters"], rows = crowd(250, SEED, rate_hz=1e6), []
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "labelled.csv")
        for name, scene in scenes.items():
            rows.append([name])
            for pulses in (600_000, 9_000_000):
                write_pdws(data, blocks(scene, pulses, SEED))
                rows[-1] += timed(NOCTULE, "train", data, "-o", Path(folder, "bundle"))
    header = ["Scene", "600,000 pulses, s", "MB", "9 million, s", "MB"]
    show("`noctule train` on a PDB file (targets: 15 s; 120 s and 2,000 MB)", header, rows)


if __name__ == "__main__":
    main(__doc__, accuracy, comparison, training)
