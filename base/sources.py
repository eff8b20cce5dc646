"""Where the bytes of a weight lie until they are needed: in a user's file, in an array, or in MLIR's text."""

from __future__ import annotations

import binascii
import contextlib
import hashlib
import io
import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np

from .errors import BufplanError

_BLOCK = 1 << 18


def digest_of(chunks: Iterable[bytes | memoryview]) -> str:
    hasher = hashlib.sha256()
    for chunk in chunks:
        hasher.update(chunk)
    return hasher.hexdigest()


class Source(Protocol):
    """Two are equal if they are the same bytes in the same place."""

    @property
    def size(self) -> int: ...

    def read_runs(self, starts: np.ndarray, into: np.ndarray) -> None:
        """Fills each row of a matrix of bytes, from its own offset on."""


class FileStamp(NamedTuple):
    """It differs after any write. A program can set the first of the two times back, but not the second."""

    inode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, descriptor: int) -> FileStamp:
        status = os.fstat(descriptor)
        return cls(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(frozen=True)
class FileRange:
    path: str
    stamp: FileStamp
    start: int
    size: int

    @classmethod
    def whole(cls, path: str, descriptor: int) -> FileRange:
        stamp = FileStamp.of(descriptor)
        return cls(os.path.abspath(path), stamp, 0, stamp.size)

    def part(self, start: int, size: int) -> FileRange:
        return replace(self, start=self.start + start, size=size)

    @contextlib.contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        """The whole file. If it is no longer the one that was first seen, that error replaces any other."""
        try:
            with open(self.path, "rb") as file:
                try:
                    yield file
                finally:
                    if FileStamp.of(file.fileno()) != self.stamp:
                        raise BufplanError("the file changed while it was being compiled", self.path)
        except FileNotFoundError:
            raise BufplanError("the file vanished while it was being compiled", self.path) from None
        except OSError as error:
            raise BufplanError(f"cannot read the file: {error.strerror}", self.path) from None

    def read_runs(self, starts: np.ndarray, into: np.ndarray) -> None:
        with self.opened() as file:
            descriptor, length = file.fileno(), into.shape[1]
            for start, run in zip((starts + self.start).tolist(), into):
                if os.preadv(descriptor, [run], start) != length:
                    raise BufplanError(f"cannot read the file: it ends before byte {start + length:,}", self.path)


@dataclass(frozen=True)
class InMemory:
    """The elements of an array in row-major order. It is not copied, so it must not change meanwhile."""

    array: np.ndarray = field(compare=False)
    place: tuple[object, ...] = field(init=False)

    def __post_init__(self) -> None:
        array = self.array
        object.__setattr__(self, "place", (array.ctypes.data, array.shape, array.strides, array.itemsize))

    def __reduce__(self) -> tuple[object, ...]:
        return InMemory, (self.array,)

    @property
    def size(self) -> int:
        return self.array.nbytes

    def read_runs(self, starts: np.ndarray, into: np.ndarray) -> None:
        array, width = self.array, self.array.itemsize
        elements = array.reshape(-1) if array.flags.c_contiguous else array.flat
        for start, run in zip((starts // width).tolist(), into):
            run[:] = elements[start : start + len(run) // width].view(np.uint8)


@dataclass(frozen=True)
class HexDigits:
    """Two for each byte."""

    text: Source

    @property
    def size(self) -> int:
        return self.text.size // 2

    def read_runs(self, starts: np.ndarray, into: np.ndarray) -> None:
        digits = np.empty((len(starts), 2 * into.shape[1]), np.uint8)
        self.text.read_runs(2 * starts, digits)
        into[:] = np.frombuffer(binascii.unhexlify(digits.data), np.uint8).reshape(into.shape)


@dataclass(frozen=True)
class InputFile:
    """A program as a user gives it. One that is a regular file stays on its disk."""

    name: str
    """For diagnostics, and to find the files beside it."""
    contents: bytes | FileRange

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> InputFile:
        name = os.fspath(path)
        try:
            with open(name, "rb") as file:
                is_regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode) and not name.startswith(("/dev/", "/proc/"))
                return cls(name, FileRange.whole(name, file.fileno()) if is_regular else file.read())
        except OSError as error:
            raise BufplanError(f"cannot read the file: {error.strerror}", name) from None

    @property
    def size(self) -> int:
        return len(self.contents) if isinstance(self.contents, bytes) else self.contents.size

    def opened(self) -> contextlib.AbstractContextManager[BinaryIO]:
        return io.BytesIO(self.contents) if isinstance(self.contents, bytes) else self.contents.opened()

    def read(self, count: int = -1) -> bytes:
        with self.opened() as file:
            return file.read(count)

    def digest(self) -> str:
        with self.opened() as file:
            return digest_of(iter(partial(file.read, _BLOCK), b""))

    def part(self, start: int, size: int) -> Source:
        if isinstance(self.contents, bytes):
            return InMemory(np.frombuffer(self.contents, np.uint8, size, start))
        return self.contents.part(start, size)
