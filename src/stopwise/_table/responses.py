"""What the members of a stack fit by least squares, and how their outputs become predictions.

That is the target itself, its logarithm, or for a deviance, the working response of one step of
iteratively reweighted least squares.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stopwise._columns.encoders import Encoder
from stopwise._features.base import Columns
from stopwise._memory import blocks
from stopwise._table.combiners import CombinerFit, LogLinear, Mean, Softmax
from stopwise._table.features import Features
from stopwise._table.members.ramps import Ramps
from stopwise._table.training import Training
from stopwise._types import Array
from stopwise.losses import Tweedie

# For the squared error, the logarithm is tried only on a target with at least this skewness.
_SKEWED = 0.75
_PILOT_ROWS, _PILOT_STEPS = 20_000, 300
_LEAST_PILOT = 0.01  # of the mean. A lower estimate would give a row a huge working response.


@dataclass(frozen=True)
class Target:
    """What the user has said about the target."""

    has_classes: bool = False
    power: float = 0.0  # of the Tweedie deviance; 0 is the squared error
    transform: str | None = None  # or "log", or "auto"
    intervals: str = "constant"
    is_in_time: bool = False  # whether each fold predicts rows later than those it has seen
    exposure: Array | None = None  # if given, the targets are rates, and intervals are for counts

    def transforms(self, training: Training) -> list[str | None]:
        """Return the transforms to choose between."""
        y, weights = training.targets[:, 0], training.weights
        if self.transform != "auto":
            return [self.transform]
        return [None, "log"] if y.min() > 0 and (self.power or _is_skewed(y, weights)) else [None]


class Response(NamedTuple):
    """Rows that are ready for the members. A prediction is `centre` + `unit` × the stack's."""

    transform: str | None
    features: Features
    training: Training
    fit_combiner: CombinerFit
    centre: float
    unit: float
    exact: Array  # the targets as given. Undoing the scaling would round them.

    @classmethod
    def of(
        cls, target: Target, transform: str | None, encoders: Sequence[Encoder], training: Training
    ) -> "Response":
        fit_combiner: CombinerFit
        centre, unit, fit_combiner, exact = 0.0, 1.0, Softmax.fit, training.targets
        if transform or target.power:
            unit, fit_combiner = float(training.mean[0]), partial(LogLinear.fit, power=target.power)
        elif not target.has_classes:
            centre, fit_combiner = float(training.mean[0]), Mean.fit
            unit = float(np.abs(training.targets - centre).max()) or 1.0
        training = replace(training, targets=(training.targets - centre) / unit)
        observed = training.targets, training.weights
        if transform:
            training = replace(training, targets=np.log(training.targets), observed=observed)
        features, X = Features.fit(encoders, training)
        training = training.with_features(X)
        if target.power and not transform:
            training = replace(_working(training, features, target.power), observed=observed)
        return cls(transform, features, training, fit_combiner, centre, unit, exact)


def _working(training: Training, features: Features, power: float) -> Training:
    """Expand the deviance to second order, around an additive model that minimises it."""
    ramps = Ramps.in_bins(training.X, features.warped, max(len(training) // 20, 50))
    sample = training.take(rows := training.random_rows(_PILOT_ROWS))
    logs = np.zeros_like(training.targets)
    if sample.targets.any():
        options = {"loss": Tweedie(power), "max_steps": _PILOT_STEPS}
        model, held_out, _ = sample.with_features(ramps(sample.X)).solve(Columns(), **options)
        for block in blocks(len(training), len(ramps.low)):
            logs[block] = model.predict(ramps(training.X[block])).T
        logs[rows] = np.where(np.isnan(held_out), logs[rows], held_out)
    means = np.exp(np.clip(logs, np.log(_LEAST_PILOT), np.log(training.targets.max())))
    weights = training.weights * means[:, 0] ** (2 - power)
    return replace(training, targets=np.log(means) + training.targets / means - 1, weights=weights)


def _is_skewed(y: Array, weights: Array) -> bool:
    deviations = (y - np.average(y, weights=weights)) / y.max()
    second, third = (np.average(deviations**order, weights=weights) for order in (2, 3))
    return bool(third > _SKEWED * second**1.5)
