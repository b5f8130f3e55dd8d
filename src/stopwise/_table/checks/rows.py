"""Signs that held-out rows resemble the training rows more than new rows will."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from stopwise._diagnostics import Diagnostic
from stopwise._solve.serial import rows_examined, serial_dependence
from stopwise._table.cases.later import Later
from stopwise._table.ensemble import Ensemble
from stopwise._table.preparing import Prepared
from stopwise._text import counted, quote
from stopwise._types import Array
from stopwise.losses import Loss


def check_rows(
    prepared: Prepared, ensemble: Ensemble, held_out: Array, *, is_curved: bool
) -> Iterator[Diagnostic]:
    """Report what the fit could not allow for."""
    if prepared.split.entity:
        name, counts = prepared.split.entity.name, np.bincount(prepared.split.entity.codes)
        yield Diagnostic(
            "repeated_identifier",
            f"Rows with the same {quote(name)} are alike: it has {counted(len(counts), 'value')} "
            f"in {counted(int(counts.sum()), 'row')}. If the model is for new ones, the score is "
            "too good.",
            f"Pass groups={quote(name)} to fit, to hold each one's rows out together.",
            columns=(name,),
        )
    members = (member.public for member in ensemble.stack.members.values())
    if prepared.training.copies is not None and any(
        getattr(own, "rule_", None) == "loo" for own in members
    ):
        yield Diagnostic(
            "duplicate_rows",
            "Many rows have a copy, which helps to predict them when they are left out one at a "
            "time, so the score may be too good.",
            "Leave stop= at auto, which holds copies out together.",
        )
    elif prepared.training.copies is None and not (
        prepared.split.entity or _is_dated(prepared, ensemble)
    ):
        yield from _serial_correlation(prepared, ensemble.loss, held_out, is_curved=is_curved)


def _serial_correlation(
    prepared: Prepared, loss: Loss, held_out: Array, *, is_curved: bool
) -> Iterator[Diagnostic]:
    training = prepared.training
    rows, targets = rows_examined(training.weights), training.targets.T
    if prepared.targets.classes:
        errors = softmax(held_out[rows], axis=1).T[-len(targets) :] - targets[:, rows]
        targets = 2 * targets - 1
    else:
        outputs = held_out[rows].T
        errors = loss._gradient(targets[:, rows], np.log(outputs) if loss._power else outputs)
    if fact := serial_dependence(
        training.X, training.weights, targets, errors, is_kernel=is_curved
    ):
        advice = (
            "If the rows are in time order, pass times= to fit. If they come in batches, pass "
            "groups=. If they are independent, shuffle them."
        )
        yield Diagnostic("serial_correlation", fact, advice)


def _is_dated(prepared: Prepared, ensemble: Ensemble) -> bool:
    """Say whether the fit has allowed for drift, or looked for it in the order of the rows."""
    if any(isinstance(case, Later) for case in ensemble.cases):
        return True
    pairs = zip(prepared.encoding.encoders, prepared.columns, strict=True)
    return any(_is_in_order(own.values(column)) for own, column in pairs if own.kind == "date")


def _is_in_order(days: Array) -> bool:
    steps = np.diff(days[~np.isnan(days)])
    return bool(np.all(steps >= 0) or np.all(steps <= 0))
