"""What one column, or a pair, does to a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stopwise._columns.encoders.base import Encoder
from stopwise._operators.arrays import as_dense
from stopwise._table.ensemble import Ensemble
from stopwise._text import quote
from stopwise._types import Array, Indices

_ERRORS = 2.0  # a band reaches this many standard errors each way
_CELLS, _SIDE = 400, 20  # a pair has about this many values, and each column may have _SIDE


@dataclass(frozen=True)
class Effect:
    """The mean output if every row had each of some values, less the baseline."""

    encoders: list[Encoder]
    values: list[NDArray[Any]]  # of each column, as in its `Grid`
    changes: Array  # with an axis for each column
    base: float | None  # the baseline, if effects are also factors of it
    counts: Indices | None = None  # these two are only for one column
    band: Array | None = None  # (2, values)

    @classmethod
    def of(cls, ensemble: Ensemble, columns: Sequence[int], label: int, most: int = 0) -> Self:
        """Take the positions of one encoder or two, and of a class. `most` thins a pair."""
        grids, encoders = list(map(ensemble.grid, columns)), [ensemble.encoders[j] for j in columns]
        for grid, encoder in zip(grids, encoders, strict=True):
            if not len(grid.values):
                raise ValueError(
                    f"{quote(encoder.column)} is a {encoder.kind} with no values to show an effect "
                    "at. Its contributions are in explain."
                )
        chosen = [np.arange(len(grid.values)) for grid in grids]
        for own in range(len(grids)) if len(grids) > 1 else ():
            count = most or max(_CELLS // len(grids[1 - own].values), _SIDE)
            chosen[own] = grids[own].thinned(count, is_ordered=encoders[own].is_ordered)
        places = [own.ravel() for own in np.meshgrid(*chosen, indexing="ij")]
        owners, is_logged = ensemble.features.columns, ensemble.scale.kind == "log"
        X, of_cases = np.zeros((len(places[0]), len(owners))), np.zeros(len(places[0]))
        for column, grid, rows in zip(columns, grids, places, strict=True):
            X[:, owners == column] = as_dense(grid.features)[rows]
            of_cases += _of_cases(ensemble, column, label)[rows]
        changes = ensemble.unit * ensemble.explainer(label).effects(columns, X) + of_cases
        values = [grid.values[own] for grid, own in zip(grids, chosen, strict=True)]
        base = ensemble.baseline(label) if is_logged else None
        if len(columns) > 1:
            return cls(encoders, values, changes.reshape(*map(len, chosen)), base)
        steps = _ERRORS * np.outer([-1, 1], _errors(ensemble, columns[0], label))
        band = changes + (
            ensemble.unit * steps if base is None else (base + changes) * np.expm1(steps)
        )
        return cls(encoders, values, changes, base, grids[0].counts, band)

    @property
    def shown(self) -> list[NDArray[Any]]:
        """The `values` in the dtypes that users expect."""
        return [own.shown(values) for own, values in zip(self.encoders, self.values, strict=True)]

    def as_factors(self, changes: Array) -> Array:
        """Return changes as multiples of the baseline on a log scale, and otherwise as they are."""
        return changes if self.base is None else 1 + changes / self.base

    def figures(self) -> dict[str, Any]:
        """Return the columns of `frame` that follow the values."""
        figures: dict[str, Any] = {"effect": self.changes.ravel()}
        if self.band is not None:
            figures["lower"], figures["upper"] = self.band
        if self.base is not None:
            figures["factor"] = self.as_factors(self.changes.ravel())
        if self.base is not None and self.band is not None:
            figures["factor_lower"], figures["factor_upper"] = self.as_factors(self.band)
        if self.band is not None:
            figures["rows"] = np.nan if self.counts is None else self.counts.astype(np.intp)
        return figures

    def frame(self, labels: Sequence[Any]) -> pd.DataFrame:
        """Return a row for each value or pair, given the user's labels for the columns."""
        spare = "value" + "_" * ("value" in labels)
        labels = [spare if label == "effect" else label for label in labels]
        values = (own.ravel() for own in np.meshgrid(*self.shown, indexing="ij"))
        figures = {name + "_" * (name in labels): own for name, own in self.figures().items()}
        frame = pd.DataFrame(dict(enumerate(values)) | figures)
        return frame.set_axis([*labels, *figures], axis=1)


def as_text(values: NDArray[Any], digits: int = 17) -> list[str | None]:
    """Write values that are `shown`, with None for a missing one. Only fractions are rounded."""

    def text(value: Any) -> str:
        if values.dtype.kind in "mM":
            written = str(np.datetime64(0, "s") + value.astype(int)).replace("T", " ")
            written = written.removesuffix(":00")
            return written[11:] if values.dtype.kind == "m" else written.removesuffix(" 00:00")
        if values.dtype == object:
            return str(value)
        is_long = 10 ** (digits - 1) <= abs(value) < 1e15
        return f"{value:.0f}" if is_long else str(float(f"{value:.{digits}g}")).removesuffix(".0")

    return [None if pd.isna(value) else text(value) for value in values]


def _of_cases(ensemble: Ensemble, column: int, label: int) -> Array:
    """Return what the cases add to the effect of each of a column's values."""
    values = ensemble.grid(column).values
    total = np.zeros(len(values))
    for case in ensemble.cases:
        if (steps := case.effects(column, values)) is None:
            continue
        if ensemble.has_classes:
            total += steps[:, label] - np.delete(steps, label, axis=1).mean(axis=1)
        else:
            total += (
                ensemble.scale.moved(base := np.array(ensemble.baseline(0)), steps[:, 0]) - base
            )
    return total


def _errors(ensemble: Ensemble, column: int, label: int) -> Array:
    if (errors := ensemble.effect_errors) is None:
        return np.full(len(ensemble.grid(column).values), np.nan)
    return errors[column][:, min(label, ensemble.stack.n_targets - 1)].astype(float)
