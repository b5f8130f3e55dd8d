"""Exporting a fitted model to ONNX."""

from typing import TYPE_CHECKING, Any

import numpy as np

import stopwise
from stopwise._solve.residuals import checked_coverage
from stopwise._table.estimators.base import ensemble_of
from stopwise._table.estimators.single import as_table_estimator
from stopwise._table.exporting import graph_of
from stopwise._text import quote

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: Any, *, coverage: float | None = None) -> "ModelProto":
    """Return a graph of standard ONNX operators that predicts as the model does.

    A table estimator's graph has an input of shape ``[N]`` for each column that it uses, under that
    column's name. Numbers are doubles, with NaN for a gap. Labels that were text are strings, with
    ``""`` for a gap. Other dates are doubles too: the seconds since 1970, in UTC. Each input's
    ``doc_string`` says which it is. A single estimator's graph takes one matrix of doubles, ``X``.

    Parameters
    ----------
    model : fitted estimator
        Anything that `save` takes.
    coverage : float, optional
        Adds the ``lower`` and ``upper`` bounds of a regressor's intervals.

    Returns
    -------
    onnx.ModelProto
        Its output ``prediction`` has a number or a label for each row. A classifier also has
        ``probabilities``, with a column for each of ``classes_``.

    Raises
    ------
    ValueError
        If a column, such as one of free text, or a kernel cannot be expressed.

    Examples
    --------
    >>> import stopwise
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = stopwise.TableRegressor(models=["linear"]).fit(X[["age", "bmi"]], y)
    >>> graph = stopwise.to_onnx(model, coverage=0.9).graph
    >>> [own.name for own in graph.input], [own.name for own in graph.output]
    (['age', 'bmi'], ['prediction', 'lower', 'upper'])
    """
    try:
        from stopwise._graph.writing import model_of
    except ImportError as error:
        raise ImportError("Exporting needs onnx: pip install 'stopwise[onnx]'.") from error
    table = as_table_estimator(model)
    if coverage is not None:
        if ensemble_of(table).has_classes:
            raise ValueError("coverage= is for numbers, and this model predicts classes.")
        coverage = checked_coverage(coverage)
    with np.errstate(all="ignore"):  # The example row that is traced may be of no case.
        inputs, outputs, kinds = graph_of(table, coverage, takes_matrix=table is not model)
    if clashes := inputs.keys() & {"", *outputs}:
        raise ValueError(
            f"Column {quote(min(clashes))} has no name, or that of an output of the graph. Rename "
            "it, and fit again."
        )
    exported = model_of(
        inputs, outputs, producer_name="stopwise", producer_version=stopwise.__version__
    )
    for own in exported.graph.input:
        own.doc_string = kinds.get(inputs[own.name], "doubles")
    return exported
