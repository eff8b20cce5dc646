"""Where JIT code finds its external functions: in this process, or else among our own that print."""

import ctypes

from ...base.errors import BufplanError
from ..host.printing import printers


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
