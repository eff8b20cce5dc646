"""IR to facts. Nothing here changes the IR. docs/python-api.md shows how to use it."""

from .dominance import Dominance
from .liveness import BufferLiveness, register_colorer
from .points_to import PointsTo
from .program import Function, Program
from .snapshot import Snapshot
from .userange import Userange, UserangeAnalysis

__all__ = [
    "BufferLiveness",
    "Dominance",
    "Function",
    "PointsTo",
    "Program",
    "Snapshot",
    "Userange",
    "UserangeAnalysis",
    "register_colorer",
]
