"""What all the commands share: errors, parsers, files and progress."""

import argparse
import contextlib
import functools
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from ..base.errors import BufplanError, read_file


def command(run: Callable[[list[str]], int | None]) -> Callable[[], int]:
    """Makes a console script that prints our errors as diagnostics."""

    @functools.wraps(run)
    def main() -> int:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        try:
            return run(sys.argv[1:]) or 0
        except BufplanError as error:
            print(error, file=sys.stderr)
            return 1

    return main


class Parser(argparse.ArgumentParser):
    def __init__(self, name: str, description: str | None, **settings: Any) -> None:
        super().__init__(prog=name, description=description, allow_abbrev=False, **settings)
        self._attached: list[str] = []
        self.add_argument("--version", action="version", version=f"{name} {metadata.version('bufplan')}")

    def switch(self, flags: str, help: str) -> None:
        self.add_argument(*flags.split(), action="store_true", help=help)

    def option(self, flags: str, metavar: str | None, help: str, **settings: Any) -> None:
        self.add_argument(*flags.split(), metavar=metavar, help=help, **settings)

    def attached(self, flag: str, metavar: str, help: str, **settings: Any) -> None:
        """An option whose value, if it has one, follows an equals sign. So it never takes the file that comes next."""
        self._attached.append(flag)
        self.option(flag, metavar, help, nargs="?", **settings)

    def parse(self, arguments: list[str]) -> argparse.Namespace:
        return self.parse_args([f"{word}=" if word in self._attached else word for word in arguments])

    def repeated(self, flags: str, metavar: str | None, help: str, choices: list[str] | None = None) -> None:
        self.option(flags, metavar, help, action="append", default=[], choices=choices)


def read_input(name: str) -> tuple[bytes, str]:
    """The bytes of a file, or of standard input for "-", and its name in diagnostics."""
    return (sys.stdin.buffer.read(), "<stdin>") if name == "-" else (read_file(name), name)


def write_outputs(files: Mapping[str | Path, bytes]) -> None:
    """Writes "-" to standard output. Files are replaced only once all of them have been written whole."""
    staged: dict[str, Path] = {}
    name: str | Path = ""
    try:
        for name, data in files.items():
            path = Path(os.path.realpath(name))
            if name == "-":
                sys.stdout.flush()
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
            elif Path(name).exists() and not Path(name).is_file():
                Path(name).write_bytes(data)
            else:
                handle, temporary = tempfile.mkstemp(dir=path.parent)
                staged[temporary] = path
                with open(handle, "wb") as stream:
                    stream.write(data)
                os.umask(mask := os.umask(0))
                os.chmod(temporary, path.stat().st_mode if path.exists() else 0o666 & ~mask)
        for temporary, name in staged.items():
            os.replace(temporary, name)
    except OSError as error:
        for temporary in staged:
            Path(temporary).unlink(missing_ok=True)
        raise BufplanError(f"cannot write the file: {error.strerror}", os.fspath(name)) from None


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Shows the stage on a terminal, on one line that is cleared at the end."""
    start = time.monotonic()

    def show(stage: str) -> None:
        if sys.stderr.isatty():
            text = f"{stage}... ({time.monotonic() - start:.0f} s)" if stage else ""
            print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        show("")
