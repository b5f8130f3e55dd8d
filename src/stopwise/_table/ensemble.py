"""A stack on the encoded columns of a table, with all that is needed to explain it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from stopwise._columns.column import Column
from stopwise._columns.encoders import Encoder
from stopwise._data.data import Data
from stopwise._data.folds import make_folds
from stopwise._diagnostics import Diagnostic
from stopwise._memory import Budget, blocks
from stopwise._pickling import PickledWithoutRows
from stopwise._solve.intervals import Intervals
from stopwise._solve.residuals import Residuals
from stopwise._table.combiners import LogLinear
from stopwise._table.explanation import Explainer, Reference
from stopwise._table.features import Features
from stopwise._table.grids import Grid
from stopwise._table.importance import Importances, importances
from stopwise._table.progress import Progress
from stopwise._table.refits import sample_for_refits
from stopwise._table.responses import Response, Target
from stopwise._table.stack import Scores, Stack, Stacked, fit_stack
from stopwise._table.time_limit import fit_within_limit
from stopwise._table.training import Split, Training, merged
from stopwise._table.uncertainty import class_residuals, fit_intervals
from stopwise._threads import blas_held
from stopwise._types import Array, Matrix

_PARTS, _FOLDS = 3, 5
_GRID_ROWS, _CHOOSING_ROWS = 20_000, 2_000


class Splits(NamedTuple):
    """How rows are held out, as in `Training`."""

    parts: Sequence[Split]
    folds: Sequence[Split] | None

    @classmethod
    def of(cls, data: Data, cv: Any, seed: int) -> "Splits":
        """Split the rows that have any weight, as `cv` and the data's groups say."""
        are_independent, rows = cv is None and data.groups is None, np.flatnonzero(data.weights)
        folds = make_folds(data, cv, _PARTS if are_independent else _FOLDS, seed, Budget.of(None))
        splits = [Split(fold.weights[rows] > 0, np.isin(rows, fold.test)) for fold in folds]
        return cls(splits, None) if are_independent else cls(merged(splits), splits)


@dataclass
class Ensemble(PickledWithoutRows):
    """All that a table estimator has learned. Its fields are part of the model file format."""

    encoders: Sequence[Encoder]
    features: Features
    stack: Stack
    scores: Scores  # of the standardised target
    centre: float  # these two scale a regressor's target
    unit: float
    residuals: Residuals | None  # of the classes, or in an older file, of a regressor
    reference: Reference
    grids: Sequence[Grid]
    #: The rows to measure the importances on, until they are first wanted. They take refits.
    measured: Importances | Training
    calibrated: Intervals | None = None
    spread: Stack | None = None  # what a row's features add to the spread of its interval
    _explainers: dict[int, Explainer] = field(default_factory=dict, init=False)

    def outputs(self, encoded: Matrix) -> Array:
        """Return a column of predictions, or the log probabilities of the classes."""
        return self.centre + self.unit * self._apply(self.stack, encoded)

    def corrections(self, encoded: Matrix) -> Array | None:
        """Return what the rows' features add to the spread of their intervals, if anything."""
        return self._apply(self.spread, encoded).T if self.spread else None

    @property
    def intervals(self) -> Intervals:
        """A regressor's intervals."""
        if self.calibrated:
            return self.calibrated
        assert self.residuals
        return Intervals(self.residuals)

    @property
    def power(self) -> float:
        """That of the Tweedie deviance which scores a regressor. The squared error has 0."""
        return self.stack.combiner.power if isinstance(self.stack.combiner, LogLinear) else 0.0

    @property
    def loss_unit(self) -> float:
        """The factor from `scores` to losses in the target's own units."""
        return float(self.unit ** (2 - self.power))

    @property
    def importances(self) -> Importances:
        """Each column's importance, as a share of the loss of a constant."""
        if isinstance(self.measured, Training):
            own = importances(self.stack, self.features, self.measured)
            scale = self.scores.constant_loss or 1
            self.measured = Importances(own.means / scale, own.errors / scale)
        return self.measured

    def without_rows(self) -> "Ensemble":
        """Return the ensemble with its importances in place of the rows that they need."""
        return replace(self, measured=self.importances)

    def baseline(self, label: int) -> float:
        return self.centre + self.unit * self._explainer(label).baseline

    def contributions(self, encoded: Matrix, label: int) -> Array:
        """Return what each encoder's column adds to each row's prediction or log odds."""
        return self.unit * self._explainer(label).contributions(self.features(encoded))

    def effects(self, column: int, label: int) -> Array:
        """Return the partial dependence on a column, over its grid, less the baseline."""
        X = np.zeros((len(self.grids[column].values), len(self.features.columns)))
        X[:, self.features.columns == column] = self.grids[column].features
        return self.unit * self._explainer(label).effects(column, X)

    def _apply(self, stack: Stack, encoded: Matrix) -> Array:
        row_blocks = blocks(encoded.shape[0], len(self.features.columns), 2**23)
        return np.vstack([stack(self.features(encoded[rows])) for rows in row_blocks])

    def _explainer(self, label: int) -> Explainer:
        reference = self.reference, self._reference_outputs
        own = Explainer(self.stack, self.features.columns, *reference, label, self._sensitivities)
        return self._explainers.setdefault(label, own)

    @cached_property
    def _reference_outputs(self) -> Array:
        return self.stack(self.reference.rows)

    def _sensitivities(self) -> Array:
        """Return how much the loss varies when each column is shuffled. It is 0 if unused."""
        return self.importances.errors


