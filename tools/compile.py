"""Compile a program to an object file and a C and C++ header."""

import os
import shlex
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from ..base.errors import BufplanError
from ..base.weights import LEAST_ELEMENTS, Chunks
from ..runtime.aot.compiler import Compiled, compile_module
from ..runtime.aot.header import CLASS_MEMBERS, camel_case, check_identifier, header_text, test_program_text
from ..runtime.entries import default_entry
from ..runtime.llvm.target import Target
from ..runtime.llvm.threads import Threads
from ._common import Parser, command, progress, read_input, write_outputs
from ._options import (
    add_planning_options,
    add_target_options,
    arguments_of,
    load_extensions,
    planning_options,
    read_source,
)

_SUFFIXES = {"obj": ".o", "asm": ".s", "llvm": ".ll", "shared": ".so"}


def _parser() -> Parser:
    parser = Parser("bufplan-compile", __doc__)
    parser.add_argument("source", help="MLIR text or bytecode, a model, or - for standard input")
    parser.option("--name", None, "the stem of the files and of the C names", default="net")
    parser.option("--out-dir", "DIR", "where to write; it is made if need be", type=Path, default=Path())
    parser.repeated("-e --entry", "NAME", "a function to compile, by default main; several share one arena")
    add_target_options(parser)
    parser.repeated("--emit", None, "also write this form; `shared` links with $CC", choices=list(_SUFFIXES))
    parser.option("--class-name", "NAME", "the C++ class, as in app::models::Net; by default from --name")
    parser.switch("--test-program", "also write NAME_test.c, which runs and times the function")
    parser.switch("--allow-heap", "call malloc for what cannot be planned")
    parser.switch("--strict-fp", "no reassociation, FMA or approximations")
    parser.option("--threads", "N", "run on N threads; the object then needs OpenMP's runtime", type=int, default=1)
    parser.option("--parallel-for", "NAME", "with --threads, call this function of yours in the place of OpenMP")
    add_planning_options(parser, io_in_arena=True)
    return parser


def _shared_library(compiled: Compiled) -> Chunks:
    with tempfile.TemporaryDirectory() as folder:
        write_outputs({Path(folder, "in.o"): compiled.emit("obj")})
        link = [*shlex.split(os.environ.get("CC", "cc")), "-shared", f"{folder}/in.o", "-o", f"{folder}/out.so", "-lm"]
        link += ["-fopenmp"] * compiled.threads.need_openmp
        try:
            subprocess.run(link, check=True, capture_output=True, text=True)
        except (OSError, subprocess.CalledProcessError) as error:
            reason = getattr(error, "stderr", error)
            raise BufplanError(f"cannot link a shared library with '{link[0]}': {reason}") from None
        with open(Path(folder, "out.so"), "rb") as library:
            yield from iter(partial(library.read, 1 << 20), b"")


@command
def main(arguments: list[str]) -> None:
    options = _parser().parse(arguments)
    name, folder = options.name, options.out_dir
    check_identifier(name, "the name", stands_alone=False)
    entries = options.entry
    if len(entries) > 1:
        for entry in entries:
            check_identifier(f"{name}_{entry}", "the name of an entry")
    default = f"{camel_case(name)}Model" if camel_case(name) in CLASS_MEMBERS else camel_case(name)
    class_name = (options.class_name or default).removeprefix("::")
    for part in class_name.split("::"):
        check_identifier(part, "the class name")
    if options.parallel_for is not None:
        check_identifier(options.parallel_for, "the name of the parallel-for")
    threads = Threads(options.threads, options.parallel_for)
    load_extensions(options)
    target = Target.choose(options.target, options.cpu, options.features)
    with progress() as show:
        module = read_source(options, read_input(options.source), show)
        entries = entries or [default_entry(module.operation)]
        settings = planning_options(options), options.allow_heap, options.strict_fp, threads
        compiled = compile_module(module, name, entries, arguments_of(options), target, *settings, show)
        files: dict[str, bytes | Chunks] = {
            f"{name}.o": compiled.emit("obj"),
            f"{name}.h": header_text(compiled, name, class_name).encode(),
        }
    size, staged = compiled.arena_bytes, [e.interface for e in compiled.entries if e.interface.stages_results]
    why = ", with room for results that need more alignment than a caller's memory has" if staged else ""
    if staged and options.memory_limit is not None and (size is None or size > options.memory_limit):
        message = f"cannot fit {options.memory_limit} bytes: the least found is {size} bytes{why}"
        raise BufplanError(message, staged[0].signature.place)
    for kind in options.emit:
        files[name + _SUFFIXES[kind]] = _shared_library(compiled) if kind == "shared" else compiled.emit(kind)
    if (paged := compiled.images.paged).placed:
        files[compiled.weights_file] = paged.chunks()
    if options.test_program:
        files[f"{name}_test.c"] = test_program_text(compiled, name).encode()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BufplanError(f"cannot make the folder: {error.strerror}", str(folder)) from None
    with progress() as show:
        show("writing the files")
        write_outputs({folder / file: data for file, data in files.items()})
    print(f"wrote {', '.join(files)} in {folder}; arena: {'dynamic' if size is None else f'{size:,} bytes'}{why}")
    print(compiled.footprint)
    if paged.placed:
        print(f"paged weights: {paged.size:,} bytes; the stack is without that of your function that reads them")
    elif options.page_weights:
        print(f"nothing is paged: that takes a constant of {LEAST_ELEMENTS:,} elements or more")
    if compiled.threads.need_openmp:
        print(f"it runs on {threads.count} threads: link with -fopenmp")
    elif compiled.threads != threads and threads.count > 1:
        print("it runs on one thread, since no loop has enough work for more")
