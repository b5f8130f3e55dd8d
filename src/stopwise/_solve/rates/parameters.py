"""Checking `feature_groups` and `feature_rates`."""

from typing import Any, Literal, NamedTuple

import numpy as np

from stopwise._checks import check_magnitude
from stopwise._operators.devices import fetch
from stopwise._solve.settings import Settings
from stopwise._types import Array, Indices

# A learned rate below this share of the largest is set to zero.
_VANISHED = 1e-6


class Groups(NamedTuple):
    """The groups of columns that share a rate, numbered in order of first appearance."""

    labels: Indices  # (columns,)
    names: list[str]  # of the user's labels; if there are none, each column is a group

    @classmethod
    def of(cls, given: Any, n_columns: int) -> "Groups":
        if given is None:
            return cls(np.arange(n_columns), [])
        labels = np.asarray(fetch(given), dtype=object)
        if labels.shape != (n_columns,):
            raise ValueError(
                f"feature_groups must have one label for each of the {n_columns:,} columns of X; "
                f"got shape {labels.shape}."
            )
        numbers: dict[Any, int] = {}
        for column, label in enumerate(labels):
            if not isinstance(label, str | int | float | np.generic) or label != label:
                raise ValueError(
                    f"feature_groups must be text or numbers; got {label!r} for column {column}."
                )
            numbers.setdefault(label, len(numbers))
        return cls(np.array([numbers[label] for label in labels]), list(map(str, numbers)))

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.labels)

    def means(self, values: Array) -> Array:
        """Return each group's mean of a value for each column."""
        return np.bincount(self.labels, values) / self.sizes

    def normalised(self, rates: Array) -> Array:
        """Scale the groups' rates so that the mean over the columns is one."""
        return np.asarray(rates * (len(self.labels) / (rates @ self.sizes)))

    def pruned(self, rates: Array) -> Array:
        """Set the rates that have all but vanished to zero, and normalise the others."""
        return self.normalised(rates * (rates > _VANISHED * rates.max()))


def groups_and_rates(
    settings: Settings, n_columns: int
) -> tuple[Groups, Array | Literal["learn"] | None]:
    """Return both parameters, after checking them against the columns of X."""
    groups = Groups.of(settings.feature_groups, n_columns)
    return groups, _checked_rates(settings.feature_rates, groups)


def _checked_rates(given: Any, groups: Groups) -> Array | Literal["learn"] | None:
    """Return `feature_rates`, as a new array with a rate for each group if it is numbers."""
    if given is None:
        return None
    if isinstance(given, str) and given == "learn":
        return "learn"
    count, each = len(groups.sizes), "groups" if groups.names else "columns of X"
    try:
        rates = np.asarray(fetch(given))
    except ValueError:  # lists of unequal lengths
        rates = np.asarray(None)
    if rates.dtype.kind not in "biuf" or rates.shape != (count,):
        found = f"shape {rates.shape}" if rates.dtype.kind in "biuf" and rates.ndim else repr(given)
        raise ValueError(
            f"feature_rates must be None, 'learn', or a number for each of the {count:,} {each}; "
            f"got {found}."
        )
    rates = rates.astype(np.float64)
    if (is_wrong := ~(np.isfinite(rates) & (rates >= 0))).any():
        first = int(is_wrong.argmax())
        raise ValueError(
            f"feature_rates must be finite and not negative; got {rates[first]} at index {first}."
        )
    if not rates.any():
        raise ValueError("feature_rates are all zero, which drops every feature.")
    check_magnitude("feature_rates", rates.max())
    return rates
