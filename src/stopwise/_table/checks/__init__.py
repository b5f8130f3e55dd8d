"""Looking for mistakes in a table, and for reasons why its held-out score is too good."""

from collections.abc import Mapping
from typing import Any

from stopwise._diagnostics import Diagnostic
from stopwise._table.checks import leaks, rows, values
from stopwise._table.ensemble import Ensemble
from stopwise._table.preparing import Prepared
from stopwise._types import Array


def after_fit(
    prepared: Prepared,
    ensemble: Ensemble,
    scorecard: Mapping[str, Any],
    simplest: Array,
    of_members: list[Diagnostic],
    *,
    is_curved: bool,
) -> list[Diagnostic]:
    """Return all of a fit's diagnostics. `simplest` is the first member's held-out outputs."""
    # The named members also read each number's rank, which outliers do not compress.
    has_ranks = not ensemble.features.are_unchanged
    found = [
        *prepared.diagnostics,
        *values.check_values(prepared, has_ranks=has_ranks),
        *of_members,
    ]
    found += values.check_time_feature(prepared) if is_curved and not has_ranks else []
    of_rows = []
    if ensemble.outcomes and prepared.split.is_shuffled:
        of_rows = list(rows.check_rows(prepared, ensemble, simplest, is_curved=is_curved))
    found += (single := list(leaks.check_columns(prepared)))
    # Copies of rows also make a curved model look exact.
    if not (single or (is_curved and any(each.code == "duplicate_rows" for each in of_rows))):
        found += leaks.check_exact_fit(ensemble, scorecard)
    # A few heavy rows are their own best constant, which no held-out prediction can match.
    if not (uneven := prepared.data.uneven) and _has_no_pattern(scorecard):
        fact = "The model is hardly better than a constant: it has found no pattern."
        advice = "" if is_curved or has_ranks else "The default members may find a curved one."
        found = [each for each in found if each.code != "constant_model"]  # which says less
        found.append(Diagnostic("no_pattern", fact, advice))
    return [*found, *([uneven.diagnostic] if uneven else []), *of_rows]


def _has_no_pattern(scorecard: Mapping[str, Any]) -> bool:
    if scorecard["easy_case"]:  # which the model must predict better
        return False
    if not (metric := "log_loss" if "log_loss" in scorecard["scores"] else scorecard["metric"]):
        return False
    ours, constant = scorecard["scores"][metric], scorecard["baselines"][metric]
    return bool(ours <= constant if metric == "accuracy" else ours >= 0.99 * constant > 0)
