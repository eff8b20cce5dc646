"""The options that several commands have."""

import argparse
import functools
import re
from importlib import import_module, metadata
from runpy import run_path

from ..base.errors import BufplanError
from ..base.extensions import note_extension
from ..base.progress import Progress
from ..base.sources import InputFile
from ..base.units import parse_bytes
from ..dialect.semantics import declare_ops_from_file
from ..importers.job import Job
from ..importers.source import new_context
from ..pipelines.arguments import Arguments, Key
from ..pipelines.named import Plan
from ..planning.packing.solver import EFFORTS
from ._common import Parser


def size(text: str) -> int:
    try:
        return parse_bytes(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_extension_options(parser: Parser) -> None:
    parser.repeated("--op-semantics", "FILE", "JSON that says what your ops do to memory")
    parser.repeated("--load-plugin", "MODULE", "a Python file or module that registers passes or ops")
    parser.switch("--allow-unregistered-dialect", "accept ops of dialects that are not registered")


def load_extensions(options: argparse.Namespace) -> None:
    installed = [(entry.name, entry.load) for entry in metadata.entry_points(group="bufplan.plugins")]
    given = [(name, functools.partial(_load_plugin, name)) for name in options.load_plugin]
    for name, load in installed + given:
        try:
            note_extension(f"plugin {name}")
            load()
        except Exception as error:
            raise BufplanError(f"cannot load the plugin: {type(error).__name__}: {error}", name) from None
    for path in options.op_semantics:
        declare_ops_from_file(path)


def _load_plugin(name: str) -> object:
    return run_path(name) if name.endswith(".py") else import_module(name)


def _key(text: str) -> Key:
    return int(text) if text.isascii() and text.isdigit() else text


def _shape(text: str) -> tuple[Key, list[int | None]]:
    key, _, sizes = text.rpartition("=")
    if not key or not re.fullmatch(r"((\d+|\?)(x(\d+|\?))*)?", sizes, re.ASCII):
        raise argparse.ArgumentTypeError(f"'{text}' is not a position or a name with a shape, as in 0=1x128")
    return _key(key), [None if size == "?" else int(size) for size in sizes.split("x") if size]


def add_argument_options(parser: Parser) -> None:
    settings = {"action": "append", "default": [], "type": _shape}
    parser.option("--shape", "ARG=SHAPE", "fix an argument's dimensions, as in 0=1x128; ? leaves one open", **settings)
    parser.option("--max-shape", "ARG=SHAPE", "bound an argument's dimensions, as in 0=1x512", **settings)
    parser.attached("--donate", "ARGS", "let the program overwrite the marked arguments, or these, as in --donate=2,3")
    parser.set_defaults(stream=[])


def arguments_of(options: argparse.Namespace) -> Arguments:
    donate = options.donate is not None and ([*map(_key, options.donate.split(","))] if options.donate else True)
    return Arguments(dict(options.shape), dict(options.max_shape), donate, [*map(_key, options.stream)])


def job_of(options: argparse.Namespace, file: InputFile, show: Progress) -> Job:
    return Job(
        file.name, new_context(options.allow_unregistered_dialect, names_weights=True), show, dict(options.shape)
    )


def add_planning_options(parser: Parser, io_in_arena: bool = False) -> None:
    add_argument_options(parser)
    parser.set_defaults(io_in_arena=False)
    if io_in_arena:
        parser.switch("--io-in-arena", "arguments and results lie in the arena, and their bytes are reused")
        parser.repeated(
            "--stream", "ARG", "ask for that input in order, a few rows at a time, from a function of yours"
        )
    parser.option("--memory-limit", "SIZE", "fit the arena in this size, such as 2MiB, or fail", type=size)
    parser.switch("--page-weights", "read the weights into the arena where they are used, and keep none in memory")
    parser.switch("--no-split", "do not split or recompute at the peak")
    parser.option("--effort", None, "how long to search for a tight packing", choices=list(EFFORTS), default="default")
    parser.switch("--no-cache", "compile anew, and keep nothing in the cache")
    add_extension_options(parser)


def add_target_options(parser: Parser) -> None:
    parser.option("--target --triple", "TRIPLE", "by default this machine, with its CPU and features")
    parser.option("--cpu", None, "such as x86-64-v3 or cortex-m7")
    parser.option("--features", None, "such as +avx2,+fma")


def planning_options(options: argparse.Namespace) -> Plan:
    return Plan(
        memory_limit=options.memory_limit,
        split=not options.no_split,
        effort=options.effort,
        io_in_arena=options.io_in_arena,
        page_weights=options.page_weights,
        keep_linalg=True,
    )
