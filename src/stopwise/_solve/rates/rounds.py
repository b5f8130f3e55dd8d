"""A linear model's rates, in rounds: fit, set each rate from its coefficients, and repeat."""

from stopwise._operators.arrays import squared_norms
from stopwise._solve.rates.learning import Learning
from stopwise._solve.rates.trials import Refits, Trial
from stopwise._types import Array

# A new rate is its feature's squared coefficient to this power. The power 1/2 would lead to the
# lasso, and 1 to subset selection.
_POWER = 0.75
# Learning ends once _PATIENCE rounds in a row have not lowered the least loss by the share _GAIN.
_MOST_ROUNDS, _PATIENCE, _GAIN = 10, 2, 0.01


def best_round(refits: Refits, first: Trial) -> Trial:
    """Go on from the first round until the held-out loss stops falling."""
    best, last, least_losses = first, first, []
    for number in range(_MOST_ROUNDS):
        if number:
            each = zip(last.coefs, last.rates, strict=True)
            last = refits.trial([_next_rates(refits.learning, *own) for own in each])
        refits.learning.settings.report(f"round {number} of rates: held-out loss {last.loss:.5g}")
        best = last if last.loss < best.loss else best
        least_losses.append(best.loss)
        if number >= _PATIENCE and best.loss >= (1 - _GAIN) * least_losses[-1 - _PATIENCE]:
            break
    return best


def _next_rates(learning: Learning, coef: Array, rates: Array) -> Array:
    groups, (_, scaling) = learning.groups, learning.with_rates(rates)
    # Multiplying by the rates takes squares from the scaled columns to the standardised ones.
    if not (squares := rates * groups.means(scaling.widened(squared_norms(coef.T)))).any():
        return rates
    return groups.pruned((squares / squares.max()) ** _POWER)
