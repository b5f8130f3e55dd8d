"""What is remembered of rows that come in chunks, and the sample that stands in for them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stopwise._checks import check_magnitude
from stopwise._engines.problem import StoodFor
from stopwise._estimators.sample import Chunk, Sample, Summarised, by_target, check_range
from stopwise._estimators.weights import NO_WEIGHT, check_balance
from stopwise._memory import Budget
from stopwise._operators.arrays import float_type
from stopwise._operators.devices import Device, device_of
from stopwise._operators.linear import LinearFeatures
from stopwise._operators.nystrom import NystromFeatures
from stopwise._operators.summary import StandIns, Summary
from stopwise._threads import blas_held
from stopwise.stopping._dealing import Deal


@dataclass(frozen=True)
class Tally:
    """A summary of each part of a deal. Tallies of successive chunks add up."""

    parts: dict[int, Summary]
    n_rows: int
    n_used: int  # those of positive weight
    is_weighted: bool
    heaviest: float  # the weight of one row
    others: float  # and of all the rest
    target_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    device: Device

    @classmethod
    def of(cls, chunk: Chunk, features: NystromFeatures | None = None, *, deal: Deal) -> "Tally":
        """Summarise a chunk's columns, or these features of them, by its own cut of the deal."""
        X, n_rows, parts = chunk.X, len(chunk.y), {}
        weights, targets, top = chunk.weights, by_target(chunk.y), chunk.weights.argmax()
        check_magnitude("sample_weight", heaviest := float(weights[top]), is_whole=False)
        if heaviest:
            operator = (features or LinearFeatures.of(X, weights, may_shift=True)).operator(X)
            level = LinearFeatures.of(targets.T, weights, may_shift=True).shift
            labels, has_weight = deal.parts(n_rows, chunk.groups), weights > 0
            with blas_held():
                for part in range(deal.n_parts):
                    if (rows := np.flatnonzero((labels == part) & has_weight)).size:
                        own = weights.take(rows) / heaviest, targets.take(rows, axis=1)
                        parts[part] = Summary.of(operator, rows, *own, level).scaled(heaviest)
        return cls(
            parts,
            n_rows,
            int(np.count_nonzero(weights)),
            chunk.is_weighted,
            heaviest,
            others=float(weights[:top].sum() + weights[top + 1 :].sum()),
            target_shape=chunk.y.shape[1:],
            dtype=float_type(X),
            device=device_of(X),
        )

    def __add__(self, later: "Tally") -> "Tally":
        if later.target_shape != self.target_shape:
            raise ValueError(
                f"y has shape {(later.n_rows, *later.target_shape)}, but the rows of earlier "
                f"chunks had {f'{self.target_shape[0]} targets' if self.target_shape else '1-D y'}."
            )
        if later.device.name != self.device.name:
            raise ValueError(
                f"X is on the device {later.device.name}, but earlier chunks were on "
                f"{self.device.name}. Move them to one device."
            )
        with blas_held():
            sums = {k: self.parts[k] + later.parts[k] for k in self.parts.keys() & later.parts}
        return replace(
            later,
            parts=self.parts | later.parts | sums,
            n_rows=self.n_rows + later.n_rows,
            n_used=self.n_used + later.n_used,
            is_weighted=self.is_weighted or later.is_weighted,
            heaviest=max(self.heaviest, later.heaviest),
            others=self.others + later.others + min(self.heaviest, later.heaviest),
            dtype=np.result_type(self.dtype, later.dtype),
        )

    def sample(
        self, deal: Deal, features: NystromFeatures | None = None, *, fit_intercept: bool
    ) -> Sample:
        """Return a few rows, on which every fit and held-out error is that of all the rows."""
        if not self.parts:
            raise ValueError(NO_WEIGHT)
        check_magnitude("sample_weight", self.heaviest)
        check_balance(self.heaviest, self.others, "of one row")
        labels, parts = zip(*sorted(self.parts.items()), strict=True)
        totals = np.array([part.weight for part in parts])
        origin = parts[totals.argmax()]
        shift, level = fit_intercept * origin.shift, fit_intercept * origin.level
        rows, values = zip(*(part.moved(shift, level).stand_ins() for part in parts), strict=True)
        sizes = list(map(len, rows))
        X, y = np.vstack(rows), np.vstack(values).reshape(-1, *self.target_shape)
        check_range(X, y, is_whole=True)
        weights = np.repeat(totals / totals.sum() / sizes, sizes)
        summarised = Summarised(
            StandIns(X, features or LinearFeatures(shift), shift, self.dtype),
            deal.folds(np.repeat(labels, sizes), weights),
            level,
            StoodFor(self.n_used, self.is_weighted),
        )
        return Sample(
            X, y, weights, float(totals.sum()), self.dtype, self.device, summarised=summarised
        )


def require_room(budget: Budget, deal: Deal, n_rows: int, width: int) -> None:
    """Refuse a tally that would not fit, as it is dense however sparse the rows are."""
    budget.require(
        3 * min(n_rows, 2 * deal.n_parts * width) * width,
        f"A summary of {width:,} columns and targets",
        "Use fewer of them, or fewer folds; or give fit the rows, sparse or memory-mapped.",
    )
