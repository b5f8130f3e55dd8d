"""Detecting duplicate and near-duplicate rows, which make the noise look far smaller than it is."""

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._engines.problem import Problem
from stopwise._memory import blocks
from stopwise._operators.base import StoredOperator
from stopwise._random import spread_sample
from stopwise._types import Array, Indices

# How many rows are sampled, and the most near-duplicates that are looked for around each.
_SAMPLE_SIZE, _MOST_REPLICATES = 48, 16
# Rows are replicates, or copies, if they are this many times closer than the next nearest.
REPLICATE_GAP, COPY_GAP = 5.0, 30.0
#: A model with more rows than this for each coefficient cannot learn one by heart.
ROWS_PER_COEF = 5
#: Warn above this share of near-duplicate rows. Random data stays below it, even in one dimension.
DUPLICATE_SHARE = 0.6
NEAR_DUPLICATES = Diagnostic(
    "near_duplicates",
    "Most rows have a near-duplicate. That can hide the noise, and make the stop come too late.",
    "If they are replicates of the same samples, average them, or pass groups= to fit with "
    "stop='auto', so that they are held out together.",
)


def replicate_diagnostics(problem: Problem, n_classes: int = 0) -> list[Diagnostic]:
    """Return a diagnostic if most rows have a near-duplicate with nearly the same target."""
    is_found = _twins_matter(problem) and _duplicate_share(problem, n_classes) > DUPLICATE_SHARE
    return [NEAR_DUPLICATES] if is_found else []


def _duplicate_share(problem: Problem, n_classes: int) -> float:
    """Estimate the share of rows with a twin: a far closer row than others, of a like target."""
    rows, targets = np.flatnonzero(problem.weights), problem.targets
    # With few rows, close pairs arise by chance.
    if len(rows) < 24:
        return 0.0
    sample = spread_sample(rows, _SAMPLE_SIZE)
    twins = _first_twins(problem, sample, REPLICATE_GAP)
    if np.array_equal(twins, sample):
        return 0.0
    differences = np.mean((targets[:, sample] - targets[:, twins]) ** 2, axis=0)
    variance = np.mean(targets[:, rows].var(axis=1))
    agrees = (twins != sample) & (differences < variance / REPLICATE_GAP**2)
    # A small, isolated class looks like replicates too, so require over two clusters per class.
    n_clusters = len(np.unique(np.minimum(twins, sample)[agrees]))
    return float(np.mean(agrees)) if n_clusters > 2 * n_classes else 0.0


def weight_of_copies(problem: Problem) -> Array:
    """Return, for each target, the weight of the rows that merely repeat an earlier one.

    A copy has its original's target, which would look like evidence that there is no noise. Equal
    rows count as real observations if their targets often differ, or if most rows are repeats.
    """
    rows, targets = np.flatnonzero(problem.weights), problem.targets
    if len(rows) < 3 or not _twins_matter(problem):
        return np.zeros(len(targets))
    parts = blocks(len(rows), len(problem.weights), size=2**22)
    twins = np.concatenate([_first_twins(problem, rows[part], COPY_GAP) for part in parts])
    repeats, originals = rows[twins < rows], twins[twins < rows]
    spread = targets[:, rows].std(axis=1, keepdims=True)
    agrees = np.abs(targets[:, repeats] - targets[:, originals]) <= spread / COPY_GAP
    are_copies = (agrees.sum(axis=1) >= 0.8 * len(repeats)) & (2 * len(repeats) <= len(rows))
    return np.asarray(agrees @ problem.weights[repeats] * are_copies)


def _twins_matter(problem: Problem) -> bool:
    """Say whether rows can be read, and are few enough to be memorised."""
    operator = problem.operator
    has_rows = isinstance(operator, StoredOperator) and not problem.n_summarised
    return has_rows and bool(np.count_nonzero(problem.weights) <= ROWS_PER_COEF * operator.n_coefs)


def _first_twins(problem: Problem, rows: Indices, gap: float) -> Indices:
    """Return the first other row in each row's tight cluster, or itself if it is in none."""
    assert isinstance(problem.operator, StoredOperator)
    distances = problem.operator.squared_distances(rows)
    distances[:, problem.weights == 0] = distances[np.arange(len(rows)), rows] = np.inf
    count = min(_MOST_REPLICATES + 1, int(np.count_nonzero(problem.weights)) - 1)
    nearest = np.sort(np.partition(distances, count - 1)[:, :count])
    # Rounding leaves exact duplicates at tiny, uneven distances, which are no gap.
    nearest = np.maximum(nearest, 1e-9 * nearest[:, -1:])
    is_gap = nearest[:, 1:] > gap**2 * nearest[:, :-1]
    radii = np.max(nearest[:, :-1] * is_gap, axis=1, keepdims=True)
    return np.where(is_gap.any(axis=1), np.argmax(distances <= radii, axis=1), rows)
