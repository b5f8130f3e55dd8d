"""The summary of a fit."""

import re
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from stopwise._checks import as_count
from stopwise._estimators.base import BaseStopEstimator, solution_of
from stopwise._summaries.coverage import Coverage
from stopwise._summaries.lines import Record, fit_lines
from stopwise._summaries.summary import Scored, Summary
from stopwise._table.ensemble import Ensemble
from stopwise._table.estimators.base import TableEstimator, ensemble_of
from stopwise._table.estimators.single import as_table_estimator
from stopwise._table.outcomes import scorecard
from stopwise.losses import Loss, Squared

_OF_SINGLE_MODELS = "kernel", "gamma", "centers", "rule", "stop", "iterates", "rates"


def describe(model: Any) -> Summary:
    """Summarise a fit: how its table was read, what was fitted, and its held-out scores.

    Parameters
    ----------
    model : fitted estimator
        Anything that `save` takes. This measures a table estimator's importances, if nothing has.

    Returns
    -------
    Summary

    See Also
    --------
    evaluate : Score a model on new rows.

    Examples
    --------
    >>> import stopwise
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> record = stopwise.describe(stopwise.TableRegressor(models=["linear"]).fit(X, y)).record
    >>> record["metric"], round(record["score"]), round(record["baseline"])
    ('rmse', 55, 77)
    """
    table = as_table_estimator(model)
    ensemble, origin, coverage = ensemble_of(table), table._origin, None
    unknown = scorecard(None, None, ensemble.loss) | {"set_aside": vars(table)["set_aside_"]}
    unknown |= {"entity": None, "easy_case": None, "monotone": {}}
    record = deepcopy(unknown | origin.facts) | _of_table(table)
    record |= _of_stack(table) | _of_estimator(ensemble.stack.estimator)
    if ensemble.outcomes and ensemble.intervals:
        with suppress(ValueError):  # too few rows were held out for intervals
            coverage = Coverage.in_training(ensemble.intervals, ensemble.outcomes)
    scored = Scored(lambda: ensemble, origin, ensemble.outcomes, coverage, origin.constant)
    return Summary(record, list(fit_lines(record)), list(vars(table)["diagnostics_"]), scored)


def importances_of(ensemble: Ensemble) -> Record:
    """Return each column's importance, with the largest first, and its standard error."""
    if ensemble.measured is None:
        return {"importances": {}, "importances_std": {}}
    names, measured = ensemble.columns, ensemble.importances
    order = np.argsort(-measured.means, kind="stable")
    return {
        "importances": {names[index]: float(measured.means[index]) for index in order},
        "importances_std": {names[index]: float(measured.errors[index]) for index in order},
    }


def _of_table(model: TableEstimator) -> Record:
    encoders, layout, classes = model._ensemble.encoders, model._layout, model._origin.classes
    kinds = {encoder.column: encoder.kind for encoder in encoders}
    return {
        "task": "classification" if classes else "regression",
        "classes": classes or None,
        "features": sum(encoder.width for encoder in encoders),
        "columns": {name: kinds[name] for name in layout.names if name in kinds},
        "missing": list(layout.missing),
        "decimal": layout.decimal,
        "date_format": layout.date_format,
    }


def _of_stack(model: TableEstimator) -> Record:
    ensemble = model._ensemble
    is_rooted = isinstance(ensemble.loss, Squared) and not ensemble.has_classes
    board = model.leaderboard_.rename(columns={"held_out_loss": "score"}).rename_axis("name")
    board["score"] **= 0.5 if is_rooted else 1
    members = board.astype(object).where(board.notna(), None).reset_index().to_dict("records")
    return {
        "estimator": type(model).__name__,
        "loss": _as_option(ensemble.loss),
        "intervals": ensemble.intervals and ensemble.intervals.kind,
        "target_transform": getattr(model, "target_transform_", None),
        "is_rating_table": ensemble.stack.is_rating_table,
        "members": members,
        "member_metric": "RMSE" if is_rooted else ensemble.loss._title,
        **importances_of(ensemble),
    }


def _of_estimator(estimator: BaseStopEstimator | None) -> Record:
    """Say which single model was fitted, and where it stopped. For a stack, the keys are null."""
    if estimator is None:
        return dict.fromkeys(_OF_SINGLE_MODELS)
    # Read the fitted state, because `set_params` may have changed the parameters since the fit.
    solution = solution_of(estimator)
    features, stops = solution.fit.model.plain().features, np.ravel(solution.stop)
    return {
        "estimator": type(estimator).__name__,
        "kernel": getattr(features, "name", "precomputed" if features.has_centres else "linear"),
        "gamma": np.asarray(getattr(estimator, "gamma_", None)).tolist(),
        "centers": getattr(estimator, "n_centers_", None),
        "rule": estimator.rule_,
        "stop": as_count(stops[0]) if len(stops) == 1 else list(map(as_count, stops)),
        "iterates": int(np.count_nonzero(solution.average.weights, axis=1).max()),
        "rates": _shares_of_rates(estimator),
    }


def _shares_of_rates(estimator: BaseStopEstimator) -> dict[str, float] | None:
    """Return each group's share of all features' rates, largest first, if any rates were set."""
    if (solution := solution_of(estimator)).feature_rates is None:
        return None
    totals = np.atleast_2d(solution.feature_rates).mean(axis=0) * np.bincount(solution.groups)
    columns = getattr(estimator, "feature_names_in_", range(1, 1 + len(totals)))
    names = list(map(str, solution.group_names or columns))
    order = np.argsort(-totals, kind="stable")
    return {names[index]: float(totals[index] / totals.sum()) for index in order}


def _as_option(loss: Loss) -> str:
    """Return a loss as the command writes it, such as huber:1.5."""
    if loss._gives_probabilities:
        return "logistic"
    name = re.sub("(?<=[a-z])(?=[A-Z])", "_", type(loss).__name__).lower()
    return ":".join([name, *(f"{value:g}" for value in list(vars(loss).values())[:1])])
