"""Matplotlib displays in scikit-learn's style. They need the extra ``stopwise[plot]``.

Each is made by a ``from_...`` method, which draws it on `ax` or on a new figure. It keeps its
data as attributes, so ``plot(ax)`` draws it again, and has ``ax_`` and ``figure_`` to adjust.
"""

from stopwise.plots._coefficients import CoefficientPathDisplay
from stopwise.plots._effects import EffectDisplay
from stopwise.plots._filter import FilterDisplay
from stopwise.plots._forecast import ForecastDisplay
from stopwise.plots._held_out import HeldOutCurveDisplay
from stopwise.plots._outcomes import CalibrationDisplay, PredictionDisplay
from stopwise.plots._rates import FeatureRatesDisplay
from stopwise.plots._reasons import ExplanationDisplay, ImportanceDisplay
from stopwise.plots._risk import BiasVarianceDisplay, ScheduleComparisonDisplay

__all__ = [
    "BiasVarianceDisplay",
    "CalibrationDisplay",
    "CoefficientPathDisplay",
    "EffectDisplay",
    "ExplanationDisplay",
    "FeatureRatesDisplay",
    "FilterDisplay",
    "ForecastDisplay",
    "HeldOutCurveDisplay",
    "ImportanceDisplay",
    "PredictionDisplay",
    "ScheduleComparisonDisplay",
]
