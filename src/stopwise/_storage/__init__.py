"""Model files, which hold data and never code."""

import os
from typing import Any

from sklearn.utils.validation import check_is_fitted

from stopwise._storage import container
from stopwise._table.estimators.base import TableEstimator
from stopwise._table.estimators.single import unpacked
from stopwise._writing import require_replaceable


def save(model: Any, path: str | os.PathLike[str], *, force: bool = False) -> None:
    """Write a fitted model to one file, which every later release can load.

    The file holds the chosen model, the held-out curve and the residuals for `predict_interval`.
    For a single kernel estimator, or with ``keep_rows``, it also holds training rows. Saving a
    table estimator measures its importances, if nothing has yet. An earlier model is replaced
    atomically.

    Parameters
    ----------
    model : fitted estimator
        A table estimator, or a single estimator alone or after a `StandardScaler` in a `Pipeline`.
        Its kernel must not be a function.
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
    if not force:
        require_replaceable("model", path)
    check_is_fitted(model if isinstance(model, TableEstimator) else unpacked(model)[-1])
    container.write(model, os.fsdecode(path))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or the ``stopwise fit`` command wrote. No code in the file runs.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    model
        What was saved, but without ``held_out_predictions_`` or the other iterates of ``path_``.
        The command's models are a `TableRegressor` or a `TableClassifier`.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or comes from a release with a newer format.
    """
    return container.read(os.fsdecode(path))
