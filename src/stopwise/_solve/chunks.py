"""Fitting rows that come in chunks, as a Dask array or a stream.

Least squares needs only a summary of them. Anything else revisits a Dask array at every step.
"""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from stopwise._data.arrays import in_numpy
from stopwise._data.chunks.assigner import FoldAssigner, first_labels
from stopwise._data.chunks.dask_arrays import Chunks, check_chunks, collected
from stopwise._data.chunks.summary import FoldMoments, require_room
from stopwise._data.data import Data, check_data
from stopwise._data.schema import Chunk, LabelSchema, Schema, class_totals
from stopwise._data.weights import NO_ROWS
from stopwise._engines.engine import Need
from stopwise._features.base import Columns, FeatureMap, Options
from stopwise._memory import Budget
from stopwise._operators.distributed import Distributed
from stopwise._pickling import PickledWithoutRows
from stopwise._random import seed_from
from stopwise._records import record
from stopwise._solve.engines import CONFLICTS
from stopwise._solve.method import engines_for
from stopwise._solve.rates import solve_with_rates
from stopwise._solve.rates.parameters import groups_and_rates
from stopwise._solve.settings import Settings
from stopwise._solve.solution import Solution
from stopwise.stopping._scoring import BestScore


def require_summarisable(settings: Settings, *, is_weighted: bool, **arguments: Any) -> None:
    """Refuse, before any row is read, settings that need the rows themselves."""
    rule = settings.rule(None, **arguments)
    needs_rows = {
        f"scoring={settings.scoring!r}": isinstance(rule, BestScore),
        f"stop={rule._name!r}": Need.LEAVE_ONE_OUT in rule._needs,
        f"stop={rule._name!r} with weights": is_weighted and Need.SEQUENCE_MODEL in rule._needs,
    }
    if setting := next((name for name, applies in needs_rows.items() if applies), None):
        raise ValueError(CONFLICTS[Need.SUMMARY].format(other=setting))
    engines_for("summary", rule, settings)


def check_dask(
    X: Any, y: Any, weights: Any, feature_map: FeatureMap, settings: Settings, **arguments: Any
) -> tuple[Data, FeatureMap]:
    """Turn a Dask X into what `solve` takes. The `arguments` are the keywords of `check_data`."""
    if not isinstance(feature_map, Columns) or not (settings.takes_steps or settings.scoring):
        return _summarised(X, y, weights, feature_map, settings, **arguments)
    arguments["schema"].learn_columns(X)
    given = {"y": y, "sample_weight": weights, "groups": arguments.pop("groups")}
    rows = Distributed.of(X)
    data = check_data(rows, **collected(**given), **arguments)
    check_chunks(data.schema, rows)
    return data, feature_map


def _summarised(
    X: Any, y: Any, weights: Any, feature_map: FeatureMap, settings: Settings, **arguments: Any
) -> tuple[Data, FeatureMap]:
    schema, groups = arguments.pop("schema"), arguments.pop("groups")
    coef_init = in_numpy(X, "coef_init", arguments.pop("coef_init"))
    chunks, is_weighted = Chunks(schema, X, y, weights, groups), schema.is_weighted(weights)
    require_summarisable(settings, is_weighted=is_weighted, groups=groups, **arguments)
    (n_rows, n_columns), seed = chunks.shape, seed_from(settings.random_state)
    if settings.feature_rates is not None and not isinstance(feature_map, Columns):
        raise ValueError(
            "A kernel's feature_rates need the rows in memory, but X is a Dask array. Learn them "
            "on a sample, and multiply each standardised column by the square root of its rate."
        )
    groups_and_rates(settings, n_columns)
    assigner = FoldAssigner.of(settings.cv, seed, n_rows, has_groups=groups is not None)

    # Neither of these passes reads X.
    if groups is not None:
        assigner = assigner.with_groups(chunks.total_without_rows(first_labels, "groups"))
    if isinstance(schema, LabelSchema):
        schema.learn_classes(chunks.total_without_rows(class_totals, "y", "sample_weight"))
    n_targets = schema.classes.n_scores if schema.classes else chunks.n_targets
    validation, target_rows = schema.held_out_rows(X, n_targets, **arguments)

    budget = Budget.of(settings.memory_limit)
    options = Options(settings.fit_intercept, coef_init is not None, budget)
    feature_map, features = feature_map.fitted_to_chunks(chunks, settings.random_state, options)
    width = (features.n_coefs if features else n_columns) + n_targets
    require_room(budget, assigner, n_rows, width)
    moments = chunks.total(
        lambda *rows: partial(FoldMoments.of, assigner=assigner.for_rows(*rows)), features
    )
    data, feature_map = moments.summary(
        schema, assigner, feature_map, features, fit_intercept=settings.fit_intercept
    )
    data = replace(data, groups=groups, validation=validation, target_rows=target_rows)
    return replace(data, coef_init=coef_init), feature_map


@record
@dataclass(frozen=True)
class Stream(PickledWithoutRows):
    """All that `partial_fit` keeps between chunks."""

    schema: Schema
    assigner: FoldAssigner
    fold_params: tuple[Any, Any]  # cv and random_state, which must not change
    settings: Settings | None = None  # as they were at the last chunk; a loaded stream is solved
    moments: FoldMoments | None = None

    @classmethod
    def start(cls, schema: Schema, settings: Settings, *, has_groups: bool) -> Self:
        """Return a stream with no rows."""
        seed = seed_from(settings.random_state)
        assigner = FoldAssigner.of(settings.cv, seed, None, has_groups=has_groups)
        return cls(schema, assigner, (settings.cv, settings.random_state), settings)

    def with_settings(self, settings: Settings) -> Self:
        if (settings.cv, settings.random_state) != self.fold_params:
            raise ValueError(
                "cv or random_state has changed, but earlier chunks are already assigned to "
                "folds. Set it back, or start again with a clone."
            )
        # Copy, since the user could otherwise edit a schedule or rule before the stream is solved.
        return replace(self, settings=deepcopy(replace(settings, cv=None)))

    def with_chunk(self, chunk: Chunk) -> Self:
        assigner, first = self.assigner, self.moments.n_rows if self.moments else 0
        if first and (chunk.groups is not None) != bool(assigner.groups_seen):
            raise ValueError("Pass groups with every chunk, or with none.")
        assert self.settings
        groups_and_rates(self.settings, chunk.X.shape[1])
        count, width = len(chunk.y), chunk.X.shape[1] + chunk.y[0].size
        require_room(Budget.of(self.settings.memory_limit), assigner, first + count, width)
        if chunk.groups is not None:
            assigner = assigner.with_groups(first_labels(chunk.groups))
        earlier = self.moments.weights if self.moments else NO_ROWS
        moments = FoldMoments.of(chunk, assigner=assigner.for_rows(first, count), earlier=earlier)
        total = self.moments + moments if self.moments else moments
        return replace(self, assigner=assigner, moments=total)

    def without_rows(self) -> Self:
        return replace(self, moments=self.moments and self.moments.without_rows())

    def solve(self) -> Solution:
        """Return what `fit` would on all the rows so far, in the same folds."""
        assert self.moments
        assert self.settings
        data, features = self.moments.summary(
            self.schema, self.assigner, Columns(), None, fit_intercept=self.settings.fit_intercept
        )
        return solve_with_rates(data, features, self.settings)
