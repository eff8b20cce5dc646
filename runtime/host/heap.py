"""The heap traffic of JIT code, which `heap.ll` counts in memory that grows only with the blocks that are live.

Which blocks are results is known only at the end. So each live block notes the most bytes that were in use between its
own allocation and that of the next one, and hands that to the one before it when it is freed.
"""

import ctypes
from collections.abc import Collection
from typing import NamedTuple

ALLOCATE, FREE, CLOSE = "_mlir_memref_to_llvm_alloc", "_mlir_memref_to_llvm_free", "bufplan.close_ledger"

_libc = ctypes.CDLL(None)
_libc.free.argtypes, _libc.free.restype = [ctypes.c_void_p], None

_live: dict[int, int] = {}
"""The sizes of the blocks that have outlived their call."""


class _LedgerEntry(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in ("address", "size", "peak", "older", "newer")]


class Ledger(ctypes.Structure):
    """What compiled code knows of its call. Its last argument points here."""

    _fields_ = [
        ("status", ctypes.c_int32),
        *((name, ctypes.c_size_t) for name in ("stack_limit", "source", "tree", "live", "count", "strangers")),
        ("head", _LedgerEntry),
    ]

    def __init__(self, stack_limit: int, source: int) -> None:
        self.stack_limit, self.source = stack_limit, source
        self.head.older = self.head.newer = ctypes.addressof(self.head)


class Traffic(NamedTuple):
    """That of a call which has ended."""

    count: int  # type: ignore[assignment]
    first_peak: int
    held: dict[int, tuple[int, int]]
    """For each block that is left, in the order of their allocation: its size and its peak."""
    bad_frees: int

    @classmethod
    def of(cls, ledger: Ledger) -> "Traffic":
        """Frees the ledger's own records."""
        held, bad_frees, at = {}, 0, ledger.head.newer
        while at != ctypes.addressof(ledger.head):
            block = _LedgerEntry.from_address(at)
            held[block.address], _live[block.address], at = (block.size, block.peak), block.size, block.newer
            _libc.free(ctypes.addressof(block))
        at = ledger.strangers
        while at:
            note = _LedgerEntry.from_address(at)
            is_old = note.address not in held and release(note.address)
            bad_frees, at = bad_frees + (note.address and not is_old), note.older
            _libc.free(ctypes.addressof(note))
        return cls(ledger.count, ledger.head.peak, held, bad_frees)

    def without(self, results: Collection[int]) -> tuple[int, int, int]:
        """The number of allocations, their peak and the bytes that leak, apart from the blocks that are `results`."""
        peak, taken, leaked = self.first_peak, 0, 0
        for address, (size, own_peak) in self.held.items():
            taken, leaked = (taken + size, leaked) if address in results else (taken, leaked + size)
            peak = max(peak, own_peak - taken)
        return self.count - len(results), peak, leaked


def release(address: int) -> bool:
    if _live.pop(address, None) is None:
        return False
    _libc.free(address)
    return True
