"""The losses that have no settings, by name."""

from stopwise.losses._base import Loss
from stopwise.losses._classification import Logistic, SmoothHinge
from stopwise.losses._regression import Squared

_NAMED: dict[str, type[Loss]] = {
    "squared": Squared,
    "logistic": Logistic,
    "smooth_hinge": SmoothHinge,
}


def as_loss(loss: object) -> Loss:
    """Return the loss that a user's argument means."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str) and loss in _NAMED:
        return _NAMED[loss]()
    raise ValueError(
        "loss must be 'squared', losses.Huber(threshold) or losses.Quantile(level) for a "
        f"regressor, and 'logistic', 'smooth_hinge' or 'squared' for a classifier; got {loss!r}."
    )
