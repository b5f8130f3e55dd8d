"""The steps of conjugate gradients, which the data chooses."""

from dataclasses import dataclass
from typing import Any, NoReturn

from stopwise.schedules._base import Schedule


@dataclass(repr=False, eq=False)
class ConjugateGradient(Schedule):
    """The path of conjugate gradients for least squares, in place of gradient descent.

    Step k is the iterate of CGLS. For one centred target it is also partial least squares with k
    components. It needs the fewest products with X, but its steps depend on y. So it has no rates,
    and the formulas of `stopwise.theory` refuse it. It is for the estimators, with the squared
    loss, and as ``stop`` folds, validation rows, ``Discrepancy(noise_var=...)`` or a number.

    Examples
    --------
    >>> from stopwise import StopRegressor
    >>> from stopwise.schedules import ConjugateGradient
    >>> model = StopRegressor(schedule=ConjugateGradient(), stop=2, fit_intercept=False)
    >>> model.fit([[1, 0], [0, 10]], [3, 20]).coef_
    array([3., 2.])
    """

    @property
    def _is_relative(self) -> bool:
        return False

    def _refuse(self, *_: Any) -> NoReturn:
        raise ValueError(
            "ConjugateGradient() chooses its steps from y, so it has no rates, and no formula for "
            "gradient descent holds for it. Use it alone, as an estimator's schedule."
        )

    resolve = _grows_by = _absolute_params = _rates = _elapsed = _product = _refuse  # type: ignore[assignment]
    _peak = property(_refuse)
