"""The one exception type, and the places and files that it names."""

import os
import re
import sys
from pathlib import Path

from .handles import Location

_FILE_LOCATION = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+):(\d+)')
_ESCAPE = re.compile(rb"\\([0-9A-F]{2}|.)")


def place_of(location: Location) -> str:
    """`file:line:col` of the first file position in a location, however it is wrapped."""
    match = _FILE_LOCATION.search(str(location))
    if not match:
        return "<unknown>:0:0"
    name = _ESCAPE.sub(lambda m: bytes.fromhex(m[1].decode()) if len(m[1]) == 2 else m[1], match[1].encode())
    return f"{name.decode(errors='replace')}:{match[2]}:{match[3]}"


class BufplanError(Exception):
    """Bad input, or a program that failed. Its text is an MLIR-style diagnostic."""

    def __init__(self, message: str, location: Location | str | None = None) -> None:
        self.message = message
        self.location = None if isinstance(location, str) else location
        place = location if location is None or isinstance(location, str) else place_of(location)
        super().__init__(f"{place}: error: {message}" if place else f"error: {message}")


def remark(message: str, location: Location) -> None:
    """The bindings cannot emit one, so it goes straight to standard error."""
    print(f"{place_of(location)}: remark: {message}", file=sys.stderr)


def read_file(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise BufplanError(f"cannot read the file: {error.strerror}", os.fspath(path)) from None
