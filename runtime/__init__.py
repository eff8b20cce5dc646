"""The JIT, the loader of compiled models, and objects with headers. To import it loads only NumPy."""

from ..base.errors import BufplanError
from .host.buffer_info import BufferInfo, BufferKind, BufferTable
from .host.function import JitFunction
from .host.loader import load
from .jit.front import jit

__all__ = ["BufferInfo", "BufferKind", "BufferTable", "BufplanError", "JitFunction", "jit", "load"]
