"""Large linear probes, against one LogisticRegression fit at the penalty that is best on test rows.

The peer gets its penalty for nothing, so the times compare a tuned fit with an untuned one.
"""

from functools import cache, partial

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks import datasets
from benchmarks.measure import first_fit
from stopwise import StopClassifier

HEADER = ("Rows", "Classes", "Accuracy (%)", "Fit (s)", "Time / peer's", "Log loss / peer's")
HEADER += ("Extra memory / X's",)
_COLUMNS = 512
#: Rows, classes, the distance between them, and the decay of the spectrum. No constant of the
#: method was chosen on these.
SHAPES = (
    (30_000, 100, 0.08, 1.0),
    (30_000, 200, 0.12, 1.0),
    (30_000, 150, 0.18, 1.5),
    (30_000, 120, 0.16, 0.5),
    (30_000, 200, 0.26, 1.0),
    (200_000, 1_000, 0.2, 1.0),
)


def rows():
    """Yield a table row for each shape."""
    for n_rows, n_classes, distance, power in SHAPES:
        make_data = partial(datasets.clusters, n_rows, _COLUMNS, n_classes, distance, power)
        ours, peer = first_fit(StopClassifier(), make_data), _best_peer(make_data)
        ratios = ours.seconds / peer.seconds, ours.error / peer.error
        yield (
            *(f"{count:,}" for count in (n_rows, n_classes)),
            f"{100 * _best_accuracy(n_classes, distance):.0f}",
            f"{ours.seconds:.3g}",
            f"{ratios[0]:.2f}",
            f"{ratios[1]:.3f}",
            f"{ours.peak_bytes / (4 * n_rows * _COLUMNS):.1f}",
        )


def _best_peer(make_data):
    """Walk down the test loss over C, in steps of half a decade."""

    @cache
    def at(power):
        return first_fit(LogisticRegression(C=10 ** (power / 2), max_iter=1_000), make_data)

    best = -3
    while (lower := min((best, best - 1, best + 1), key=lambda power: at(power).error)) != best:
        best = lower
    return at(best)


def _best_accuracy(n_classes, distance):
    """Return the accuracy of the nearest true centre, which no model can beat."""
    rng = np.random.default_rng(0)
    centres = distance * rng.standard_normal((n_classes, _COLUMNS))
    y = rng.integers(n_classes, size=5_000)
    X = centres[y] + rng.standard_normal((len(y), _COLUMNS))
    return np.mean((X @ centres.T - np.vecdot(centres, centres) / 2).argmax(axis=1) == y)
