"""Finding a column that says whom each row is about, such as a patient. Its name is no evidence."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from stopwise._columns.column import LABELS_TRIED, Column
from stopwise._columns.encoders.base import Encoder
from stopwise._columns.encoding import TOO_RARE, Encoding
from stopwise._columns.table import Table
from stopwise._data.groups import firsts_of, sums_by
from stopwise._engines.problem import Fold
from stopwise._features.base import Columns
from stopwise._operators.arrays import as_dense
from stopwise._table.members.ramps import Ramps
from stopwise._table.relations.agreement import MOST_TARGETS, SIGNIFICANT, WORTH_A_TRIAL, Agreement
from stopwise._table.training import Training
from stopwise._types import Array, Indices

# An entity has many values, each with few rows. Other categories have no new values to speak of.
_FEWEST_ENTITIES, _MOST_ROWS_EACH = 20, 25
_LARGEST_SHARE, _REPEATING = 0.2, 0.2  # of the rows: in one entity, and in any with several
_CLEAR = 0.13  # the share of the errors' variance that an entity's rows have in common
# A patient's own label is a better key than a weight that happens to tell patients apart.
_MERIT_OF_MEASURES = 0.6
_LONGEST_NAME = 3  # words
_MOST_TRIALS, _FOLDS, _ROWS_GLANCED = 3, 5, 50_000
_PILOT_ROWS, _PILOT_FEATURES, _MOST_LEVELS = 6_000, 200, 32


class Entity(NamedTuple):
    """A column that says whom each row is about."""

    name: str
    codes: Indices  # of each row; one with no value is an entity by itself
    is_measure: bool  # whether its values may say something of a new entity too


def find_entity(
    table: Table, role_of: Mapping[str, str], encoding: Encoding, training: Training
) -> Entity | None:
    """Return the column whose rows share the most of what the other columns miss, if any does."""
    rows = firsts_of(training.copy_codes)  # copies agree in everything, so they are no evidence
    encoders = [own for own in encoding.encoders if own.kind == "number"]
    pairs = zip(encoders, table.select([own.column for own in encoders]), strict=True)
    numbers = {own.column: own.values(column) for own, column in pairs}
    if not (
        candidates := list(_candidates(table, role_of, encoding, numbers, rows, training.targets))
    ):
        return None
    pilot = _Pilot.of(encoding.encoders, training.take(rows))

    def evidence(errors: Array, name: str, codes: Indices) -> Agreement:
        own = Agreement.of(errors, codes)
        return _beyond_a_curve(own, errors, codes) if name in numbers else own

    hints = pilot.rows.targets, pilot.errors()
    scores = [
        max(evidence(hint, own.name, own.codes[rows]).z for hint in hints) for own in candidates
    ]
    merits = np.where([own.is_measure for own in candidates], _MERIT_OF_MEASURES, 1)
    best, found = _CLEAR, None
    for index in np.argsort(-merits * scores, kind="stable")[:_MOST_TRIALS]:
        if scores[index] >= WORTH_A_TRIAL:
            name, codes, _ = candidates[index]
            tried, errors = pilot.errors_of_new(codes[rows])
            share, z = evidence(errors, name, np.unique(codes[rows][tried], return_inverse=True)[1])
            if z >= SIGNIFICANT and merits[index] * share > best:
                best, found = merits[index] * share, candidates[index]
    return found


def _candidates(
    table: Table,
    role_of: Mapping[str, str],
    encoding: Encoding,
    numbers: Mapping[str, Array],
    rows: Indices,
    targets: Array,
) -> Iterator[Entity]:
    """Yield the columns of numbers, labels or names whose values repeat as those of entities do."""
    kinds = {own.column: own.kind for own in encoding.encoders}
    for column in table.columns:
        name, kind = column.name, kinds.get(column.name)
        if role_of.get(name) not in (None, "categorical") or column.order:
            continue
        if kind == "number":
            # A float cannot hold all the digits of a long key.
            values = column.cells.to_numpy() if column.cells.dtype == np.int64 else numbers[name]
            others = (own for key, own in numbers.items() if key != name)
            if (codes := _entity_codes(values, rows, others)) is not None:
                yield Entity(name, codes, _is_measure(numbers[name], codes, targets))
        elif (
            kind == "category"
            or encoding.set_aside.get(name) in TOO_RARE
            or (kind == "text" and _are_names(column))
        ):
            values = column.labels.by_row(np.arange(len(column.labels.distinct), dtype=float))
            if (codes := _entity_codes(values, rows, numbers.values())) is not None:
                yield Entity(name, codes, is_measure=kind == "text")


def _are_names(column: Column) -> bool:
    return bool(column.labels.distinct.iloc[:LABELS_TRIED].str.count(" ").median() < _LONGEST_NAME)


def _entity_codes(values: Array, rows: Indices, numbers: Iterable[Array]) -> Indices | None:
    """Label the values in their order, if they could be those of entities."""
    glanced = values[rows[:_ROWS_GLANCED]]
    if not 2 < len(pd.unique(glanced)) < 0.99 * len(glanced):
        return None
    codes, distinct = pd.factorize(values, sort=True)
    counts, n_rows = np.bincount(codes[rows] + 1)[1:], len(rows)
    if len(distinct) < _FEWEST_ENTITIES or counts.max() > _LARGEST_SHARE * n_rows:
        return None
    if counts[counts > 1].sum() < _REPEATING * n_rows:
        return None
    is_known = codes >= 0
    codes[~is_known] = len(distinct) + np.arange(np.count_nonzero(~is_known))
    are_small = n_rows <= len(distinct) * min(_MOST_ROWS_EACH, len(distinct) / 2)
    if are_small and not np.any(distinct % 1):
        return np.asarray(codes)
    # Large entities, and those with no label, show themselves by traits that each keeps throughout.
    firsts, some = firsts_of(codes), np.flatnonzero(is_known)[:: 1 + n_rows // 1_000]
    traits = (own for own in numbers if np.array_equal(own[some], own[firsts[codes[some]]], True))
    count = len(np.unique(codes[some]))
    return codes if any(2 * len(np.unique(own[some])) >= count for own in traits) else None


def _beyond_a_curve(own: Agreement, errors: Array, codes: Indices) -> Agreement:
    """Discount the agreement that neighbouring values share too, as a smooth effect gives."""
    sizes = np.bincount(codes)
    means = sums_by(codes, errors - errors.mean(axis=0))[sizes > 0] / sizes[sizes > 0, None]
    weights = np.minimum(sizes[sizes > 0][1:], sizes[sizes > 0][:-1])
    shared = weights @ np.sum(means[1:] * means[:-1], axis=1) / (weights.sum() or 1)
    # Neighbouring keys may share some of it, as litters do. A curve shares nearly all.
    left = np.clip(1 - 1.25 * shared / (errors.var(axis=0).sum() * own.share or 1), 0, 1)
    return Agreement(own.share * left, own.z * left)


def _is_measure(values: Array, codes: Indices, targets: Array) -> bool:
    """Say whether numbers have fractions, or rise or fall with their entities' mean targets."""
    if np.any(values > np.floor(values)):
        return True
    count = len(np.unique(values[~np.isnan(values)]))
    means = pd.DataFrame(sums_by(codes, targets[:, :MOST_TARGETS]) / np.bincount(codes)[:, None])
    ranks = means[:count].rank() / count - 0.5
    return bool(np.abs(12 * np.linspace(-0.5, 0.5, count) @ ranks).max() > 3 * np.sqrt(count))


