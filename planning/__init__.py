"""Decisions on plain data. Knows nothing of MLIR."""

from .packing.model import Buffer, PackingError, Piece, Solution, validate
from .packing.solver import solve

__all__ = ["Buffer", "PackingError", "Piece", "Solution", "solve", "validate"]
