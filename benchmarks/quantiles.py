"""`predict_quantile`, against a gradient boosting model for each level."""

import numpy as np
from sklearn.metrics import mean_pinball_loss

from benchmarks import arena, boosting
from benchmarks.summaries import Figure, Group
from benchmarks.tables import ours, run

LEVELS = 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95


def tables(folder):
    """Return each table's header, and a generator of its rows."""
    figures = Figure("Pinball loss / boosting's"), Figure("Largest miss (points)")
    header = "Data", Group("Half", total="Both"), *figures, "Beyond sampling error"
    return {"quantiles": (header, rows(folder))}


def rows(folder):
    """Yield a table row for each of the arena's regression splits."""
    for (name, *_), half, data, _ in arena.splits(folder):
        if not data.has_classes:
            own = run(ours(data), data).model.predict_quantile(data.X_test, LEVELS)
            ratio = _pinball(data, own.T) / _pinball(data, map(_booster(data), LEVELS))
            misses, levels = 100 * _misses(data.y_test, own), np.array(LEVELS)
            errors = 100 * np.sqrt(levels * (1 - levels) * (1 / len(data.y) + 1 / len(own)))
            excess = (misses - 2 * errors).clip(0).max()
            yield name, half, f"{ratio:.3f}", f"{misses.max():.2f}", f"{excess:.2f}"


def _booster(data):
    def quantiles(level):
        peer = boosting.histogram(data)
        peer.model.set_params(loss="quantile", quantile=level)
        return peer.fit(data.X, data.y).predict(data.X_test)

    return quantiles


def _pinball(data, quantiles):
    each = zip(LEVELS, quantiles, strict=True)
    return sum(mean_pinball_loss(data.y_test, own, alpha=level) for level, own in each)


def _misses(y, quantiles):
    """Return how far each level is from the share below its quantiles, with or without ties."""
    below, up_to = (
        np.mean(compare(y[:, None], quantiles), 0) for compare in (np.less, np.less_equal)
    )
    return np.abs(LEVELS - np.clip(LEVELS, below, up_to))
