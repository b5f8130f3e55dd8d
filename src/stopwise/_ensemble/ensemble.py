"""A stack on the encoded columns of a table, with all that is needed to explain it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stopwise._data.data import Data
from stopwise._data.folds import make_folds
from stopwise._diagnostics import Diagnostic
from stopwise._engines.path import ScoredRows
from stopwise._ensemble.combiners import Mean, Softmax
from stopwise._ensemble.explanation import Explainer, Reference
from stopwise._ensemble.features import Features
from stopwise._ensemble.grids import Grid
from stopwise._ensemble.importance import Importances, importances, sample_for_importances
from stopwise._ensemble.progress import Progress
from stopwise._ensemble.stack import Scores, Stack, fit_stack
from stopwise._ensemble.time_limit import fit_in_time
from stopwise._ensemble.training import Split, Training, merged
from stopwise._memory import Budget, blocks
from stopwise._solve.solution import Residuals
from stopwise._tables.column import Column
from stopwise._tables.encoders import Encoder
from stopwise._threads import blas_held
from stopwise._types import Array, Matrix

_PARTS, _FOLDS = 3, 5
_GRID_ROWS = 20_000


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
class Ensemble:
    """All that a table estimator has learned. Its fields are part of the model file format."""

    encoders: Sequence[Encoder]
    features: Features
    stack: Stack
    scores: Scores  # of the standardised target
    centre: float  # these two standardise a regressor's target
    unit: float
    residuals: Residuals | None
    reference: Reference
    grids: Sequence[Grid]
    #: The rows to measure the importances on, until they are first wanted. They take refits.
    measured: Importances | Training
    _explainers: dict[int, Explainer] = field(default_factory=dict, init=False)

    def outputs(self, encoded: Matrix) -> Array:
        """Return a column of predictions, or the log probabilities of the classes."""
        row_blocks = blocks(encoded.shape[0], len(self.features.columns), 2**23)
        values = [self.stack(self.features(encoded[rows])) for rows in row_blocks]
        return self.centre + self.unit * np.vstack(values)

    @property
    def importances(self) -> Importances:
        """Each column's importance, as a share of the loss of a constant."""
        if isinstance(self.measured, Training):
            own = importances(self.stack, self.features, self.measured)
            scale = self.scores.constant_loss or 1
            self.measured = Importances(own.means / scale, own.errors / scale)
        return self.measured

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

    def _explainer(self, label: int) -> Explainer:
        columns = self.features.columns
        explainer = Explainer(self.stack, columns, self.reference, label, self._sensitivities)
        return self._explainers.setdefault(label, explainer)

    def _sensitivities(self) -> Array:
        """Return how much the loss varies when each column is shuffled. It is 0 if unused."""
        return self.importances.errors


class Result(NamedTuple):
    """An ensemble, and what only its fit knows."""

    ensemble: Ensemble
    held_out: Array  # as its outputs
    diagnostics: list[Diagnostic]


def fit_ensemble(
    names: Sequence[str],
    encoders: Sequence[Encoder],
    columns: Sequence[Column],
    training: Training,
    progress: Progress,
    *,
    has_classes: bool,
) -> Result:
    """Fit the members of these names. The rows are encoded, and a target is in its own units."""
    centre, unit = 0.0, 1.0
    if not has_classes:
        centre = float(training.mean[0])
        unit = float(np.abs(training.targets - centre).max()) or 1.0
    training = replace(training, targets=(training.targets - centre) / unit)
    features, X = Features.fit(encoders, training)
    rows = np.arange(0, len(training), 1 + len(training) // _GRID_ROWS)
    sample, training = features(training.X[rows]), training.with_features(X)
    grids = [
        Grid.of(encoder, column, rows, sample[:, features.columns == index])
        for index, (encoder, column) in enumerate(zip(encoders, columns, strict=True))
    ]
    fit = partial(fit_stack, names, Softmax if has_classes else Mean, features)
    with blas_held():  # the matrices are small, so the threads take one each
        stack, scores, held_out, diagnostics = fit_in_time(fit, names, training, progress)
    ensemble = Ensemble(
        encoders=encoders,
        features=features,
        stack=stack,
        scores=scores,
        centre=centre,
        unit=unit,
        residuals=None if has_classes else _residuals(training, held_out, unit),
        reference=Reference.of(stack, training, held_out),
        grids=grids,
        measured=sample_for_importances(training),
    )
    return Result(ensemble, centre + unit * held_out, list(diagnostics))


def _residuals(training: Training, held_out: Array, unit: float) -> Residuals:
    rows = np.flatnonzero(~np.isnan(held_out[:, 0]))
    weights = training.weights[rows] / training.weights[rows].sum()
    scored = ScoredRows(rows, weights, unit * training.targets[rows].T)
    return Residuals.of(scored, unit * held_out[rows].T, None)
