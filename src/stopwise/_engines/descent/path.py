"""The path of the descent engine, which stores iterates only at checkpoints."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from stopwise._caching import cached_property
from stopwise._engines.descent.held_out import HeldOutRows
from stopwise._engines.model import Average, Model
from stopwise._engines.path import Path, ScoredRows, Scores
from stopwise._operators.base import Features
from stopwise._types import Array, Indices, Mask
from stopwise.losses import Loss

# The first two digits of the checkpoints' steps: round numbers, at most a sixth apart.
_LEADING_DIGITS = (
    11,
    12,
    13,
    14,
    15,
    16,
    18,
    20,
    22,
    25,
    28,
    30,
    35,
    40,
    45,
    50,
    55,
    60,
    70,
    80,
    90,
    100,
)


def next_checkpoint(step: int) -> int:
    """Return the first regular checkpoint after `step`."""
    if step < 10:
        return step + 1
    unit: int = 10 ** (len(str(step)) - 2)
    return unit * next(lead for lead in _LEADING_DIGITS if lead * unit > step)


@dataclass(frozen=True)
class Checkpoint:
    """One iterate of the full fit, and of the folds too if their predictions are not stored."""

    step: int
    time: float
    slopes: Array  # (fits, curves): the gradient times the move since the last checkpoint
    is_lagging: Mask  # (curves,): whether the full fit's gradient is far larger than every fold's
    coefs: Array  # (fits, outputs, coefs)
    offsets: Array  # (fits, outputs)
    predictions: Array | None  # (outputs, scored rows)
    scores: Scores | None  # if any rows are scored
    is_unlearnt: Mask | None  # (curves,): whether a small column would still lower the loss


@dataclass(frozen=True, kw_only=True)
class CheckpointPath(Path):
    """The iterates at the checkpoints and, if descent has settled, at every step after them."""

    loss: Loss
    features: Features
    kept: tuple[Checkpoint, ...]
    folds: HeldOutRows | None
    _scored: ScoredRows | None

    @property
    def search_end(self) -> float:
        return float(self.kept[-1].step)

    @cached_property
    def checkpoints(self) -> Array:
        return np.array([checkpoint.step for checkpoint in self.kept], dtype=np.float64)

    @property
    def scored(self) -> ScoredRows | None:
        return self._scored

    @cached_property
    def scores(self) -> Scores:
        """Every checkpoint's scores, in arrays of (curves, checkpoints)."""
        known = [checkpoint.scores for checkpoint in self.kept if checkpoint.scores]
        return Scores(*map(np.column_stack, zip(*known, strict=True)))

    @cached_property
    def is_lagging(self) -> Mask:
        """(curves, checkpoints): where momentum makes the full fit oscillate, but not the folds."""
        return np.column_stack([checkpoint.is_lagging for checkpoint in self.kept])

    def times(self, steps: Array) -> Array:
        return np.array([checkpoint.time for checkpoint in self.kept])[self._index(steps)]

    def model(self, average: Average) -> Model:
        coef = self._mean(average, lambda checkpoint: checkpoint.coefs[0])
        offset = self._mean(average, lambda checkpoint: checkpoint.offsets[0, :, None])
        return Model(self.features, coef, offset[:, 0])

    def losses(self, steps: Array) -> Array:
        return np.take_along_axis(self.scores.loss, self._index(steps), axis=1)

    def predictions(self, average: Average) -> Array:
        if self.folds is None or self.folds.X is None:
            return self._mean(average, lambda checkpoint: np.asarray(checkpoint.predictions))
        coefs = self._mean(average, lambda checkpoint: checkpoint.coefs)
        offsets = self._mean(average, lambda checkpoint: checkpoint.offsets[..., None])
        return self.folds.predict(coefs, offsets[..., 0])

    def reweighted(self, weights: Array) -> Self:
        assert self._scored is not None
        return replace(self, _scored=self._scored._replace(weights=weights))

    def without_rows(self) -> "CheckpointPath":
        own = {field.name: getattr(self, field.name) for field in fields(CheckpointPath)}
        own["kept"] = tuple(
            replace(each, coefs=each.coefs[:1], offsets=each.offsets[:1], predictions=None)
            for each in self.kept
        )
        own |= {"targets": self.targets[:, :0], "folds": None, "_scored": None}
        return CheckpointPath(**own)

    def progress_rate(self, first: int, last: int) -> Array:
        """Return each curve's squared move in coefficients between checkpoints, per unit time."""
        start, end = self.kept[first], self.kept[last]
        moves = (end.coefs[0] - start.coefs[0]).reshape(len(self.scores.loss), -1)
        return np.asarray(np.vecdot(moves, moves) / (end.time - start.time or math.inf))

    def has_descended(self, since: Indices) -> Mask:
        """Say whether every fit's objective is lower than at each curve's checkpoint `since`.

        By convexity, the rise between two checkpoints is at most the later one's `slopes`, which
        is positive only while momentum overshoots. Pooled curves share one entry of `since`.
        """
        heights = np.cumsum([checkpoint.slopes for checkpoint in self.kept], axis=0)
        heights = heights.reshape(*heights.shape[:2], len(since), -1).sum(axis=3)
        return np.asarray(np.all(heights[since, :, np.arange(len(since))] >= heights[-1].T, axis=1))

    def _index(self, steps: Array) -> Indices:
        return np.searchsorted(self.checkpoints[:-1], steps)

    def _mean(self, average: Average, part: Callable[[Checkpoint], Array]) -> Array:
        """Return the weighted average of some (..., outputs, any) array of the checkpoints."""
        indices = self._index(average.steps)
        total = np.zeros_like(part(self.kept[0]), dtype=np.float64)
        for index in np.unique(indices):
            weights = np.sum(average.weights * (indices == index), axis=1, keepdims=True)
            total += weights * part(self.kept[index])
        return total
