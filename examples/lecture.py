"""Measure three claims of Ciliberto's lecture: python examples/lecture.py [figure.png].

Rows have length 1, so κ = 1, and labels follow a logistic model of known norm B.
"""

import sys

import numpy as np
from matplotlib import pyplot
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.preprocessing import normalize

from stopwise import StopClassifier, losses, schedules, stopping, theory

WIDTH, NORM = 100, 12.0
SCALES = 1 / np.sqrt(np.arange(1, WIDTH + 1))
TRUTH = NORM * normalize([np.random.default_rng(0).standard_normal(WIDTH)])[0]
LOSS = losses.Logistic()


def draw(n_rows, seed):
    """Return rows and their labels."""
    rng = np.random.default_rng(seed)
    X = normalize(rng.standard_normal((n_rows, WIDTH)) * SCALES)
    return X, 1 * (rng.random(n_rows) < expit(X @ TRUTH))


X_TEST, _ = draw(10_000, seed=1)


def excess_risk(coef):
    """Return the expected loss of some coefficients, minus that of the true ones."""
    truth, scores = X_TEST @ TRUTH, X_TEST @ coef.ravel()
    gaps = np.logaddexp(0, scores) - np.logaddexp(0, truth) - expit(truth) * (scores - truth)
    return gaps.mean()


def stability(n_rows=200, last=300, n_trials=10):
    """Return steps, the largest change in a loss from flipping one label, and its bound."""
    X, y = draw(n_rows, seed=2)
    bounds = theory.Stability(LOSS, n_samples=n_rows)
    model = StopClassifier(stop=last, schedule=schedules.Constant(bounds.rate), fit_intercept=False)
    path, probes = model.fit(X, y).path_, np.vstack([X, X_TEST[:500]])
    steps = path.steps[1:]

    def losses_along(path):
        scores = [path.decision_function(probes, k) for k in steps]
        return np.array([LOSS.value([0] * len(s) + [1] * len(s), np.tile(s, 2)) for s in scores])

    before, flips = losses_along(path), np.eye(n_trials, n_rows, dtype=int)
    changes = [np.abs(losses_along(model.fit(X, y ^ flip).path_) - before) for flip in flips]
    return steps, np.max(changes, axis=(0, 2)), bounds.uniform_stability(steps)


def excess_risks(sizes, n_draws=10):
    """Return, for the bound and for each way to regularise, the mean excess risk at each size."""
    rule = stopping.StabilityBound(norm_bound=NORM, kernel_bound=1.0)
    results = {}
    for n in sizes:
        bounds = theory.Stability(LOSS, n_samples=n)
        results.setdefault("bound, for both", []).append(
            bounds.excess_risk(bounds.optimal_stop(NORM), NORM)
        )
        models = {
            "Tikhonov at the bound's λ": LogisticRegression(C=1 / (n * bounds.optimal_ridge(NORM))),
            "descent to the bound's T": StopClassifier(stop=rule),
            "cross-validated descent": StopClassifier(),
        }
        for name, model in models.items():
            fits = (
                model.set_params(fit_intercept=False).fit(*draw(n, 10 + d)) for d in range(n_draws)
            )
            results.setdefault(name, []).append(np.mean([excess_risk(fit.coef_) for fit in fits]))
    return {name: np.array(values) for name, values in results.items()}


def one_run_against_many(grid_sizes, n_rows=1_000):
    """Return the number of gradients and the excess risk, for one run and for each grid size."""
    X, y = draw(n_rows, seed=3)
    model = StopClassifier(fit_intercept=False, cv=5).fit(X, y)
    # Each step takes a gradient for each fold, and one for the full fit.
    run = 6 * model.path_.steps[-1], excess_risk(model.coef_)
    settings = {"scoring": "neg_log_loss", "l1_ratios": (0,), "use_legacy_attributes": False}
    grids = (LogisticRegressionCV(Cs=m, fit_intercept=False, **settings) for m in grid_sizes)
    return run, np.array([(g.fit(X, y).n_iter_.sum(), excess_risk(g.coef_)) for g in grids])


def main(path="lecture.png"):
    """Draw the three measurements."""
    figure, (left, middle, right) = pyplot.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
    steps, observed, bound = stability()
    left.loglog(steps, bound, "k--", label="bound")
    left.loglog(steps, observed, label="largest seen")
    left.set(title="Flipping one of 200 labels", xlabel="step", ylabel="change in a loss")

    sizes = 100 * 4 ** np.arange(5)
    risks = excess_risks(sizes)
    for (name, values), style in zip(risks.items(), ["k--", "s-", ".-", "o-"], strict=True):
        middle.loglog(sizes, values, style, label=name)
    middle.set(title="More rows", xlabel="rows", ylabel="excess risk")

    grid_sizes = 3, 5, 10, 20, 40
    run, grids = one_run_against_many(grid_sizes)
    right.plot(*grids.T, "s", label="grid of m penalties, warm-started")
    for m, point in zip(grid_sizes, grids, strict=True):
        right.annotate(m, point, xytext=(0, 7), textcoords="offset points", ha="center")
    right.plot(*run, "o", color="C2", label="one run")
    right.set(title="Five-fold tuning", xlabel="gradients", ylabel="excess risk")
    right.set(xlim=(0, None), ylim=(0, 1.2 * grids[:, 1].max()))
    for ax in left, middle, right:
        ax.legend(fontsize="small")
    figure.savefig(path, dpi=110)

    shares = observed / bound
    print(f"Share of the stability bound: {shares[0]:.2f} at first, {shares[-1]:.2f} at last")
    for name, values in risks.items():
        slope = np.polyfit(np.log(sizes), np.log(values), 1)[0]
        print(f"{name}: {values[0]:.3g} to {values[-1]:.3g}, as n^{slope:.2f}")
    print(f"One run: {run[0]:.0f} gradients, excess risk {run[1]:.4f}")
    for m, (gradients, risk) in zip(grid_sizes, grids, strict=True):
        print(f"{m} penalties: {gradients:.0f} gradients, excess risk {risk:.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
