"""The rate of each feature or group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from stopwise._checks import check_count
from stopwise._estimators.base import solution_of
from stopwise._types import Array
from stopwise.plots._display import Display, feature_names_of, fitted, target_index

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


@dataclass(eq=False, repr=False, kw_only=True)
class FeatureRatesDisplay(Display):
    """The largest rates, in order. If targets have their own, the mean and a mark for each.

    Parameters
    ----------
    rates : ndarray of shape (n_groups,) or (n_targets, n_groups)
    names : sequence of str, optional
    n_shown : int, default=20
    """

    rates: Array
    names: Sequence[str] | None = None
    n_shown: int = 20
    _legend_place = "lower right"  # beside the smallest rates

    def __post_init__(self) -> None:
        check_count("n_shown", self.n_shown)
        if self.names is not None and len(self.names) != (count := self.rates.shape[-1]):
            raise ValueError(
                f"names must name the {count} features or groups; got {len(self.names)} names."
            )

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        target: int | None = None,
        names: Sequence[str] | None = None,
        n_shown: int = 20,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw a fitted model's ``feature_rates_``.

        Parameters
        ----------
        estimator : fitted stopwise estimator, or a Pipeline that ends in one
        target : int, optional
            Which target, if each has its own rates. By default, all.
        names : sequence of str, optional
            By default, the labels in `feature_groups`, or else the names of the columns.
        n_shown : int, default=20
            How many of the largest rates to draw.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        FeatureRatesDisplay
        """
        model = fitted(estimator)
        rates = model.feature_rates_
        if target is not None:
            rates = np.atleast_2d(rates)[target_index(model, target) * (rates.ndim - 1)]
        if names is None:
            names = solution_of(model).group_names or feature_names_of(estimator)
        return cls(rates=rates, names=names, n_shown=n_shown).plot(ax)

    def _draw(self, ax: "Axes") -> "list[Line2D]":
        by_target = np.atleast_2d(self.rates)
        means = by_target.mean(axis=0)
        shown = np.argsort(-means, kind="stable")[: self.n_shown]
        places = np.arange(len(shown))
        ax.hlines(places, 0, means[shown], color="0.8", zorder=1)
        if has_several := len(by_target) > 1:
            each = by_target[:, shown].ravel(), np.tile(places, len(by_target))
            opacity = float(np.clip(10 / len(by_target), 0.02, 0.6))
            ax.plot(*each, "|", color="0.2", markersize=12, alpha=opacity)
            # The marks themselves may be too faint to show in the legend.
            ax.plot([], [], "|", color="0.2", markersize=12, label="a target")
        lines = ax.plot(means[shown], places, "o", label="mean" if has_several else None)
        names = [f"x{index}" for index in range(len(means))] if self.names is None else self.names
        labels = list(map(str, np.asarray(names, dtype=object)[shown]))
        ax.set_yticks(places, labels, parse_math=False)
        rest = f", the largest {len(shown)} of {len(means):,}" if len(shown) < len(means) else ""
        ax.set(xlabel=f"rate{rest}", ylim=(len(shown) - 0.5, -0.5))
        return lines
