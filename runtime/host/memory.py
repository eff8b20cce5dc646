"""Memory from the system, given back with its last reference. Unlike Python's `mmap`, it keeps no file open."""

import ctypes
import mmap
import os
import weakref

from ...base.errors import BufplanError
from ...base.units import round_up

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_size_t, ctypes.c_size_t]
_libc.mprotect.argtypes = [ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int]
_FIXED, _NO_ACCESS = 0x10, 0


def _checked(result: int, what: str) -> int:
    if result == -1:
        raise BufplanError(f"cannot {what}: {os.strerror(ctypes.get_errno())}")
    return result


class Region:
    """Zeros, or a part of a file. Writes stay in this process."""

    def __init__(self, size: int, alignment: int, is_written: bool, descriptor: int = -1, offset: int = 0) -> None:
        what, anonymous, reserved = f"map {size:,} bytes", mmap.MAP_PRIVATE | mmap.MAP_ANON, size + alignment
        start = _checked(_libc.mmap(0, reserved, _NO_ACCESS, anonymous, -1, 0), what)
        weakref.finalize(self, _libc.munmap, start, reserved).atexit = False  # Another thread may still be in a call.
        self.address, self.size = round_up(start, alignment), size
        access, kind = mmap.PROT_READ | mmap.PROT_WRITE * is_written, anonymous if descriptor < 0 else mmap.MAP_PRIVATE
        _checked(_libc.mmap(self.address, size, access, kind | _FIXED, descriptor, offset), what)

    def clear(self) -> None:
        """Makes it zeros, which take no memory until they are written."""
        access, kind = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANON | _FIXED
        _checked(_libc.mmap(self.address, self.size, access, kind, -1, 0), f"map {self.size:,} bytes")

    def make_executable(self, size: int) -> None:
        """Its first bytes, which can then no longer be written."""
        _checked(_libc.mprotect(self.address, size, mmap.PROT_READ | mmap.PROT_EXEC), "make code executable")
