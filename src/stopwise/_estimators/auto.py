"""What "auto" means: the engine and rule for each kind and shape of input.

The thresholds follow `python -m benchmarks crossover`. Leave-one-out and decompositions get the
benefit of a factor of two or so: they hold out less, and cost the same for any spectrum.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

Kind = Literal["dense", "sparse", "kernel", "nystrom", "matrix-free", "summary"]


@dataclass(frozen=True)
class Shape:
    """The size of a problem. A kernel has a column for each centre: if exact, each row."""

    kind: Kind
    rows: int
    columns: int
    targets: int

    @property
    def cells(self) -> int:
        """The size of the data if it were dense."""
        return self.rows * self.columns

    @property
    def aspect(self) -> float:
        """The longer side over the shorter."""
        return max(self.rows / self.columns, self.columns / self.rows)

    def outgrows(self, side: int) -> bool:
        """Say whether decomposing is too slow, given the largest `side` worth it for one target."""
        # The Krylov engine's cost grows with the targets, while a decomposition serves them all.
        return min(self.rows, self.columns) > min(side * math.sqrt(self.targets), 12_000)


class Method(NamedTuple):
    """An engine, with the rule that suits it and the folds to use when cross-validating."""

    engine: str
    rule: str
    folds: int
    #: The passes that the Krylov engine may take first, in the hope of sparing a decomposition.
    scouting: int = 0

    @property
    def scout(self) -> "Method":
        """The method of that attempt."""
        return Method("krylov", "cv" if self.rule == "loo" else self.rule, self.folds)

    @property
    def holds_out(self) -> bool:
        """Whether the rule reads rows that a fit has not seen."""
        return self.rule in ("loo", "cv", "validation")


_LEAVE_ONE_OUT = Method("spectral", "loo", folds=5)
_FOLD_SPECTRA = Method("spectral", "cv", folds=5)
# Each fold is another large decomposition, and with so many rows a third of them is not missed.
_THRIFTY_SPECTRA = Method("spectral", "cv", folds=3)
_KRYLOV = Method("krylov", "cv", folds=5)
# Each fold adds a vector to every pass over a kernel matrix, and those passes are the whole cost.
_THRIFTY_KRYLOV = Method("krylov", "cv", folds=3)
_DESCENT = Method("descent", "cv", folds=5)
# Each fold adds as much to every step as the full fit does.
_THRIFTY_DESCENT = Method("descent", "cv", folds=3)

# Noisy data is usually resolved past its best stop within this many passes.
_FEWEST_PASSES = 120

# The first line that applies decides.
_TABLE: list[tuple[Callable[[Shape], bool], Method]] = [
    (lambda s: s.kind == "matrix-free", _KRYLOV),
    # Making features costs too much to repeat, and a summary has no rows to leave out.
    (lambda s: s.kind == "nystrom" and s.rows > 10 * s.columns > 10_000, _THRIFTY_SPECTRA),
    (lambda s: s.kind in ("nystrom", "summary"), _FOLD_SPECTRA),
    (lambda s: s.kind == "kernel" and s.outgrows(5_000), _THRIFTY_KRYLOV),
    (lambda s: s.kind == "kernel" and s.outgrows(1_500), _KRYLOV),
    (lambda s: s.kind == "sparse" and s.outgrows(1_000), _KRYLOV),
    # An ill-conditioned wide matrix is factorised densely, so it must be small enough for that.
    (lambda s: s.kind == "sparse" and s.columns > s.rows and s.cells > 1e8, _KRYLOV),
    # The longer the other side, the more a pass over the data costs beside a decomposition.
    (lambda s: s.kind == "dense" and s.outgrows(2_500 if s.aspect < 5 else 6_000), _KRYLOV),
    # Each fold also rotates every target onto its eigenvectors, which is then most of the cost.
    (lambda s: s.rows > 3_000 and min(s.columns, s.targets) > 500, _THRIFTY_SPECTRA),
    # Leave-one-out keeps about a hundred numbers for each row and target.
    (lambda s: s.rows * s.targets > 50_000, _FOLD_SPECTRA),
    # With this many rows for each column, folds choose as well, from one pass over the data.
    (lambda s: s.rows > 2_000 and s.rows > 10 * s.columns, _FOLD_SPECTRA),
    (lambda s: True, _LEAVE_ONE_OUT),
]


def choose_method(
    shape: Shape, engine: str, rule: str, *, needs_spectrum: bool, needs_steps: str | None
) -> Method:
    """Fill in whichever of `engine` and `rule` is "auto".

    `needs_steps` names any setting that only real steps can follow.
    """
    if shape.kind == "matrix-free" and (
        obstacle := needs_steps
        or (needs_spectrum and f"stop={rule!r}")
        or (engine not in ("auto", "krylov") and f"{engine=}")
    ):
        raise ValueError(
            f"{obstacle} needs the entries of X, which is an operator. An operator takes plain "
            "steps on the squared loss, with engine='krylov', and as stop 'cv', 'validation', "
            "Discrepancy(noise_var=...) or a number."
        )
    if needs_steps and engine not in ("auto", "descent"):
        raise ValueError(
            f"engine={engine!r} computes plain steps on the squared loss. "
            f"{needs_steps} needs engine='descent' or 'auto'."
        )
    if needs_steps or engine == "descent":
        if rule not in ("auto", "cv", "validation", "fixed", "stability"):
            raise ValueError(
                f"stop={rule!r} is for plain steps on the squared loss, with an exact engine. "
                f"With {needs_steps or f'{engine=}'}, use stop='cv' or a validation set"
                f"{'; cv=LeaveOneOut() refits for every row' if rule == 'loo' else ''}."
            )
        is_large = shape.rows > (5_000 if shape.kind in ("kernel", "nystrom") else 10_000)
        default = _THRIFTY_DESCENT if is_large else _DESCENT
        return default if rule == "auto" else default._replace(rule=rule)

    default = next(method for applies, method in _TABLE if applies(shape))
    may_scout = engine == "auto" and rule in ("auto", "cv", "validation")
    if engine == "auto":
        engine = "spectral" if needs_spectrum else default.engine
    if rule == "auto":
        rule = default.rule if engine == "spectral" else "cv"
    if engine == "krylov" and needs_spectrum:
        raise ValueError(
            f"stop={rule!r} needs the decomposition that engine='spectral' makes. "
            "With engine='krylov', use stop='cv' or Discrepancy(noise_var=...)."
        )
    scouting = _scouting(shape) if may_scout and engine == "spectral" else 0
    return Method(engine, rule, default.folds, scouting)


def _scouting(shape: Shape) -> int:
    """Return the passes that cost about half as much as decomposing, if they might be enough."""
    side = min(shape.rows, shape.columns)
    if shape.kind != "dense" or shape.rows > 10 * shape.columns:
        return 0
    passes = side // (10 * shape.targets)
    return passes if passes >= _FEWEST_PASSES else 0
