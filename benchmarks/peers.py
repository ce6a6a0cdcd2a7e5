"""What users would reach for without Noctule, set up to be as fast as it can be."""

import tempfile
from pathlib import Path

import numpy as np
import tl2cgen
from sklearn.tree import DecisionTreeClassifier
from treelite.model_builder import Metadata, ModelBuilder, PostProcessorFunc, TreeAnnotation

EQUAL = 0.001  # accuracies this close count as equal


def matrix(pdws):
    return np.column_stack([column for column in (pdws.rf, pdws.pd, pdws.amp, pdws.doa) if column is not None])


def smallest_tree(known, check, accuracy):
    """The smallest scikit-learn tree that reaches `accuracy` on `check`; if none does, that of their best."""
    trees, scores = [], []
    for power in range(2, 13):
        tree = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=2**power, random_state=0)
        trees.append(tree.fit(matrix(known), known.label))
        scores.append(tree.score(matrix(check), check.label))
        if scores[-1] >= accuracy - EQUAL:
            return tree
    return next(tree for tree, score in zip(trees, scores, strict=True) if score >= max(scores) - EQUAL)


def leaf_labels(tree):
    return tree.classes_[tree.tree_.value[:, 0].argmax(axis=1)]


def bare(tree):
    """The tree's fastest call: no input checks, and no probabilities."""
    labels = leaf_labels(tree)
    return lambda points: labels.take(tree.apply(points, check_input=False))


def compiled(tree, known):
    """The tree as C from TL2cgen, with branch hints from the training pulses. A leaf gives just its label."""
    builder = ModelBuilder(
        threshold_type="float32",
        leaf_output_type="float32",
        metadata=Metadata(tree.n_features_in_, "kRegressor", False, 1, [1], (1, 1)),
        tree_annotation=TreeAnnotation(1, [0], [0]),
        postprocessor=PostProcessorFunc("identity"),
        base_scores=[0.0],
    )
    nodes = tree.tree_
    builder.start_tree()
    for node, label in enumerate(leaf_labels(tree)):
        builder.start_node(node)
        if nodes.children_left[node] < 0:
            builder.leaf(float(label))
        else:
            builder.numerical_test(
                nodes.feature[node],
                nodes.threshold[node],
                default_left=True,
                opname="<=",
                left_child_key=nodes.children_left[node],
                right_child_key=nodes.children_right[node],
            )
        builder.end_node()
    builder.end_tree()
    model = builder.commit()
    with tempfile.TemporaryDirectory() as folder:
        hints, library = Path(folder, "hints.json"), Path(folder, "tree.so")
        tl2cgen.annotate_branch(model, tl2cgen.DMatrix(matrix(known)), hints, nthread=1)
        tl2cgen.export_lib(model, "gcc", library, {"annotate_in": str(hints)}, options=["-march=native"])
        predictor = tl2cgen.Predictor(library, nthread=1)
    return lambda points: predictor.predict(tl2cgen.DMatrix(points)).ravel()
