"""Stopping where the user's own score of the held-out rows is best."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer
from sklearn.utils.metaestimators import available_if

from stopwise._classes import Classes
from stopwise._engines.engine import Plan
from stopwise._engines.model import Average
from stopwise._engines.path import Path, ScoredRows
from stopwise._engines.problem import Problem
from stopwise._search import TIE
from stopwise._types import Array
from stopwise.stopping._held_out import HeldOutLoss
from stopwise.stopping._least import MARGIN, pooled
from stopwise.stopping._rule import Choice, Extension


@dataclass(frozen=True)
class BestScore(HeldOutLoss):
    """Applies the user's scorer at the steps that `HeldOutLoss` considers, and takes the best.

    A score may be noisy and on any scale, so the loss still decides how far to extend the path.
    """

    score: "Scorer"
    _cache: dict[float, Array] = field(default_factory=dict, init=False)

    def _choose(self, path: Path, problem: Problem, plan: Plan) -> Choice:
        choice, scored = super()._choose(path, problem, plan), path.scored
        assert scored is not None
        for step in set(choice.steps) - set(self._cache):
            predictions = path.predictions(Average.single(np.array([step])))
            self._cache[step] = self.score(scored, predictions)
        negated = -np.column_stack([self._cache[step] for step in choice.steps])
        losses = pooled(negated, per_target=problem.per_target)
        losses = np.nan_to_num(losses, nan=np.inf, posinf=np.inf)
        lowest = losses.min(axis=1, keepdims=True)
        if not np.isfinite(lowest).all():
            raise ValueError(
                "scoring gives no finite score at any step. Check that it suits these targets, "
                "and that the held-out rows include every class that it needs."
            )
        stop = choice.steps[np.argmax(losses <= lowest + TIE * np.abs(lowest), axis=1)]
        extension = choice.extension
        if extension is None and MARGIN * path.time(stop.max()) > path.time(path.search_end):
            extension = Extension(MARGIN, is_required=False)
        return Choice(stop, choice.steps, extension, choice.warning, negated)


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

    def __init__(self, scoring: Any, classes: Classes | None, *, has_probabilities: bool) -> None:
        if not (isinstance(scoring, str) or callable(scoring)):
            raise ValueError(
                f"scoring must be None, one name such as 'accuracy', or a scorer; got {scoring!r}."
            )
        self._scoring, self._scorer, self._classes = scoring, get_scorer(scoring), classes
        self._model: BaseEstimator = _IdentityRegressor()
        if classes:
            self._model = _IdentityClassifier(classes, has_probabilities)

    def __call__(self, scored: ScoredRows, predictions: Array) -> Array:
        """Return the scores, higher if better."""
        used = scored.weights > 0
        weights = scored.weights[used] / scored.weights[used].mean()
        options = {"sample_weight": weights} if np.ptp(weights) > 1e-12 else {}
        pairs: Any = zip(predictions[:, used], scored.targets[:, used], strict=True)
        if self._classes:
            both = predictions, scored.targets
            scores, signs = (a[0, used] if len(a) == 1 else a.T[used] for a in both)
            pairs = [(scores, self._classes.decide(signs))]
        try:
            with warnings.catch_warnings():
                # Early steps predict a constant, for which many scores are not defined.
                warnings.simplefilter("ignore", UndefinedMetricWarning)
                return np.array([self._scorer(self._model, *pair, **options) for pair in pairs])
        except (AttributeError, TypeError, ValueError) as error:
            cause = str(error)
            if "predict_proba" in cause:
                cause = "only the logistic loss of a classifier gives probabilities"
            raise ValueError(
                f"scoring={self._scoring!r} failed on the held-out predictions: {cause}"
            ) from error
