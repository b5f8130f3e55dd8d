"""Cross-validation in which each refit has features of its own, such as rates that it learned.

Such refits cannot share a pass over the data. So each is a separate problem with its own engine,
and its fold's held-out rows are its validation set. Their paths are pooled at equal elapsed times.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from stopwise._caching import cached_property
from stopwise._engines.descent import CheckpointPath
from stopwise._engines.engine import Engine
from stopwise._engines.filter_path import FilterEngine, FilterPath
from stopwise._engines.model import Average
from stopwise._engines.path import Path, ScoredRows, Scores
from stopwise._types import Array, Indices


class PooledEngine(Engine):
    """Gives the path of `lead`, scored on the validation rows of all `refits`."""

    def __init__(
        self, lead: Engine, refits: Sequence[Engine], tests: Sequence[Indices] | None = None
    ) -> None:
        """`lead` may be one of the refits. If not, `tests` says which of its rows each scores."""
        self._lead, self._refits, self._tests = lead, refits, tests
        engines = dict.fromkeys([lead, *refits])
        if exact := [engine for engine in engines if isinstance(engine, FilterEngine)]:
            FilterEngine.synchronise(exact)
        self._paths = {engine: engine.path() for engine in engines}

    @property
    def refit_paths(self) -> list[Path]:
        return [self._paths[engine] for engine in self._refits]

    def path(self) -> Path:
        lead, shortest = self._paths[self._lead], min(self._paths.values(), key=_reach)
        if isinstance(lead, FilterPath):
            return self._filter_path(lead, shortest)
        assert isinstance(lead, CheckpointPath)
        return self._checkpoint_path(lead, shortest)

    def extend(self, factor: float, *, is_required: bool) -> bool:
        """Extend the shortest path and, if that grows, any other that is short of the goal."""
        shortest, *others = sorted(self._paths, key=lambda engine: _reach(self._paths[engine]))
        goal = factor * _reach(self._paths[shortest])
        if not shortest.extend(factor, is_required=is_required):
            return False
        self._paths[shortest] = shortest.path()
        goal = min(goal or math.inf, _reach(self._paths[shortest]))
        for engine in others:
            reach = _reach(self._paths[engine])
            if reach < goal and engine.extend(factor, is_required=is_required):
                self._paths[engine] = engine.path()
        return True

    def _filter_path(self, lead: FilterPath, shortest: Path) -> FilterPath:
        parts = [path.held_out[0] for path in self.refit_paths if isinstance(path, FilterPath)]
        if self._tests:
            pairs = zip(parts, self._tests, strict=True)
            parts = [replace(part, rows=rows, targets=None) for part, rows in pairs]
        assert isinstance(shortest, FilterPath)
        end = {name: getattr(shortest, name) for name in ("horizon", "limit", "resolved")}
        settled = max(path.settled for path in self._paths.values())
        return replace(lead, held_out=parts, settled=settled, later_losses=None, **end)

    def _checkpoint_path(self, lead: CheckpointPath, shortest: Path) -> CheckpointPath:
        refits = [path for path in self.refit_paths if isinstance(path, CheckpointPath)]
        *kept, last = (each for each in lead.kept if each.time <= _reach(shortest))
        is_unlearnt = np.any(np.array([path.kept[-1].is_unlearnt for path in refits]), axis=0)
        own = {field.name: getattr(lead, field.name) for field in fields(lead)}
        own |= {"kept": (*kept, replace(last, is_unlearnt=is_unlearnt)), "_scored": self._scored}
        if last is not lead.kept[-1]:
            own |= {"horizon": last.step, "settled": math.inf, "limit": shortest.limit}
        return _PooledCheckpoints(**own, refits=refits)

    @cached_property
    def _scored(self) -> ScoredRows:
        sets = [own for engine in self._refits if (own := engine._problem.validation)]
        weights = np.concatenate([each.weights for each in sets])
        rows = np.concatenate(self._tests) if self._tests else None
        return ScoredRows(rows, weights / weights.sum(), np.hstack([each.targets for each in sets]))


@dataclass(frozen=True, kw_only=True)
class _PooledCheckpoints(CheckpointPath):
    """Scores each checkpoint by the refits' checkpoints that are nearest to it in time.

    Adaptive rates differ between the refits, so their numbers of steps cannot be compared.
    """

    refits: Sequence[CheckpointPath]

    @cached_property
    def scores(self) -> Scores:
        assert self.scored is not None
        times, weights = self.times(self.checkpoints), self.scored.weights
        sizes = [len(path.scored.weights) for path in self.refits if path.scored]
        shares = np.add.reduceat(weights, np.cumsum([0, *sizes[:-1]]))
        each = [np.array(path.scores)[..., _nearest(path, times)] for path in self.refits]
        return Scores(*np.tensordot(shares, each, axes=1))

    def predictions(self, average: Average) -> Array:
        times = self.times(average.steps)
        steps = [steps_at(path, times) for path in self.refits]
        pairs = zip(self.refits, steps, strict=True)
        return np.hstack([path.predictions(replace(average, steps=own)) for path, own in pairs])


def steps_at(path: Path, times: Array) -> Array:
    """Return the steps that a path can give nearest to these elapsed times."""
    if isinstance(path, FilterPath):
        steps: Array = np.vectorize(path.dynamics.step_at, otypes=[float])(times)
        return np.minimum(steps, path.search_end)
    return path.checkpoints[_nearest(path, times)]


def _nearest(path: Path, times: Array) -> Indices:
    known = path.times(path.checkpoints)
    return np.searchsorted(np.sqrt(known[:-1] * known[1:]), times)


def _reach(path: Path) -> float:
    """Return the elapsed time up to which a path is known."""
    is_settled = isinstance(path, CheckpointPath) and path.settled <= path.horizon
    return math.inf if is_settled else path.time(path.horizon)
