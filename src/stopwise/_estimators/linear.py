"""Linear least squares, tuned by early stopping."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from stopwise._estimators.auto import Kind, Shape
from stopwise._estimators.base import BaseStopRegressor
from stopwise._estimators.docstrings import with_shared_sections
from stopwise._estimators.fitted_path import read_only
from stopwise._estimators.inputs import Sample, starting_coefs
from stopwise._memory import Budget
from stopwise._operators.base import Operator
from stopwise._operators.linear import LinearFeatures
from stopwise._types import Array
from stopwise.schedules import Schedule
from stopwise.stopping._in_sample import Criterion


@with_shared_sections
class StopRegressor(BaseStopRegressor):
    """Linear regression regularised by stopping gradient descent early.

    It takes the place of `RidgeCV`, with no grid to choose. Descent minimises half the
    weighted mean squared error, plus ``ridge * |coef|**2 / 2``. As with ridge, put the
    features on comparable scales first.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The model's coefficients.
    {attributes}

    See Also
    --------
    KernelStopRegressor : The same in a kernel's feature space.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from stopwise import StopRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = StopRegressor().fit(X, y)
    >>> round(model.score(X, y), 1)
    0.5
    """

    def __init__(
        self,
        *,
        stop: str | ArrayLike | Criterion = "auto",
        cv: Any = None,
        schedule: Schedule | None = None,
        average: bool | str = "auto",
        ridge: float = 0.0,
        fit_intercept: bool = True,
        per_target: bool = True,
        max_steps: float | None = None,
        engine: str = "auto",
        memory_limit: float | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.stop = stop
        self.cv = cv
        self.schedule = schedule
        self.average = average
        self.ridge = ridge
        self.fit_intercept = fit_intercept
        self.per_target = per_target
        self.max_steps = max_steps
        self.engine = engine
        self.memory_limit = memory_limit
        self.random_state = random_state
        self.verbose = verbose

    @property
    def coef_(self) -> NDArray[np.floating]:
        """The model's coefficients."""
        check_is_fitted(self)
        return read_only(self._layout.coef(self._model))

    def _shape(self, sample: Sample) -> Shape:
        n_rows, n_columns = sample.X.shape
        kind: Kind = "sparse" if sparse.issparse(sample.X) else "dense"
        return Shape(kind, n_rows, n_columns, sample.n_targets)

    def _operator(
        self, sample: Sample, start: Array | None, budget: Budget
    ) -> tuple[Operator, dict[str, Any]]:
        features = LinearFeatures.of(sample.X, sample.weights, may_shift=self.fit_intercept)
        return features.operator(sample.X), {}

    def _start(self, coef_init: ArrayLike, shape: Shape) -> Array:
        return starting_coefs(coef_init, shape.targets, shape.columns, targets_last=False)
