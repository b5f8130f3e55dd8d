"""What the members of a stack fit, and how their outputs become predictions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stopwise._columns.encoders.base import Encoder
from stopwise._table.combiners import Blend, CombinerFit, Factors, LogLinear, Mean, Softmax
from stopwise._table.features import Features
from stopwise._table.links import Link
from stopwise._table.plan import Plan
from stopwise._table.training import Training
from stopwise._types import Array
from stopwise.losses import Squared

# For the squared error, the logarithm is tried only on a target with at least this skewness.
_SKEWED = 0.75


def transforms(plan: Plan, training: Training) -> list[str | None]:
    """Return the transforms to choose between."""
    y, weights = training.targets[:, 0], training.weights
    if plan.transform != "auto":
        return [plan.transform]
    # In time, a logarithm suits steady growth, and a season that grows with the level.
    may_gain = plan.loss._power or training.given.times is not None or _is_skewed(y, weights)
    return [None, "log"] if y.min() > 0 and may_gain else [None]


class Response(NamedTuple):
    """Rows that are ready for the members, and how to combine what those make of them."""

    transform: str | None
    features: Features
    training: Training
    fit_combiner: CombinerFit
    constant: Array  # the output of a member that ignores the features

    @classmethod
    def of(
        cls, plan: Plan, transform: str | None, encoders: Sequence[Encoder], training: Training
    ) -> "Response":
        link, fit_combiner = _combination(plan, transform, training)
        training = replace(training, targets=(training.targets - link.centre) / link.unit)
        training, constant = replace(training, link=link, keeps_rows=plan.keeps_rows), training.mean
        if plan.is_blended or plan.has_classes:
            y = 2 * training.targets - 1 if plan.has_classes else training.targets
            constant = plan.loss._best_constant(
                y.T, training.weights / training.weights.sum(), None
            )
        if not plan.names:
            return cls(transform, Features.unchanged(encoders), training, fit_combiner, constant)
        if transform:
            training = replace(
                training, targets=np.log(training.targets), observed=training.targets
            )
        elif plan.has_classes and plan.is_robust:  # whose scores are fitted to -1 and +1
            training = replace(training, targets=y, observed=training.targets)
        features, X = Features.fit(encoders, training, plan.directions)
        training = replace(training, X=X, loss=Squared() if transform else plan.loss).unordered()
        return cls(transform, features, training, fit_combiner, constant)

    def in_units(self, outputs: Array) -> Array:
        """Return the stack's outputs in the target's own units."""
        return self.training.link.centre + self.training.link.unit * outputs


def _combination(plan: Plan, transform: str | None, training: Training) -> tuple[Link, CombinerFit]:
    loss, has_classes, mean = plan.loss, plan.has_classes, float(training.mean[0])
    if plan.is_robust and plan.names and not has_classes:
        return Link(), partial(Blend.fit_centred, loss=loss)
    if plan.is_blended:
        link = Link("score" if has_classes or loss._power else "mean")
        return link, partial(Blend.fit, loss=loss, has_classes=has_classes)
    if has_classes:
        return Link("score"), Softmax.fit
    if transform or loss._power:
        kind, growth = Factors if plan.is_rating_table else LogLinear, _growth(training)
        fit = kind.fit if loss._power or growth is None else kind.fit_forecasts
        growth = np.inf if plan.is_rating_table else growth or 1.0
        return Link("log", 0.0, mean), partial(fit, power=loss._power, growth=growth)
    return Link("mean", mean, float(np.abs(training.targets - mean).max()) or 1.0), Mean.fit


def _growth(training: Training) -> float | None:
    """Return how many times larger the last fifth of the targets are than the first, at least 1."""
    if (times := training.given.times) is None:
        return None
    fifths = np.array_split(training.targets[np.argsort(times), 0], min(5, len(training)))
    return float(max(fifths[-1].mean() / (fifths[0].mean() or np.inf), 1))


def _is_skewed(y: Array, weights: Array) -> bool:
    deviations = (y - np.average(y, weights=weights)) / y.max()
    second, third = (np.average(deviations**order, weights=weights) for order in (2, 3))
    return bool(third > _SKEWED * second**1.5)
