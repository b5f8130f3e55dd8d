"""A stack on the encoded columns of a table, with all that is needed to explain it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stopwise._caching import cached_property
from stopwise._columns.encoders.base import Encoder
from stopwise._pickling import PickledWithoutRows
from stopwise._records import record
from stopwise._solve.intervals import Intervals
from stopwise._solve.residuals import Residuals
from stopwise._table.bands import standard_errors
from stopwise._table.cases.base import Case, Scale
from stopwise._table.cases.gaps import Gaps
from stopwise._table.cases.hiding import Hidden
from stopwise._table.explanation import Explainer
from stopwise._table.features import Features
from stopwise._table.grids import Grid
from stopwise._table.importance import Importances, importances
from stopwise._table.interactions import MOST_PAIRED, pair_shares
from stopwise._table.outcomes import Outcomes
from stopwise._table.reference import MOST_PLAYERS, Reference
from stopwise._table.stack import Scores, Stack
from stopwise._table.training import MANY_ROWS, Training
from stopwise._table.trials import Trials
from stopwise._types import Array, Indices, Mask, Matrix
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
    #: The next three take many predictions, so they are measured when they are first wanted.
    measured: Importances | Trials | None = None
    hidden: Gaps | Trials | None = None
    errors: Sequence[Array] | Trials | None = None  # of the effects at the grids' values
    cases: Sequence[Case] = ()
    outcomes: Outcomes | None = None  # of the held-out rows, for the report
    _explainers: dict[int, Explainer] = field(default_factory=dict, init=False)

    def with_rows(
        self,
        grids: Sequence[Grid],
        rows: Training,
        outputs: Array,
        of_parts: Sequence[Stack] = (),
    ) -> "Ensemble":
        """Return the ensemble, explained against these rows, for which it has these outputs.

        `of_parts` has the stack as it was without each of the rows' parts, if that is known.
        """
        count = min(member.most_rows_refitted for member in self.stack.members.values())
        # One refit of a single estimator costs about as much as its whole fit.
        is_slow = not of_parts and len(rows) > (_FEW_ROWS if self.stack.estimator else MANY_ROWS)
        sample = replace(rows, parts=rows.parts[: 1 if is_slow else None]).sample(count)
        trials = Trials(self.stack, self.features, sample, of_parts)
        return replace(
            self,
            reference=Reference.of(self.stack, self.features, rows.as_observed(), outputs),
            grids=grids,
            measured=trials,
            hidden=trials,
            errors=trials,
        )

    def without_rows(self) -> "Ensemble":
        """Return the ensemble with what its rows were kept to measure, in place of them."""
        measured = self.measured and self.importances
        errors = self.effect_errors
        return replace(self, measured=measured, hidden=self.gaps, errors=errors, outcomes=None)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that are used."""
        return [encoder.column for encoder in self.encoders]

    @property
    def loss_unit(self) -> float:
        """The factor from `scores` to losses in the target's own units."""
        return float(self.unit ** (2 - self.loss._power))

    @property
    def scale(self) -> Scale:
        return Scale.of(self.stack.combiner, has_classes=self.has_classes)

    def outputs(self, encoded: Matrix) -> Array:
        """Return a column of predictions, or scores whose softmax is the classes' probabilities."""
        return self.centre + self.unit * self.features.apply(self.stack, encoded)

    def bounds(self, encoded: Matrix, predictions: Array, coverage: float) -> Array:
        """Return (2, targets, rows) bounds around (targets, rows) predictions or totals."""
        return self._intervals.bounds(predictions, coverage, self._corrections(encoded))

    def quantiles(self, encoded: Matrix, predictions: Array, levels: tuple[float, ...]) -> Array:
        """Return (levels, targets, rows) quantiles, given predictions as for `bounds`."""
        return self._intervals.quantiles(predictions, levels, self._corrections(encoded))

    @property
    def _intervals(self) -> Intervals:
        if self.intervals is None:
            raise ValueError(_without_held_out_rows("Intervals and quantiles"))
        return self.intervals

    def _corrections(self, encoded: Matrix) -> Array | None:
        return self.features.apply(self.spread, encoded).T if self.spread else None

    def sets(self, outputs: Array, coverage: float) -> Mask:
        """Mark the classes in each row's set."""
        if self.residuals is None:
            raise ValueError(_without_held_out_rows("Sets of classes"))
        return self.residuals.sets(outputs, coverage)

    @property
    def gaps(self) -> Gaps | None:
        """What the stack misses without each column, if it held any rows out."""
        if isinstance(gaps := self.hidden, Trials):
            hidden = Hidden.of(self.encoders, gaps, self.scale, self.loss)
            self.hidden = gaps = Gaps.fit(self.encoders, hidden) if hidden else None
        return gaps

    @property
    def importances(self) -> Importances:
        """Each column's importance, as a share of the loss of a constant."""
        if self.measured is None:
            raise AttributeError(_without_rows("importances"))
        if isinstance(self.measured, Trials):
            own = importances(self.measured)
            for case in self.cases:
                own = case.importances(own)
            scale = self.scores.constant_loss or 1
            self.measured = Importances(own.means / scale, own.errors / scale)
        return self.measured

    def baseline(self, label: int) -> float:
        return self.centre + self.unit * self.explainer(label).baseline

    def contributions(self, encoded: Matrix, label: int) -> Array:
        """Return what each encoder's column adds to each row's prediction or log odds."""
        return self.unit * self.explainer(label).contributions(self.features(encoded))

    def grid(self, column: int) -> Grid:
        if not self.grids:
            raise ValueError(_without_rows("effects"))
        return self.grids[column]

    @property
    def effect_errors(self) -> Sequence[Array] | None:
        """The standard errors of each column's effects. An older file has none."""
        if isinstance(errors := self.errors, Trials):
            assert self.reference
            own = self.encoders, self.grids, self.reference.rows, self._leading(MOST_PLAYERS)
            self.errors = errors = standard_errors(errors, *own)
        return errors

    @cached_property
    def interactions(self) -> dict[tuple[int, int], float]:
        """Each pair of leading columns, with its share of the variance, the largest first."""
        if self.measured is None or self.reference is None:
            raise AttributeError(_without_rows("interactions"))
        rows, columns = self.reference.rows, self._leading(MOST_PAIRED)
        scores = None if all(own.as_sum for _, own in self.stack.used) else self.stack.scores
        if self.scale.kind == "log" and not self.multiplies:
            scores = self.stack
        return pair_shares(scores, self.features.columns, rows, columns)

    @property
    def multiplies(self) -> bool:
        """Whether the user has said that effects multiply. A transform may have been our choice."""
        return bool(self.loss._power) or self.stack.is_rating_table

    def _leading(self, count: int) -> Indices:
        """Return the columns that move the predictions most, in their order."""
        if len(self.encoders) <= count:
            return np.arange(len(self.encoders))
        return np.sort(np.argsort(-self._sensitivities(), kind="stable")[:count])

    def explainer(self, label: int) -> Explainer:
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
