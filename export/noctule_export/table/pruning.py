"""Chooses the table's size by validation."""

import numpy as np

from noctule_export.table.nodes import Node

_SAME_CONFIDENCE = 0.03


def prune(root: Node, most_leaves: int) -> float:
    """Keep the most valuable divides, as many as give the least validation loss. Returns the loss that they save."""
    nodes = root.walk()
    worth: dict[Node, float] = {}  # a divide is worth as much as the best one that it leads to
    for node in reversed(nodes):
        worth[node] = max(node.gain, *(worth[child] for child in node.children)) if node.children else 0.0
    ranked = sorted(
        (node for node in nodes if node.children and node.gain < np.inf), key=worth.__getitem__, reverse=True
    )
    room = max(most_leaves - 1 - sum(bool(node.children) and node.gain == np.inf for node in nodes), 0)
    saved = np.cumsum([0.0, *(node.loss - sum(child.loss for child in node.children) for node in ranked[:room])])
    # Validation must show that a divide does harm: a rare emitter may have no validation pulse to speak for it.
    keep = np.flatnonzero(saved >= saved.max() - 1 - np.sqrt(saved.max()) / 4)[-1]
    for node in ranked[keep:]:
        node.cut()
    return float(saved[keep])


def merge_alike(root: Node) -> None:
    """Drop the divides that change neither label nor confidence, as each costs time."""
    span: dict[Node, tuple[float, float]] = {}
    for node in reversed(root.walk()):
        span[node] = (node.confidence, node.confidence)
        if (
            node.gain < np.inf
            and node.children
            and all(not c.children and c.label == node.label for c in node.children)
        ):
            confidences = [value for child in node.children for value in span[child]]
            if max(confidences) - min(confidences) < _SAME_CONFIDENCE:
                span[node] = (min(confidences), max(confidences))
                node.cut()
