"""The descent engine: iterates step by step, for any smooth convex loss."""

from stopwise._engines.descent.conjugate import ConjugateEngine, ConjugatePath
from stopwise._engines.descent.engine import DescentEngine
from stopwise._engines.descent.path import CheckpointPath

__all__ = ["CheckpointPath", "ConjugateEngine", "ConjugatePath", "DescentEngine"]
