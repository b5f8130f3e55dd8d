"""What both table estimators share: scikit-learn's interface around an `Ensemble`."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from stopwise._alignment import require_aligned
from stopwise._checks import check_number
from stopwise._columns.encoders import Clock, Date, feature_matrix
from stopwise._columns.encoding import Encoding
from stopwise._columns.frames import as_frame, is_array
from stopwise._columns.ranges import empty_column_diagnostics, range_diagnostics
from stopwise._columns.table import FRAME, Table, check_width
from stopwise._component import Omitted
from stopwise._data.data import Data, check_data
from stopwise._data.schema import Schema
from stopwise._diagnostics import Diagnostic, warn
from stopwise._random import seed_from
from stopwise._table.ensemble import Ensemble, Splits, fit_ensemble
from stopwise._table.estimators import arguments
from stopwise._table.estimators.bar import with_bar
from stopwise._table.estimators.layout import Layout
from stopwise._table.progress import Progress
from stopwise._table.responses import Target
from stopwise._table.training import Training
from stopwise._text import counted, quote
from stopwise._types import Array, Matrix

_FEWEST_ROWS = 3
# The members' share of time_limit. The rest is for the step in hand, and for the weights.
_TIME_FOR_MEMBERS = 0.85
# A stack is made for new categories and gaps, so these are not worth a warning.
_EXPECTED = "unseen_categories", "unexpected_missing"


class TableEstimator(BaseEstimator, ABC):
    """A stack of early-stopped models on a table. A subclass says what its target is."""

    models: str | Sequence[str]
    categorical: Any
    numeric: Any
    ignore: Any
    cv: Any
    time_limit: float | None
    random_state: Any
    verbose: bool
    _ensemble: Ensemble
    _layout: Layout
    _held_out: Array | None  # None after loading
    _command: Any = None  # what the command recorded of the table, if it made this fit
    __metadata_request__fit: ClassVar = {"groups": True, "times": True}

    @abstractmethod
    def _schema(self) -> Schema:
        """Return a new schema, which checks the targets and weights."""

    @abstractmethod
    def _target(self, data: Data) -> Target:
        """Check the parameters that concern the target, and the target's range."""

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | str | None = None,
        times: ArrayLike | str | None = None,
    ) -> Self:
        """Encode the table, fit each member, and weigh them by their held-out predictions.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_columns)
            A pandas, polars or pyarrow table, with its text, dates and gaps as they are.
        y : array-like of shape (n_samples,)
            Numbers for a regressor, and labels for a classifier.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative weights of the rows, in the fit and in the held-out loss.
        groups : array-like of shape (n_samples,) or str, optional
            Labels of rows that must be held out together, or the name of a column of them. That
            column is then not used to predict.
        times : array-like of shape (n_samples,) or str, optional
            Dates or numbers, or the name of a column of them. Rows are then held out in five
            periods, each predicted from the rows before it.

        Returns
        -------
        self
        """
        require_aligned(X=X, y=y, sample_weight=sample_weight, groups=groups, times=times)
        progress, frame = self._progress(), as_frame(X)
        check_width(frame.shape[1], FRAME)
        if times is not None and (groups is not None or self.cv is not None):
            raise ValueError("times says how to hold rows out, so leave out groups and cv.")
        layout, n_rows = Layout.of(frame), len(frame)
        table = layout.training_table(frame)
        roles = layout.roles(
            {key: getattr(self, key) for key in ("categorical", "numeric", "ignore")}
        )
        for name, dtype in zip(layout.names, frame.dtypes, strict=True):
            if isinstance(dtype, pd.CategoricalDtype):
                roles.setdefault(name, "categorical")
        columns = {}
        for argument, given in {"groups": groups, "times": times}.items():
            if isinstance(given, str):
                columns[argument] = table.columns[layout.position(given, argument)]
            elif given is not None:
                columns[argument] = arguments.as_column(argument, given)
        if isinstance(groups, str):
            roles[columns["groups"].name] = "ignore"
        codes = None if groups is None else arguments.group_codes(columns["groups"], n_rows)
        arguments.refuse_name("sample_weight", sample_weight, "weights")
        targets = arguments.checked_target(y, n_rows, has_classes=is_classifier(self))
        data = self._data(targets, sample_weight, codes)
        cv = self.cv if times is None else arguments.folds_in_time(columns["times"], data.weights)
        used = table.take(is_used := data.weights > 0)
        weights = None if sample_weight is None else data.weights[is_used]
        encoding = Encoding.fit(used, roles, weights, takes_many_labels=True, may_count_rows=False)
        layout = layout.with_cells(frame if is_used.all() else frame[is_used], used)
        with with_bar(progress, is_shown=self.verbose) as progress:
            return self._fit_table(
                table, layout, encoding, data, cv, progress, is_in_time=times is not None
            )

    @property
    def held_out_predictions_(self) -> Array:
        """Each training row's prediction, by members and weights that were fitted without it."""
        check_is_fitted(self)
        if self._held_out is None:
            raise AttributeError(
                "A model file does not hold held_out_predictions_. Refit for them."
            )
        return self._predictions(self._held_out)

    @property
    def held_out_loss_(self) -> float:
        """The loss of `held_out_predictions_`: the mean squared error, deviance or log loss."""
        ensemble = ensemble_of(self)
        return ensemble.loss_unit * ensemble.scores.loss

    @property
    def leaderboard_(self) -> pd.DataFrame:
        """Each member's held-out loss, weight and seconds of fitting, with the best first."""
        ensemble = ensemble_of(self)
        scores, index = ensemble.scores, pd.Index(list(ensemble.stack.members), name="model")
        columns = {"held_out_loss": ensemble.loss_unit * scores.losses, "weight": scores.weights}
        frame = pd.DataFrame(columns | {"seconds": scores.seconds}, index)
        return frame.sort_values("held_out_loss", kind="stable")

    @property
    def model_weights_(self) -> pd.Series:
        """Each member's weight. They are not negative, and add up to one."""
        return self.leaderboard_["weight"]

    @property
    def importances_(self) -> pd.Series:
        """How much shuffling each column raises the held-out loss, with the largest first."""
        values = self._by_column(ensemble_of(self).importances.means[None]).iloc[0]
        return values.rename("importance").sort_values(ascending=False, kind="stable")

    @property
    def importances_std_(self) -> pd.Series:
        """The standard error of each of `importances_`."""
        own = ensemble_of(self).importances
        both = self._by_column(np.array([own.means, own.errors]))
        ordered = both.sort_values(0, axis=1, ascending=False, kind="stable")
        return ordered.iloc[1].rename("standard error")

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _progress(self) -> Progress:
        """Check the parameters, and start the clock."""
        if isinstance(self.cv, Omitted):
            raise ValueError(self.cv.refusal("cv"))
        arguments.member_names(self.models)
        if self.time_limit in (None, math.inf):
            return Progress()
        check_number("time_limit, in seconds,", self.time_limit, above=0)
        return Progress(deadline=time.monotonic() + _TIME_FOR_MEMBERS * (self.time_limit or 0))

    def _data(self, y: NDArray[Any], sample_weight: Any, groups: Any) -> Data:
        """Check the targets, weights and groups. The data has no features."""
        if is_classifier(self):
            arguments.check_classes(y)
        data = check_data(
            np.zeros((len(y), 1)), y, sample_weight, schema=self._schema(), groups=groups
        )
        if (count := np.count_nonzero(data.weights)) < _FEWEST_ROWS:
            raise ValueError(
                f"A model needs {_FEWEST_ROWS} rows or more of positive weight, but X has "
                f"{counted(int(count), 'sample')}."
            )
        return data

    def _fit_table(
        self,
        table: Table,
        layout: Layout,
        encoding: Encoding,
        data: Data,
        cv: Any,
        progress: Progress,
        *,
        is_in_time: bool,
        X: Matrix | None = None,
        exposure: Array | None = None,
    ) -> Self:
        """Fit a table whose encoding is chosen. The command starts here, with X encoded."""
        if not (encoders := encoding.encoders):
            reasons = [f"{quote(name)} is {why}" for name, why in encoding.set_aside.items()]
            raise ValueError(f"X has no column to predict from: {'; '.join(reasons[:5])}.")
        seed, classes, is_used = seed_from(self.random_state), data.schema.classes, data.weights > 0
        names = [encoder.column for encoder in encoders]
        columns = table.take(is_used).select(names)
        targets = (np.maximum(data.targets, 0) if classes else data.targets).T[is_used]
        X = feature_matrix(encoders, columns)[0] if X is None else X
        training = Training(X, targets, data.weights[is_used], *Splits.of(data, cv, seed), seed)
        members = arguments.member_names(self.models)
        target = replace(self._target(data), is_in_time=is_in_time, exposure=exposure)
        ensemble, own, transform, diagnostics = fit_ensemble(
            members, encoders, columns, training, progress, target
        )
        held_out = np.empty((len(table), own.shape[1]))
        held_out[is_used] = own
        if not is_used.all():
            X, _ = feature_matrix(encoders, table.take(~is_used).select(names))
            held_out[~is_used] = ensemble.outputs(X)
        # Set attributes last, so that an error, or a warning raised as one, keeps the old model.
        warn(*diagnostics)
        attributes: dict[str, Any] = {"set_aside_": encoding.set_aside, "diagnostics_": diagnostics}
        attributes |= {"classes_": classes.labels} if classes else {"target_transform_": transform}
        return self._set_fitted(ensemble, layout, held_out, attributes)

    def _set_fitted(
        self, ensemble: Ensemble, layout: Layout, held_out: Array | None, attributes: dict[str, Any]
    ) -> Self:
        vars(self).pop("feature_names_in_", None)
        self._ensemble, self._layout, self._held_out = ensemble, layout, held_out
        self._command, self.n_features_in_ = None, len(layout.labels)
        if all(isinstance(label, str) for label in layout.labels):
            self.feature_names_in_ = np.array(layout.labels, dtype=object)
        vars(self).update(attributes)
        return self

    def _predictions(self, outputs: Array) -> Array:
        """Turn the ensemble's outputs into numbers or probabilities."""
        return outputs[:, 0]

    def _features(self, table: Table) -> tuple[Matrix, list[Diagnostic]]:
        """Return a table's encoded rows, and diagnostics for cells unlike those in training."""
        encoders = ensemble_of(self).encoders
        columns = table.select([encoder.column for encoder in encoders])
        X, diagnostics = feature_matrix(encoders, columns)
        return X, [*range_diagnostics(None, encoders, columns, X), *diagnostics]

    def _encoded(self, X: Any) -> tuple[Matrix, pd.Index]:
        """Return the encoded rows of what the user gave, and its index."""
        names, frame = self._used_names, as_frame(X)
        table = self._layout.new_table(frame, names, type(self).__name__, is_array=is_array(X))
        encoded, diagnostics = self._features(table)
        columns = table.select(names)
        warn(*self._layout.zone_diagnostics(columns))
        warn(*(each for each in diagnostics if each.code not in _EXPECTED))
        warn(*empty_column_diagnostics(self._ensemble.encoders, columns))
        return encoded, frame.index

    def _outputs(self, X: Any) -> Array:
        return ensemble_of(self).outputs(self._encoded(X)[0])

    def _explanation(self, X: Any, label: int) -> pd.DataFrame:
        encoded, index = self._encoded(X)
        return self._by_column(self._ensemble.contributions(encoded, label)).set_axis(index)

    def _effect(self, column: Any, label: int) -> pd.DataFrame:
        ensemble, position = ensemble_of(self), self._layout.position(column, "effect")
        if (name := self._layout.names[position]) not in (used := self._used_names):
            raise ValueError(
                f"{quote(name)} has no effect: it is {vars(self)['set_aside_'][name]}."
            )
        index = used.index(name)
        encoder, values = ensemble.encoders[index], ensemble.grids[index].values
        if isinstance(encoder, Date | Clock):
            seconds = pd.to_timedelta(np.round(86_400 * values), unit="s")
            values = seconds + np.datetime64(0, "s") if isinstance(encoder, Date) else seconds
        frame = pd.DataFrame({"value": values, "effect": ensemble.effects(index, label)})
        if order := self._layout.orders.get(name):
            ranks = frame["value"].map({level: rank for rank, level in enumerate(order)})
            frame = frame.iloc[np.argsort(ranks.to_numpy(float), kind="stable")]
            frame = frame.reset_index(drop=True)
        own = self._layout.labels[position]
        return frame if own == "effect" else frame.rename(columns={"value": own})

    @property
    def _used_names(self) -> list[str]:
        return [encoder.column for encoder in ensemble_of(self).encoders]

    def _by_column(self, values: Array) -> pd.DataFrame:
        """Given values for each encoder, return them for each of the user's columns, or zeros."""
        frame = pd.DataFrame(values, columns=self._used_names)
        frame = frame.reindex(columns=self._layout.names, fill_value=0.0)
        return frame.set_axis(list(self._layout.labels), axis=1)


def ensemble_of(estimator: TableEstimator) -> Ensemble:
    """Return a fitted table estimator's ensemble."""
    check_is_fitted(estimator)
    return estimator._ensemble
