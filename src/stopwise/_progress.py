"""Reporting how much of some work is done, and ending it when its time is up."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

from tqdm.auto import tqdm

#: Is told what is being done, and the share of all the work that is finished.
Listener: TypeAlias = Callable[[str, float], None]

_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"


class OutOfTimeError(Exception):
    """The time limit has passed. The member that was being fitted is left out."""


@dataclass(frozen=True)
class Progress:
    """A share of the work."""

    listener: Listener = lambda stage, done: None
    deadline: float = math.inf  # on the clock of time.monotonic
    stage: str = ""
    share: float = 1.0
    _done: list[float] = field(default_factory=lambda: [0.0])  # which all portions add to

    def portion(self, share: float) -> Self:
        return replace(self, share=self.share * share)

    def begin(self, stage: str) -> Self:
        (named := replace(self, stage=stage)).advance(0)
        return named

    def with_time(self, share: float) -> Self:
        """Move the deadline, so that this share of the time is left."""
        if self.deadline == math.inf or share == 1:
            return self
        return replace(self, deadline=share * self.deadline + (1 - share) * time.monotonic())

    def advance(self, share: float = 1.0) -> None:
        self._done[0] += self.share * share
        self.listener(self.stage, min(self._done[0], 1))

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self.deadline

    def check(self, *_: object) -> None:
        if self.is_late:
            raise OutOfTimeError


@contextmanager
def progress_for(verbose: bool | Listener, seconds: float = math.inf) -> Iterator[Progress]:
    """Yield the whole of the work, reported as a user's ``verbose`` asks."""
    with nullcontext(verbose) if callable(verbose) else bar(is_shown=verbose) as listener:
        yield Progress(listener, time.monotonic() + seconds)


@contextmanager
def bar(*, is_shown: bool, stays: bool = True) -> Iterator[Listener]:
    """Yield a listener that draws a bar on standard error."""
    with tqdm(
        total=1, desc="Starting", bar_format=_FORMAT, disable=not is_shown, leave=stays, miniters=0
    ) as own:

        def draw(stage: str, done: float) -> None:
            if is_shown:
                own.update(done - own.n)
                own.set_description_str(stage, refresh=stage != own.desc)

        yield draw
