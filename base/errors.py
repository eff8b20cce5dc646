"""The one exception type, other diagnostics, and the places and files that they name."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple, Protocol

QUOTED = r'"((?:[^"\\]|\\.)*)"'
"""A string as MLIR prints it."""
_FILE_LOCATION = re.compile(rf"{QUOTED}(?::(\d+):(\d+))?")
_ESCAPE = re.compile(rb"\\([0-9A-F]{2}|.)")


class Location(AbstractContextManager, Protocol):
    """One of MLIR's, from any bindings."""

    emit_error: Callable[[str], None]


def unescaped(text: str) -> str:
    data = _ESCAPE.sub(lambda m: bytes.fromhex(m[1].decode()) if len(m[1]) == 2 else m[1], text.encode())
    return data.decode(errors="replace")


def place_in(text: str) -> str | None:
    """`file:line:col` of the first file position in some printed IR."""
    match = next((match for match in _FILE_LOCATION.finditer(text) if match[2]), None)
    return f"{unescaped(match[1])}:{match[2]}:{match[3]}" if match else None


def place_of(location: Location) -> str:
    """However the location is wrapped."""
    return place_in(str(location)) or "<unknown>:0:0"


def first_line(said: object) -> str:
    return str(said).strip().partition("\n")[0]


def reason_of(error: BaseException) -> str:
    """Of another library's exception."""
    return first_line(error) or type(error).__name__


class Diagnostic(NamedTuple):
    severity: str
    """"error", "warning", "remark" or "note"."""
    message: str
    place: str | None

    def __str__(self) -> str:
        return f"{self.place}: {self.severity}: {self.message}" if self.place else f"{self.severity}: {self.message}"


class BufplanError(Exception):
    """Bad input, or a program that failed. Its text is an MLIR-style diagnostic, and those that came with it."""

    def __init__(self, message: str, location: Location | str | None = None, others: Sequence[Diagnostic] = ()) -> None:
        self.message = message
        self.location = None if isinstance(location, str) else location
        place = location if location is None or isinstance(location, str) else place_of(location)
        self._diagnostics = [Diagnostic("error", message, place), *others]
        super().__init__("\n".join(map(str, self._diagnostics)))

    def __reduce__(self) -> tuple[object, ...]:
        """For another process, to which a location is only its place."""
        first, *others = self._diagnostics
        return BufplanError, (self.message, first.place, others)


_collected: ContextVar[list[Diagnostic] | None] = ContextVar("collected", default=None)


@contextlib.contextmanager
def collecting() -> Iterator[list[Diagnostic]]:
    """What is reported meanwhile goes into the list."""
    found: list[Diagnostic] = []
    token = _collected.set(found)
    try:
        yield found
    finally:
        _collected.reset(token)


def report(diagnostic: Diagnostic) -> None:
    if (found := _collected.get()) is None:
        print(diagnostic, file=sys.stderr)
    else:
        found.append(diagnostic)


def remark(message: str, location: Location) -> None:
    """The bindings cannot emit one, so we report it ourselves."""
    report(Diagnostic("remark", message, place_of(location)))


def read_file(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise BufplanError(f"cannot read the file: {error.strerror}", os.fspath(path)) from None
