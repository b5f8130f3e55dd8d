"""Redraw Figure 1 of Sonthalia, Lok and Rebrova (2024), and check its risks by simulation.

The paper does not give its sizes or noise levels, so the settings are our own.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import pyplot

from stopwise import theory
from stopwise.schedules import Polynomial

POWERS = {"0": 0, "1/4": 0.25, "1/2": 0.5, "3/4": 0.75}
N_DRAWS = 20_000


class Setting(NamedTuple):
    """n Gaussian rows whose column j has variance j**-decay / p. Coefficients have variance 1/p."""

    n: int
    p: int
    noise_sd: float
    decay: float
    seed: int

    @property
    def variances(self):
        """The columns' variances."""
        return np.arange(1.0, self.p + 1) ** -self.decay / self.p

    def rows(self):
        """Return the training rows."""
        normal = np.random.default_rng(self.seed).standard_normal((self.n, self.p))
        return normal * np.sqrt(self.variances)

    def risk(self, test_variances=None):
        """Return the exact risk on new rows, whose columns by default vary as these do."""
        return theory.Risk(
            self.rows(),
            noise_var=self.noise_sd**2,
            signal_var=1 / self.p,
            test_cov=np.diag(self.variances if test_variances is None else test_variances),
        )

    def draw(self, n_draws, rng):
        """Return true coefficients as rows, and their noisy targets as columns."""
        coefs = rng.standard_normal((n_draws, self.p)) / np.sqrt(self.p)
        return coefs, self.rows() @ coefs.T + self.noise_sd * rng.standard_normal((self.n, n_draws))


SETTINGS = {
    "A": Setting(100, 40, 0.15, 1, seed=0),
    "B": Setting(100, 40, 0.02, 2, seed=1),
    "C": Setting(40, 100, 0.03, 1, seed=2),
    "D": Setting(40, 100, 0.005, 2, seed=3),
    "E": Setting(100, 40, 1, 2, seed=4),
    "F": Setting(100, 40, 0.002, 0.5, seed=5),
}


def draw_panel(ax, setting, schedule):
    """Draw one schedule's exact and simulated risk, and return a line of the table."""
    risk = setting.risk()
    best, estimate = risk.optimal_stop(schedule), risk.estimated_stop(schedule)
    steps = np.append(0, np.geomspace(1, 100 * max(best, estimate), 300).round())
    ax.plot(steps, risk.at(schedule, steps).total, label="exact risk")

    coefs, targets = setting.draw(N_DRAWS, np.random.default_rng(0))
    path, sampled = theory.trajectory(setting.rows(), targets, schedule), np.unique(steps[::23])
    simulated = [np.mean((path.coef(k) - coefs) ** 2 @ setting.variances) for k in sampled]
    ax.plot(sampled, simulated, "k.", markersize=5, label=f"mean of {N_DRAWS:,} draws")

    ax.axvline(best, color="tab:green", label="best stop")
    ax.axvline(estimate, color="tab:purple", linestyle="--", label="estimated stop (Eq. 11)")
    ax.set_xscale("symlog", linthresh=1, linscale=0.5)
    stride = 1 + int(np.log10(steps[-1])) // 5
    ticks = [0, *10.0 ** np.arange(stride, 12, stride)]
    ax.set(yscale="log", xticks=ticks, xlim=(-0.3, steps[-1]))
    least, estimated = risk.at(schedule, [best, estimate]).total
    return f"{best:>11,} {least:>11.4e} {estimate:>10,} {estimated / least:>7.3f}"


def main(output):
    """Save the figure, and print its stops."""
    figure, grid = pyplot.subplots(
        len(SETTINGS), len(POWERS), figsize=(11, 12), sharey="row", layout="constrained"
    )
    print("setting  power   best stop   its risk   estimate   risk ratio")
    for (name, setting), axes in zip(SETTINGS.items(), grid, strict=True):
        for power, ax in zip(POWERS.values(), axes, strict=True):
            line = draw_panel(ax, setting, Polynomial(0.9, power, relative=True))
            print(f"{name:<8}{power:>5.2f} {line}")
        axes[0].set_ylabel(
            f"{name}: n = {setting.n}, p = {setting.p}\nτ = {setting.noise_sd}, α = {setting.decay}"
        )
    for power, top, bottom in zip(POWERS, grid[0], grid[-1], strict=True):
        top.set_title(f"rate $0.9 / (s_1 k^{{{power}}})$")
        bottom.set_xlabel("step k")
    figure.supylabel("expected excess risk")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(output, dpi=90)
    print(f"Saved {output}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "output", nargs="?", type=Path, default="figure_1.png", help="image to write"
    )
    main(parser.parse_args().output)