class Result(NamedTuple):
    """An ensemble, and what only its fit knows."""

    ensemble: Ensemble
    held_out: Array  # as its outputs
    transform: str | None
    diagnostics: list[Diagnostic]


def fit_ensemble(
    names: Sequence[str],
    encoders: Sequence[Encoder],
    columns: Sequence[Column],
    training: Training,
    progress: Progress,
    target: Target,
) -> Result:
    """Fit the members of these names. The rows are encoded, and a target is in its own units."""

    def fit(transform: str | None, rows: Training, progress: Progress) -> tuple[Response, Stacked]:
        response = Response.of(target, transform, encoders, rows)
        fit = partial(fit_stack, names, response.fit_combiner, response.features)
        with blas_held():  # the matrices are small, so the threads take one each
            return response, fit_within_limit(fit, names, response.training, progress)

    response, (stack, scores, held_out, diagnostics) = _best_fit(fit, target, training, progress)
    rows = np.arange(0, len(training), 1 + len(training) // _GRID_ROWS)
    features, observed = response.features, response.training.as_observed()
    sample = features(training.X[rows])
    ensemble = Ensemble(
        encoders=encoders,
        features=features,
        stack=stack,
        scores=scores,
        centre=response.centre,
        unit=response.unit,
        residuals=class_residuals(observed, held_out) if target.has_classes else None,
        reference=Reference.of(stack, observed, held_out),
        grids=[
            Grid.of(encoder, column, rows, sample[:, features.columns == index])
            for index, (encoder, column) in enumerate(zip(encoders, columns, strict=True))
        ],
        measured=sample_for_refits(response.training),
    )
    drift: list[Diagnostic] = []
    if not target.has_classes:
        with blas_held():
            ensemble.calibrated, ensemble.spread, drift = fit_intervals(
                target, response, stack, held_out
            )
    held_out = response.centre + response.unit * held_out
    return Result(ensemble, held_out, response.transform, [*diagnostics, *drift])


def _best_fit(
    fit: Callable[[str | None, Training, Progress], tuple[Response, Stacked]],
    target: Target,
    training: Training,
    progress: Progress,
) -> tuple[Response, Stacked]:
    """Fit the transform with the least held-out loss. Of many rows, a sample chooses it."""
    if len(transforms := target.transforms(training)) == 1:
        return fit(transforms[0], training, progress)
    is_sampled = len(training) > 3 * _CHOOSING_ROWS
    rows = training.sample(_CHOOSING_ROWS) if is_sampled else training
    share = len(rows) / (2 * len(rows) + is_sampled * len(training))
    fits = [
        fit(transform, rows, progress.portion(share).with_time(share / (1 - turn * share)))
        for turn, transform in enumerate(transforms)
    ]
    best = min(fits, key=lambda each: each[0].unit ** (2 - target.power) * each[1].scores.loss)
    return fit(best[0].transform, training, progress.portion(1 - 2 * share)) if is_sampled else best
