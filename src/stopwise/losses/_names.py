"""The losses that have no settings, by name."""

from stopwise.losses._base import Loss
from stopwise.losses._classification import Logistic, SmoothHinge
from stopwise.losses._deviances import Gamma, Poisson
from stopwise.losses._regression import Squared

_NAMED: dict[str, type[Loss]] = {
    "squared": Squared,
    "poisson": Poisson,
    "gamma": Gamma,
    "logistic": Logistic,
    "smooth_hinge": SmoothHinge,
}
FOR_REGRESSORS = (
    "'squared', 'poisson', 'gamma', losses.Tweedie(power), losses.Huber(threshold) or "
    "losses.Quantile(level)"
)
FOR_CLASSIFIERS = "'logistic', 'smooth_hinge' or 'squared'"


def as_loss(loss: object) -> Loss:
    """Return the loss that a user's argument means."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str) and loss in _NAMED:
        return _NAMED[loss]()
    raise ValueError(
        f"loss must be {FOR_REGRESSORS} for a regressor, and {FOR_CLASSIFIERS} for a classifier; "
        f"got {loss!r}."
    )