class _Pilot(NamedTuple):
    """Quick fits to the numbers and the small categories."""

    rows: Training

    @classmethod
    def of(cls, encoders: Sequence[Encoder], training: Training) -> "_Pilot":
        starts = np.cumsum([0, *(own.width for own in encoders)])[:-1]
        widths = [own.n_dense or own.width * (own.width <= _MOST_LEVELS) for own in encoders]
        features = np.concatenate(list(map(np.arange, starts, starts + widths)))
        X = (
            training.X[:, features[:_PILOT_FEATURES]]
            if features.size
            else np.zeros((len(training), 1))
        )
        return cls(replace(training, X=X, targets=training.targets[:, :MOST_TARGETS], copies=None))

    def errors(self) -> Array:
        """Return every row's error, after a linear fit."""
        sample = self.rows.sample(_PILOT_ROWS)
        model, _ = sample.with_features(as_dense(sample.X)).solve(Columns())
        return np.asarray(self.rows.targets - model.predict(self.rows.X).T)

    def errors_of_new(self, codes: Indices) -> tuple[Indices, Array]:
        """Return some entities' rows, and their errors after an additive fit to other ones."""
        turns = np.random.default_rng(0).permutation(codes.max() + 1)[codes]
        count = max(len(np.unique(codes)) * _PILOT_ROWS // len(codes), 2 * _FEWEST_ENTITIES)
        rows = self.rows.random_rows(5 * _PILOT_ROWS, turns < count)
        own, X = self.rows.take(rows), as_dense(self.rows.X[rows])
        tests = (turns[rows] % _FOLDS == fold for fold in range(_FOLDS))
        own = replace(own, folds=[Fold.of(own.weights * ~is_test, is_test) for is_test in tests])
        ramps = Ramps.in_bins(X, np.arange(X.shape[1]), max(len(rows) // 20, 50))
        return rows, np.nan_to_num(own.targets - own.with_features(ramps(X)).solve(Columns())[1])
