"""Grows the divides inside one zone: straight from the labels, or from a stronger model's probabilities."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from noctule_export.table.nodes import Node
from noctule_export.table.sample import Rows, Sample

_SIGNIFICANT_NATS = 7.0  # with half a nat more for each label, chance seldom gains this much from the best divide
_PARENT_WEIGHT = 1.0  # in pulses: how far a node's shares lean towards its parent's
_MOST_MADE = 30_000  # points made near the real ones, which matter only where those are few
_MADE_WEIGHT = 0.2
_SHARPNESS = 3  # a power on the teacher's probabilities, so that divides go where the label changes

Floats = NDArray[np.floating[Any]]


def fit_tree(
    points: Floats, classes: NDArray[Any], nats: float = _SIGNIFICANT_NATS, **limits: Any
) -> DecisionTreeClassifier:
    """A tree with only the divides that gain `nats`: by default, those that chance would not give."""
    counts = np.unique(classes, return_counts=True)[1]
    all_nats = float(counts @ np.log(len(classes) / counts))
    least_nats = min(nats + len(counts) / 2, 0.6 * all_nats)
    tree = DecisionTreeClassifier(
        criterion="entropy", min_impurity_decrease=least_nats / np.log(2) / len(classes), random_state=0, **limits
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")  # a thin zone has a pulse or two of each
        return tree.fit(points, classes)


def as_nodes(fitted: Any, axes: list[int]) -> list[Node]:
    """A scikit-learn tree's nodes, in its order, so the root is first."""
    tree = fitted.tree_
    thresholds = tree.threshold.astype(np.float32)
    thresholds = np.where(thresholds > tree.threshold, np.nextafter(thresholds, np.float32(-np.inf)), thresholds)
    impurity = tree.impurity * tree.n_node_samples
    nodes = [Node() for _ in range(tree.node_count)]
    for index in np.flatnonzero(tree.children_left >= 0):
        node, low, high = nodes[index], tree.children_left[index], tree.children_right[index]
        node.axis, node.threshold = axes[tree.feature[index]], float(thresholds[index])
        node.children, node.gain = (nodes[low], nodes[high]), impurity[index] - impurity[low] - impurity[high]
    return nodes


class Grower:
    """Divides the pulses of one zone on some axes. `labels` are those found in the zone, in order."""

    def __init__(self, sample: Sample, rows: Rows, axes: list[int], labels: NDArray[Any], depth: int) -> None:
        self._axes, self._labels, self._depth = axes, labels, depth
        fit, held = rows[~sample.held[rows]], rows[sample.held[rows]]
        self.points, self.classes = sample.matrix(axes, fit), labels.searchsorted(sample.label[fit])
        self._held_points, self._held_classes = sample.matrix(axes, held), labels.searchsorted(sample.label[held])

    def direct(self) -> tuple[Node, dict[Node, Floats]]:
        """The tree, and each node's count of every label."""
        fitted = fit_tree(self.points, self.classes, max_depth=self._depth)
        counts = self._node_sums(fitted, self.points, self._one_hot(self.classes))
        nodes = self._describe(fitted, counts)
        return nodes[0], dict(zip(nodes, counts, strict=True))

    def distilled(self, teacher: "Teacher", leaves: int, pulses: int, rng: np.random.Generator) -> Node:
        """A tree that follows the teacher on about `pulses` points: the zone's own, and more made near them."""
        points = self.points[:pulses]
        if len(points) < pulses:
            points = np.vstack([points, _near(points, min(pulses - len(points), _MOST_MADE), rng)])
        shares = teacher.shares(points)
        sharp = (shares / shares.max(axis=1, keepdims=True)) ** _SHARPNESS
        fitted = DecisionTreeRegressor(
            max_depth=self._depth, max_leaf_nodes=max(leaves, 2), min_samples_leaf=4, random_state=0
        )
        fitted.fit(points, sharp / sharp.sum(axis=1, keepdims=True))
        shares[len(self.points) :] *= _MADE_WEIGHT
        return self._describe(fitted, self._node_sums(fitted, points, shares))[0]

    def _one_hot(self, classes: NDArray[np.intp]) -> Any:
        count = len(classes)
        return csr_array((np.ones(count), classes, np.arange(count + 1)), shape=(count, len(self._labels)))

    def _node_sums(self, fitted: Any, points: Floats, values: Any) -> Floats:
        """For each node, the sum of the rows of `values` whose points pass through it."""
        tree, count = fitted.tree_, len(points)
        if not count:
            return np.zeros((tree.node_count, len(self._labels)))
        in_leaf = csr_array(
            (np.ones(count), fitted.apply(points), np.arange(count + 1)), shape=(count, tree.node_count)
        )
        product = in_leaf.T @ values
        sums: Floats = product if isinstance(product, np.ndarray) else product.toarray()
        for index in np.flatnonzero(tree.children_left >= 0)[::-1]:
            sums[index] = sums[tree.children_left[index]] + sums[tree.children_right[index]]
        return sums

    def _describe(self, fitted: Any, masses: Floats) -> list[Node]:
        tree = fitted.tree_
        shares = masses / masses.sum(axis=1, keepdims=True)
        for parent in np.flatnonzero(tree.children_left >= 0):
            for child in (tree.children_left[parent], tree.children_right[parent]):
                leaning = masses[child] + _PARENT_WEIGHT * shares[parent]
                shares[child] = leaning / leaning.sum()
        held = self._node_sums(fitted, self._held_points, self._one_hot(self._held_classes))
        brier = held.sum(axis=1) * (1 + (shares**2).sum(axis=1)) - 2 * (held * shares).sum(axis=1)
        losses = brier + held.sum(axis=1) - held[np.arange(len(held)), shares.argmax(axis=1)]
        nodes = as_nodes(fitted, self._axes)
        for node, best, confidence, loss in zip(nodes, shares.argmax(axis=1), shares.max(axis=1), losses, strict=True):
            node.label, node.confidence, node.loss = int(self._labels[best]), float(confidence), float(loss)
        return nodes


class Teacher:
    """Gradient-boosted trees: too slow to fly, but they see a smooth boundary where one tree sees noise."""

    def __init__(self, points: Floats, classes: NDArray[np.intp], labels: int) -> None:
        self._labels = labels
        self._model = HistGradientBoostingClassifier(
            learning_rate=0.2,
            max_iter=40,
            max_leaf_nodes=int(np.clip(np.sqrt(len(points)) / 14, 6, 24)),
            min_samples_leaf=40,
            l2_regularization=10,
            early_stopping=False,
            random_state=0,
        ).fit(points, classes)

    def shares(self, points: Floats) -> Floats:
        shares = np.zeros((len(points), self._labels))
        shares[:, self._model.classes_] = self._model.predict_proba(points)
        return shares


def _near(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """New points: copies, moved on each axis by a few percent in rank, so they keep to values that occur."""
    copied = rng.integers(len(points), size=count)
    moved = np.empty((count, points.shape[1]), points.dtype)
    for axis, column in enumerate(points.T):
        order = np.argsort(column, kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order))
        steps = np.rint(rng.normal(0, 0.03 * len(order), count)).astype(np.intp)
        moved[:, axis] = column[order[np.clip(rank[copied] + steps, 0, len(order) - 1)]]
    return moved
