"""One interface to a model, whether `stopwise fit` or `stopwise.save` wrote its file."""

from pathlib import Path
from typing import Any

from stopwise._app.models.base import SavedModel
from stopwise._app.models.single import SingleModel
from stopwise._app.models.stack import StackModel
from stopwise._storage import load
from stopwise._table.estimators.base import TableEstimator


def load_model(path: Path) -> SavedModel:
    """Read a model file."""
    return as_saved(load(path))


def as_saved(model: Any) -> SavedModel:
    """Wrap anything that `stopwise.load` can return."""
    return StackModel.of(model) if isinstance(model, TableEstimator) else SingleModel.of(model)
