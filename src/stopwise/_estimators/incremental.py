"""``partial_fit``, which summarises each chunk and solves only when the model is asked for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import array_api_compat as compat
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from stopwise._diagnostics import Diagnostic, warn
from stopwise._estimators.chunked import ChunkedModel
from stopwise._estimators.inputs import Schema
from stopwise._estimators.job import Fitted
from stopwise._estimators.sample import Chunk, Guides
from stopwise._estimators.tally import Tally, require_room
from stopwise._memory import Budget
from stopwise._operators.matrix_free import is_matrix_free
from stopwise.losses import Squared
from stopwise.stopping._dealing import Deal, first_labels


@dataclass(frozen=True)
class _Stream:
    """All that is kept between chunks."""

    schema: Schema
    dealt_by: tuple[Any, Any]  # cv and random_state
    deal: Deal
    tally: Tally
    settings: ChunkedModel  # as they were at the last chunk

    @cached_property
    def solution(self) -> dict[str, Any]:
        """The fitted attributes."""
        try:
            sample = self.tally.sample(self.deal, fit_intercept=self.settings.fit_intercept)
            return self.settings._solve(self.schema, sample, None)
        except ValueError as error:
            # This is an AttributeError too, as hasattr and notebooks expect.
            raise NotFittedError(f"The chunks so far give no model. {error}") from error


def _is_empty(X: Any, y: Any) -> bool:
    return all(np.shape(values)[:1] == (0,) for values in (y, X))


def _has_squared_loss(model: Any) -> bool:
    if not (model.loss == "squared" or isinstance(model.loss, Squared)):
        raise AttributeError("partial_fit needs loss='squared', as other losses revisit the rows.")
    return True


_if_squared: Callable[[Any], Any] = available_if(_has_squared_loss)


class Incremental(ChunkedModel):
    """Least squares on a stream of rows."""

    @_if_squared
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Add a chunk of rows. The model is then what `fit` gives on all so far, in the same folds.

        Nothing is kept of each row, and nothing is solved until the model is next used. A chunk
        that is refused changes nothing. Settings other than `cv` and `random_state` may change
        between chunks, and an empty chunk applies them.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional
            Weights, on one scale for all chunks. By default, 1.
        groups : array-like of shape (n_samples,), optional
            Labels of rows that must be held out together, in whichever chunks they come. Give
            them with every chunk, or with none.

        Returns
        -------
        self
        """
        self._check_params()
        stream: _Stream | None = vars(self).get("_stream")
        is_weighted = sample_weight is not None or bool(stream and stream.tally.is_weighted)
        self._require_summarisable(Guides(groups), is_weighted=is_weighted)
        if compat.is_dask_array(X) or is_matrix_free(X):
            raise ValueError("X is a Dask array or an operator, and no chunk. Pass it to fit.")
        if stream is None:
            if _is_empty(X, y):
                return self
            stream = self._started(X, y, sample_weight, groups)
        else:
            stream = self._continued(stream, X, y, sample_weight, groups)
        self._adopt(stream.schema.attributes | {"_stream": stream})
        return self

    def _started(self, X: Any, y: Any, weights: Any, groups: Any) -> _Stream:
        was_fitted = "_layout" in vars(self)
        schema = self._layout.schema if was_fitted else self._schema()
        chunk = schema.chunk(X, y, weights, groups, reset=not was_fitted)
        deal = Deal.of(self.cv, self._seed(), None, has_groups=groups is not None)
        deal, tally = self._tallied(chunk, deal, first=0)
        if was_fitted:
            warn(
                Diagnostic(
                    "stream_restarted",
                    "partial_fit starts afresh with this chunk, as a model that came from fit or load "
                    "keeps no summary of its rows.",
                    "To build on rows, give them all to partial_fit.",
                )
            )
        return _Stream(schema, (self.cv, self.random_state), deal, tally, clone(self._blank()))

    def _continued(self, stream: _Stream, X: Any, y: Any, weights: Any, groups: Any) -> _Stream:
        if (self.cv, self.random_state) != stream.dealt_by:
            raise ValueError(
                "cv or random_state has changed, but earlier chunks are already dealt into folds. "
                "Set it back, or start again with a clone."
            )
        stream = replace(stream, settings=clone(self._blank()))
        if _is_empty(X, y):
            return stream
        if (groups is not None) != bool(stream.deal.met):
            raise ValueError("Pass groups with every chunk, or with none.")
        chunk = stream.schema.chunk(X, y, weights, groups)
        deal, tally = self._tallied(chunk, stream.deal, first=stream.tally.n_rows)
        return replace(stream, deal=deal, tally=stream.tally + tally)

    def _tallied(self, chunk: Chunk, deal: Deal, first: int) -> tuple[Deal, Tally]:
        """Return the deal once it has met the chunk's groups, and the chunk's own tally."""
        count, width = len(chunk.y), chunk.X.shape[1] + chunk.y[0].size
        require_room(Budget.of(self.memory_limit), deal, first + count, width)
        deal = deal if chunk.groups is None else deal.meeting(first_labels(chunk.groups))
        return deal, Tally.of(chunk, deal=deal.cut(first, count))

    if not TYPE_CHECKING:  # which would otherwise accept any attribute

        def __getattr__(self, name):
            if name in Fitted.__annotations__ and (stream := vars(self).get("_stream")):
                return stream.solution[name]
            # Looking again keeps the message of a property that has declined.
            return object.__getattribute__(self, name)
