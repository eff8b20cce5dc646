"""The allocator of JIT code. It counts what each call does, and catches bad frees."""

import ctypes
import threading
from dataclasses import dataclass, field

_libc = ctypes.CDLL(None)
_libc.malloc.argtypes, _libc.malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
_libc.free.argtypes, _libc.free.restype = [ctypes.c_void_p], None

_live: dict[int, int] = {}
_thread = threading.local()


@dataclass
class Ledger:
    """The heap traffic of one call."""

    events: list[tuple[int, int]] = field(default_factory=list)
    """(address, bytes), negative for a free."""
    held: dict[int, int] = field(default_factory=dict)
    bad_frees: int = 0

    def __enter__(self) -> "Ledger":
        _thread.ledger = self
        return self

    def __exit__(self, *_: object) -> None:
        _thread.ledger = None

    def without(self, results: set[int]) -> tuple[int, int]:
        """The number of allocations and their peak bytes, apart from the blocks that ended up as `results`."""
        results = set(results)
        count = live = peak = 0
        kept = []
        for address, size in reversed(self.events):
            if address in results:
                results.remove(address)
            else:
                kept.append(size)
        for size in reversed(kept):
            count, live = count + (size > 0), live + size
            peak = max(peak, live)
        return count, peak


def release(address: int) -> bool:
    if _live.pop(address, None) is None:
        return False
    _libc.free(address)
    return True


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)
def _allocate(size: int) -> int | None:
    size = max(size, 1)
    if address := _libc.malloc(size):
        _live[address] = _thread.ledger.held[address] = size
        _thread.ledger.events.append((address, size))
    return address


@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def _free(address: int | None) -> None:
    ledger = _thread.ledger
    if address and not release(address):
        ledger.bad_frees += 1
    elif address in ledger.held:
        ledger.events.append((address, -ledger.held.pop(address)))


SYMBOLS = {
    "_mlir_memref_to_llvm_alloc": ctypes.cast(_allocate, ctypes.c_void_p).value,
    "_mlir_memref_to_llvm_free": ctypes.cast(_free, ctypes.c_void_p).value,
}
