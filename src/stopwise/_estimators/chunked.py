"""Fitting rows that come in chunks, through a summary of them."""

from dataclasses import replace
from functools import partial
from typing import Any

import array_api_compat as compat

from stopwise._checks import as_steps
from stopwise._estimators.base import BaseStopEstimator
from stopwise._estimators.distributed import Chunks
from stopwise._estimators.inputs import LabelSchema, Schema, class_totals
from stopwise._estimators.sample import Guides, Sample
from stopwise._estimators.tally import Tally, require_room
from stopwise._memory import Budget
from stopwise._operators.nystrom import NystromFeatures
from stopwise.losses import Squared
from stopwise.losses._names import as_loss
from stopwise.stopping._dealing import Deal, first_labels


class ChunkedModel(BaseStopEstimator):
    """An estimator that also takes a Dask array."""

    def _sample(
        self, schema: Schema, X: Any, coef_init: Any, **given: Any
    ) -> tuple[Sample, dict[str, Any]]:
        if not compat.is_dask_array(X):
            return super()._sample(schema, X, coef_init, **given)
        chunks = Chunks(
            schema, X, given.pop("y"), weights := given.pop("sample_weight"), given["groups"]
        )
        unchecked = Guides(given["groups"], given["X_val"], given["X_target"])
        self._require_summarisable(unchecked, is_weighted=schema.is_weighted(weights))
        has_groups, (n_rows, n_columns) = given["groups"] is not None, chunks.shape
        deal = Deal.of(self.cv, self._seed(), n_rows, has_groups=has_groups)

        # Neither of these passes reads X.
        if has_groups:
            deal = deal.meeting(chunks.total_without_rows(first_labels, "groups"))
        if isinstance(schema, LabelSchema):
            schema.learn_classes(chunks.total_without_rows(class_totals, "y", "sample_weight"))
        n_targets = schema.classes.n_scores if schema.classes else chunks.n_targets
        guides = schema.guides(X, n_targets, **given)

        features, attributes = self._features_of(chunks, coef_init)
        width = len(features.spanning) if features else n_columns
        require_room(Budget.of(self.memory_limit), deal, n_rows, width + n_targets)
        tally = chunks.total(lambda *rows: partial(Tally.of, deal=deal.cut(*rows)), features)
        sample = tally.sample(deal, features, fit_intercept=self.fit_intercept)
        return replace(sample, guides=guides, classes=schema.classes), attributes

    def _features_of(
        self, chunks: Chunks, coef_init: Any
    ) -> tuple[NystromFeatures | None, dict[str, Any]]:
        """Return the features to summarise, unless they are the columns, and their attributes."""
        return None, {}

    def _require_summarisable(self, guides: Guides, *, is_weighted: bool) -> None:
        """Refuse, before any row is read, settings that need the rows themselves."""
        stopping = self._stopping()
        rule = stopping.rule_name(guides)
        if rule == "fixed":
            as_steps(self.stop, "stop")
        is_scored = rule != "fixed" and self.scoring not in (None, Squared._scoring)
        obstacles = {
            f"loss={self.loss!r}": not isinstance(as_loss(self.loss), Squared),
            "momentum=True": self.momentum not in ("auto", False),
            "engine='descent'": self.engine == "descent",
            f"scoring={self.scoring!r}": is_scored,
            f"stop={rule!r}": rule in ("loo", "stability"),
            f"stop={rule!r} with weights": is_weighted and stopping.needs_spectrum(rule),
        }
        if obstacle := next((name for name, applies in obstacles.items() if applies), None):
            raise ValueError(
                f"{obstacle} needs the rows themselves, but only a summary is kept of a stream or "
                "a Dask array. That serves plain steps on the squared loss, with as stop 'cv', a "
                "number, or a rule from stopwise.stopping. For the rest, give fit the rows in "
                "memory, or memory-mapped."
            )
