"""Sizes and lifetimes to offsets. Knows nothing of MLIR."""

from .model import Buffer, PackingError, Piece, Solution, validate
from .solver import solve

__all__ = ["Buffer", "PackingError", "Piece", "Solution", "solve", "validate"]
