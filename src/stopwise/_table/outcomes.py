"""Scoring rows that a model has not seen, beside a constant guess."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp
from sklearn.metrics import (
    mean_absolute_error,
    mean_pinball_loss,
    roc_auc_score,
    root_mean_squared_error,
)

from stopwise._types import Array, Indices
from stopwise.losses import Huber, Loss, Multinomial, Quantile

_MOST_RANKED = 2_000_000  # AUC takes a sample of rows, if they have more scores than this
_ROWS_IN_A_BIN, _FEWEST_BINS, _MOST_BINS = 50, 3, 10
TITLES = {
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "quantile_loss": "quantile loss",
    "deviance": "deviance",
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "auc": "AUC",
}


class Calibration(NamedTuple):
    """For bins of rows: the mean prediction, the mean outcome, and its standard error."""

    predicted: Array
    observed: Array
    errors: Array


@dataclass(frozen=True)
class Outcomes:
    """The targets and weights of rows that a model has not seen, and its outputs for them."""

    y: Any  # numbers, or class indices with -1 for a class that the model does not know
    outputs: Array  # (rows,) predictions, or (rows, classes) scores
    weights: Array
    exposure: Array | float = 1.0  # by which a regressor's outputs have been multiplied
    places: Sequence[Indices] = ()  # of held-out rows in each column's `Grid`. Text has none.

    @classmethod
    def of(
        cls, y: Any, outputs: Array, weights: Array, order: Indices | None, exposure: Array | float
    ) -> "Outcomes":
        """Take an ensemble's outputs. If it has classes, `order` puts them as they are shown."""
        own = exposure * outputs[:, 0] if order is None else outputs[:, order]
        return cls(y, own, weights, exposure)

    @property
    def has_classes(self) -> bool:
        """Whether the targets are classes."""
        return self.outputs.ndim == 2

    def scores(self, loss: Loss) -> dict[str, float]:
        """Return the scores that suit a loss, with the most telling first."""
        y, outputs, weights = self.y, self.outputs, self.weights
        if self.has_classes:
            scores = {"accuracy": float(np.average(outputs.argmax(axis=1) == y, weights=weights))}
            if loss._gives_probabilities and y.min() >= 0:
                losses = Multinomial().value(y, outputs)
                scores["log_loss"] = float(np.average(losses, weights=weights))
            return scores | self._auc(loss)
        metrics: dict[str, Any] = {"rmse": root_mean_squared_error, "mae": mean_absolute_error}
        if isinstance(loss, Quantile):
            metrics = {"quantile_loss": partial(mean_pinball_loss, alpha=loss.level)} | metrics
        if loss._power:
            metrics = {"deviance": partial(_deviance, loss)} | metrics
        names = reversed(metrics) if isinstance(loss, Huber) else metrics
        return {name: float(metrics[name](y, outputs, sample_weight=weights)) for name in names}

    def chances(self, label: int) -> Array:
        """Return each row's probability of a class."""
        return np.asarray(np.exp(self.outputs[:, label] - logsumexp(self.outputs, axis=1)))

    def calibration(self, label: int) -> Calibration:
        """Bin the rows at quantiles of their probabilities of a class, or of their rates."""
        used = np.flatnonzero(self.weights)
        weights, sizes = self.weights[used], np.broadcast_to(self.exposure, len(self.y))[used]
        if self.has_classes:
            y, means = self.y[used] == label, self.chances(label)[used]
            variances = means * (1 - means)
        else:
            y, means = self.y[used], self.outputs[used]
            variances = (y - means) ** 2
        n_bins = np.clip(len(used) // _ROWS_IN_A_BIN, _FEWEST_BINS, _MOST_BINS)
        edges = np.quantile(means / sizes, np.arange(1, n_bins) / n_bins)
        bins = np.unique(edges.searchsorted(means / sizes), return_inverse=True)[1]
        predicted, observed, squares, totals = (
            np.bincount(bins, weights * own) * 1.0 for own in (means, y, weights * variances, sizes)
        )
        return Calibration(predicted / totals, observed / totals, np.sqrt(squares) / totals)

    def _auc(self, loss: Loss) -> dict[str, float]:
        """Average the classes' areas under the ROC curve, each against all other classes."""
        size = min(len(self.y), _MOST_RANKED // self.outputs.shape[1])
        rows = np.random.default_rng(0).choice(len(self.y), size, replace=False, shuffle=False)
        y, outputs, weights = self.y[rows], self.outputs[rows], self.weights[rows]
        if is_binary := outputs.shape[1] == 2:
            outputs = outputs - outputs[:, :1]
        elif loss._gives_probabilities:
            outputs = log_softmax(outputs, axis=1)
        if len(present := np.unique(y[weights > 0])) < 2:
            return {}
        areas = [
            roc_auc_score(y == label, outputs[:, label], sample_weight=weights)
            if np.ptp(outputs[:, label])
            else 0.5
            for label in present[present >= (1 if is_binary else 0)]
        ]
        return {"auc": float(np.mean(areas))} if areas else {}


def formatted(metric: str, score: float) -> str:
    """Return accuracy as a percentage, AUC to three places, and other numbers to four digits."""
    if metric == "accuracy":
        return f"{score:.1%}"
    if metric == "auc":
        return f"{score:.3f}"
    return f"{score:,.0f}" if 1e3 <= abs(score) < 1e15 else f"{score:.4g}"


def _deviance(loss: Loss, y: Array, means: Array, sample_weight: Array) -> float:
    logs = np.log(np.maximum(means, np.finfo(float).tiny))
    return float(np.average(loss._score(y, logs), weights=sample_weight))


def best_constant(y: Any, weights: Array, loss: Loss, n_classes: int) -> Any:
    """Return the best output that ignores the features: a number, or a score for each class."""
    if n_classes:
        shares = np.bincount(y[y >= 0], weights[y >= 0], n_classes) / weights.sum()
        return np.log(np.maximum(shares, np.finfo(float).tiny)).tolist()
    if loss._power:
        return float(np.average(y, weights=weights))
    return float(loss._best_constant(y[None], weights / weights.sum(), None)[0])


def scorecard(outcomes: Outcomes | None, constant: Any, loss: Loss) -> dict[str, Any]:
    """Return the scores of a model and of a constant, under their keys in a summary."""
    if outcomes is None:
        return {"metric": None, "score": None, "baseline": None, "scores": {}, "baselines": {}}
    repeated = np.broadcast_to(np.multiply(constant, outcomes.exposure), outcomes.outputs.shape)
    scores = outcomes.scores(loss)
    baselines = Outcomes(outcomes.y, repeated, outcomes.weights).scores(loss)
    metric = next(iter(scores))
    headline = {"metric": metric, "score": scores[metric], "baseline": baselines[metric]}
    return headline | {"scores": scores, "baselines": baselines}
