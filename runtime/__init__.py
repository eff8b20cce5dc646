"""LLVM code generation: the JIT, and objects with headers."""

from ..dialect.errors import BufplanError
from ._jit import JitFunction, jit

__all__ = ["BufplanError", "JitFunction", "jit"]
