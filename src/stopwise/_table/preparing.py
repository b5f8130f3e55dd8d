"""From the arguments of a table estimator's `fit` to checked, encoded rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stopwise._alignment import require_aligned
from stopwise._columns.amounts import amounts, lost_counts
from stopwise._columns.column import Column
from stopwise._columns.encoders.base import feature_matrix
from stopwise._columns.encoding import NOT_FEATURES, ONLY_ORDERS, Encoding
from stopwise._columns.frames import as_frame, in_pandas
from stopwise._columns.layout import Layout
from stopwise._columns.table import Table
from stopwise._columns.times import forward_folds
from stopwise._data.data import Data, check_data
from stopwise._data.schema import LabelSchema, Schema
from stopwise._diagnostics import Diagnostic
from stopwise._random import seed_from
from stopwise._table import arguments, monotone, slips
from stopwise._table.arguments import Targets
from stopwise._table.headers import Answers
from stopwise._table.plan import Plan
from stopwise._table.splitting import Encoded, Split, Splitter
from stopwise._table.training import Arguments, Training
from stopwise._text import counted, quote
from stopwise._types import Array

_FEWEST_ROWS = 3
_LISTS = "categorical", "numeric", "text", "ignore"
# What an encoder finds in cells matters in training too, if it has one of these codes.
_OF_CELLS = "unread_cells", "mixed_formats", "guessed_thousands", "changed_symbol"
#: What a column is, if its name is given as this argument.
ROLES = {"sample_weight": "weight", "exposure": "exposure", "groups": "group", "times": "time"}


@dataclass(frozen=True)
class Prepared:
    """A table that is ready to fit. Only `whole` and `data` have the rows of no weight."""

    whole: Table
    used: Table
    listed: Mapping[str, str]  # the parameter that lists a column, such as "numeric"
    data: Data  # the checked targets, weights and groups, with no features
    layout: Layout
    encoding: Encoding
    columns: list[Column]  # one for each encoder
    directions: dict[str, int]  # of the monotone ones, by name
    names: dict[str, str | None]  # of the column in each of the ROLES that was given
    targets: Targets
    training: Training
    split: Split
    diagnostics: list[Diagnostic]


def prepare(
    X: Any, y: Any, given: Mapping[str, Any], params: Any, plan: Plan, schema: Schema
) -> Prepared:
    """Check and encode a table. `given` has the other arguments, and `params` is the estimator."""
    require_aligned(X=X, y=y, **given)
    if given["times"] is not None and (given["groups"] is not None or params.cv is not None):
        raise ValueError("times says how to hold rows out, so leave out groups and cv.")
    layout, table = Layout.read(X, params)
    table, y, n_headers = answers = Answers.of(table, y)
    listed = layout.roles({key: getattr(params, key) for key in _LISTS})
    role_of, diagnostics = dict(listed), [*table.diagnostics, *answers.diagnostics]
    values = {role: given[key] for key, role in ROLES.items() if given.get(key) is not None}
    for argument, role in ROLES.items():
        if isinstance(label := given.get(argument), str):
            values[role] = table.get(name := layout.names[layout.position(label, argument)])
            role_of[name] = listed.get(name, role) if role == "time" else role
    names = {role: arguments.name_of(own) for role, own in values.items()}
    targets = Targets.of(y, len(table), has_classes=isinstance(schema, LabelSchema))
    if targets.name in layout.labels and targets.name not in listed and _has_column(X, y):
        role_of[name := layout.names[layout.position(targets.name, "y")]] = "ignore"
        fact, advice = (
            f"X has the target itself, {quote(name)}, which is not used.",
            "Leave it out.",
        )
        diagnostics.append(Diagnostic("target_in_features", fact, advice, columns=(name,)))

    directions = monotone.by_name(plan.directions, layout, role_of)
    if directions and len(targets.classes) > 2:
        raise ValueError(
            f"Only a model of two classes can be monotone, and y has {len(targets.classes):,}."
        )
    if directions and not plan.obeys:
        diagnostics.append(monotone.unread_diagnostic(list(directions)))
        role_of, directions = role_of | dict.fromkeys(directions, "ignore"), {}
    role_of = dict.fromkeys(directions, "monotone") | role_of

    # A robust loss is the user's own way of dealing with outliers.
    drops_slips = not (plan.has_classes or plan.is_robust or params.keep_outliers)
    y, weights, exposure = _weighted(targets, values, diagnostics)
    weights = weights * (np.arange(len(y)) >= n_headers)
    features = [own for own in table.columns if role_of.get(own.name) not in NOT_FEATURES]
    if drops_slips and (is_slip := slips.mistyped(y, weights, features)).any():
        weights = weights * ~is_slip
        diagnostics.append(slips.slip_diagnostic(targets.column, is_slip))

    data, rows, cv = _checked(Arguments(y, weights, exposure=exposure), values, schema, params.cv)
    if (cv is not None or data.groups is not None) and not plan.takes_folds:
        raise ValueError(
            "With groups=, times= or given folds, stop= must be auto or cv, or a number."
        )
    used, is_weighted = (
        table.take(is_used := data.weights > 0),
        "weight" in values or "exposure" in values,
    )

    def encode(roles: Mapping[str, str]) -> Encoded:
        weights = data.weights[is_used] if is_weighted else None
        encoding = Encoding.fit(used, roles, data.targets[:, is_used], weights, plan.readers)
        _require_columns(encoding, table.source, names.get("time"))
        monotone.require_order(encoding.encoders, directions)
        columns = used.select([encoder.column for encoder in encoding.encoders])
        return Encoded(encoding, columns, *feature_matrix(encoding.encoders, columns))

    split = Splitter(data, rows, cv, seed_from(params.random_state), plan).split(
        used, role_of, encode
    )
    encoding, columns, _, of_cells = split.encoded
    cycles = (own.longest_cycle for own in encoding.encoders if own.column == names.get("time"))
    diagnostics += [each for each in of_cells if each.code in _OF_CELLS]
    of_totals = names["exposure"] if isinstance(given.get("exposure"), str) else None
    return Prepared(
        whole=table,
        used=used,
        listed=listed,
        data=data,
        layout=layout.with_cells(used, of_totals),
        encoding=encoding,
        columns=columns,
        directions=directions,
        names=names,
        targets=targets.take(is_used),
        training=replace(split.training, cycle=max(cycles, default=0.0)),
        split=split,
        diagnostics=diagnostics,
    )


def _weighted(
    targets: Targets, values: Mapping[str, Any], found: list[Diagnostic]
) -> tuple[NDArray[Any], Array, Array | None]:
    """Return the targets, weights and exposures. With those, the targets are rates."""
    y, weights = targets.values, arguments.weights(values.get("weight"), len(targets.values))
    if "exposure" not in values:
        return y, weights, None
    exposure = amounts(
        sizes := arguments.as_column("exposure", values["exposure"], len(y)), "exposure"
    )
    found += lost_counts(targets.column, sizes)
    return y / np.where(exposure > 0, exposure, 1), weights * exposure, exposure


def _checked(
    rows: Arguments, values: Mapping[str, Any], schema: Schema, cv: Any
) -> tuple[Data, Arguments, Any]:
    """Check the rows, with any groups and times among the `values`. Say how to split them."""
    (y, weights, groups, times, exposure), n_rows = rows, len(rows.y)
    if "group" in values:
        groups = arguments.group_codes(arguments.as_column("groups", values["group"], n_rows))
    data = check_data(np.zeros((n_rows, 1)), y, weights, schema=schema, groups=groups)
    if (count := np.count_nonzero(is_used := data.weights > 0)) < _FEWEST_ROWS:
        raise ValueError(
            f"A model needs {_FEWEST_ROWS} rows or more of positive weight, but X has "
            f"{counted(int(count), 'sample')}."
        )
    if "time" in values:
        times = arguments.checked_times(
            arguments.as_column("times", values["time"], n_rows), is_used
        )
        used = np.flatnonzero(is_used)
        cv = [(used[train], used[test]) for train, test in forward_folds(times[used])]
    weights = data.total_weight * data.weights  # which include those of any classes
    return data, Arguments(y, weights, groups if cv is None else None, times, exposure), cv


def _has_column(X: Any, y: Any) -> bool:
    """Say whether a series is the column of a frame that has its name."""
    own, given = (np.asarray(in_pandas(each)) for each in (as_frame(X)[y.name], y))
    return np.array_equal(own, given)


def _require_columns(encoding: Encoding, source: str, time: str | None) -> None:
    if encoding.encoders:
        return
    if ONLY_ORDERS in encoding.set_aside.values():
        raise ValueError(
            f"With a kernel, {quote(time)} {ONLY_ORDERS}, and {source} has no other column to "
            "predict from.\nLeave out kernel= to fit a trend, or times= to fit a curve within them."
        )
    reasons = "; ".join(
        f"{quote(name)} is {why}" for name, why in [*encoding.set_aside.items()][:5]
    )
    advice = f": {reasons}.\nnumeric= or categorical= may keep a column" if reasons else ""
    raise ValueError(f"{source} has no column to predict from{advice}.")
