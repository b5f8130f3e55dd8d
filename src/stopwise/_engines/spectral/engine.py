"""Assembling the spectra of a fit and its refits into a path."""

from dataclasses import replace

import numpy as np

from stopwise._caching import cached_property
from stopwise._engines.eigenbasis import Decomposition
from stopwise._engines.engine import Need, Plan
from stopwise._engines.filter_path import FilterEngine, FilterPath, HeldOut, SequenceModel
from stopwise._engines.model import CoefPath
from stopwise._engines.path import Limit
from stopwise._engines.problem import Fold, Problem
from stopwise._engines.spectral.dual import KernelDecomposer, WideDecomposer
from stopwise._engines.spectral.leave_one_out import LeaveOneOut
from stopwise._engines.spectral.primal import PrimalDecomposer
from stopwise._engines.spectral.spectrum import (
    Decomposer,
    Spectrum,
    quick_remainder,
    sequence_model,
)
from stopwise._operators.feature_matrix import FeatureMatrix
from stopwise._operators.gram import Gram, require_room_to_decompose
from stopwise._types import Indices


class SpectralEngine(FilterEngine):
    """Decomposes X'X or XX', whichever is smaller, for the full fit and for each fold."""

    provides = Need.FOLDS | Need.VALIDATION | Need.TRAINING_ERROR | Need.SUMMARY
    provides |= Need.LEAVE_ONE_OUT | Need.SEQUENCE_MODEL

    def __init__(self, problem: Problem, plan: Plan) -> None:
        super().__init__(problem, plan)
        _require_memory(problem, plan.needs)
        operator, fits = problem.operator, [fold.weights for fold in problem.folds]
        if isinstance(operator, Gram):
            decomposer: Decomposer = KernelDecomposer(problem, operator)
        else:
            assert isinstance(operator, FeatureMatrix)
            kind = WideDecomposer if operator.is_wide else PrimalDecomposer
            decomposer = kind(problem, operator, fits)
        folds, self._loo = problem.folds, None
        self._full, *spectra = decomposer.decompose_each([problem.weights, *fits])
        self.top = self._full.top
        #: The full fit's positive eigenvalues, descending.
        self.eigenvalues = self._full.eigenvalues[self._full.eigenvalues > 0]

        self._refits: list[tuple[Spectrum, Indices]] = []
        if Need.LEAVE_ONE_OUT in plan.needs:
            self._loo = LeaveOneOut(problem, self._full)
            folds = [_fold_without(problem, row) for row in self._loo.refitted]
            spectra = decomposer.decompose_each([fold.weights for fold in folds])
            if self._loo.negligible.size:
                self._refits.append((self._full, self._loo.negligible))
        self._refits += zip(spectra, (fold.test for fold in folds), strict=True)
        # Let any other decomposer go, as its moments are as large as all the amplitudes.
        self._wide = decomposer if isinstance(decomposer, WideDecomposer) else None

    def exact_top(self) -> float:
        tops = [self.top, *(spectrum.top for spectrum, _ in self._refits)]
        return max(*tops, self._loo.exact_top() if self._loo else 0)

    def path(self) -> FilterPath:
        problem, needs, dynamics = self._problem, self._plan.needs, self._dynamics
        spectra = [self._full, *(spectrum for spectrum, _ in self._refits)]
        slowest = min(spectrum.slowest(problem) for spectrum in spectra)
        time_limit = min(spectrum.time_limit for spectrum in spectra)
        if self._loo:
            slowest = min(slowest, self._loo.slowest)
            time_limit = min(time_limit, self._loo.time_limit)
        settled, resolved = dynamics.settling_step(slowest), dynamics.last_accurate_step(time_limit)
        last = min(settled, resolved)

        held_out = []
        for fit, rows in self._refits:
            change = fit.prediction_change(problem, rows, dynamics, last)
            held_out.append(HeldOut.of_rows(problem, fit.weights, rows, change))
        if self._loo:
            held_out.append(self._loo.held_out(dynamics, last))
        if problem.validation:
            held_out.append(HeldOut.of_validation(problem.validation, self.coef_path))
        if Need.TRAINING_ERROR in needs:
            every_row = np.arange(problem.operator.n_rows)
            change = self._full.prediction_change(problem, every_row, dynamics, last)
            held_out.append(HeldOut.of_training(problem, change))
        return FilterPath.of(
            dynamics,
            resolved,
            Limit.rounding(problem),
            targets=problem.targets,
            settled=settled,
            coef_path=self.coef_path,
            held_out=held_out,
            eigenvalues=self.eigenvalues,
            decomposition=None if self._plan.is_rough else self.decomposition,
            sequence_model=self.sequence_model() if Need.SEQUENCE_MODEL in needs else None,
        )

    def sequence_model(self) -> SequenceModel:
        """Return the full fit's sequence model."""
        rows = self._problem.target_rows
        squares = None if rows is None else self.coef_path.prediction_squares(rows)
        return sequence_model(self._problem, self._full, squares)

    @cached_property
    def decomposition(self) -> Decomposition:
        """What the statistics of the full fit need."""
        full, remainder = self._full, quick_remainder(self._problem, self._full)
        parts = full.operator.is_dual, full.weights, full.mean_row, full.amplitudes
        return Decomposition(self.coef_path, *parts, remainder)

    @cached_property
    def coef_path(self) -> CoefPath:
        """The full fit's coefficients. The first nodes of their expansion are its eigenvalues."""
        problem, full = self._problem, self._full
        change = full.change(problem)
        basis_means = change.basis @ full.mean_row
        if self._wide and full.operator.is_dual:
            # Use the rows of X as the basis, to avoid forming eigenvectors with p entries each.
            change = replace(change, mixing=change.basis, basis=self._wide.rows)
            basis_means = full.mean_row
        return CoefPath.of(problem, change, basis_means[:, None])


def _fold_without(problem: Problem, row: int) -> Fold:
    weights = problem.weights.copy()
    weights[row] = 0
    return Fold(weights / weights.sum(), np.array([row]))


def _require_memory(problem: Problem, needs: Need) -> None:
    n_rows, n_coefs = problem.operator.n_rows, problem.operator.n_coefs
    size = min(n_rows, n_coefs)
    n_more = 2 * len(problem.folds) * size**2 + 4 * problem.targets.size
    require_room_to_decompose(size, problem.operator.device, problem.budget, n_more)
    if Need.LEAVE_ONE_OUT in needs:
        purpose = f"Leave-one-out on {n_rows:,} rows"
        problem.budget.require(6 * size**2 + 4 * n_rows * size, purpose, "Use stop='cv'.")
