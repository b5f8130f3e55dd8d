"""Rules that choose the stop from the training rows alone.

Pass one to an estimator as ``stop=``, or its short name for the default settings. The rules
that hold rows out have names only: ``"loo"``, ``"cv"`` and ``"validation"``.

These rules read a sample weight as a row's importance, and not as the inverse of its noise.
"""

from stopwise.stopping._estimated_risk import GCV, PlugInRisk
from stopwise.stopping._stability_bound import StabilityBound
from stopwise.stopping._thresholds import Discrepancy, MeanEigenvalue, Rademacher

__all__ = ["GCV", "Discrepancy", "MeanEigenvalue", "PlugInRisk", "Rademacher", "StabilityBound"]
