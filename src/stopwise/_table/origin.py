"""What a table estimator remembers of the table that it was fitted on."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stopwise._records import record
from stopwise._text import quote
from stopwise._types import Indices, Matrix


@record
@dataclass(frozen=True)
class Origin:
    """Facts that describe a fit, and that are needed to score new rows as it was scored."""

    #: The keys of the summary that are about the table and the held-out scores.
    facts: dict[str, Any] = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)  # as they were written, in the order shown
    order: Indices | None = None  # the position of each of those among the model's outputs
    has_exposure: bool = False  # if so, the model predicts rates, and its intervals are for counts
    constant: Any = None  # the best output that ignores the features
    fingerprint: str = ""


def held_out_how(names: Mapping[str, str | None], rule: str | None, *, are_shuffled: bool) -> str:
    """Say which rows were held out. `names` has the column of any "time" or "group"."""
    of = {role: quote(name) if name else f"the {role}s given" for role, name in names.items()}
    if "time" in of:
        return f"later rows, by {of['time']}, each period predicted from those before"
    if "group" in of:
        return f"whole groups of {of['group']}"
    if not are_shuffled:
        return "the splits that cv gave"
    return "each row in turn" if rule == "loo" else "rows in shuffled folds"


def fingerprint(X: Matrix, y: Any) -> str:
    """Return a hash of a sample of rows, by which the training table is recognised."""
    rows = slice(None, None, 1 + len(y) // 1_000)
    sums = np.asarray(X[rows].sum(axis=1)) + y[rows]
    return hashlib.sha256(sums.astype("<f4").tobytes()).hexdigest()[:16]
