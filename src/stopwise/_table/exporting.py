"""A table estimator as a graph: from its raw columns, the way that `NewRows` takes."""

from typing import Any, NamedTuple

import numpy as np

from stopwise._classes import softmax
from stopwise._columns.column import CellFormat
from stopwise._columns.inputs import Input
from stopwise._graph import Blocks, Tensor, take
from stopwise._table.cases.base import Case
from stopwise._table.estimators.base import TableEstimator, ensemble_of


class Graph(NamedTuple):
    """Inputs and outputs by name, and what each input holds."""

    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    kinds: dict[Tensor, str]


def graph_of(model: TableEstimator, coverage: float | None, *, takes_matrix: bool) -> Graph:
    """Trace a model. If it `takes_matrix`, its columns are plain numbers."""
    ensemble, layout = ensemble_of(model), model._layout
    cell_format = CellFormat(missing=tuple(layout.missing))
    met: list[tuple[Case, Any, Any]] = []
    kinds: dict[Tensor, str] = {}
    if takes_matrix:
        inputs = {"X": Tensor(np.zeros((1, len(ensemble.encoders))))}
        numbers = filter(None, (own.scaled for own in ensemble.encoders))
        means, scales = np.transpose([[own.mean, own.scale] for own in numbers])
        X: Any = (inputs["X"] - means) * (1 / scales)
    else:
        cells = {
            own.column: Input.of(cell_format.for_column(own.column), is_text=own.takes_text)
            for own in ensemble.encoders
        }
        columns = [own.graph(cells[own.column]) for own in ensemble.encoders]
        kinds = {cells[own.column].cells: own.graph_input for own in ensemble.encoders}
        X = Blocks.side_by_side([block for own in columns for block in own.blocks])
        if layout.exposure:
            cells.setdefault(layout.exposure, Input.of(cell_format, is_text=False))
        labels = dict(zip(layout.names, layout.labels, strict=True))
        inputs = {str(labels.get(name, name)): own.cells for name, own in cells.items()}
        met = [(own, *own.traced(columns, X)) for own in (*ensemble.cases, ensemble.gaps) if own]

    outputs = ensemble.outputs(X)
    for case, is_met, marks in met:
        if case.moves_outputs:
            outputs = np.where(is_met[:, None], case.outputs(marks, X, outputs), outputs)
    if ensemble.has_classes:
        return Graph(inputs, _of_classes(model, outputs), kinds)

    exposure = cells[layout.exposure].cells if layout.exposure else 1.0
    named: dict[str, Any] = {"prediction": (totals := outputs.T * exposure)}
    if coverage is not None:
        totals = np.where(exposure > 0, totals, 1.0) if layout.exposure else totals
        bounds = ensemble.bounds(X, totals, coverage)
        for case, is_met, marks in met:
            own = case.bounds(marks, X, totals[0], bounds[:, 0], coverage)
            bounds = np.where(is_met, own[:, None], bounds)
        assert ensemble.intervals
        named["lower"], named["upper"] = ensemble.intervals.within_limits(bounds, totals) * (
            exposure > 0
        )
    named = {name: own[0] if len(own) == 1 else own.T for name, own in named.items()}
    return Graph(inputs, named, kinds)


def _of_classes(model: TableEstimator, outputs: Any) -> dict[str, Any]:
    labels = np.array(vars(model)["classes_"].tolist())
    labels = labels if labels.dtype.kind in "biuf" else labels.astype(str)
    named = {"prediction": take(labels, outputs.argmax(1))}
    if model._ensemble.loss._gives_probabilities:
        named["probabilities"] = softmax(outputs)
    return named
