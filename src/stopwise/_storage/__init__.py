"""Model files, which hold data and never code."""

import os
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from stopwise._columns.model import TableModel
from stopwise._storage import container, ensembles, estimators, preprocessing
from stopwise._table.estimators.base import TableEstimator
from stopwise._writing import holds_other_than


def save(model: Any, path: str | os.PathLike[str], *, force: bool = False) -> None:
    """Write a fitted model to one file, which every later release can load.

    The file holds the chosen model, the held-out curve and the residuals for `predict_interval`.
    For a kernel model or a table estimator it also holds training rows. Saving a table estimator
    measures its importances, if nothing has yet. An earlier model is replaced atomically.

    Parameters
    ----------
    model : fitted estimator
        A stopwise estimator, alone or after a `StandardScaler` in a `Pipeline`; or a loaded model.
        Its kernel must not be a function. A table estimator must be alone.
    path : str or path-like
    force : bool, default=False
        Whether to replace a file that is not a model.

    Raises
    ------
    FileExistsError
        If `path` holds something other than a model, and `force` is false.

    See Also
    --------
    load : Read it back.

    Examples
    --------
    >>> import tempfile
    >>> import stopwise
    >>> model = stopwise.StopRegressor(stop=100).fit([[0], [1], [2]], [1, 3, 5])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     stopwise.save(model, f"{folder}/line.stopwise")
    ...     stopwise.load(f"{folder}/line.stopwise").predict([[1]])
    array([3.])
    """
    if not isinstance(path, str | bytes | os.PathLike):
        raise ValueError(f"save takes a model, and then a path; got a {type(path).__name__}.")
    if not force and holds_other_than("model", path):
        raise FileExistsError(
            f"{os.fsdecode(path)} is not a stopwise model, and would be lost. Choose another name, "
            "or pass force=True."
        )
    if isinstance(model, TableEstimator) and type(model) in ensembles.ESTIMATORS.values():
        container.write({"ensemble": ensembles.describe(model)}, os.fsdecode(path))
        return
    content, estimator = {}, model
    if isinstance(model, TableModel):
        content["table"], estimator = preprocessing.describe_table(model), model.estimator_
    elif isinstance(model, Pipeline):
        content["pipeline"], estimator = preprocessing.describe_pipeline(model), model[-1]
    if type(estimator) not in estimators.ESTIMATORS.values():
        raise ValueError(
            "save takes one of stopwise's estimators, and then a path; got a "
            f"{type(estimator).__name__}. Of a search, save its best_estimator_."
        )
    check_is_fitted(estimator)
    container.write(content | {"estimator": estimators.describe(estimator)}, os.fsdecode(path))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or the ``stopwise fit`` command wrote. No code in the file runs.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    model
        What was saved, but without ``held_out_predictions_`` or the other iterates of ``path_``.
        The command's models take data frames with their table's columns.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or comes from a release with a newer format.
    """
    return container.read(os.fsdecode(path), _restore)


def _restore(content: dict[str, Any], version: int) -> Any:
    if "ensemble" in content:
        return ensembles.restore(content["ensemble"], version)
    estimator = estimators.restore(content["estimator"])
    if "table" in content:
        return preprocessing.restore_table(content["table"], estimator)
    if "pipeline" in content:
        return preprocessing.restore_pipeline(content["pipeline"], estimator)
    return estimator
