"""``partial_fit``, which summarises each chunk and solves only when the model is asked for."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self
from weakref import WeakValueDictionary

import array_api_compat as compat
import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from stopwise._alignment import require_column_order
from stopwise._component import Omitted
from stopwise._diagnostics import warn
from stopwise._estimators.base import SOLVED, BaseStopEstimator
from stopwise._operators.matrix_free import is_matrix_free
from stopwise._solve.chunks import Stream, require_summarisable
from stopwise.losses import Squared

_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()
_locks_guard = threading.Lock()


def _lock_of(model: BaseStopEstimator) -> Any:
    """Return the lock on a model's stream. It is kept outside the model, which must pickle."""
    with _locks_guard:
        return _locks.setdefault(id(model), threading.RLock())


class _NoStreamError(ValueError, AttributeError):
    """Why a model has no `partial_fit`. scikit-learn looks for that method with `hasattr`."""


def _takes_chunks(model: Any) -> bool:
    if not (model.loss == "squared" or isinstance(model.loss, Squared)):
        raise _NoStreamError("partial_fit needs loss='squared', as other losses revisit the rows.")
    if "_solution" in vars(model) and "_stream" not in vars(model):
        raise _NoStreamError(
            "partial_fit would lose what this model has learned, because it has no summary of its "
            "rows: only partial_fit makes one, and compact drops it. Give "
            "all the rows to the partial_fit of sklearn.base.clone(model)."
        )
    return True


_if_streaming: Callable[[Any], Any] = available_if(_takes_chunks)


class PartialFitMixin(BaseStopEstimator):
    """Least squares on a stream of rows."""

    __metadata_request__partial_fit: ClassVar = {"groups": True}

    @_if_streaming
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Add a chunk of rows. The model then equals `fit` on all rows so far, in the same folds.

        Only the rows' moments are kept, and nothing is solved until the model is next used. A chunk
        that raises an error changes nothing. Settings other than `cv` and `random_state` may change
        between chunks; pass an empty chunk to apply them without new rows. Calls from several
        threads take turns. A stream goes on after it is saved or pickled. A model from `fit` cannot
        go on, and so does not have this method.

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

        Notes
        -----
        A row's fold depends on its position in the stream, or on its group. So the folds are not
        those that `fit` makes for rows in memory, unless `cv` is a `PredefinedSplit`.

        A saved stream holds about columns² numbers for each fold, or twice that with weights. A row
        can be read from them if no other row of its fold has a value in some column, or if the fold
        has one or two rows. `compact` leaves them out. Group labels are kept only as hashes.
        """
        with _lock_of(self):
            return self._add_chunk(X, y, sample_weight, groups)

    def _add_chunk(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Self:
        stream = vars(self).get("_stream")
        # A file leaves out a splitter and a generator, but its stream has the folds that they gave.
        omitted = [key for key in ("cv", "random_state") if isinstance(vars(self)[key], Omitted)]
        settings = self._settings(**dict.fromkeys(omitted if stream else []))
        is_weighted = sample_weight is not None or bool(stream and stream.moments.is_weighted)
        require_summarisable(settings, is_weighted=is_weighted, groups=groups)
        if compat.is_dask_array(X) or is_matrix_free(X):
            raise ValueError("X is a Dask array or an operator, and no chunk. Pass it to fit.")
        require_column_order(X, **settings.by_column)
        is_empty, is_first = all(np.shape(values)[:1] == (0,) for values in (y, X)), stream is None
        if is_first and is_empty:
            return self
        if stream is None:
            stream = Stream.start(self._schema(), settings, has_groups=groups is not None)
        stream = stream.with_settings(settings)
        if not is_empty:
            chunk = stream.schema.chunk(X, y, sample_weight, groups, reset=is_first)
            stream = stream.with_chunk(chunk)
        self._forget()
        vars(self).update(stream.schema.attributes, _stream=stream)
        return self

    def _solve_stream(self) -> None:
        if "_solution" in vars(self) or not (stream := vars(self).get("_stream")):
            return
        try:
            solution = stream.solve()
        except ValueError as error:
            # NotFittedError is an AttributeError, as hasattr and notebooks expect.
            raise NotFittedError(f"The chunks so far give no model. {error}") from error
        warn(*solution.diagnostics)
        self._set_solution(solution)

    if not TYPE_CHECKING:  # or mypy would accept any attribute

        def __getattr__(self, name):
            if name == "partial_fit":
                _takes_chunks(self)  # for its reason, which available_if leaves out
            if name not in SOLVED:
                # If a property raised the AttributeError, this raises it again with its message.
                return object.__getattribute__(self, name)
            with _lock_of(self):
                self._solve_stream()
                return object.__getattribute__(self, name)
