"""Generates programs on integer tensors, `@main(i1, index, tensors...)`, together with their results.

Each op is written twice, as MLIR and as NumPy. So the oracle shares nothing with bufplan, or with MLIR.
"""

from .control import CUTS, FEATURES, generate

__all__ = ["CUTS", "FEATURES", "generate"]
