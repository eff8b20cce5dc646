"""Where JIT code finds its external functions: in this process, or else among our own that print."""

import ctypes.util
import os
from functools import cache

from ...base.errors import BufplanError
from ..host.printing import printers

_OPENMP = ("GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads")
_PAUSE_HARD = 2


def load_library(path: str) -> None:
    """Adds its symbols to those of the process."""
    try:
        ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    except OSError as error:
        raise BufplanError(f"cannot load the library: {str(error).removeprefix(f'{path}: ')}", path) from None


def address_of(symbol: str, place: str) -> int:
    function = getattr(ctypes.CDLL(None), symbol, None) or printers().get(symbol)
    if function is None:
        raise BufplanError(f"the external symbol '{symbol}' is missing", place)
    return ctypes.cast(function, ctypes.c_void_p).value or 0


@cache
def openmp_symbols() -> dict[str, int]:
    """Their addresses in this process. LLVM's runtime has the entry points of GCC's too."""
    name = ctypes.util.find_library("gomp") or ctypes.util.find_library("omp")
    if name is None:
        raise BufplanError("threads need an OpenMP runtime: install libgomp or libomp")
    library = ctypes.CDLL(name)
    # A child would wait for ever for the threads of its parent. So those end first, and each side starts new ones.
    os.register_at_fork(before=lambda: library.omp_pause_resource_all(_PAUSE_HARD))
    return {symbol: ctypes.cast(library[symbol], ctypes.c_void_p).value or 0 for symbol in _OPENMP}
