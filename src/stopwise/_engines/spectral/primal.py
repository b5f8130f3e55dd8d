"""Spectra from the column side, X'X, with one pass over the rows shared by all folds."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from stopwise._engines.problem import Problem
from stopwise._engines.spectral.factor import thin_svd, triangularise
from stopwise._engines.spectral.spectrum import GRAM_RESOLUTION, Spectrum
from stopwise._memory import blocks
from stopwise._operators.linear import LinearOperator, as_dense
from stopwise._threads import shares, thread_map
from stopwise._types import Array, Indices


@dataclass(frozen=True)
class _Part:
    """Rows that enter the same fits, summarised once for all of them."""

    problem: Problem
    operator: LinearOperator
    rows: Indices
    weights: Array  # of all rows
    residuals: Array  # of all rows

    @cached_property
    def total_weight(self) -> float:
        """The sum of the rows' weights."""
        return float(self.weights[self.rows].sum())

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The weighted sums of x x' and of [1, residuals] x'."""
        return self.operator.moments(self.rows, self.weights, self.residuals)

    @cached_property
    def triangle(self) -> tuple[Array, Array]:
        """R and Q' residuals, where the weighted rows of [1, X] are QR."""

        def factorise(share: slice) -> tuple[Array, Array]:
            own = self.rows[share]
            triangles: list[tuple[Array, Array]] = []
            for block in blocks(len(own), 1, max(8 * width, 4096)):
                triangles = [_merged([*triangles, self._weighted_rows(own[block])])]
            return triangles[0]

        width = self.operator.n_coefs
        parts = shares(len(self.rows)) if len(self.rows) > 4 * width else [slice(None)]
        return _merged(thread_map(factorise, parts, len(self.rows) * width))

    def _weighted_rows(self, rows: Indices) -> tuple[Array, Array]:
        roots = np.sqrt(self.weights[rows])[:, None]
        columns = [roots] if self.problem.fit_intercept else []
        columns.append(roots * as_dense(self.operator.take(rows)))
        return np.hstack(columns), roots * self.residuals[:, rows].T


def _merged(pairs: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    matrices, right_sides = zip(*pairs, strict=True)
    return triangularise(np.vstack(matrices), np.vstack(right_sides))


class PrimalSide:
    """Decomposes the fits with the given weights, each a reweighting of the same rows."""

    def __init__(self, problem: Problem, operator: LinearOperator, fits: list[Array]) -> None:
        self._problem, self._operator = problem, operator
        self._residuals = problem.residuals(problem.weights)
        self._parts = [self._part(rows, problem.weights) for rows in _atoms(problem.weights, fits)]

    def decompose(self, weights: Array) -> Spectrum:
        """Return one fit's spectrum, from its Gram matrix where that is accurate enough."""
        parts = self._parts_of(weights)
        is_tall = self._operator.n_coefs <= self._operator.n_rows
        spectrum = self._from_gram(weights, parts) if is_tall else None
        return spectrum or self._from_data(weights, parts)

    def _part(self, rows: Indices, weights: Array) -> _Part:
        return _Part(self._problem, self._operator, rows, weights, self._residuals)

    def _parts_of(self, weights: Array) -> list[_Part]:
        """Return the shared parts that make up this fit, or else a part of its own."""
        parts = [part for part in self._parts if weights[part.rows[0]] > 0]
        shared = np.zeros_like(weights)
        for part in parts:
            shared[part.rows] = part.weights[part.rows]
        if parts and np.allclose(shared / shared.sum(), weights, rtol=1e-13, atol=0):
            return parts
        return [self._part(np.flatnonzero(weights), weights)]

    def _from_gram(self, weights: Array, parts: list[_Part]) -> Spectrum | None:
        total = sum(part.total_weight for part in parts)
        gram = reduce(np.add, (part.moments[0] for part in parts)) / total
        cross = reduce(np.add, (part.moments[1] for part in parts)) / total
        mean_row = cross[0] * self._problem.fit_intercept
        gradient = cross[1:] - np.outer(self._residuals @ weights, mean_row)
        lengths = np.sqrt(gram.diagonal())
        used = np.flatnonzero(lengths)
        values, vectors = np.linalg.eigh((gram - np.outer(mean_row, mean_row))[np.ix_(used, used)])
        values, directions = values[::-1], np.zeros((len(used), len(gram)))
        directions[:, used] = vectors.T[::-1]

        noise = directions**2 @ self._operator.noise(lengths) ** 2
        is_faint = values <= GRAM_RESOLUTION * (values.max(initial=0) + mean_row @ mean_row)
        if not self._are_null(directions[is_faint], noise[is_faint], weights, mean_row):
            return None
        keep = ~is_faint & (values > noise)
        values, directions = values[keep], directions[keep]
        amplitudes = gradient @ directions.T
        return Spectrum(self._operator, weights, values, directions, amplitudes, mean_row)

    def _are_null(self, directions: Array, noise: Array, weights: Array, mean_row: Array) -> bool:
        """Ask the data whether directions too faint for the Gram matrix are exact dependences."""
        for block in blocks(len(directions), len(weights), 2**23):
            suspects = directions[block]
            predictions = self._operator.forward(suspects) - (suspects @ mean_row)[:, None]
            if np.any(predictions**2 @ weights > noise[block]):
                return False
        return True

    def _from_data(self, weights: Array, parts: list[_Part]) -> Spectrum:
        n_rows, n_coefs = self._operator.n_rows, self._operator.n_coefs
        self._problem.budget.require(
            6 * min(n_rows, n_coefs) * n_coefs,
            "Factorising this ill-conditioned X",
            "Standardise its columns, or use engine='krylov'.",
        )
        root = np.sqrt(sum(part.total_weight for part in parts))
        triangle, rotated = (array / root for array in _merged([part.triangle for part in parts]))
        # Eliminating a leading column of ones is what centres the others.
        skip = int(self._problem.fit_intercept)
        mean_row = triangle[0, skip:] * triangle[0, 0] * skip
        lengths = np.linalg.norm(triangle[:, skip:], axis=0)
        used = np.flatnonzero(lengths)
        left, singular_values, right = thin_svd(triangle[skip:, used + skip])
        values, amplitudes = singular_values**2, rotated[skip:].T @ left * singular_values

        keep = values > right**2 @ self._operator.noise(lengths)[used] ** 2
        directions = np.zeros((np.count_nonzero(keep), n_coefs))
        directions[:, used] = right[keep]
        values, amplitudes = values[keep], amplitudes[:, keep]
        return Spectrum(self._operator, weights, values, directions, amplitudes, mean_row)


def _atoms(weights: Array, fits: list[Array]) -> list[Indices]:
    """Group the rows by the fits that they enter, unless that makes more groups than fits."""
    rows = np.flatnonzero(weights)
    labels = np.zeros(len(rows), dtype=np.intp)
    for fit in fits:
        refined = 2 * labels + (fit[rows] > 0)
        labels = (np.cumsum(np.bincount(refined) > 0) - 1)[refined]
        if labels.max() > len(fits):
            return []
    return [rows[labels == label] for label in range(labels.max() + 1)]
