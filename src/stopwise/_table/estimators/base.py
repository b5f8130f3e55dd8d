"""What both table estimators share: scikit-learn's interface around an `Ensemble`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from stopwise._checks import check_number
from stopwise._columns.amounts import amounts
from stopwise._columns.layout import Layout
from stopwise._component import Omitted
from stopwise._data.schema import Schema
from stopwise._diagnostics import discreet, warn
from stopwise._progress import Listener, progress_for
from stopwise._solve.settings import Settings
from stopwise._table.arguments import check_range
from stopwise._table.effects import Effect
from stopwise._table.ensemble import Ensemble
from stopwise._table.estimators.card import card
from stopwise._table.fitting import fit_table
from stopwise._table.new_rows import NEW_CELLS, NewRows
from stopwise._table.origin import Origin
from stopwise._table.plan import Plan
from stopwise._table.preparing import prepare
from stopwise._table.reading import Reader, Result
from stopwise._text import quote
from stopwise._types import Array, Matrix
from stopwise.losses import Loss

# The members' share of time_limit. The rest is for the step in hand, and for the weights.
_TIME_FOR_MEMBERS = 0.85


def _has_estimator(model: "TableEstimator") -> bool:
    members = model._ensemble.stack.members.values()
    if not any(isinstance(member.public, BaseEstimator) for member in members):
        raise AttributeError("Only a model that has an estimator among its members has this.")
    return True


_if_estimator: Callable[[Any], Any] = available_if(_has_estimator)


class TableEstimator(BaseEstimator, ABC):
    """A stack of early-stopped models on a table. A subclass says what its target is."""

    models: Any
    monotone: Mapping[Any, int] | None
    loss: str | Loss
    cv: Any
    time_limit: float | None
    verbose: bool | Listener
    _ensemble: Ensemble
    _layout: Layout
    _origin: Origin
    _reader: Reader
    _held_out: Array | None  # None after loading
    __metadata_request__fit: ClassVar = {"groups": True, "times": True}

    @abstractmethod
    def _schema(self) -> Schema:
        """Return a new schema, which checks the targets and weights."""

    @property
    def members_(self) -> dict[str, Any]:
        """The fitted members, by name. One that was given as an estimator is a fitted clone."""
        return {name: member.public for name, member in ensemble_of(self).stack.members.items()}

    @property
    def column_types_(self) -> dict[Any, str]:
        """How each column was read, such as "number" or "text", or else "set aside"."""
        kinds = {encoder.column: encoder.kind for encoder in ensemble_of(self).encoders}
        pairs = zip(self._layout.labels, self._layout.names, strict=True)
        return {label: kinds.get(name, "set aside") for label, name in pairs}

    @property
    def estimator_(self) -> Any:
        """The fitted member, if the model is a single estimator. It has the stop and the rule."""
        if (estimator := ensemble_of(self).stack.estimator) is None:
            raise AttributeError("Only a model of a single estimator has estimator_. See members_.")
        return estimator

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
        """The mean loss of the held-out rows. With an exposure, it is that of the rates."""
        ensemble = ensemble_of(self)
        return ensemble.loss_unit * ensemble.scores.loss

    @property
    def held_out_rows_(self) -> str | None:
        """A sentence that says which rows `held_out_loss_` scores, and why."""
        check_is_fitted(self)
        return f"Held out: {how}." if (how := self._origin.facts.get("held_out")) else None

    @property
    def entity_(self) -> Any:
        """The column that was found to say whom each row is about, or None."""
        check_is_fitted(self)
        return self._labels.get(self._origin.facts.get("entity", ""))

    @property
    def leaderboard_(self) -> pd.DataFrame:
        """Each member's held-out loss, weight and seconds of fitting, with the best first."""
        ensemble = ensemble_of(self)
        scores, index = ensemble.scores, pd.Index(ensemble.scores.names, name="model")
        columns = {"held_out_loss": ensemble.loss_unit * scores.losses, "weight": scores.weights}
        frame = pd.DataFrame(columns | {"seconds": scores.seconds}, index)
        frame.attrs["held_out"] = self.held_out_rows_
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

    @property
    def interactions_(self) -> pd.Series:
        """The share of the variance that each pair of columns holds together, largest first."""
        ensemble = ensemble_of(self)
        places, labels = (
            pd.Index(self._layout.names).get_indexer_for(ensemble.columns),
            self._layout.labels,
        )
        in_order = (sorted(places[own] for own in pair) for pair in ensemble.interactions)
        pairs = [(labels[first], labels[second]) for first, second in in_order]
        index = pd.MultiIndex.from_tuples(pairs, names=["first", "second"])
        return pd.Series(ensemble.interactions.values(), index, float, "interaction")

    @_if_estimator
    def transform(self, X: Any) -> Matrix:
        """Return the features that the estimators among `members_` take.

        Parameters
        ----------
        X : data frame or array-like

        Returns
        -------
        {ndarray, sparse array} of shape (n_samples, n_features)
        """
        features = ensemble_of(self).features
        each = self._by_block(lambda rows, _: features.without_warps(features(rows.X)), X)
        return sparse.vstack(each, "csr") if sparse.issparse(each[0]) else np.vstack(each)

    @_if_estimator
    def get_feature_names_out(self) -> NDArray[Any]:
        """Return the names of the features of `transform`, in the order of a member's ``coef_``."""
        return np.array(self._ensemble.features.names(self._ensemble.encoders), dtype=object)

    def _repr_html_(self) -> str | None:
        """Show a notebook what was learned or, before the fit, scikit-learn's diagram."""
        if get_config()["display"] != "diagram":
            return None
        return card(self) if "_ensemble" in vars(self) else str(estimator_html_repr(self))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        page = self._repr_html_()
        return {"text/plain": repr(self)} | ({"text/html": page} if page else {})

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit(self, X: Any, y: Any, **given: Any) -> Self:
        """Fit a table, `given` the other arguments of `fit`."""
        plan = Plan.of(
            self,
            has_exposure=given.get("exposure") is not None,
            has_times=given["times"] is not None,
        )
        with progress_for(self.verbose, self._seconds_for_members()) as progress:
            progress.begin("Encoding")
            prepared = prepare(X, y, given, self, plan, self._schema())
            check_range(prepared.targets.column, plan.loss, plan.transform)
            loss = Settings(loss=plan.loss).loss_for(prepared.data)
            plan = replace(plan, loss=loss, directions=prepared.directions)
            ensemble, origin, own, transform, diagnostics = fit_table(prepared, plan, progress)

        held_out = np.empty((len(prepared.whole), own.shape[1]))
        held_out[is_used := prepared.data.weights > 0] = own
        if not is_used.all():
            others = prepared.whole.take(~is_used)
            held_out[~is_used] = NewRows.encoded(others, others.rows, ensemble).outputs
        if name := prepared.layout.exposure:
            held_out *= prepared.whole.get(name).numbers()[:, None]
        unused = set(prepared.layout.names) - {*ensemble.columns, *prepared.encoding.set_aside}
        set_aside = prepared.encoding.set_aside | dict.fromkeys(sorted(unused), "ignored")
        kept = list(map(discreet, diagnostics))  # since the model may be passed on
        attributes: dict[str, Any] = {"set_aside_": set_aside, "diagnostics_": kept}
        classes = prepared.data.schema.classes
        attributes |= {"classes_": classes.labels} if classes else {"target_transform_": transform}
        # Set attributes last, so that an error, or a warning raised as one, keeps the old model.
        warn(*diagnostics)
        return self._set_fitted(ensemble, prepared.layout, origin, held_out, **attributes)

    def _seconds_for_members(self) -> float:
        if isinstance(self.cv, Omitted):
            raise ValueError(self.cv.refusal("cv"))
        if self.time_limit is None or self.time_limit == math.inf:
            return math.inf
        check_number("time_limit, in seconds,", self.time_limit, above=0)
        return _TIME_FOR_MEMBERS * self.time_limit

    def _set_fitted(
        self,
        ensemble: Ensemble,
        layout: Layout,
        origin: Origin,
        held_out: Array | None = None,
        **attributes: Any,
    ) -> Self:
        vars(self).pop("feature_names_in_", None)
        self._ensemble, self._layout, self._origin = ensemble, layout, origin
        self._reader = Reader(layout, ensemble, type(self).__name__)
        self._held_out, self.n_features_in_ = held_out, len(layout.labels)
        if all(isinstance(label, str) for label in layout.labels):
            self.feature_names_in_ = np.array(layout.labels, dtype=object)
        vars(self).update(attributes)
        return self

    def _predictions(self, outputs: Array) -> Array:
        """Turn the ensemble's outputs into numbers or probabilities."""
        return outputs[:, 0]

    def _position(self, label: Any) -> int:
        """Return which of the ensemble's outputs a user's label for a class means."""
        if label is not None:
            raise ValueError("label= is for classes, and this model predicts numbers.")
        return 0

    def _quantity(self, position: int) -> str:
        """Name what the explanations of an output add up to."""
        return str(self._origin.facts.get("target") or "prediction")

    def _rows(self, X: Any) -> NewRows:
        ensemble_of(self)
        return self._reader.whole(X)

    def _by_block(
        self, task: Callable[[NewRows, Any], Result], X: Any, exposure: Any = None
    ) -> list[Result]:
        """Do a task for each block of rows and its exposure, and warn of any unusual cells."""
        ensemble = ensemble_of(self)
        if rows := self._reader.plain(X):
            return [task(rows, exposure)]
        results, (diagnostics, _) = self._reader.map(task, X, exposure)
        # The named members are made for new categories and gaps, so those are not worth a warning.
        expected = () if ensemble.features.are_unchanged else NEW_CELLS
        warn(*(each for each in diagnostics if each.code not in expected))
        return results

    def _weights(self, X: Any, given: Any) -> Any:
        """Return the weights of new rows, which may be given as a column's name."""
        if not isinstance(given, str):
            return given
        table, _ = self._layout.new_table(X, type(self).__name__)
        return amounts(table.get(given), "weight")

    def _require_exposure(self, given: Any) -> None:
        if given is None and self._origin.has_exposure and not self._origin.facts["exposure"]:
            raise ValueError("This model predicts rates. To score it on totals, pass exposure=.")

    def _exposure(self, rows: NewRows, given: Any) -> Array:
        if given is not None and not self._ensemble.loss._power:
            raise ValueError(
                "exposure= is for a model of rates, with the Poisson, Gamma or Tweedie loss."
            )
        return rows.exposure(self._layout.exposure if given is None else given)

    def _explanation(self, rows: NewRows, label: int) -> pd.DataFrame:
        values = rows.contributions(label, np.arange(len(rows.index)))
        return self._by_column(values).set_axis(rows.index)

    def _effect(self, columns: Any, label: int) -> Effect:
        """Take the user's label for a column, or a list of one or two."""
        ensemble, layout = ensemble_of(self), self._layout
        is_list = pd.api.types.is_list_like(columns) and str(columns) not in layout.labels
        names = [
            layout.names[layout.position(own, "effect")]
            for own in (columns if is_list else [columns])
        ]
        if not 0 < len(set(names)) == len(names) <= 2:
            raise ValueError(f"effect takes one column, or two different ones; got {columns!r}.")
        for name in names:
            if name not in ensemble.columns:
                raise ValueError(
                    f"{quote(name)} has no effect: it is {vars(self)['set_aside_'][name]}."
                )
        return Effect.of(ensemble, list(map(ensemble.columns.index, names)), label)

    def _effect_frame(self, columns: Any, label: int) -> pd.DataFrame:
        effect = self._effect(columns, label)
        return effect.frame([self._labels[own.column] for own in effect.encoders])

    @property
    def _labels(self) -> dict[str, Any]:
        """The user's label for each column's name."""
        return dict(zip(self._layout.names, self._layout.labels, strict=True))

    def _by_column(self, values: Array) -> pd.DataFrame:
        """Given values for each encoder, return them for each of the user's columns, or zeros."""
        frame = pd.DataFrame(values, columns=self._ensemble.columns)
        frame = frame.reindex(columns=self._layout.names, fill_value=0.0)
        return frame.set_axis(list(self._layout.labels), axis=1)


def ensemble_of(estimator: TableEstimator) -> Ensemble:
    """Return a fitted table estimator's ensemble."""
    if "_ensemble" not in vars(estimator):  # The check itself is slow beside one row's prediction.
        check_is_fitted(estimator)
    return estimator._ensemble
