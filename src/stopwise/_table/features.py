"""From a table's encoded columns to the few dense features that the members of a stack read.

Text, and a category with many levels, are replaced by what they predict. Each number appears twice:
as it is, for the linear member, and warped to an even spread, for the others. Each category
also gives the number of its level. A monotone column gives only its number, and flags for gaps.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from stopwise._caching import cached_property
from stopwise._columns.encoders.base import Encoder, Role, gap_feature
from stopwise._features.base import Columns
from stopwise._graph import is_traced
from stopwise._memory import blocks
from stopwise._operators.arrays import as_dense
from stopwise._records import record
from stopwise._table.curves import Curves
from stopwise._table.training import Training
from stopwise._types import Array, Indices, Mask, Matrix

# A category with more levels than MOST_LEVELS keeps indicators only for its _COMMON_LEVELS.
MOST_LEVELS, _COMMON_LEVELS = 32, 12
_MOST_SCORES = 32  # of one column, which has one for each class if they are no more
_SCORE_DECIMALS = 6
_QUANTILES, _ROWS_RANKED = 128, 50_000
_SMALL_MAP = 20_000  # entries
_SOFT_LIMIT = 3.0  # in standard deviations


@record
@dataclass(frozen=True)
class Warp:
    """An increasing, piecewise linear function of one feature. It is constant outside the range."""

    feature: int
    inputs: Array
    outputs: Array

    @classmethod
    def fit(cls, feature: int, values: Array) -> "Warp":
        """Take the mean of a value's rank and its softly clipped z-score, each standardised."""
        ordered = np.sort(values[:: 1 + len(values) // _ROWS_RANKED])
        quantiles = np.quantile(ordered, np.linspace(0, 1, _QUANTILES), method="nearest")
        if len(inputs := np.unique(ordered)) > _QUANTILES:
            inputs = np.union1d(quantiles, inputs[:: 1 + len(inputs) // _QUANTILES])

        def standardised(outputs: Array) -> Array:
            by_row = np.interp(ordered, inputs, outputs)
            return np.asarray((outputs - by_row.mean()) / (by_row.std() or 1))

        ranks = ordered.searchsorted(inputs, "left") + ordered.searchsorted(inputs, "right")
        z = standardised(inputs)
        clipped = z / np.hypot(1, z / _SOFT_LIMIT)
        return cls(feature, inputs, standardised(standardised(1.0 * ranks) + clipped))

    def __call__(self, X: Array) -> Array:
        return np.interp(X[:, self.feature], self.inputs, self.outputs)


@record
@dataclass(frozen=True)
class Features:
    """A linear map of the encoded columns, a warped copy of each number in it, and any codes."""

    projection: sparse.csr_array | None  # (encoded, unwarped) features; None changes nothing
    warps: Sequence[Warp]
    columns: Indices  # for each feature, the position of its column among the encoders
    coding: sparse.csr_array | None = None  # (encoded, categories): numbers the levels from 1
    signs: Array | None = None  # of each feature: 1 if outputs must rise with it, -1 if fall, or 0

    @classmethod
    def unchanged(cls, encoders: Sequence[Encoder]) -> "Features":
        """Return the encoded columns themselves, which may be sparse."""
        widths = [encoder.width for encoder in encoders]
        return cls(None, [], np.repeat(np.arange(len(widths)), widths))

    @classmethod
    def fit(
        cls, encoders: Sequence[Encoder], training: Training, directions: Mapping[str, int]
    ) -> tuple["Features", Array]:
        """Return the map, and the features of the training rows, none of which saw its target."""
        ends = np.cumsum([encoder.width for encoder in encoders])
        spans = list(map(slice, [0, *ends[:-1]], ends))
        special = dict.fromkeys(directions, _rising) | {training.unread: _blank}
        parts = [
            special[own.column](own) if own.column in special else _block(own, training.X, span)
            for own, span in zip(encoders, spans, strict=True)
        ]
        values = [
            as_dense(training.X[:, s] @ b.projection) for b, s in zip(parts, spans, strict=True)
        ]
        read = ((index, own) for index, own in enumerate(encoders) if own.column not in special)
        if wide := [index for index, encoder in read if _is_wide(encoder)]:
            rest = replace(training, folds=training.folds_for_all)
            if (narrow := np.hstack(values)).size:
                fitted = rest.with_features(narrow).solve(Columns())[0].predict(narrow).T
                rest = replace(rest, targets=rest.targets - fitted)
            for index in wide:
                start = spans[index].start + (n_dense := encoders[index].n_dense)
                terms = rest.with_features(training.X[:, start : spans[index].stop])
                coef, scores = _scores(terms, training)
                parts[index] = parts[index].with_numbers(np.pad(coef, ((n_dense, 0), (0, 0))))
                values[index] = np.hstack([values[index], scores])
        X, is_number = np.hstack(values), np.concatenate([block.is_number for block in parts])
        columns = np.repeat(np.arange(len(parts)), [len(block.is_number) for block in parts])
        codes = [_codes(own, training.unread) for own in encoders]
        coded = [index for index, own in enumerate(codes) if own.shape[1]]
        signs = is_number * np.array([directions.get(own.column, 0.0) for own in encoders])[columns]
        features = cls(
            sparse.block_diag([block.projection for block in parts], "csr"),
            [Warp.fit(feature, X[:, feature]) for feature in np.flatnonzero(is_number).tolist()],
            np.concatenate([columns, columns[is_number], coded]).astype(np.intp),
            sparse.block_diag(codes, "csr") if coded else None,
            np.concatenate([signs, signs[is_number], np.zeros(len(coded))])
            if signs.any()
            else None,
        )
        levels = [] if features.coding is None else [as_dense(training.X @ features.coding)]
        return features, features._completed(np.hstack([X, *levels]))

    def __call__(self, encoded: Matrix) -> Matrix:
        if self.are_unchanged:
            return encoded
        if is_traced(encoded):
            X, codes = (
                encoded @ self.projection,
                [] if self.coding is None else [encoded @ self.coding],
            )
            return np.column_stack([X, *(warp(X) for warp in self.warps), *codes])
        return self._completed(_product(encoded, self._linear_map))

    @cached_property
    def _linear_map(self) -> Matrix:
        """The `projection` and the `coding`. SciPy's sparse products are slow to start."""
        both = sparse.hstack(
            [own for own in (self.projection, self.coding) if own is not None], "csr"
        )
        return both.toarray() if math.prod(both.shape) <= _SMALL_MAP else sparse.csr_array(both.T)

    def apply(self, model: Callable[[Matrix], Array], encoded: Matrix) -> Array:
        """Return a model's outputs for the features of some rows, made a block at a time."""
        if self.are_unchanged or encoded.shape[0] == 1:
            return model(self(encoded))
        row_blocks = blocks(encoded.shape[0], len(self.columns), 2**23)
        return np.vstack([model(self(encoded[rows])) for rows in row_blocks])

    @property
    def are_unchanged(self) -> bool:
        """Whether these are the encoded columns, as a stack has if its members are estimators."""
        return self.projection is None

    @property
    def unwarped(self) -> Indices:
        """The features of a linear model."""
        return np.arange(len(self.columns) - len(self.warps) - len(self.codes))

    @cached_property
    def warps_made(self) -> slice:
        """The features that the warps make."""
        return slice(start := len(self.unwarped), start + len(self.warps))

    @property
    def warped(self) -> Indices:
        """The features of the other models: indicators, and warped numbers."""
        return np.delete(np.arange(self.warps_made.stop), [warp.feature for warp in self.warps])

    @property
    def codes(self) -> Indices:
        """The features that number a category's levels. They are 0 for an unknown one."""
        count = 0 if self.coding is None else self.coding.shape[1]
        return np.arange(len(self.columns) - count, len(self.columns))

    @property
    def n_levels(self) -> Indices:
        """How many levels each of the `codes` has."""
        return np.zeros(0, np.intp) if self.coding is None else self.coding.count_nonzero(axis=0)

    def free(self, features: Indices) -> Indices:
        """Return those of some features that a member may read if it cannot be monotone."""
        return features if self.signs is None else features[self.signs[features] == 0]

    def without_warps(self, X: Matrix) -> Matrix:
        """Return the `unwarped` features of some rows."""
        return X if self.are_unchanged else X[:, : len(self.unwarped)]

    def within(self, X: Matrix, seen: Matrix) -> Matrix:
        """Clip the warped features to their range in other rows, as warps of those would."""
        if not self.warps:
            return X
        X, own = X.copy(), self.warps_made
        X[:, own] = X[:, own].clip(seen[:, own].min(axis=0), seen[:, own].max(axis=0))
        return X

    def means(self, shares: sparse.csr_array, X: Matrix) -> Matrix:
        """Return means of rows. A mean has a level only if all of its rows do."""
        means = shares @ X
        if self.coding is not None:
            codes = np.split(X[shares.indices][:, self.codes], shares.indptr[1:-1])
            means[:, self.codes] = [own[0] * (own == own[0]).all(axis=0) for own in codes]
        return means

    def names(self, encoders: Sequence[Encoder]) -> list[str]:
        """Return a name for each of the `unwarped` features."""
        encoded = [name for encoder in encoders for name in encoder.names]
        if self.projection is None:
            return encoded
        sources = np.split((own := self.projection.tocsc()).indices, own.indptr[1:-1])
        # A category of two levels is one feature, which is positive for the second.
        return [
            encoded[rows.max()] if 0 < len(rows) <= 2 else f"{encoders[column].column}: score {j}"
            for j, (rows, column) in enumerate(zip(sources, self.columns, strict=False))
        ]

    def _completed(self, linear: Array) -> Array:
        """Put the warped features between the `unwarped` ones and the `codes`."""
        X, made = np.empty((len(linear), len(self.columns))), self.warps_made
        X[:, : made.start], X[:, made.stop :] = linear[:, : made.start], linear[:, made.start :]
        X[:, made] = self._curves(linear)
        return X

    @cached_property
    def _curves(self) -> Curves:
        features = np.array([warp.feature for warp in self.warps], np.intp)
        knots, values = [own.inputs for own in self.warps], [own.outputs for own in self.warps]
        return Curves(features, knots, values)


def _product(encoded: Matrix, linear_map: Matrix) -> Array:
    """Multiply by a dense map, or by the transpose of a sparse one."""
    if sparse.issparse(linear_map):
        return np.asarray(as_dense(linear_map @ encoded.T).T)
    return np.asarray(encoded @ linear_map)


def mixed(X: Matrix, others: Matrix, is_changed: Mask) -> Matrix:
    """Return the rows of X, with some features taken from as many other rows."""
    if sparse.issparse(X):
        return sparse.csr_array(X * ~is_changed + others * is_changed)
    return np.where(is_changed, others, X)


class _Block(NamedTuple):
    """The part of the linear map for one column."""

    projection: sparse.csr_array
    is_number: Mask

    def with_numbers(self, coef: Array) -> "_Block":
        projection = sparse.hstack([self.projection, sparse.csr_array(coef)], "csr")
        return _Block(projection, np.append(self.is_number, np.ones(coef.shape[1], dtype=bool)))


def _is_wide(encoder: Encoder) -> bool:
    return encoder.roles[-1] == Role.TERM or encoder.width - encoder.n_dense > MOST_LEVELS


def _codes(encoder: Encoder, unread: str | None) -> sparse.csr_array:
    """Return a category's column of the `coding`. For other kinds it has no column."""
    is_level = np.isin(encoder.roles, (Role.LEVEL, Role.POOL))
    is_coded = encoder.kind == "category" and is_level.any() and encoder.column != unread
    return sparse.csr_array(
        (np.cumsum(is_level, dtype=float) * is_level)[:, None][:, : int(is_coded)]
    )


def _blank(encoder: Encoder) -> _Block:
    """Give a column one feature, which is always 0."""
    return _Block(sparse.csr_array((encoder.width, 1)), np.zeros(1, dtype=bool))


def _rising(encoder: Encoder) -> _Block:
    """Keep a column's first number, and any flag for gaps. Its other features have no order."""
    kept = np.arange(1 + (encoder.features()[1:2] == gap_feature(encoder.column, True)))
    entries = 2.0 - (kept == 0), (kept, np.arange(len(kept)))
    return _Block(sparse.csr_array(entries, (encoder.width, len(kept))), kept == 0)


def _block(encoder: Encoder, X: Matrix, span: slice) -> _Block:
    """Scale indicators so that two levels are 2 apart, like the values -1 and +1 of a number."""
    if encoder.roles[-1] not in (Role.LEVEL, Role.POOL):
        is_number, shape = (
            encoder.roles[: encoder.n_dense] == Role.NUMBER,
            (encoder.width, encoder.n_dense),
        )
        places = np.arange(encoder.n_dense)
        return _Block(sparse.csr_array((2.0 - is_number, (places, places)), shape), is_number)
    width = encoder.width
    if width == 2:
        return _Block(sparse.csr_array([[-1.0], [1.0]]), np.zeros(1, dtype=bool))
    indicators = np.sqrt(2) * sparse.eye_array(width, format="csr")
    if not _is_wide(encoder):
        return _Block(indicators, np.zeros(width, dtype=bool))
    counts = np.asarray(X[:, span].sum(axis=0))
    common = np.argsort(-counts, kind="stable")[:_COMMON_LEVELS]
    block = _Block(indicators[:, common], np.zeros(len(common), dtype=bool))
    # How common a level is may matter too. The rare levels have many rows only together.
    frequency = np.log(np.maximum(counts, 1))
    frequency[encoder.roles == Role.POOL] = 0
    return block.with_numbers(frequency[:, None] / (frequency.max() or 1))


def _scores(residuals: Training, training: Training) -> tuple[Array, Array]:
    """Return the coefficients of a column's linear fit, and its held-out predictions, scaled.

    This is target encoding, shrunk by early stopping. It holds out folds, because leaving out one
    row at a time would rank the rows of a level by their own targets.
    """
    n_targets, mix = training.targets.shape[1], np.eye(min(training.targets.shape[1], _MOST_SCORES))
    if n_targets > _MOST_SCORES:  # Random mixtures of the classes still tell them all apart.
        mix = np.random.default_rng(training.seed).choice([-1.0, 1.0], (n_targets, _MOST_SCORES))
    model, held_out = replace(residuals, targets=residuals.targets @ mix).solve(Columns())
    # A constant model's held-out predictions differ only by fold, and new rows all score 0.
    scores = np.nan_to_num(held_out - model.intercept) * model.coef.any()
    units = np.maximum(scores.std(axis=0), 0.1 * (training.targets @ mix).std(axis=0)) + 1e-12
    # Scores that are equal but for rounding must be equal, or a warp's ranks would part them.
    return model.coef.T / units, np.round(scores / units, _SCORE_DECIMALS)
