"""The report, in one call."""

import os
from typing import Any

from stopwise._summaries.describing import describe
from stopwise._summaries.evaluating import evaluate


def report(
    model: Any,
    path: str | os.PathLike[str],
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    exposure: Any = None,
    force: bool = False,
) -> None:
    """Write the HTML page that ``stopwise fit`` writes, or with rows, that of ``evaluate``.

    This needs the ``plot`` extra.

    Parameters
    ----------
    model : fitted estimator
        Anything that `save` takes.
    path : str or path-like
    X, y : optional
        New rows and their targets. Without them the page is of the held-out training rows, which a
        loaded model no longer has.
    sample_weight, exposure : array-like of shape (n_samples,) or str, optional
        As for `evaluate`.
    force : bool, default=False
        Whether to replace a file that is not a report.

    Examples
    --------
    >>> import tempfile
    >>> import stopwise
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = stopwise.TableRegressor(models=["linear"]).fit(X[:300], y[:300])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     stopwise.report(model, f"{folder}/report.html", X[300:], y[300:])
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"report takes a model, and then a path; got a {type(path).__name__}.")
    if X is not None and y is not None:
        summary = evaluate(model, X, y, sample_weight, exposure=exposure)
    elif all(own is None for own in (X, y, sample_weight, exposure)):
        summary = describe(model)
    else:
        raise ValueError(
            "Give both X and y to report on new rows, or no rows to report on the fit."
        )
    summary.write_report(path, force=force)
