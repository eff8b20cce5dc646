"""Finds the file behind an array that is mapped from one, as `safetensors` and `torch.from_file` leave theirs.

To read such an array would make all of it resident. To read its file does not.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .layout import Layout
from .sources import FileRange
from .weights import Weight

_TABLE = Path("/proc/self/smaps")
_UNTOUCHED = re.compile(
    rb"^(\w+)-(\w+) \S+ (\w+) \S+ ([1-9]\d*) +(/.*)\n(?:[A-Z].*\n)*?Anonymous: +0 kB\n(?:[A-Z].*\n)*?Swap: +0 kB$",
    re.MULTILINE,
)
"""The mapping of a file in which the process has no page of its own, so that it holds just what the file does."""


class _Mapping(NamedTuple):
    addresses: range
    offset: int
    inode: int
    path: str


class MappedFiles:
    """As they are now. Only Linux lists them."""

    def __init__(self) -> None:
        rows = _UNTOUCHED.findall(_TABLE.read_bytes()) if _TABLE.exists() else []
        self._mappings = [
            _Mapping(range(int(start, 16), int(stop, 16)), int(offset, 16), int(inode), os.fsdecode(path))
            for start, stop, offset, inode, path in rows
        ]

    def weight_of(self, array: np.ndarray) -> Weight:
        """From the array's file if it has one that can still be opened, and else from its memory."""
        width = array.itemsize
        walk = Layout(0, array.shape, tuple(stride // width for stride in array.strides)).static
        if walk is None or any(stride % width for stride in array.strides):
            return Weight.of(array)
        found = self._range(array.ctypes.data, width * int(walk.end))  # type: ignore[arg-type]
        return Weight.of(array) if found is None else Weight(found, width, walk, array.shape)

    def _range(self, start: int, size: int) -> FileRange | None:
        mapping = next((m for m in self._mappings if start in m.addresses and start + size <= m.addresses.stop), None)
        if mapping is None or not os.path.isfile(mapping.path) or not os.access(mapping.path, os.R_OK):
            return None
        with open(mapping.path, "rb") as file:
            whole = FileRange.whole(mapping.path, file.fileno())
        is_same = whole.stamp.inode == mapping.inode
        return whole.part(mapping.offset + start - mapping.addresses.start, size) if is_same else None
