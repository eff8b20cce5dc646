"""LLVM code generation: the JIT, and objects with headers."""

from ..dialect.errors import BufplanError
from ._jit import JitFunction, jit
from .buffer_info import BufferInfo, BufferKind, BufferTable

__all__ = ["BufferInfo", "BufferKind", "BufferTable", "BufplanError", "JitFunction", "jit"]
