"""Reporting how much of a fit is done, and ending it when its time is up."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self


class OutOfTimeError(Exception):
    """The time limit has passed. The member that was being fitted is left out."""


@dataclass(frozen=True)
class Progress:
    """A share of a fit's work."""

    #: Called with the member's name, and the share of the whole fit that has just been done.
    listener: Callable[[str, float], None] = lambda name, share: None
    deadline: float = math.inf  # on the clock of time.monotonic
    name: str = ""
    share: float = 1.0

    def portion(self, share: float) -> Self:
        return replace(self, share=self.share * share)

    def with_time(self, share: float) -> Self:
        """Move the deadline, so that this share of the time is left."""
        if self.deadline == math.inf:
            return self
        return replace(self, deadline=share * self.deadline + (1 - share) * time.monotonic())

    def advance(self, share: float = 1.0) -> None:
        self.listener(self.name, self.share * share)

    def check(self, *_: object) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTimeError
