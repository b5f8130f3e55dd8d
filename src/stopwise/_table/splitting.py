"""Choosing which of a table's rows are held out together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from stopwise._columns.column import Column
from stopwise._columns.encoding import Encoding
from stopwise._columns.table import Table
from stopwise._data.copies import find_copies
from stopwise._data.data import Data
from stopwise._data.folds import RareClassesError, is_shuffled
from stopwise._diagnostics import Diagnostic
from stopwise._table.plan import Plan
from stopwise._table.relations.entities import Entity, find_entity
from stopwise._table.relations.stamps import copied_columns
from stopwise._table.training import Arguments, Training
from stopwise._types import Indices, Matrix

# Among this many rows, and this many for each feature, a linear model gains nothing from a copy.
_MANY_ROWS, _ROWS_PER_FEATURE = 50_000, 100


class Encoded(NamedTuple):
    """The rows that have any weight, as features."""

    encoding: Encoding
    columns: list[Column]  # one for each encoder
    X: Matrix
    diagnostics: list[Diagnostic]


class Split(NamedTuple):
    """Encoded rows, and the ways in which they are held out."""

    encoded: Encoded
    training: Training
    is_ours: bool  # false if the user gave times or splits
    entity: Entity | None = None  # that was found
    of_known: Training | None = None  # the rows held out singly, if `training` holds entities out

    @property
    def held_entity(self) -> Entity | None:
        """The entity that was found, if its rows are held out together."""
        return self.entity if self.of_known else None

    @property
    def is_shuffled(self) -> bool:
        """Whether random rows are held out, each with any copies."""
        return self.is_ours and self.training.given.groups is None


@dataclass(frozen=True)
class Splitter:
    """What the user has said of the rows."""

    data: Data
    given: Arguments
    cv: Any
    seed: int
    plan: Plan

    def split(
        self, table: Table, roles: Mapping[str, str], encode: Callable[[Mapping[str, str]], Encoded]
    ) -> Split:
        """Look for copies and for an entity, unless the user has said how to hold rows out."""
        encoded, cvs = encode(roles), (self.cv, *(own.cv for own in self.plan.estimators.values()))
        if not all(map(is_shuffled, cvs)):
            return Split(encoded, self._training(encoded.X, None), is_ours=False)
        singly = self._training(encoded.X, self._copies(encoded))
        entity = (
            find_entity(table, roles, encoded.encoding, singly)
            if self.data.groups is None
            else None
        )
        singly = replace(singly, owners=entity.codes) if entity else singly
        if not (entity and (by_entity := self._by_entity(entity, singly))):
            return Split(encoded, singly, True, entity)
        if not entity.is_measure:
            encoded = encode({**roles, entity.name: "entity"})
        by_entity, singly = (own.with_features(encoded.X) for own in (by_entity, singly))
        return Split(encoded, by_entity, True, entity, singly)

    def _training(self, X: Matrix, copies: Indices | None) -> Training:
        return Training.of(X, self.data, self.given, self.cv, self.seed, copies)

    def _copies(self, encoded: Encoded) -> Indices | None:
        n_rows, n_features = encoded.X.shape
        if self.plan.is_linear and n_rows > max(_MANY_ROWS, _ROWS_PER_FEATURE * n_features):
            return None
        owners = copied_columns(encoded.encoding.encoders, encoded.columns)
        return find_copies(
            encoded.X, self.data.targets[:, self.data.weights > 0], np.arange(n_rows), owners
        )

    def _by_entity(self, entity: Entity, singly: Training) -> Training | None:
        """Return the rows with each entity's held out together, if the members can take that."""
        # A rating table has one set of factors, and so no second one for known entities.
        if not (self.plan.names and self.plan.takes_folds) or self.plan.is_rating_table:
            return None
        data = self.data.with_groups(np.flatnonzero(self.data.weights), entity.codes)
        grouped = replace(self, data=data, given=self.given._replace(groups=data.groups))
        try:
            training = grouped._training(singly.X, singly.copies)
        except RareClassesError:  # the column is the class under another name
            return None
        return replace(training, unread=None if entity.is_measure else entity.name)
