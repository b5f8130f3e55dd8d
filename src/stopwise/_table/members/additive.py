"""The additive member: a curve in each feature.

Each column's trend, and its bends, learn at a rate of their own. It is the variance that they would
have in a mixed model, found by the updates of MacKay (1992) and Schall (1991).
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from stopwise._engines.problem import Fold
from stopwise._operators.arrays import inverse_root
from stopwise._progress import Progress
from stopwise._records import record
from stopwise._table.features import Features
from stopwise._table.members.base import Fitted, Member
from stopwise._table.members.basis import Basis, screened
from stopwise._table.members.descent import Path, descend, gram, inverse, stopped
from stopwise._table.members.likelihood import Likelihood, single
from stopwise._table.members.linear import Linear
from stopwise._table.members.ramps import Ramps
from stopwise._table.training import Training
from stopwise._threads import thread_map
from stopwise._types import Array, Indices
from stopwise.losses import Squared

# A sample is fitted if the basis would have more values than this.
_MOST_VALUES = 24_000_000
_MOST_FEATURES, _MOST_BENDS = 1_000, 600
_ROUNDS, _STEPS = 4, 12
# The groups share this variance at first. Starting high finds rough curves, but with another loss
# than the squared one, Newton's first steps would overshoot.
_FIRST_VARIANCE, _FIRST_IF_SQUARED, _OF_INTERCEPT = 0.3, 30.0, 100.0
_POOLING = 0.5  # each group also has this many effective coefficients of the mean size
_PENALTY = 8.0  # the first step is this many times more regularised than the mixed model
_LEAST_NOISE = 1e-6


@record
@dataclass(frozen=True, repr=False)
class Additive(Linear):
    """The mean of fits to all rows, each with rates that were learned without one part."""

    cost: ClassVar[float] = 5

    @classmethod
    def fit(cls, training: Training, features: Features, progress: Progress) -> Fitted:
        # Few rows cannot tell many bins apart, and each one costs time.
        n_bins = int(np.clip(len(training) // 3, 12, 128))
        n_bends = int(np.clip(len(training) // 12, 240, _MOST_BENDS))
        basis = Basis.of(training, features, n_bins, n_bends)
        width = min(len(basis.groups), _MOST_FEATURES + _MOST_BENDS)
        sample, rows = training.thinned(_MOST_VALUES // width)
        values = np.ascontiguousarray(basis(sample.X).T)

        def fit_part(part: Fold) -> tuple[Likelihood, Indices, Path]:
            likelihood = Likelihood.of(sample, list(sample.folds_within(part).values()))
            learning = sample.take(np.flatnonzero(part.train)) if part.train.any() else sample
            chosen = screened(learning, features.warped, _MOST_FEATURES)
            used = np.flatnonzero(np.append(np.isin(basis.ramps.features, chosen), True))
            own = values if len(used) == len(values) else values[used]
            rates, penalty = _rates(own, basis.groups[used], sample, part, progress)
            signs, n_steps = basis.signs, _effort(likelihood) * _STEPS
            signs = None if signs is None else signs[used]
            return likelihood, used, descend(own, likelihood, n_steps, rates, penalty, signs)

        likelihoods, chosen, paths = zip(*thread_map(fit_part, sample.lessons), strict=True)
        weights, outputs = stopped(sample, likelihoods, np.sum([own.held_out for own in paths], 0))
        fits, of_folds = [], dict[int, Array]()
        for part, own, used, path in zip(sample.lessons, likelihoods, chosen, paths, strict=True):
            coefs = np.zeros((len(own.weights), len(values), outputs.shape[1]))
            coefs[:, used] = own.averaged(path.coefs, weights)
            coefs[:, -1] += own.constants
            of_folds |= dict(zip(sample.folds_within(part), coefs, strict=False))
            fits.append(coefs[-1])
        each = np.mean(fits, axis=0), *(of_folds[number] for number in sorted(of_folds))
        member, *others = (cls(basis.ramps, *basis.on_ramps(coef)) for coef in each)
        progress.advance()
        return Fitted(member, outputs, of_folds=others).extended(training, rows)

    def refit(self, training: Training, features: Features, part: int) -> Member:
        return self.fit(training, features, Progress()).member

    @classmethod
    def of_errors(cls, training: Training, features: Features) -> Fitted:
        """Fit the sizes of errors, which are too noisy for many bins or for learned rates."""
        n_bends = min(len(training) // 10, 200)
        return cls.on_ramps(Ramps.in_bins(training.X, features.warped, n_bends), training)


def _effort(likelihood: Likelihood) -> int:
    """Allow for a changing curvature. A step on a deviance lowers a logarithm by only about 1."""
    return 2 if likelihood.is_uneven else 1


def _rates(
    basis: Array, groups: Indices, training: Training, part: Fold, progress: Progress
) -> tuple[Array, Array]:
    """Return the preconditioner for all rows and its penalty, with the variances of a part's."""
    likelihood, sizes = Likelihood.of(training, [part]), np.bincount(groups[:-1])
    (weights, of_all), has_classes = likelihood.weights, training.loss._gives_probabilities
    seen, is_bend = basis[:, part.train], np.arange(len(sizes)) % 2
    first = _FIRST_IF_SQUARED if isinstance(training.loss, Squared) else _FIRST_VARIANCE
    variances = np.full(len(sizes), first / np.count_nonzero(sizes))
    variances /= (usual := likelihood.first_curvature)
    coef = np.zeros((len(likelihood.y), len(basis)))
    scores = np.broadcast_to(likelihood.starts[:1], (2, *likelihood.y.shape))
    floor = 1e-4 if training.loss._power else 0.05  # as classes descend with one preconditioner
    noise, curvatures = 1.0, np.zeros(len(weights))

    def pull() -> Array:
        return np.asarray(noise / np.append(variances[groups[:-1]], _OF_INTERCEPT))

    for _ in range(_effort(likelihood) * _ROUNDS):
        progress.check()
        # For the squared loss, the Hessian never changes.
        if not np.array_equal(
            curvatures, now := likelihood.curvatures(scores[0]).clip(usual * floor)
        ):
            curvatures, hessian = now, gram(seen, (weights * now)[part.train])
        root = inverse_root(hessian + np.diag(penalty := pull()))
        step = (likelihood.slopes(scores)[0] @ basis.T + penalty * coef) @ root.T @ root
        change, lengths = single(step) @ basis, (1.0, 0.5, 0.25, 0.0)
        losses = [
            likelihood.values(scores[0] - length * change) @ weights
            + np.sum(penalty * (coef - length * step) ** 2) / 2
            for length in lengths
        ]
        length = lengths[int(np.argmin(losses))]
        coef, scores = coef - length * step, scores - length * change
        fitted = (1 - penalty * np.sum(root**2, axis=0))[:-1].clip(1e-9)  # degrees of freedom
        if not has_classes:  # Pearson's estimate of the dispersion
            squares = likelihood.slopes(scores)[0, 0] ** 2 / (weights * curvatures).clip(1e-30)
            noise = max(squares.sum() / max(part.train.sum() - fitted.sum(), 1), _LEAST_NOISE)
        squares, counts = (
            np.bincount(groups[:-1], own) for own in (np.mean(coef[:, :-1] ** 2, axis=0), fitted)
        )
        pooled = np.bincount(is_bend, squares) / np.bincount(is_bend, counts).clip(1e-9)
        variances = (squares + _POOLING * pooled[is_bend]) / (counts + _POOLING) + 1e-10
    hessian += gram(basis[:, ~part.train], (of_all * curvatures)[~part.train])
    return inverse(hessian + (first_step := np.diag(_PENALTY * pull()))), first_step
