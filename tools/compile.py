"""Compile a program to an object file and a C and C++ header."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from functools import partial
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

from ..base.errors import BufplanError
from ..base.progress import Progress, on_the_terminal
from ..base.sources import InputFile
from ..base.weights import LEAST_ELEMENTS
from ..importers.formats import read_module
from ..runtime.aot.header import CLASS_MEMBERS, camel_case, check_identifier, header_text, test_program_text
from ..runtime.entries import default_entry
from ..runtime.llvm.threads import Threads
from ._common import Parser, command, read_input, write_outputs
from ._options import add_planning_options, add_target_options, arguments_of, job_of, load_extensions, planning_options
from ._outputs import Output, Outputs, outputs_of, wanted_by

if TYPE_CHECKING:
    from ..runtime.aot.compiler import Compiled

_SUFFIXES = {"obj": ".o", "asm": ".s", "llvm": ".ll", "shared": ".so"}


class _CMakeFolder(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(resources.files("bufplan.runtime.aot") / "cmake")
        parser.exit()


def _parser() -> Parser:
    parser = Parser("bufplan-compile", __doc__)
    parser.add_argument("source", help="MLIR text or bytecode, a model, or - for standard input")
    parser.option("--name", None, "the stem of the files and of the C names", default="net")
    parser.option("--out-dir", "DIR", "where to write; it is made if need be", type=Path, default=Path())
    parser.repeated("-e --entry", "NAME", "a function to compile, by default main; several share one arena")
    add_target_options(parser)
    parser.repeated("--emit", None, "also write this form; Python loads `shared` too", choices=list(_SUFFIXES))
    parser.option("--class-name", "NAME", "the C++ class, as in app::models::Net; by default from --name")
    parser.switch("--test-program", "also write NAME_test.c, which runs and times the function")
    parser.switch("--allow-heap", "call malloc for what cannot be planned")
    parser.switch("--strict-fp", "no reassociation, FMA or approximations")
    parser.option("--threads", "N", "run on N threads; the object then needs OpenMP's runtime", type=int, default=1)
    parser.option("--parallel-for", "NAME", "with --threads, call this function of yours in the place of OpenMP")
    parser.option(
        "--cmake-dir", None, "print the folder for CMake's Bufplan_DIR, and exit", action=_CMakeFolder, nargs=0
    )
    add_planning_options(parser, io_in_arena=True)
    return parser


def _class_name(options: argparse.Namespace) -> str:
    """It checks each name that the header will hold."""
    name = options.name
    check_identifier(name, "the name", stands_alone=False)
    for entry in options.entry if len(options.entry) > 1 else ():
        check_identifier(f"{name}_{entry}", "the name of an entry")
    default = f"{camel_case(name)}Model" if camel_case(name) in CLASS_MEMBERS else camel_case(name)
    class_name = (options.class_name or default).removeprefix("::")
    for part in class_name.split("::"):
        check_identifier(part, "the class name")
    if options.parallel_for is not None:
        check_identifier(options.parallel_for, "the name of the parallel-for")
    return class_name


def _summary(compiled: Compiled, options: argparse.Namespace) -> Iterator[str]:
    size, staged = compiled.arena_bytes, [e.interface for e in compiled.entries if e.interface.stages_results]
    why = ", with room for results that need more alignment than a caller's memory has" if staged else ""
    if staged and options.memory_limit is not None and (size is None or size > options.memory_limit):
        message = f"cannot fit {options.memory_limit} bytes: the least found is {size} bytes{why}"
        raise BufplanError(message, staged[0].signature.place)
    yield f"arena: {'dynamic' if size is None else f'{size:,} bytes'}{why}"
    if compiled.state:
        yield f"state: {compiled.state.size:,} bytes, in a block of yours"
    yield str(compiled.footprint)
    if (paged := compiled.images.paged).placed:
        yield f"paged weights: {paged.size:,} bytes; the stack is without that of your function that reads them"
    elif options.page_weights:
        yield f"nothing is paged: that takes a constant of {LEAST_ELEMENTS:,} elements or more"
    if options.stream:
        yield "the stack is without that of your function that reads a streamed argument"
    if note := compiled.target.note:
        yield note
    if compiled.threads.need_openmp:
        yield f"it runs on {options.threads} threads: link with -fopenmp"
    elif compiled.threads.count < options.threads:
        yield "it runs on one thread, since no loop has enough work for more"


def _compile(file: InputFile, options: argparse.Namespace, class_name: str, show: Progress) -> Outputs:
    from ..runtime.aot.compiler import compile_module
    from ..runtime.aot.shared import by_the_c_compiler, with_its_model
    from ..runtime.llvm.target import Target

    name, threads = options.name, Threads(options.threads, options.parallel_for)
    target, is_shared = Target.choose(options.target, options.cpu, options.features), "shared" in options.emit
    module = read_module(file, job := job_of(options, file, show))
    entries, for_python = options.entry or [default_entry(module.operation)], is_shared and target.is_loadable
    settings = planning_options(options), options.allow_heap, options.strict_fp, threads, show, for_python
    compiled = compile_module(module, name, entries, arguments_of(options), target, *settings)
    lines, size = [*_summary(compiled, options)], compiled.footprint.constants + compiled.footprint.code
    files = {f"{name}.o": Output(partial(compiled.emit, "obj"), size)}
    files[f"{name}.h"] = Output.of(header_text(compiled, name, class_name).encode())
    for kind in options.emit:
        shared = partial(with_its_model if for_python else by_the_c_compiler, compiled)
        files[name + _SUFFIXES[kind]] = Output(shared if kind == "shared" else partial(compiled.emit, kind), size)
    if (paged := compiled.images.paged).placed:
        files[compiled.weights_file] = Output(paged.chunks, paged.size)
    if options.test_program:
        files[f"{name}_test.c"] = Output.of(test_program_text(compiled, name).encode())
    show("writing the files")
    return Outputs(files, lines, job.beside, may_be_kept=for_python or not is_shared)


@command
def main(arguments: list[str]) -> None:
    options = _parser().parse(arguments)
    folder, class_name = options.out_dir, _class_name(options)
    load_extensions(options)
    file = read_input(options.source)
    with on_the_terminal() as show:
        wanted = wanted_by("compile", file, options, ["out_dir"])
        files, (arena, *lines), *_ = outputs_of(wanted, partial(_compile, file, options, class_name, show))
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BufplanError(f"cannot make the folder: {error.strerror}", str(folder)) from None
        write_outputs({folder / name: output.chunks() for name, output in files.items()})
    print(f"wrote {', '.join(files)} in {folder}; {arena}", *lines, sep="\n")
