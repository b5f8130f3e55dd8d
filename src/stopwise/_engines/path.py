"""The result of any engine: the iterates of descent, and their predictions for held-out rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from stopwise._diagnostics import Diagnostic
from stopwise._engines.model import Average, Model
from stopwise._engines.problem import Problem
from stopwise._types import Array, Indices
from stopwise.losses import Loss
from stopwise.schedules import Schedule


class Limit(Enum):
    """Why a path ends where it does, and what would move that end. The name is a warning's code."""

    SCHEDULE_ENDED = (
        "the schedule ends there",
        "Use a longer schedule, larger rates, or schedule=None.",
    )
    SCHEDULE_DECAYED = (
        "the schedule's steps shrink too fast",
        "Use larger rates, slower decay, or schedule=None.",
    )
    MAX_STEPS = "max_steps ends the path there", "Raise max_steps, or leave it at None."
    KERNEL_ROUNDING = (
        "later iterates are lost in the kernel matrix's rounding",
        "Set a small ridge, raise gamma, or standardise the features.",
    )
    ILL_CONDITIONED = (
        "later iterates of so ill-conditioned an X are lost in rounding",
        "Standardise the features, remove near-duplicate rows, or use engine='spectral' with "
        "stop='cv'.",
    )
    KRYLOV_LIMIT = (
        "the Krylov engine resolved the path no further",
        "Refit with stop set to the step that you need, standardise the features, or use "
        "engine='spectral'.",
    )
    STEP_LIMIT = (
        "that is the limit on steps",
        "If the features' scales differ, scale them, for instance with StandardScaler; otherwise "
        "raise max_steps.",
    )
    DESCENT_STOPPED = (
        "descent went no further",
        "To see later steps, fit with a larger number as stop.",
    )
    CONVERGED = "nothing moves after that", ""

    def explain(self, fact: str) -> Diagnostic:
        """Return a diagnostic that gives this limit as the reason for `fact`."""
        reason, advice = self.value
        code = self.name.lower()
        return Diagnostic(code, f"{fact}, because {reason}.", advice, ConvergenceWarning)

    @classmethod
    def rounding(cls, problem: Problem) -> "Limit":
        """Return the limit that rounding sets on this problem."""
        return cls.KERNEL_ROUNDING if problem.operator.is_kernel else cls.ILL_CONDITIONED


class ScoredRows(NamedTuple):
    """The rows on which a path is scored. A row that several folds hold out appears for each."""

    rows: Indices | None  # None unless they are training rows that a fit left out
    weights: Array  # summing to one
    targets: Array  # (targets, scored rows)

    def by_row(self, predictions: Array, n_rows: int) -> Array:
        """Return the mean of each training row's predictions, or NaN if it has none."""
        if (rows := self.rows) is None:
            return np.full((len(predictions), n_rows), np.nan)
        shape = len(rows), n_rows
        owners = sparse.csr_array((np.ones(len(rows)), rows, np.arange(len(rows) + 1)), shape)
        counts = np.bincount(rows, minlength=n_rows)
        return np.asarray(predictions @ owners / np.where(counts > 0, counts, np.nan))


@dataclass(frozen=True, kw_only=True)
class Path(ABC):
    """Iterates up to `horizon`, with their predictions for held-out rows."""

    targets: Array  # (targets, training rows)
    schedule: Schedule  # in absolute rates
    horizon: float  # the last step for which the path can give an iterate
    limit: Limit  # what sets the horizon
    settled: float  # no fit or refit moves after this step

    @property
    @abstractmethod
    def search_end(self) -> float:
        """The last step worth scoring."""

    @property
    @abstractmethod
    def scored(self) -> ScoredRows | None:
        """The rows that score the path, if any do."""

    @property
    def checkpoints(self) -> Array:
        """The only steps at which iterates are stored, or empty if any step can be computed."""
        return np.empty(0)

    @abstractmethod
    def times(self, steps: Array) -> Array:
        """Return the time that has elapsed at each of `steps`."""

    @abstractmethod
    def model(self, average: Average) -> Model:
        """Return the full fit's model."""

    @abstractmethod
    def losses(self, steps: Array) -> Array:
        """Return mean losses over all scored rows, (curves, steps), for (curves or 1, steps)."""

    @abstractmethod
    def predictions(self, average: Average) -> Array:
        """Return the predictions for the scored rows, (targets, scored rows)."""

    @abstractmethod
    def reweighted(self, weights: Array) -> Self:
        """Return the path with other weights on the scored rows, for choosing an average again."""

    @abstractmethod
    def without_rows(self) -> "Path":
        """Return only the full fit's iterates. A fold's predictions could give its rows back."""

    def time(self, step: float) -> float:
        """Return the time that has elapsed at `step`."""
        return float(self.times(np.array([step], dtype=np.float64))[0])

    def held_out_predictions(self, average: Average) -> Array:
        """Return each training row's mean held-out prediction, or NaN if it has none."""
        if (scored := self.scored) is None or scored.rows is None:
            return np.full(self.targets.shape, np.nan)
        return scored.by_row(self.predictions(average), self.targets.shape[1])

    def sampled_predictions(self, average: Average, rows: Indices, targets: slice) -> Array:
        """Return `held_out_predictions` for some targets, and some rows held out at most once."""
        sampled = np.full((len(self.targets), len(rows)), np.nan)
        if (scored := self.scored) and scored.rows is not None:
            _, places, among = np.intersect1d(rows, scored.rows, return_indices=True)
            sampled[:, places] = self.predictions(average)[:, among]
        return sampled[targets]


class Scores(NamedTuple):
    """How good some predictions are. Each field has a value for each held-out curve."""

    loss: Array  # the weighted mean over the rows
    change: Array  # in that mean, since the first predictions that were scored
    typical: Array  # a typical row's loss: the scale against which changes are measured


class HeldOutScorer:
    """Scores one set of predictions after another, for the same rows."""

    def __init__(self, loss: Loss, rows: ScoredRows) -> None:
        self._loss, self._rows = loss, rows
        self._first: Array | None = None

    def __call__(self, predictions: Array) -> Scores:
        """Score (outputs, rows) predictions."""
        by_row, weights = self._loss._score(self._rows.targets, predictions), self._rows.weights
        if self._first is None:
            self._first = by_row
        # Subtract row by row, or the huge loss of one outlier would round the change away.
        change = (by_row - self._first) @ weights
        return Scores(by_row @ weights, change, self._loss._typical(by_row, weights))
