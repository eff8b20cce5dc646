"""Where the stack of the calling thread ends, so that a deep recursion can fail before it gets there."""

import ctypes
import sys

_SPARE = 256 << 10  # Bytes, for one more frame with its allocas, and for the kernels and the C library below it.
_libc = ctypes.CDLL(None)
_libc.pthread_self.restype = ctypes.c_void_p


def _extent() -> tuple[int, int]:
    """The lowest address, and the size."""
    thread = ctypes.c_void_p(_libc.pthread_self())
    if sys.platform == "darwin":
        _libc.pthread_get_stackaddr_np.restype = _libc.pthread_get_stacksize_np.restype = ctypes.c_size_t
        size = _libc.pthread_get_stacksize_np(thread)
        return _libc.pthread_get_stackaddr_np(thread) - size, size
    attributes, low, size = (ctypes.c_size_t * 16)(), ctypes.c_size_t(), ctypes.c_size_t()
    if not _libc.pthread_getattr_np(thread, attributes):
        _libc.pthread_attr_getstack(attributes, ctypes.byref(low), ctypes.byref(size))
        _libc.pthread_attr_destroy(attributes)
    return low.value, size.value


def stack_limit() -> int:
    low, size = _extent()
    return low + min(_SPARE, size // 2)
