"""IR to facts. Nothing here changes the IR.

Start at `flow/`, on which the other folders stand. docs/python-api.md shows how to use it.
"""

from .aliases.points_to import PointsTo
from .flow.dominance import Dominance
from .flow.snapshot import Snapshot
from .lifetimes.liveness import BufferLiveness, register_colorer
from .lifetimes.userange import Userange, UserangeAnalysis
from .program import Function, Program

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
