"""Scoring a stack on its training rows, and making intervals or sets from its errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax

from stopwise._caching import cached_property
from stopwise._engines.path import ScoredRows
from stopwise._solve.calibration import Forecasts, calibrate
from stopwise._solve.intervals import Intervals
from stopwise._solve.residuals import Residuals
from stopwise._table.backtest import Backtest
from stopwise._table.cases.base import Calibration, Predictor, Scale
from stopwise._table.combiners import by_class
from stopwise._table.plan import Plan
from stopwise._table.responses import Response
from stopwise._table.stack import Stack, Stacked
from stopwise._table.training import Training
from stopwise._types import Array, Indices


@dataclass(frozen=True)
class Judge:
    """A fitted stack with its rows. The outputs that it takes are in the target's own units."""

    plan: Plan
    response: Response
    stacked: Stacked

    @property
    def stack(self) -> Stack:
        return self.stacked.stack

    @property
    def is_curved(self) -> bool:
        """Whether any member was fitted that is not a sum over the columns."""
        return not all(member.as_sum for member in self.stack.members.values())

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.response.features, self.stack.pruned(), self.training.link)

    @cached_property
    def held_out(self) -> Array:
        """The outputs for each row when it was held out, or NaN if it never was."""
        return self.response.in_units(self.stacked.held_out)

    @cached_property
    def scored(self) -> Indices:
        """The rows that were held out."""
        return np.flatnonzero(~np.isnan(self.held_out[:, 0]))

    @cached_property
    def training(self) -> Training:
        return self.response.training.as_observed()

    @property
    def weights(self) -> Array:
        return self.training.weights

    @cached_property
    def targets(self) -> Array:
        """The (rows, outputs) numbers, or an indicator of each class."""
        own = self.training.targets
        return by_class(own) if self.plan.has_classes else self.training.given.y[:, None]

    @property
    def power(self) -> float:
        return self.plan.loss._power

    @property
    def is_logged(self) -> bool:
        """Whether intervals are made from the logarithms of the targets."""
        return bool(self.response.transform) or self.power == 2

    @property
    def scale(self) -> Scale:
        return Scale.of(self.stack.combiner, has_classes=self.plan.has_classes)

    def losses(self, rows: Indices, outputs: Array) -> Array:
        link = self.training.link
        standardised = (outputs - link.centre) / link.unit
        return self.stack.combiner.losses(standardised, self.training.targets[rows])

    def loss(self, rows: Indices, outputs: Array) -> float:
        return float(np.average(self.losses(rows, outputs), weights=self.weights[rows]))

    def sampled(self, forecast: Backtest) -> tuple[Indices, Array]:
        """Return the rows of a forecast that intervals are made from, and the stack's outputs."""
        outputs = self.stack.combiner(forecast.outputs[:, forecast.is_sampled])
        return forecast.rows[forecast.is_sampled], self.response.in_units(outputs)

    def pooled(self, origins: Sequence[tuple[Indices, Array]]) -> Forecasts:
        """Join the rows and outputs of forecasts from each origin. Later ones count for more."""
        each, periods = [], np.zeros(len(self.weights), dtype=np.intp)
        for number, (rows, _) in enumerate(origins):
            periods[rows] = number
        for number, (rows, outputs) in enumerate(origins, start=1):
            _, y, predictions, weights, *_ = own = self.forecasts(rows, outputs)
            if self.scale.kind == "log" and not self.is_logged:  # the bias is a share
                biases = predictions * (y @ weights / (predictions @ weights) - 1)
            else:
                errors = np.log(y / predictions) if self.is_logged else y - predictions
                biases = np.full_like(errors, np.average(errors[0], weights=weights))
            each.append(
                own._replace(weights=weights * number, periods=periods[rows], biases=biases)
            )
        return Forecasts.joined(each)

    def calibrated(
        self, rows: Indices, outputs: Array, corrections: Array | None = None
    ) -> Calibration:
        """Return intervals, whose spreads have any `corrections`, or residuals for sets."""
        if self.plan.has_classes:
            return self.residuals(rows, outputs)
        correct = None if corrections is None else lambda _: (None, corrections[None])
        return self.intervals(self.forecasts(rows, outputs), correct)[0]

    def residuals(self, rows: Indices, outputs: Array) -> Residuals:
        """Return minus the log probability of each row's class."""
        classes = self.training.labels[rows]
        sizes = -log_softmax(outputs, axis=1)[np.arange(len(rows)), classes][None]
        scored = ScoredRows(self.training.copy_codes[rows], self.weights[rows], sizes)
        return Residuals.of(scored, sizes, classes=classes)

    def intervals(self, forecasts: Forecasts, correct: Any = None) -> tuple[Intervals, Any]:
        own = forecasts._replace(rows=self.training.copy_codes[forecasts.rows])
        kind = self.plan.intervals
        return calibrate(own, kind, power=self.power, is_logged=self.is_logged, correct=correct)

    def forecasts(self, rows: Indices, outputs: Array) -> Forecasts:
        """Return the outputs beside the numbers or counts that the user gave."""
        given = self.training.given
        rates = Forecasts(rows, given.y[None, rows], outputs.T, given.weights[rows])
        return rates.in_counts(given.exposure)
