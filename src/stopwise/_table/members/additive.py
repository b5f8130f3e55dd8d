"""The members that are sums over the columns: the linear one, and the additive one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from stopwise._diagnostics import Diagnostic
from stopwise._features.base import Columns
from stopwise._memory import blocks
from stopwise._table.features import Features
from stopwise._table.members.ramps import Ramps
from stopwise._table.progress import Progress
from stopwise._table.training import Training, pooled
from stopwise._types import Array, Indices, Mask

# The additive member is fitted to a sample if its basis would have more values than this.
# The refits that give its held-out predictions then take a quarter as many.
_MOST_VALUES = 16_000_000
# Of the linear member's diagnostics, only those about the rows are kept, with this advice.
_ADVICE = {
    "near_duplicates": "If they are replicates of the same samples, pass groups= to fit.",
    "serial_correlation": "If the rows are in time order, pass times= to fit. If they come in "
    "batches, pass groups=. If they are independent, shuffle them.",
    "uneven_weights": "Check the largest values of sample_weight.",
}


class Fitted(NamedTuple):
    """A member of a stack, with its predictions for the rows that it held out."""

    member: Any
    held_out: Array  # (rows, targets)
    diagnostics: Sequence[Diagnostic] = ()


@dataclass(frozen=True)
class Additive:
    """A linear function of ramps."""

    ramps: Ramps
    coef: Array  # (ramps, targets)
    intercept: Array

    def __call__(self, X: Array) -> Array:
        row_blocks = blocks(len(X), len(self.coef))
        return np.vstack([self.ramps(X[rows]) @ self.coef + self.intercept for rows in row_blocks])

    def change(self, outputs: Array, X: Array, changed: Array, is_changed: Mask) -> Array:
        """Return how the `outputs` for X differ for rows in which some features are changed."""
        ramps = self.ramps.take(own := is_changed[self.ramps.features])
        return (ramps(changed) - ramps(X)) @ self.coef[own]

    def terms(self, values: Array, columns: Indices) -> Array:
        """Return what each column adds to the first output, given the values of the ramps."""
        owners = columns[self.ramps.features]
        coef = self.coef[:, 0], (np.arange(len(owners)), owners)
        return np.asarray(values @ sparse.csr_array(coef, (len(owners), columns.max() + 1)))


def fit_linear(training: Training, features: Features, progress: Progress) -> Fitted:
    """Fit a line in each feature. The time limit never stops this."""
    ramps = Ramps.linear(training.X, features.unwarped)
    model, held_out, diagnostics = training.with_features(ramps(training.X)).solve(Columns())
    progress.advance()
    kept = [replace(d, advice=_ADVICE[d.code]) for d in diagnostics if d.code in _ADVICE]
    return Fitted(Additive(ramps, model.coef.T, model.intercept), held_out, kept)


def fit_additive(training: Training, features: Features, progress: Progress) -> Fitted:
    """Fit a curve in each feature. Each column's trend, and its bends, learn their own rates."""
    # Few rows cannot tell many bins apart, and each one costs time.
    bins = Ramps.in_bins(training.X, features.warped, max(len(training) // 7, 100))
    bounds = np.append(bins.starts, len(bins.features))
    first, last = bounds[:-1], bounds[1:] - 1
    is_bend = np.repeat(first < last, np.diff(bounds))
    ramps = Ramps(
        np.concatenate([bins.features[first], bins.features[is_bend]]),
        np.concatenate([bins.low[first], bins.low[is_bend]]),
        np.concatenate([bins.high[last], bins.high[is_bend]]),
    )
    groups = 2 * features.columns[ramps.features] + (np.arange(len(ramps.low)) >= len(first))
    options = {"feature_rates": "learn", "feature_groups": groups, "report": progress.check}

    def fit(rows: Training) -> Fitted:
        model, held_out, _ = rows.with_features(ramps(rows.X)).solve(Columns(), **options)
        return Fitted(Additive(ramps, model.coef.T, model.intercept), held_out)

    fitted = fit(training.sample(most_rows := _MOST_VALUES // len(groups)))
    if len(training) > most_rows:
        refits = (fit(training.sample(most_rows // 4, part.train)) for part in training.parts)
        predictions = [refit.member(training.X) for refit in refits]
        fitted = fitted._replace(held_out=pooled(predictions, training.parts))
    progress.advance()
    return fitted
