"""The report's numbers for a classifier: its confusion matrix and thresholds."""

from typing import Any

import numpy as np

from stopwise._table.outcomes import Outcomes

MOST_CLASSES = 26
_THRESHOLDS = 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9
# These are added for a class, or another class, with less than _RARE of the rows.
_LOW_THRESHOLDS, _RARE = (0.01, 0.02, 0.05), 0.1


def commonest(sizes: Any, count: int) -> list[int]:
    """Return the positions of the `count` classes with the largest sizes, in order."""
    return sorted(np.argsort(-sizes, kind="stable")[:count].tolist())


def confusion(outcomes: Outcomes, classes: list[str]) -> dict[str, Any]:
    """Count actual against predicted classes. Unknown ones, and the rarest of many, are pooled."""
    sizes = np.bincount(outcomes.y[outcomes.y >= 0], minlength=len(classes))
    shown = commonest(sizes, MOST_CLASSES)
    has_others = len(shown) < len(classes) or bool(outcomes.y.min() < 0)
    labels = [classes[index] for index in shown] + ["(others)"] * has_others
    indices = np.full(len(classes) + 1, len(shown))  # the last is for -1
    indices[shown] = np.arange(len(shown))
    counts = np.zeros((len(labels), len(labels)), dtype=int)
    np.add.at(counts, (indices[outcomes.y], indices[outcomes.outputs.argmax(axis=1)]), 1)
    return {"labels": labels, "counts": counts.tolist()}


def thresholds(outcomes: Outcomes) -> list[dict[str, Any]]:
    """Return what follows from predicting the second class from each of some probabilities up."""
    chances, is_positive = outcomes.chances(1), outcomes.y == 1

    def share(is_counted: Any, among: Any = slice(None)) -> float | None:
        total = (weights := outcomes.weights[among]).sum()
        return float(weights @ is_counted[among] / total) if total else None

    levels, prevalence = list(_THRESHOLDS), share(is_positive) or 0
    levels += _LOW_THRESHOLDS if prevalence < _RARE else []
    levels += [1 - level for level in _LOW_THRESHOLDS] if prevalence > 1 - _RARE else []
    return [
        {
            "threshold": level,
            "predicted": share(is_predicted := chances >= level),
            "precision": share(is_positive, is_predicted),
            "recall": share(is_predicted, is_positive),
            "accuracy": share(is_predicted == outcomes.y),
        }
        for level in sorted(levels)
    ]
