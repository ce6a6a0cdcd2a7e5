"""`classify` from Python on one core, beside its peers. They are handed a ready matrix, and give labels alone."""

from functools import partial
from statistics import median

import faiss
import numpy as np

import peers
from harness import SEED, best_of, main, show
from noctule import Model, Pdws, native
from noctule_export.metrics import score
from noctule_export.training import train
from noctule_sim.crowd import crowd
from noctule_sim.synthesis import simulate

MILLION = 1_000_000
SCENES = {name: name for name in ("low-overlap", "high-overlap", "same-type", "pri-1")} | {
    f"{count} emitters": crowd(count, SEED, rate_hz=MILLION) for count in (3, 50, 250)
}


def rate(work, items):
    """M PDW/s. Small inputs differ from call to call, so that no branch predictor learns them."""
    return sum(map(len, items)) / best_of(lambda: [work(item) for item in items]) / 1e6


def guided():
    rows, sizes = [], []
    for name, scene in SCENES.items():
        known, check, test = (simulate(scene, n, SEED + i) for i, n in enumerate((200_000, 100_000, 10 * MILLION)))
        model = Model(train(known))
        tree = peers.smallest_tree(known, check, score(check, model.classify(check)).accuracy)
        rivals, points = (peers.bare(tree), peers.compiled(tree, known)), peers.matrix(test)
        ratios = []
        for size, calls in ((1000, 1000), (MILLION, 1), (10 * MILLION, 1)):
            parts = [slice(call * size, (call + 1) * size) for call in range(calls)]
            ours = rate(model.classify, [test[part] for part in parts])
            theirs = [rate(rival, [points[part] for part in parts]) for rival in rivals]
            ratios.append(f"{ours / max(theirs):.1f}x")
            if size == MILLION:
                right = score(test, model.classify(test)).accuracy, (rivals[1](points) == test.label).mean()
                rows.append(
                    [name, *(f"{share:.2%}" for share in right), tree.get_n_leaves(), ours, *theirs, ratios[-1]]
                )
        columns = test.toa, test.rf, test.pd, test.amp, test.doa
        fresh = [Pdws(*(c if c is None else c[at : at + 16] for c in columns)) for at in range(0, 80_000, 16)]
        call_us = 1e6 * median(best_of(partial(model.classify, block), 1) for block in fresh)
        sizes.append([name, *ratios, call_us])
    header = ["Scene", "Our accuracy", "The tree's", "Its leaves", "Noctule", "scikit-learn", "TL2cgen", "Speed-up"]
    show("The guided table at a million pulses, M PDW/s (target: 4x)", header, rows)
    header = ["Scene", "1,000 pulses", "1 million", "10 million", "µs for 16"]
    show("Speed-up by size of call (target for 16 pulses: 20 µs)", header, sizes)


def gravity():
    """Six labels, divided five times, are 192 particles. FAISS finds the nearest, which is less than the strongest."""
    known, test = simulate("low-overlap", 200_000, SEED), simulate("low-overlap", MILLION, SEED + 1)
    field, table = Model(train(known[known.label < 6], "hypgd", depth=5)).field, Model(train(known))
    faiss.omp_set_num_threads(1)
    index = faiss.IndexFlatL2(4)
    index.add(np.ascontiguousarray(field.particles["centre"]))
    points = (peers.matrix(test) - field.origin) * field.scale
    theirs = rate(lambda points: index.search(points, 1), [points])
    label, confidence, rows = np.zeros(MILLION, np.uint16), np.zeros(MILLION, np.float32), []
    for variant in native.variants():
        native.use_variant(variant)
        ours = rate(lambda pdws: field.attract(pdws, label, confidence), [test])
        rows.append([variant, rate(table.classify, [test]), ours, theirs, f"{ours / theirs:.1f}x"])
    header = ["Variant", "Guided", f"Gravity, {index.ntotal} particles", "FAISS at its best", "Speed-up"]
    show("Each instruction set on low-overlap, M PDW/s (target for gravity: 2x)", header, rows)


if __name__ == "__main__":
    main(__doc__, guided, gravity)
