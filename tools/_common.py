"""What all the commands share: errors, files, common options and progress."""

import argparse
import contextlib
import functools
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from importlib import import_module, metadata
from pathlib import Path
from runpy import run_path

from ..dialect.errors import BufplanError, read_file
from ..dialect.semantics import declare_ops_from_file
from ..dialect.units import parse_bytes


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


def new_parser(name: str, description: str | None, **settings: object) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=name, description=description, allow_abbrev=False, **settings)  # type: ignore[arg-type]
    parser.add_argument("--version", action="version", version=f"{name} {metadata.version('bufplan')}")
    return parser


def size(text: str) -> int:
    try:
        return parse_bytes(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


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


def add_extension_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--op-semantics", action="append", default=[], metavar="FILE", help="JSON that says what your ops do to memory"
    )
    parser.add_argument(
        "--load-plugin",
        action="append",
        default=[],
        metavar="MODULE",
        help="a Python file or module that registers passes or ops",
    )
    parser.add_argument(
        "--allow-unregistered-dialect", action="store_true", help="accept ops of dialects that are not registered"
    )


def load_extensions(options: argparse.Namespace) -> None:
    installed = [(entry.name, entry.load) for entry in metadata.entry_points(group="bufplan.plugins")]
    given = [(name, functools.partial(_load_plugin, name)) for name in options.load_plugin]
    for name, load in installed + given:
        try:
            load()
        except Exception as error:
            raise BufplanError(f"cannot load the plugin: {type(error).__name__}: {error}", name) from None
    for path in options.op_semantics:
        declare_ops_from_file(path)


def _load_plugin(name: str) -> object:
    return run_path(name) if name.endswith(".py") else import_module(name)


def add_planning_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--memory-limit", type=size, metavar="SIZE", help="fit the arena in this size, such as 2MiB, or fail"
    )
    parser.add_argument("--no-split", action="store_true", help="do not split or recompute at the peak")
    parser.add_argument(
        "--effort", choices=("low", "default", "high"), default="default", help="how long to search for a tight packing"
    )
    add_extension_options(parser)


def planning_options(options: argparse.Namespace) -> str:
    """Those flags as options of `bufplan-plan`."""
    limit = "" if options.memory_limit is None else f" memory-limit={options.memory_limit}"
    return f"split={not options.no_split} effort={options.effort}{limit}"


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Shows the stage on a terminal, on one line that is cleared at the end."""
    start = time.monotonic()

    def show(stage: str) -> None:
        if sys.stderr.isatty():
            print(
                f"\r\033[K{stage and f'{stage}... ({time.monotonic() - start:.0f} s)'}",
                end="",
                file=sys.stderr,
                flush=True,
            )

    try:
        yield show
    finally:
        show("")
