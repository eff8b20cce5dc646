"""The state of a loaded model. Pages of zeros take no memory, so a long cache costs only what has been filled."""

import ctypes
import mmap
import threading

import numpy as np

from . import heap
from .marshal import array_at
from .memory import Region
from .signature import StateBlock
from .stack import stack_limit

_Reset = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


class LoadedState:
    def __init__(self, block: StateBlock, reset: int) -> None:
        """`reset` is the address of the code that writes all initial values but the zeros."""
        self.block, self._reset = block, _Reset(reset)
        self.region = Region(max(block.size, 1), mmap.PAGESIZE, is_written=True)
        self.lock = threading.RLock()
        """Calls take turns."""
        self.reset()

    def reset(self) -> None:
        ledger = heap.Ledger(stack_limit(), 0)
        with self.lock:
            self.region.clear()
            self._reset(self.region.address, ctypes.addressof(ledger))

    def arrays(self) -> dict[str, np.ndarray]:
        found = {}
        for part in self.block.parts:
            parameter, start = part.parameter, self.region.address + part.offset
            found[parameter.name or ""] = array_at(start, parameter.dtype, parameter.shape or (), None, self.region)
        return found
