"""Step sizes of gradient descent, with the exact effect of any number of steps.

Steps are counted from k = 1, and ``rate`` is always the size of the first.
"""

from stopwise.schedules._base import Schedule
from stopwise.schedules._composite import Chain, Cyclic
from stopwise.schedules._conjugate import ConjugateGradient
from stopwise.schedules._constant import Constant, Flow
from stopwise.schedules._decaying import Cosine, Exponential, Linear, Polynomial
from stopwise.schedules._explicit import Explicit
from stopwise.schedules._from_torch import from_torch
from stopwise.schedules._preconditioned import Preconditioned

__all__ = [
    "Chain",
    "ConjugateGradient",
    "Constant",
    "Cosine",
    "Cyclic",
    "Explicit",
    "Exponential",
    "Flow",
    "Linear",
    "Polynomial",
    "Preconditioned",
    "Schedule",
    "from_torch",
]
