"""Turning the content of files in formats 1 to 3 into today's objects.

Those formats list each estimator's fields by hand. Nothing outside this package knows of them.
"""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from stopwise._storage.migrations import estimators, tables
from stopwise._storage.states import restored


def migrated(content: Any, version: int) -> Any:
    """Return the model in a file's decoded content."""
    if version >= 4:
        return content
    if "ensemble" in content:
        return tables.of_stack(content["ensemble"], version)
    estimator = estimators.single(content["estimator"])
    if "table" in content:
        return tables.of_single(content["table"], estimator)
    if saved := content.get("pipeline"):
        steps = restored(StandardScaler(**saved["params"]), saved["attributes"]), estimator
        return restored(Pipeline(list(zip(saved["names"], steps, strict=True))), {})
    return estimator
