"""Applying a scikit-learn scorer to held-out predictions."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import DegenerateDataWarning
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer
from sklearn.utils.metaestimators import available_if

from stopwise._classes import Classes
from stopwise._engines.path import ScoredRows
from stopwise._types import Array, Indices
from stopwise.losses import Loss

_SCORER_ERRORS = AttributeError, TypeError, ValueError
# The factor by which `is_ranking` shrinks perfect predictions.
_SHRINKAGE = 2.0**-10


class _IdentityRegressor(RegressorMixin, BaseEstimator):
    """Scorers call an estimator. This one is given the predictions as X, and returns them."""

    def predict(self, X: Array) -> Array:
        return X


@dataclass
class _IdentityClassifier(ClassifierMixin, BaseEstimator):
    """The same for a classifier, which is given the decision function as X."""

    classes: Classes
    has_probabilities: bool

    @property
    def classes_(self) -> Any:
        return self.classes.labels

    def predict(self, X: Array) -> Any:
        return self.classes.decide(X)

    def decision_function(self, X: Array) -> Array:
        return X

    @available_if(lambda self: self.has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Array) -> Any:
        return self.classes.probabilities(X)


class Scorer:
    """Scores all held-out rows together: once for a classifier, or once for each target."""

    def __init__(
        self, scoring: Any, classes: Classes | None, loss: Loss, subtracted: Array | None = None
    ) -> None:
        if not (isinstance(scoring, str) or callable(scoring)):
            raise ValueError(
                f"scoring must be None, one name such as 'accuracy', or a scorer; got {scoring!r}."
            )
        self._scoring, self._scorer, self._classes = scoring, get_scorer(scoring), classes
        self._loss, self._subtracted = loss, subtracted
        self._is_ranking: bool | None = None

    def __call__(self, scored: ScoredRows, predictions: Array) -> Array:
        """Return the scores, higher if better."""
        used = scored.weights > 0
        weights = scored.weights[used] / scored.weights[used].mean()
        predictions, targets = predictions[:, used], scored.targets[:, used]
        if self._subtracted is not None:  # a score such as a percentage error is of y itself
            offsets = self._subtracted[:, scored.rows][:, used]
            predictions, targets = predictions + offsets, targets + offsets
        try:
            with warnings.catch_warnings(), np.errstate(invalid="ignore"):
                # Early steps predict a constant, for which many scores are not defined.
                warnings.simplefilter("ignore", UndefinedMetricWarning)
                warnings.simplefilter("ignore", DegenerateDataWarning)
                if classes := self._classes:
                    positions = classes.positions(_by_row(targets))
                    return np.array([self._of_classes(classes, predictions, positions, weights)])
                model, pairs = _IdentityRegressor(), zip(predictions, targets, strict=True)
                return np.array([self._apply(model, *pair, weights) for pair in pairs])
        except _SCORER_ERRORS as error:
            cause = str(error)
            if "predict_proba" in cause:
                cause = "only the logistic loss of a classifier gives probabilities"
            raise ValueError(
                f"scoring={self._scoring!r} failed on the held-out predictions: {cause}"
            ) from error

    def is_ranking(self, scored: ScoredRows) -> bool:
        """Say whether the score ignores the predictions' level and scale, as AUC does.

        A scorer may be any function, so this tries it: such a score stays perfect when perfect
        predictions are shrunk almost to a constant, whichever constant that is.
        """
        if self._is_ranking is None:
            targets, self._is_ranking = scored.targets, False
            low, high = targets.min(axis=1, keepdims=True), targets.max(axis=1, keepdims=True)
            # Each class gets a different constant, since adding one to all changes no decision.
            rises = (high - low) * np.linspace(0, 1, len(targets))[:, None]
            shrunk = (c + _SHRINKAGE * (targets - c) for c in (low + rises, high - rises))
            with suppress(ValueError, ArithmeticError), np.errstate(all="ignore"):
                perfect = self(scored, targets)
                # A constant target has no correlation, and says nothing about the scorer.
                known = np.isfinite(perfect)
                self._is_ranking = bool(known.any()) and all(
                    np.allclose(self(scored, values)[known], perfect[known], rtol=1e-9, atol=0)
                    for values in shrunk
                )
        return self._is_ranking

    def _of_classes(
        self, classes: Classes, predictions: Array, positions: Indices, weights: Array
    ) -> float:
        """Score a classifier, also if some of its classes have no scored row."""

        def score(labels: Any, values: Array, y: Any, weights: Array) -> float:
            model = _IdentityClassifier(Classes(labels), self._loss._gives_probabilities)
            return self._apply(model, _by_row(values), y, weights)

        labels, y = classes.labels, classes.labels[positions]
        is_present = np.bincount(positions, minlength=len(labels)) > 0
        try:
            return score(labels, predictions, y, weights)
        except ValueError:
            if is_present.all():
                raise
        # Most metrics read the classes from y, so add a row of weight zero for each absent class.
        absent = labels[~is_present]
        padded = np.pad(predictions, [(0, 0), (0, len(absent))])
        with suppress(*_SCORER_ERRORS):
            value = score(labels, padded, np.append(y, absent), np.pad(weights, (0, len(absent))))
            if np.isfinite(value):
                return value
        if np.count_nonzero(is_present) < 2:
            raise ValueError("they are all for rows of one class")
        # A mean over the classes has no value for an absent one, so leave those classes out.
        present = predictions[is_present]
        values = np.diff(present, axis=0) if len(present) == 2 else present
        return score(labels[is_present], values, y, weights)

    def _apply(self, model: BaseEstimator, predictions: Array, y: Any, weights: Array) -> float:
        options = {"sample_weight": weights} if np.ptp(weights) > 1e-12 else {}
        return float(self._scorer(model, predictions, y, **options))


def _by_row(values: Array) -> Array:
    """Return (outputs, rows) values in the shape of a decision function."""
    return np.asarray(values[0]) if len(values) == 1 else values.T
