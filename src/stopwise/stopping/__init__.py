"""Rules that choose the stop from the training rows alone.

Pass one to an estimator as ``stop=``, or its short name for the default settings. The rules
that hold rows out have names only: ``"loo"``, ``"cv"`` and ``"validation"``.
"""

from stopwise.stopping._discrepancy import Discrepancy
from stopwise.stopping._gcv import GCV
from stopwise.stopping._mean_eigenvalue import MeanEigenvalue
from stopwise.stopping._plug_in import PlugInRisk
from stopwise.stopping._rademacher import Rademacher
from stopwise.stopping._stability_bound import StabilityBound

__all__ = ["GCV", "Discrepancy", "MeanEigenvalue", "PlugInRisk", "Rademacher", "StabilityBound"]
