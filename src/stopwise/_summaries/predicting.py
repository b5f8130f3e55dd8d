"""A table of predictions, with their intervals, probabilities and reasons."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from stopwise._alignment import require_aligned
from stopwise._checks import check_count
from stopwise._columns.table import Table
from stopwise._diagnostics import warn
from stopwise._progress import Listener, Progress, progress_for
from stopwise._solve.intervals import checked_levels
from stopwise._summaries.reasons import largest_reasons
from stopwise._table.arguments import name_of
from stopwise._table.estimators.base import TableEstimator, ensemble_of
from stopwise._table.estimators.regressor import TableRegressor
from stopwise._table.estimators.single import as_table_estimator
from stopwise._table.new_rows import NewRows
from stopwise._table.reading import Remarks, joined
from stopwise._types import Array


def predict_frame(
    model: Any,
    X: Any,
    *,
    coverage: float | None = None,
    quantiles: ArrayLike | None = None,
    threshold: float | None = None,
    reasons: int | None = None,
    exposure: Any = None,
    verbose: bool | Listener = False,
) -> pd.DataFrame:
    """Return the table that ``stopwise predict`` writes, and warn of all cells unlike training's.

    Parameters
    ----------
    model : fitted estimator
        Anything that `save` takes.
    X : data frame or array-like
    coverage : float, optional
        Adds the ``lower`` and ``upper`` bounds of a regressor's intervals.
    quantiles : float or array-like, optional
        Adds a regressor's quantiles at these levels, in columns such as ``quantile_0.9``.
    threshold : float, optional
        Of two classes, predict the second from this probability up.
    reasons : int, optional
        Adds this many of each row's largest reasons. It needs a table estimator.
    exposure : array-like of shape (n_samples,) or str, optional
        What to multiply rates by, or the name of a column of that. By default it is the column
        that was named in training, if one was.
    verbose : bool or callable, default=False
        As for `TableRegressor`.

    Returns
    -------
    DataFrame
        With X's index. It has ``prediction``, and for each class ``probability_LABEL``.

    Examples
    --------
    >>> import stopwise
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = stopwise.TableRegressor(models=["linear"]).fit(X, y)
    >>> list(stopwise.predict_frame(model, X, coverage=0.9))
    ['prediction', 'lower', 'upper']
    """
    wanted = _Wanted.of(model, coverage, quantiles, threshold, reasons)
    with progress_for(verbose) as progress:
        frame, remarks = _predictions(model, X, wanted, exposure, progress)
    warn(*remarks.diagnostics)
    return frame


def predict_chunks(
    model: Any,
    chunks: Iterable[Any],
    *,
    coverage: float | None = None,
    quantiles: ArrayLike | None = None,
    threshold: float | None = None,
    reasons: int | None = None,
    exposure: str | Iterable[Any] | None = None,
    verbose: bool | Listener = False,
) -> Iterator[pd.DataFrame]:
    """Yield `predict_frame` of each chunk of a long table, and warn only once, after the last.

    Parameters
    ----------
    model : fitted estimator
    chunks : iterable of data frames or arrays
        Such as ``pandas.read_csv(path, chunksize=100_000)``. Only one is held at a time.
    coverage, quantiles, threshold, reasons : optional
        As for `predict_frame`.
    exposure : str or iterable of array-like, optional
        The name of a column, or the values for each chunk.
    verbose : bool or callable, default=False
        As for `predict_frame`. Each chunk's progress is reported on its own.

    Yields
    ------
    DataFrame

    Examples
    --------
    >>> import stopwise
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = stopwise.TableRegressor(models=["linear"]).fit(X, y)
    >>> [len(frame) for frame in stopwise.predict_chunks(model, [X[:400], X[400:]])]
    [400, 42]
    """
    wanted, found = _Wanted.of(model, coverage, quantiles, threshold, reasons), list[Remarks]()
    exposures = repeat(exposure) if isinstance(exposure, str | None) else iter(exposure)
    for X in chunks:
        if (own := next(exposures, chunks)) is chunks:
            raise ValueError("exposure= has values for fewer chunks than there are.")
        with progress_for(verbose) as progress:
            frame, remarks = _predictions(model, X, wanted, own, progress)
        found = [joined([*found, remarks])]
        yield frame
    warn(*(each for remarks in found for each in remarks.diagnostics))


class _Wanted(NamedTuple):
    """The columns to add."""

    coverage: float | None
    levels: tuple[float, ...]
    threshold: float | None
    reasons: int | None

    @classmethod
    def of(cls, model: Any, coverage: Any, quantiles: Any, threshold: Any, reasons: Any) -> Self:
        """Check that the model can give them."""
        ensemble, count = (
            ensemble_of(table := as_table_estimator(model)),
            len(table._origin.classes),
        )
        if count and not (coverage is None and quantiles is None):
            name = "quantiles" if coverage is None else "coverage"
            raise ValueError(f"{name}= is for numbers, and this model predicts classes.")
        if threshold is not None:
            if count != 2:
                what = f"{count:,} classes" if count else "numbers"
                raise ValueError(f"threshold= is for two classes, and this model predicts {what}.")
            if not ensemble.loss._gives_probabilities:
                raise ValueError(
                    "threshold= needs probabilities, which only the logistic loss gives."
                )
            if not 0 <= threshold <= 1:
                raise ValueError(f"threshold= takes a probability, such as 0.3, not {threshold:g}.")
        if reasons is not None:
            check_count("reasons=", reasons)
            ensemble.baseline(0)  # which raises if the model cannot explain itself
        levels = () if quantiles is None else checked_levels("quantiles=", quantiles)
        return cls(coverage, levels, threshold, reasons)


def _predictions(
    model: Any, X: Any, wanted: _Wanted, exposure: Any, progress: Progress
) -> tuple[pd.DataFrame, Remarks]:
    """Do as `predict_frame` does, but return what it would warn of."""
    table, (*_, threshold, reasons) = as_table_estimator(model), wanted
    require_aligned(X=X, exposure=exposure)
    is_empty = isinstance(X, pd.DataFrame) and not len(X)
    n_rows = 1 if is_empty else table._layout.new_blocks(X, type(table).__name__)[0]
    progress = progress.begin("Explaining" if reasons else "Predicting")

    def of_block(rows: NewRows, given: Any) -> pd.DataFrame:
        predicted = Predicted.of_rows(table, rows, given, fills_gaps=table is model)
        outputs, is_classifier = predicted.outputs, table._ensemble.has_classes
        columns = _classes(predicted, threshold) if is_classifier else _numbers(predicted, wanted)
        own = progress.portion(len(outputs) / n_rows)
        if reasons:
            order, labels = table._origin.order, outputs.argmax(axis=1)
            if is_classifier:
                labels = np.ones_like(labels) if outputs.shape[1] == 2 else labels
                columns["explained"] = predicted.labels[labels]
            labels = labels if order is None else order[labels]
            columns |= largest_reasons(rows, labels, predicted.sizes, reasons, own)
        else:
            own.advance()
        return pd.DataFrame(columns).set_axis(rows.index)

    frames, remarks = table._reader.map(of_block, X, exposure)
    of_file = X.diagnostics if isinstance(X, Table) else ()
    return pd.concat(frames), remarks._replace(diagnostics=[*of_file, *remarks.diagnostics])


@dataclass(frozen=True)
class Predicted:
    """A model's outputs for new rows."""

    model: TableEstimator
    rows: NewRows
    exposure: str | None  # its name
    sizes: Array  # each row's exposure, or 1
    outputs: Array  # totals, or a score for each class in the order shown

    @classmethod
    def of(cls, model: Any, X: Any, exposure: Any) -> Self:
        require_aligned(X=X, exposure=exposure)
        table = as_table_estimator(model)
        return cls.of_rows(table, table._rows(X), exposure, fills_gaps=table is model)

    @classmethod
    def of_rows(
        cls, table: TableEstimator, rows: NewRows, exposure: Any, *, fills_gaps: bool
    ) -> Self:
        origin = table._origin
        if not fills_gaps:
            for column in rows.columns:
                if (is_nan := np.isnan(column.numbers())).any():
                    column.raise_for_rows(is_nan, "and only a table estimator can fill a gap.")
        exposure = origin.facts.get("exposure") if exposure is None else exposure
        sizes, outputs = table._exposure(rows, exposure), rows.outputs
        outputs = outputs * sizes[:, None] if origin.order is None else outputs[:, origin.order]
        name = exposure if isinstance(exposure, str) else name_of(exposure)
        return cls(table, rows, name, sizes, outputs)

    @property
    def labels(self) -> NDArray[Any]:
        """The classes in the order shown. For a file, they are as the training file wrote them."""
        origin = self.model._origin
        if self.rows.table.is_file:
            return np.array(origin.classes, dtype=object)
        return np.asarray(vars(self.model)["classes_"][origin.order])

    def bounds(self, coverage: float) -> Array:
        return self.rows.bounds(coverage, self._sizes_of_counts)

    def quantiles(self, levels: tuple[float, ...]) -> Array:
        return self.rows.quantiles(levels, self._sizes_of_counts)

    @property
    def _sizes_of_counts(self) -> Array:
        assert isinstance(self.model, TableRegressor)
        return self.model._for_counts(self.sizes)


def _classes(predicted: Predicted, threshold: float | None) -> dict[str, Any]:
    places, chances = predicted.outputs.argmax(axis=1), softmax(predicted.outputs, axis=1)
    if threshold is not None:
        places = (chances[:, 1] >= threshold).astype(np.intp)
    columns = {"prediction": pd.Series(predicted.labels).array.take(places)}
    if predicted.model._ensemble.loss._gives_probabilities:
        names = (f"probability_{label}" for label in predicted.model._origin.classes)
        columns |= dict(zip(names, chances.T, strict=True))
    return columns


def _numbers(predicted: Predicted, wanted: _Wanted) -> dict[str, Any]:
    columns = {"prediction": predicted.outputs}
    if wanted.coverage is not None:
        columns["lower"], columns["upper"] = predicted.bounds(wanted.coverage)
    if wanted.levels:
        each = zip(wanted.levels, predicted.quantiles(wanted.levels), strict=True)
        columns |= {f"quantile_{level}": values for level, values in each}
    count = predicted.outputs.shape[1]
    endings = [f"_{number}" for number in range(1, count + 1)] if count > 1 else [""]
    return {name + end: columns[name][:, j] for name in columns for j, end in enumerate(endings)}
