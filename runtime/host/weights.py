"""The weights' file of compiled code. It is our own and has no name, so nobody can change it under a call."""

import contextlib
import ctypes
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...base.errors import BufplanError
from ...base.units import round_up
from ...base.weights import Image

READ_FILE = "bufplan.read_file"


class FilePart(NamedTuple):
    """A part of the file that the code finds at a symbol."""

    symbol: str
    start: int
    size: int
    alignment: int
    is_written: bool


@contextlib.contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"cannot write the weights: {error.strerror}; TMPDIR names the folder for them"
        raise BufplanError(message, tempfile.tempdir) from None


class WeightsFile:
    """It is made when it is first needed, since most small programs have no weights."""

    def __init__(self, descriptor: int | None = None) -> None:
        self._descriptor = descriptor

    def __reduce__(self) -> tuple[object, ...]:
        """For a process that inherits the descriptor."""
        return WeightsFile, (self.descriptor,)

    @property
    def descriptor(self) -> int:
        if self._descriptor is None:
            with _on_disk(), tempfile.TemporaryFile() as file:
                self._descriptor = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._descriptor)
        return self._descriptor

    def append(self, image: Image) -> int:
        """Runs its recipes. Returns where it starts, which is where a mapping may."""
        with _on_disk(), open(self.descriptor, "wb", closefd=False) as file:
            start = file.seek(round_up(file.seek(0, os.SEEK_END), mmap.ALLOCATIONGRANULARITY))
            file.writelines(image.chunks())
        return start


def _mapped(file: WeightsFile, part: FilePart) -> np.ndarray:
    """Writes to it stay in this process."""
    access = mmap.ACCESS_COPY if part.is_written else mmap.ACCESS_READ
    try:
        memory = np.frombuffer(mmap.mmap(file.descriptor, part.size, access=access, offset=part.start), np.uint8)
    except OSError as error:
        raise BufplanError(f"cannot map {part.size:,} bytes of weights: {error.strerror}") from None
    if not memory.ctypes.data % part.alignment:
        return memory
    block = np.empty(part.size + part.alignment, np.uint8)  # A global may ask for more than a page.
    aligned = block[-block.ctypes.data % part.alignment :][: part.size]
    aligned[:] = memory
    return aligned


class _ReadSource(ctypes.Structure):
    _fields_ = [("read", ctypes.c_void_p), ("context", ctypes.c_void_p)]


class LoadedWeights:
    def __init__(self, file: WeightsFile, parts: Sequence[FilePart]) -> None:
        self._memory = {part.symbol: _mapped(file, part) for part in parts}
        self.addresses = {symbol: memory.ctypes.data for symbol, memory in self._memory.items()}
        self.source = _ReadSource()
        """Of the paged ones."""

    def page_from(self, file: WeightsFile, reader: int) -> None:
        """They come first in the file."""
        self._file, self.source = file, _ReadSource(reader, file.descriptor)
