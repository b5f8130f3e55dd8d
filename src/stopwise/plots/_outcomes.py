"""A table estimator's predictions against what happened."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from stopwise._alignment import require_aligned
from stopwise._table.arguments import checked_target
from stopwise._table.estimators.base import TableEstimator
from stopwise._table.outcomes import Calibration, Outcomes
from stopwise._text import quote_list
from stopwise._types import Array
from stopwise.plots._axes import GUIDE, shortened, write_in_full
from stopwise.plots._display import Display, fitted_table, name_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

MOST_POINTS = 3_000


@dataclass(eq=False, repr=False, kw_only=True)
class PredictionDisplay(Display):
    """Predicted against actual numbers. Of over 3,000 rows, a sample is drawn.

    Parameters
    ----------
    actual, predicted : ndarray of shape (n_samples,)
    """

    actual: Array
    predicted: Array

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        exposure: Any = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw a `TableRegressor`'s predictions.

        Parameters
        ----------
        estimator : fitted TableRegressor
        X, y : optional
            New rows and their targets. By default, the held-out training rows.
        exposure : array-like of shape (n_samples,) or str, optional
            As for `TableRegressor.predict`.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        PredictionDisplay
        """
        if (model := fitted_table(estimator))._ensemble.has_classes:
            raise ValueError("This is for numbers. For classes, use CalibrationDisplay.")
        outcomes = _outcomes(model, X, y, exposure)
        return cls(actual=outcomes.y, predicted=outcomes.outputs).plot(ax)

    def _draw(self, ax: "Axes") -> "list[Line2D]":
        shown = np.random.default_rng(0).permutation(len(self.actual))[:MOST_POINTS]
        actual, predicted = self.actual[shown], self.predicted[shown]
        opacity = float(np.clip(300 / len(shown), 0.2, 0.7))
        lines = ax.plot(actual, predicted, "o", ms=3.5, alpha=opacity, mew=0, rasterized=True)
        ax.axline((actual.mean(), actual.mean()), slope=1, **GUIDE)
        ax.set(xlabel="actual", ylabel="predicted")
        write_in_full(ax.xaxis, 5)
        write_in_full(ax.yaxis, 6)
        return lines


@dataclass(eq=False, repr=False, kw_only=True)
class CalibrationDisplay(Display):
    """For groups of rows with similar predictions, the mean outcome against the mean prediction.

    Parameters
    ----------
    curves : sequence of (predicted, observed, errors)
        Each has an array with a value for each group. A single curve shows its standard errors.
    names : sequence of str, optional
    has_classes : bool, default=True
        Whether the values are probabilities, and not numbers.
    """

    curves: Sequence[Calibration]
    names: Sequence[str] = ()
    has_classes: bool = True

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        label: Any = None,
        exposure: Any = None,
        ax: "Axes | None" = None,
    ) -> Self:
        """Draw how well a table estimator's probabilities, or its means, hold.

        Parameters
        ----------
        estimator : fitted TableRegressor or TableClassifier
        X, y : optional
            New rows and their targets. By default, the held-out training rows.
        label : one of ``classes_``, optional
            With two classes, it is the second by default.
        exposure : array-like of shape (n_samples,) or str, optional
            As for `TableRegressor.predict`. The values are drawn for one unit of it.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        CalibrationDisplay
        """
        model = fitted_table(estimator)
        position, origin = model._position(label), model._origin
        if origin.order is None:
            curve = _outcomes(model, X, y, exposure).calibration(0)
            return cls(curves=[curve], has_classes=False).plot(ax)
        if not model._ensemble.loss._gives_probabilities:
            raise ValueError("Calibration needs probabilities, which only the logistic loss gives.")
        shown = origin.order.tolist().index(position)
        curve = _outcomes(model, X, y, exposure).calibration(shown)
        return cls(curves=[curve], names=[origin.classes[shown]]).plot(ax)

    def _draw(self, ax: "Axes") -> "list[Line2D]":
        from matplotlib.ticker import PercentFormatter

        lines = [ax.plot(*curve[:2], marker="o", markersize=4)[0] for curve in self.curves]
        if len(lines) == 1:
            ax.errorbar(*self.curves[0], fmt="none", ecolor=lines[0].get_color(), elinewidth=1)
        for line, name in zip(lines, self.names, strict=False):
            name_line(line, shortened(name))
        ax.axline((middle := float(self.curves[0][0].mean()), middle), slope=1, **GUIDE)
        if self.has_classes:
            ax.set(xlabel="predicted probability", ylabel="share of rows with the class")
            ax.xaxis.set_major_formatter(PercentFormatter(1))
            ax.yaxis.set_major_formatter(PercentFormatter(1))
        else:
            ax.set(xlabel="mean prediction", ylabel="mean actual value")
            write_in_full(ax.xaxis, 5)
            write_in_full(ax.yaxis, 6)
        return lines


def _outcomes(model: TableEstimator, X: Any, y: Any, exposure: Any) -> Outcomes:
    """Return those of new rows, or else of the held-out ones."""
    if (X is None) != (y is None):
        raise ValueError("Give both X and y, or neither for the held-out rows.")
    if X is None:
        if (outcomes := model._ensemble.outcomes) is None:
            raise ValueError("This model has no held-out rows, as no loaded one has. Give X and y.")
        return outcomes
    require_aligned(X=X, y=y, exposure=exposure)
    model._require_exposure(exposure)
    rows, order = model._rows(X), model._origin.order
    sizes = model._exposure(rows, model._origin.facts["exposure"] if exposure is None else exposure)
    y = checked_target(y, len(sizes), has_classes=order is not None)
    if order is not None:
        known = {own: index for index, own in enumerate(vars(model)["classes_"][order].tolist())}
        if unknown := [own for own in dict.fromkeys(y.tolist()) if own not in known]:
            raise ValueError(f"y has labels that the model lacks: {quote_list(unknown)}.")
        y = np.array(list(map(known.get, y.tolist())))
    return Outcomes.of(y, rows.outputs, np.sign(sizes), order, sizes)
