"""Regression and classification tuned by early stopping, for the price of one fit."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

__version__ = "0.3.0"
__all__ = [
    "Diagnostic",
    "KernelStopClassifier",
    "KernelStopRegressor",
    "StopClassifier",
    "StopRegressor",
    "Summary",
    "TableClassifier",
    "TableRegressor",
    "describe",
    "effect_table",
    "evaluate",
    "load",
    "losses",
    "plots",
    "predict_chunks",
    "predict_frame",
    "report",
    "save",
    "schedules",
    "stopping",
    "theory",
    "to_onnx",
]

if _TYPE_CHECKING:
    from stopwise import losses, plots, schedules, stopping, theory
    from stopwise._diagnostics import Diagnostic
    from stopwise._estimators.classifiers import KernelStopClassifier, StopClassifier
    from stopwise._estimators.regressors import KernelStopRegressor, StopRegressor
    from stopwise._onnx import to_onnx
    from stopwise._storage import load, save
    from stopwise._summaries import (
        Summary,
        describe,
        effect_table,
        evaluate,
        predict_chunks,
        predict_frame,
    )
    from stopwise._summaries.reporting import report
    from stopwise._table.estimators import TableClassifier, TableRegressor
else:
    # Import lazily, so that the command can show its help without importing NumPy or scikit-learn.
    _MODULES = {
        "Diagnostic": "_diagnostics",
        "KernelStopClassifier": "_estimators.classifiers",
        "KernelStopRegressor": "_estimators.regressors",
        "StopClassifier": "_estimators.classifiers",
        "StopRegressor": "_estimators.regressors",
        "TableClassifier": "_table.estimators",
        "TableRegressor": "_table.estimators",
        **dict.fromkeys(["Summary", "describe", "evaluate"], "_summaries"),
        **dict.fromkeys(["effect_table", "predict_chunks", "predict_frame"], "_summaries"),
        "load": "_storage",
        "report": "_summaries.reporting",
        "save": "_storage",
        "to_onnx": "_onnx",
    }

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return getattr(_import_module(f"{__name__}.{_MODULES[name]}"), name)
        if name in __all__:
            return _import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
