"""Running a model's ONNX graph, as a user would."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from stopwise import to_onnx


def feed(session, X):
    """Give a frame's columns as the graph's inputs take them."""

    def cells(name, kind):
        column = X[next(label for label in X if str(label) == name)]
        if kind == "tensor(string)":
            return column.astype(object).fillna("").map(str).to_numpy(object)
        if column.dtype.kind == "M":
            column = (
                pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
            ).dt.total_seconds()
        return column.to_numpy(np.float64, na_value=np.nan)

    return {own.name: cells(own.name, own.type) for own in session.get_inputs()}


def run(model, X, **options):
    """Check the graph, and return its outputs by name."""
    onnx.checker.check_model(graph := to_onnx(model, **options), full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    is_matrix = [own.shape[1:] for own in session.get_inputs()] != [[]] * len(graph.graph.input)
    inputs = {"X": np.asarray(X, np.float64)} if is_matrix else feed(session, X)
    return dict(
        zip((own.name for own in graph.graph.output), session.run(None, inputs), strict=True)
    )
