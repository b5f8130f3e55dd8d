"""The members that are sums over the columns: the linear one, and the additive one."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from stopwise._features.base import Columns
from stopwise._progress import Progress
from stopwise._records import record
from stopwise._table.features import Features
from stopwise._table.members.base import Fitted, Member
from stopwise._table.members.ramps import Ramps, Sum
from stopwise._table.training import Training, pooled

# The additive member is fitted to a sample if its basis would have more values than this.
# The refits that give its held-out predictions then take a quarter as many.
_MOST_VALUES = 16_000_000


@record
@dataclass(frozen=True, repr=False)
class Linear(Sum, Member):
    """A line in each feature. The time limit never stops its fit."""

    cost: ClassVar[float] = 1

    @classmethod
    def fit(cls, training: Training, features: Features, progress: Progress) -> Fitted:
        fitted = cls.on_ramps(Ramps.linear(training.X, features.unwarped), training)
        progress.advance()
        return fitted

    @classmethod
    def on_ramps(cls, ramps: Ramps, training: Training, **options: Any) -> Fitted:
        """Fit a linear function of these ramps. The options are those of `Settings`."""
        model, held_out = training.with_features(ramps(training.X)).solve(Columns(), **options)
        return Fitted(cls(ramps, model.coef.T, model.intercept), held_out)

    def refit(self, training: Training, features: Features, part: int) -> Member:
        return self.fit(training, features, Progress()).member

    @property
    def as_sum(self) -> Sum:
        return self


@record
@dataclass(frozen=True, repr=False)
class Additive(Linear):
    """A curve in each feature. Each column's trend, and its bends, learn their own rates."""

    cost: ClassVar[float] = 5

    @classmethod
    def fit(cls, training: Training, features: Features, progress: Progress) -> Fitted:
        # Few rows cannot tell many bins apart, and each one costs time.
        bins = Ramps.in_bins(training.X, features.warped, max(len(training) // 7, 100))
        is_bend = np.bincount(bins.features)[bins.features] > 1
        bends = Ramps(bins.features[is_bend], bins.low[is_bend], bins.high[is_bend])
        ramps = Ramps.joined([bins.wholes, bends])
        groups = 2 * features.columns[ramps.features] + (
            np.arange(len(ramps.low)) >= len(bins.starts)
        )
        options = {"feature_rates": "learn", "feature_groups": groups, "report": progress.check}
        most_rows = _MOST_VALUES // len(groups)
        fitted = cls.on_ramps(ramps, training.sample(most_rows), **options)
        if len(training) > most_rows:
            samples = (training.sample(most_rows // 4, part.train) for part in training.parts)
            refits = (cls.on_ramps(ramps, rows, **options).member for rows in samples)
            predictions = [refit(training.X) for refit in refits]
            fitted = fitted._replace(held_out=pooled(predictions, training.parts))
        progress.advance()
        return fitted
