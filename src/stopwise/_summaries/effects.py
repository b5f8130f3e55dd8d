"""The effects of all of a model's columns, in one table."""

from typing import Any

import numpy as np
import pandas as pd

from stopwise._table.effects import Effect, as_text
from stopwise._table.estimators.base import ensemble_of
from stopwise._table.estimators.single import as_table_estimator

BASELINE = "(baseline)"


def effect_table(model: Any) -> pd.DataFrame:
    """Return the table that ``stopwise inspect --effects`` writes: the effect of every column.

    With ``models=["additive"]`` and an exposure, this is a rating table. A row's prediction for one
    unit of exposure is then the baseline's ``factor``, times that of each of the row's values.

    Parameters
    ----------
    model : fitted TableRegressor or TableClassifier

    Returns
    -------
    DataFrame
        It has ``column``, ``value`` as text, and the figures of `TableRegressor.effect`. A missing
        value is NaN. The first row has ``"(baseline)"`` as its column, and ``baseline_`` as its
        effect. Only in a rating table is that its factor too. With over two classes, each has rows
        of its own under ``class``.

    Examples
    --------
    >>> import stopwise
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = stopwise.TableRegressor(models=["additive"]).fit(X, y)
    >>> list(stopwise.effect_table(model))
    ['column', 'value', 'effect', 'lower', 'upper', 'rows']
    """
    table = as_table_estimator(model)
    ensemble, origin, frames = ensemble_of(table), table._origin, []
    names = [name for name in table._layout.names if name in ensemble.columns]
    columns = [own for own in map(ensemble.columns.index, names) if len(ensemble.grid(own).values)]
    labels: dict[int, Any] = {int(ensemble.has_classes): None}
    if origin.order is not None and len(origin.order) > 2:
        labels = dict(zip(origin.order.tolist(), origin.classes, strict=True))
    for label, name in labels.items():
        of_class = {} if name is None else {"class": name}
        start = {"effect": (base := ensemble.baseline(label)), "rows": origin.facts["rows"]}
        start |= {"factor": base} if ensemble.stack.is_rating_table else {}
        frames.append(pd.DataFrame({"column": [BASELINE], "value": np.nan} | of_class | start))
        for effect in (Effect.of(ensemble, [column], label) for column in columns):
            keys = {"column": effect.encoders[0].column, "value": as_text(effect.shown[0])}
            frames.append(pd.DataFrame(keys | of_class | effect.figures()))
    return pd.concat(frames, ignore_index=True)[list(frames[-1])].astype({"value": "str"})
