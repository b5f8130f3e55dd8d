"""``partial_fit``, which summarises each chunk and solves only when the model is asked for."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import array_api_compat as compat
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from stopwise._estimators.base import SOLVED, BaseStopEstimator
from stopwise._estimators.inputs import Guides, Schema
from stopwise._estimators.tally import Tally
from stopwise.losses import Squared
from stopwise.stopping._dealing import Deal


@dataclass(frozen=True)
class _Stream:
    """All that is kept between chunks."""

    schema: Schema
    deal: Deal
    dealt_by: tuple[Any, Any]  # cv and random_state
    has_groups: bool
    tally: Tally
    settings: BaseStopEstimator  # as they were at the last chunk


def _has_squared_loss(model: Any) -> bool:
    if not (model.loss == "squared" or isinstance(model.loss, Squared)):
        raise AttributeError("partial_fit needs loss='squared', as other losses revisit the rows.")
    return True


_if_squared: Callable[[Any], Any] = available_if(_has_squared_loss)


class Incremental(BaseStopEstimator):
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
        if compat.is_dask_array(X):
            raise ValueError("X is a Dask array. Pass it to fit, which reads it chunk by chunk.")
        settings = clone(self._blank())
        if stream is None:
            stream = self._started(X, y, sample_weight, groups, settings)
        else:
            stream = replace(
                self._continued(stream, X, y, sample_weight, groups), settings=settings
            )
        self._adopt(stream.schema.attributes | {"_stream": stream})
        return self

    def _started(
        self, X: Any, y: Any, weights: Any, groups: Any, settings: BaseStopEstimator
    ) -> _Stream:
        was_fitted, has_groups = "_layout" in vars(self), groups is not None
        schema = self._layout.schema if was_fitted else self._schema()
        chunk = schema.chunk(X, y, weights, groups, reset=not was_fitted)
        deal = Deal.of(self.cv, self._seed(), None, has_groups=has_groups)
        tally = Tally.of(chunk, 0, deal=deal.narrowed(0, len(chunk.y)))
        if was_fitted:
            warnings.warn(
                "partial_fit starts afresh with this chunk, as a model that came from fit or load "
                "keeps no summary of its rows. To build on rows, give them all to partial_fit.",
                UserWarning,
                stacklevel=3,
            )
        return _Stream(schema, deal, (self.cv, self.random_state), has_groups, tally, settings)

    def _continued(self, stream: _Stream, X: Any, y: Any, weights: Any, groups: Any) -> _Stream:
        if (self.cv, self.random_state) != stream.dealt_by:
            raise ValueError(
                "cv or random_state has changed, but earlier chunks are already dealt into folds. "
                "Set it back, or start again with a clone."
            )
        if np.shape(y)[:1] == (0,) and np.shape(X)[:1] == (0,):
            return stream
        if (groups is not None) != stream.has_groups:
            raise ValueError("Pass groups with every chunk, or with none.")
        chunk, first = stream.schema.chunk(X, y, weights, groups), stream.tally.n_rows
        tally = Tally.of(chunk, first, deal=stream.deal.narrowed(first, len(chunk.y)))
        return replace(stream, tally=stream.tally + tally)

    if not TYPE_CHECKING:  # which would otherwise accept any attribute

        def __getattr__(self, name):
            if name in SOLVED and (stream := vars(self).get("_stream")):
                settings = stream.settings
                sample = stream.tally.sample(stream.deal, fit_intercept=settings.fit_intercept)
                vars(self).update(settings._solve(stream.schema, sample, None))
            # Looking again keeps the message of a property that has declined.
            return object.__getattribute__(self, name)
