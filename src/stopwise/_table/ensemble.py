"""A stack on the encoded columns of a table, with all that is needed to explain it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from stopwise._columns.column import Column
from stopwise._columns.encoders.base import Encoder
from stopwise._memory import blocks
from stopwise._operators.arrays import as_dense
from stopwise._pickling import PickledWithoutRows
from stopwise._records import record
from stopwise._solve.intervals import Intervals
from stopwise._solve.residuals import Residuals, class_sets
from stopwise._table.explanation import Explainer, Reference
from stopwise._table.features import Features
from stopwise._table.grids import Grid, grids_of
from stopwise._table.importance import Importances, importances
from stopwise._table.outcomes import Outcomes
from stopwise._table.stack import Scores, Stack
from stopwise._table.training import Training
from stopwise._types import Array, Mask, Matrix
from stopwise.losses import Loss

_FEW_ROWS = 1_000


@record
@dataclass
class Ensemble(PickledWithoutRows):
    """All that a table estimator has learned."""

    encoders: Sequence[Encoder]
    features: Features
    stack: Stack
    loss: Loss
    has_classes: bool
    scores: Scores  # of the standardised target
    centre: float = 0.0  # these two scale a regressor's target
    unit: float = 1.0
    #: A regressor's intervals, or a classifier's residuals. None if no rows were held out.
    intervals: Intervals | None = None
    residuals: Residuals | None = None
    spread: Callable[[Matrix], Array] | None = None  # what features add to an interval's spread
    #: The next three describe rows. An estimator that was fitted outside a table may have none.
    reference: Reference | None = None
    grids: Sequence[Grid] = ()
    #: The rows to measure the importances on, until they are first wanted. They take refits.
    measured: Importances | Training | None = None
    outcomes: Outcomes | None = None  # of the held-out rows, for the report
    _explainers: dict[int, Explainer] = field(default_factory=dict, init=False)

    def with_rows(self, columns: Sequence[Column], rows: Training, outputs: Array) -> "Ensemble":
        """Return the ensemble, explained against these rows, for which it has these outputs."""
        count = min(member.most_rows_refitted for member in self.stack.members.values())
        # One refit of a single estimator costs about as much as its whole fit.
        parts = (
            rows.parts[:1] if self.stack.estimator and len(rows) > _FEW_ROWS else rows.fewer_parts
        )
        return replace(
            self,
            reference=Reference.of(self.stack, rows.as_observed(), outputs),
            grids=grids_of(self.encoders, columns, self.features.columns, rows.X),
            measured=replace(rows, parts=parts).sample(count),
        )

    def without_rows(self) -> "Ensemble":
        """Return the ensemble with its importances in place of the rows that they need."""
        return replace(self, measured=self.measured and self.importances, outcomes=None)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that are used."""
        return [encoder.column for encoder in self.encoders]

    @property
    def loss_unit(self) -> float:
        """The factor from `scores` to losses in the target's own units."""
        return float(self.unit ** (2 - self.loss._power))

    def outputs(self, encoded: Matrix) -> Array:
        """Return a column of predictions, or scores whose softmax is the classes' probabilities."""
        return self.centre + self.unit * self._apply(self.stack, encoded)

    def bounds(
        self, encoded: Matrix, predictions: Array, coverage: float, exposure: Array | float = 1.0
    ) -> Array:
        """Return (2, rows, targets) bounds, for predictions that are times any exposure."""
        if self.intervals is None:
            raise ValueError(_without_held_out_rows("Intervals"))
        corrections = self._apply(self.spread, encoded).T if self.spread else None
        # A row of no exposure has no count. It gets any bounds, which are then cleared.
        centres = np.where(is_exposed := np.asarray(exposure) > 0, predictions.T, 1)
        return (self.intervals.bounds(centres, coverage, corrections) * is_exposed).swapaxes(1, 2)

    def sets(self, outputs: Array, coverage: float) -> Mask:
        """Mark the classes in each row's set."""
        if self.residuals is None:
            raise ValueError(_without_held_out_rows("Sets of classes"))
        radii = self.residuals.class_radii(coverage, outputs.shape[1])
        return class_sets(radii, log_softmax(outputs, axis=1))

    @property
    def importances(self) -> Importances:
        """Each column's importance, as a share of the loss of a constant."""
        if self.measured is None:
            raise AttributeError(_without_rows("importances"))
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
        if not self.grids:
            raise ValueError(_without_rows("effects"))
        X = np.zeros((len(self.grids[column].values), len(self.features.columns)))
        X[:, self.features.columns == column] = as_dense(self.grids[column].features)
        return self.unit * self._explainer(label).effects(column, X)

    def _apply(self, model: Callable[[Matrix], Array], encoded: Matrix) -> Array:
        if self.features.are_unchanged:
            return model(encoded)
        row_blocks = blocks(encoded.shape[0], len(self.features.columns), 2**23)
        return np.vstack([model(self.features(encoded[rows])) for rows in row_blocks])

    def _explainer(self, label: int) -> Explainer:
        if self.reference is None:
            raise ValueError(_without_rows("explanations"))
        reference = self.reference, self._reference_outputs
        own = Explainer(self.stack, self.features.columns, *reference, label, self._sensitivities)
        return self._explainers.setdefault(label, own)

    @cached_property
    def _reference_outputs(self) -> Array:
        assert self.reference
        return self.stack(self.reference.rows)

    def _sensitivities(self) -> Array:
        """Return how much the loss varies when each column is shuffled. It is 0 if unused."""
        return self.importances.errors


def _without_held_out_rows(wanted: str) -> str:
    return (
        f"{wanted} come from held-out rows, and this model has none. Fit it again, with a rule "
        "that holds rows out."
    )


def _without_rows(wanted: str) -> str:
    return (
        f"This model keeps nothing of its training rows, so it has no {wanted}. Fit it again, as "
        "a table estimator or with stopwise fit."
    )
