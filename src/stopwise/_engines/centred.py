"""Detecting rows that were centred beforehand, so that holding one out does not hide it.

Centred rows sum to zero, so each is minus the sum of the others, and so is its target. A refit
that interpolates the others then predicts it exactly, even if the targets are noise.
"""

import numpy as np

from stopwise._diagnostics import Diagnostic
from stopwise._engines.filter_path import FilterPath
from stopwise._engines.problem import Problem
from stopwise._types import Array

#: By chance, a squared mean is about variance / n. Below this share of that, assume that the user
#: centred the data. The share is not zero, because the data may have been rounded afterwards.
CENTRED = 1e-3
# With more rows than this for each coefficient, centring moves the held-out error by under 4 / n.
_ROWS_PER_COEF = 2
# How many means with random signs estimate the size that a mean has by chance.
_PROBES = 3
# A held-out error is too good if it is below this share of what wide data's spectrum allows.
_TOO_GOOD = 1e-3
# On fewer rows, that can happen by chance.
_FEWEST_ROWS = 10
CENTRED_ROWS = Diagnostic(
    "centred_rows",
    "Each row and its target are a linear combination of the other rows, as after centring within "
    "groups. So holding a row out hides nothing, and the held-out error is far too low.",
    "Fit the data as it was before centring, or pass groups= to fit, so that the rows that were "
    "centred together are held out together.",
)


def needs_recentring(problem: Problem) -> bool:
    """Say whether X is centred and wide enough to be interpolated, with no intercept to fit.

    Centring such an X again leaves the full fit as it is, and hides the held-out rows from refits.
    If X was rounded after centring, the exact engines remove the remaining mean from that fit too.
    """
    operator, weights = problem.operator, problem.weights
    if problem.fit_intercept or problem.n_summarised:
        return False
    if problem.n_used > _ROWS_PER_COEF * operator.n_coefs:
        return False
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, len(weights)))
    mean, *by_chance = operator.squared_mean_lengths(np.vstack([weights, signs * weights]))
    return bool(mean < CENTRED * np.mean(by_chance))


def centring_diagnostics(problem: Problem, path: FilterPath, stop: Array) -> list[Diagnostic]:
    """Return a diagnostic if the held-out error is lower than independent wide rows could give.

    That finds the centring that refits cannot repeat: within groups, or with other weights.
    """
    n_rows, n_columns, values = problem.n_used, problem.operator.n_dimensions or 0, path.eigenvalues
    if values is None or not _FEWEST_ROWS <= n_rows <= n_columns or len(values) <= n_rows // 2:
        return []
    # A new row varies in directions that the others do not span. Relative to the signal, the error
    # that this causes is about the variance of a typical direction over that of the largest.
    floor = values[n_rows // 2] / values[0] * n_rows / n_columns
    first, least = path.losses(np.column_stack([np.zeros_like(stop), stop])).T
    return [CENTRED_ROWS] if np.any(least < _TOO_GOOD * floor * first) else []
