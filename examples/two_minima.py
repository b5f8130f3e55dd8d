"""A risk that rises and then falls again: the first minimum is 37% above the second.

There are two directions. The one with the large eigenvalue is learnt, and overfitted, first. The
other has a small eigenvalue but a large coefficient, and is learnt much later.
"""

import sys

from stopwise import plots, schedules, theory

risk = theory.Risk.from_spectrum([1, 1e-3], 1, noise_var=1, coef=[1, 100], test_cov=[1, 1e-4])
schedule = schedules.Constant(0.1)
stops = risk.optimal_stop(schedule, max_steps=100), risk.optimal_stop(schedule)
for stop in stops:
    print(f"A minimum of {risk.at(schedule, stop).total:.4f} at step {stop:,}")
print(risk.verdict(schedule))

if __name__ == "__main__":
    display = plots.BiasVarianceDisplay.from_risk(risk, schedule)
    display.ax_.set(yscale="linear", ylim=(0, 2.1))
    display.figure_.savefig(output := sys.argv[1] if sys.argv[1:] else "two_minima.png", dpi=90)
    print(f"Saved {output}")
