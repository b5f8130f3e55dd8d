"""Assembling the spectra of a fit and its refits into a path."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from stopwise._engines.engine import Need, Plan
from stopwise._engines.filter_path import FilterEngine, FilterPath, HeldOut, SequenceModel
from stopwise._engines.model import CoefPath
from stopwise._engines.path import Limit
from stopwise._engines.problem import Fold, Problem
from stopwise._engines.spectral.dual import KernelDecomposer, WideDecomposer
from stopwise._engines.spectral.leave_one_out import LeaveOneOut
from stopwise._engines.spectral.primal import PrimalDecomposer
from stopwise._engines.spectral.spectrum import Decomposer, Spectrum, sequence_model
from stopwise._operators.feature_matrix import FeatureMatrix
from stopwise._operators.gram import Gram
from stopwise._types import Array, Indices


class SpectralEngine(FilterEngine):
    """Decomposes the smaller side of the data, for the full fit and for each fold."""

    provides = Need.TRAINING_ERROR | Need.LEAVE_ONE_OUT | Need.SEQUENCE_MODEL | Need.SUMMARY

    def __init__(self, problem: Problem, plan: Plan) -> None:
        super().__init__(problem, plan)
        _require_memory(problem, plan.needs)
        self._decomposer = _decomposer_for(problem)
        folds, self._shortcut = problem.folds, None
        self._full, *spectra = self._decomposer.decompose_each(
            [problem.weights, *(f.weights for f in folds)]
        )
        self.top = self._full.top

        self._refits: list[tuple[Spectrum, Indices]] = []
        if Need.LEAVE_ONE_OUT in plan.needs:
            self._shortcut = LeaveOneOut(problem, self._full)
            folds = [_without(problem, row) for row in self._shortcut.refitted]
            spectra = self._decomposer.decompose_each([fold.weights for fold in folds])
            if self._shortcut.weightless.size:
                self._refits.append((self._full, self._shortcut.weightless))
        self._refits += zip(spectra, (fold.test for fold in folds), strict=True)

    def exact_top(self) -> float:
        tops = [self.top, *(spectrum.top for spectrum, _ in self._refits)]
        return max(*tops, self._shortcut.exact_top() if self._shortcut else 0)

    def path(self) -> FilterPath:
        """Return the whole path."""
        problem, needs, dynamics = self._problem, self._plan.needs, self._dynamics
        spectra = [self._full, *(spectrum for spectrum, _ in self._refits)]
        slowest = min(spectrum.slowest(problem) for spectrum in spectra)
        time_limit = min(spectrum.time_limit for spectrum in spectra)
        if self._shortcut:
            slowest = min(slowest, self._shortcut.slowest)
            time_limit = min(time_limit, self._shortcut.time_limit)
        settled, resolved = dynamics.settling_step(slowest), dynamics.last_accurate_step(time_limit)
        last = min(settled, resolved)

        held_out = [
            HeldOut.of_rows(
                problem, fit.weights, rows, fit.prediction_change(problem, rows, dynamics, last)
            )
            for fit, rows in self._refits
        ]
        if self._shortcut:
            held_out.append(self._shortcut.held_out(dynamics, last))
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
            sequence_model=self.sequence_model() if Need.SEQUENCE_MODEL in needs else None,
        )

    def sequence_model(self) -> SequenceModel:
        """Return the full fit's sequence model."""
        rows = self._problem.target_rows
        squares = None if rows is None else self.coef_path.prediction_squares(rows)
        return sequence_model(self._problem, self._full, squares)

    @property
    def eigenvalues(self) -> Array:
        """The full fit's positive eigenvalues, descending."""
        return self._full.eigenvalues[self._full.eigenvalues > 0]

    @cached_property
    def coef_path(self) -> CoefPath:
        """The full fit, whose first nodes are its eigenvalues."""
        problem, full = self._problem, self._full
        change = full.change(problem)
        basis_means = change.basis @ full.mean_row
        if isinstance(self._decomposer, WideDecomposer) and full.operator.is_dual:
            # Expanding over the rows themselves spares forming the p-dimensional eigenvectors.
            change = replace(change, mixing=change.basis, basis=self._decomposer.rows)
            basis_means = full.mean_row
        features = problem.operator.features
        return CoefPath(
            features, problem.start, problem.start_intercept, change, basis_means[:, None]
        )


def _decomposer_for(problem: Problem) -> Decomposer:
    operator, fits = problem.operator, [fold.weights for fold in problem.folds]
    if isinstance(operator, Gram):
        return KernelDecomposer(problem, operator)
    assert isinstance(operator, FeatureMatrix)
    return (WideDecomposer if operator.is_wide else PrimalDecomposer)(problem, operator, fits)


def _without(problem: Problem, row: int) -> Fold:
    weights = problem.weights.copy()
    weights[row] = 0
    return Fold(weights / weights.sum(), np.array([row]))


def _require_memory(problem: Problem, needs: Need) -> None:
    n_rows, n_coefs = problem.operator.n_rows, problem.operator.n_coefs
    size = min(n_rows, n_coefs)
    purpose = f"Decomposing a {size:,} by {size:,} matrix"
    advice = "Use engine='krylov' with stop='cv', which only multiplies by the data."
    n_values = (6 + 2 * len(problem.folds)) * size**2 + 4 * problem.targets.size
    problem.budget.require(n_values, purpose, advice)
    problem.operator.device.budget(problem.budget).require(6 * size**2, purpose, advice)
    if Need.LEAVE_ONE_OUT in needs:
        purpose = f"Leave-one-out on {n_rows:,} rows"
        problem.budget.require(6 * size**2 + 4 * n_rows * size, purpose, "Use stop='cv'.")
