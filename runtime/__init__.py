"""LLVM code generation: the JIT, and objects with headers."""

from ..base.errors import BufplanError
from .host.buffer_info import BufferInfo, BufferKind, BufferTable
from .host.function import JitFunction
from .jit.front import jit

__all__ = ["BufferInfo", "BufferKind", "BufferTable", "BufplanError", "JitFunction", "jit"]
