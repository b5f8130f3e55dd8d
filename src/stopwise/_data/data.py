"""The checked data of one fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stopwise._caching import cached_property
from stopwise._data.arrays import by_target, in_numpy, normalised
from stopwise._data.schema import Schema
from stopwise._data.weights import UnevenWeights, uneven_weights
from stopwise._engines.problem import Fold, Validation
from stopwise._operators.arrays import float_type
from stopwise._operators.devices import Device, device_of
from stopwise._types import Array, Indices, Matrix


class Summarised(NamedTuple):
    """What is known of the user's rows, when the data holds only a summary of them."""

    n_rows: int  # of positive weight
    is_weighted: bool
    shift: Array  # what was subtracted from each column
    level: Array  # the constant that was subtracted from each target
    uneven: UnevenWeights | None


@dataclass(frozen=True)
class Data:
    """Training rows, and whatever else `fit` was given with them."""

    schema: Schema
    X: Matrix
    y: Array  # shaped as the user gave it; for a classifier, ±1 in the shape of the scores
    weights: Array  # summing to one
    total_weight: float  # before they were normalised
    dtype: np.dtype[Any]  # of the results
    device: Device  # of the results
    groups: Any = None
    validation: Validation | None = None
    target_rows: Matrix | None = None
    coef_init: Any = None  # unchecked, since only the feature map knows its shape
    folds: Sequence[Fold] | None = None  # if made in advance: for a summary, or a search
    summarised: Summarised | None = None
    offsets: Array | None = None  # shaped as y

    @cached_property
    def targets(self) -> Array:
        """The targets as (targets, rows)."""
        return by_target(self.y)

    @cached_property
    def uneven(self) -> UnevenWeights | None:
        """How to hold rows out, if the weights are very uneven. A summary's are not the user's."""
        if self.summarised:
            return self.summarised.uneven
        if self.weights.min() == self.weights.max():
            return None
        classes = self.schema.classes
        return uneven_weights(self.weights, classes.positions(self.y) if classes else None)

    def with_groups(self, rows: Indices, codes: Indices) -> "Data":
        """Group some rows by their codes. The others have no weight, and join the first group."""
        groups = np.zeros(len(self.weights), dtype=np.intp)
        groups[rows] = codes
        return replace(self, groups=groups)

    @property
    def labels(self) -> NDArray[Any]:
        """The user's y."""
        return self.schema.classes.decide(self.y) if self.schema.classes else self.y


def check_data(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    schema: Schema | None = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    X_target: Any = None,
    coef_init: Any = None,
) -> Data:
    """Check the arguments of `fit`. The `schema`, by default a regressor's, records the columns."""
    schema, coef_init = schema or Schema(), in_numpy(X, "coef_init", coef_init)
    X, y, weights, _, groups = schema.chunk(X, y, sample_weight, groups, reset=True, is_whole=True)
    others = schema.held_out_rows(X, y.size // len(y), X_val, y_val, X_target)
    output = float_type(X), device_of(X)
    return Data(schema, X, y, *normalised(weights), *output, groups, *others, coef_init)
