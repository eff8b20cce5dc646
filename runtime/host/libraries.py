"""Where JIT code finds its external functions: in this process, or else among our own that print."""

from __future__ import annotations

import ctypes
import os
from functools import cache

from ...base.errors import BufplanError
from .printing import printers

_OPENMP = ("GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads")
_RUNTIMES = ("libgomp.so.1", "libomp.so.5", "libomp.so", "libomp.dylib")
_PAUSE_HARD = 2


def load_library(path: str) -> None:
    """Adds its symbols to those of the process."""
    try:
        ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    except OSError as error:
        raise BufplanError(f"cannot load the library: {str(error).removeprefix(f'{path}: ')}", path) from None


def _opened(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None


def _in_a_system_library(symbol: str) -> object:
    """The compiler's own has the arithmetic that hardware lacks, as on `f128`."""
    return next(filter(None, (getattr(_opened(name), symbol, None) for name in ("libm.so.6", "libgcc_s.so.1"))), None)


def address_of(symbol: str, place: str) -> int:
    function = getattr(ctypes.CDLL(None), symbol, None) or printers().get(symbol) or _in_a_system_library(symbol)
    if function is None:
        raise BufplanError(f"the external symbol '{symbol}' is missing", place)
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


@cache
def openmp_symbols() -> dict[str, int]:
    """Their addresses in this process. LLVM's runtime has the entry points of GCC's too."""
    library = next(filter(None, map(_opened, _RUNTIMES)), None)
    if library is None:
        raise BufplanError("threads need an OpenMP runtime: install libgomp or libomp")
    # A child would wait for ever for the threads of its parent. So those end first, and each side starts new ones.
    os.register_at_fork(before=lambda: library.omp_pause_resource_all(_PAUSE_HARD))
    return {symbol: ctypes.cast(library[symbol], ctypes.c_void_p).value or 0 for symbol in _OPENMP}
