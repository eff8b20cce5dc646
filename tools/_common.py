"""What all the commands share: errors, parsers, files and progress."""

import argparse
import contextlib
import functools
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from ..base.errors import BufplanError
from ..base.sources import InputFile
from ..base.weights import Chunks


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


def read_input(name: str) -> InputFile:
    """Standard input for "-"."""
    return InputFile("<stdin>", sys.stdin.buffer.read()) if name == "-" else InputFile.at(name)


def _write(chunks: Chunks, name: str | Path, staged: dict[str, Path]) -> None:
    path = Path(os.path.realpath(name))
    if name == "-":
        sys.stdout.flush()
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
    elif Path(name).exists() and not Path(name).is_file():
        with open(name, "wb") as stream:
            stream.writelines(chunks)
    else:
        handle, temporary = tempfile.mkstemp(dir=path.parent)
        staged[temporary] = path
        with open(handle, "wb") as stream:
            stream.writelines(chunks)
        os.umask(mask := os.umask(0))
        os.chmod(temporary, path.stat().st_mode if path.exists() else 0o666 & ~mask)


@contextlib.contextmanager
def _staging() -> Iterator[dict[str, Path]]:
    """Temporary files, each with its target. None is left, also if Ctrl-C or a `kill` ends the process meanwhile."""
    staged: dict[str, Path] = {}

    def remove() -> None:
        for temporary in staged:
            Path(temporary).unlink(missing_ok=True)

    def stop(number: int, _: object) -> None:
        remove()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    handlers = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield staged
    finally:
        remove()
        for number, handler in handlers.items():
            signal.signal(number, handler)


def write_outputs(files: Mapping[str | Path, bytes | Chunks]) -> None:
    """Writes "-" to standard output. Files are replaced only once all of them have been written whole."""
    name: str | Path = ""
    try:
        with _staging() as staged:
            for name, data in files.items():
                _write([data] if isinstance(data, bytes) else data, name, staged)
            for temporary, name in staged.items():
                os.replace(temporary, name)
    except OSError as error:
        raise BufplanError(f"cannot write the file: {error.strerror}", os.fspath(name)) from None
