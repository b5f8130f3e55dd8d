"""Step sizes of gradient descent, with the exact effect of any number of steps.

Steps are counted from k = 1, and ``rate`` is always the size of the first.
"""

from stopwise.schedules._base import Schedule
from stopwise.schedules._composite import Chain, Cyclic
from stopwise.schedules._constant import Constant, Flow
from stopwise.schedules._cosine import Cosine
from stopwise.schedules._explicit import Explicit
from stopwise.schedules._exponential import Exponential
from stopwise.schedules._linear import Linear
from stopwise.schedules._polynomial import Polynomial
from stopwise.schedules._torch import from_torch

__all__ = [
    "Chain",
    "Constant",
    "Cosine",
    "Cyclic",
    "Explicit",
    "Exponential",
    "Flow",
    "Linear",
    "Polynomial",
    "Schedule",
    "from_torch",
]
