"""The descent engine: real steps, for any smooth convex loss."""

from stopwise._engines.descent.path import CheckpointPath
from stopwise._engines.descent.run import DescentRun

__all__ = ["CheckpointPath", "DescentRun"]
