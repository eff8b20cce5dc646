"""Compile a program to an object file and a C and C++ header."""

import argparse
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from ..dialect.errors import BufplanError
from ..pipelines.source import new_context, parse
from ..runtime.aot import compile_module
from ..runtime.header import CLASS_MEMBERS, check_identifier, header_text, test_program_text
from ..runtime.target import Target
from ._common import (
    add_planning_options,
    command,
    load_extensions,
    new_parser,
    planning_options,
    progress,
    read_input,
    write_outputs,
)

_SUFFIXES = {"obj": ".o", "asm": ".s", "llvm": ".ll", "shared": ".so"}


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("bufplan-compile", __doc__)
    parser.add_argument("source", help="MLIR text or bytecode, or - for standard input")
    parser.add_argument("--name", default="net", help="the stem of the files and of the C names")
    parser.add_argument(
        "--out-dir", type=Path, default=Path(), metavar="DIR", help="where to write; it is made if need be"
    )
    parser.add_argument("-e", "--entry", default="main", help="the function to compile")
    parser.add_argument(
        "--target", "--triple", metavar="TRIPLE", help="by default this machine, with its CPU and features"
    )
    parser.add_argument("--cpu", help="such as x86-64-v3 or cortex-m7")
    parser.add_argument("--features", help="such as +avx2,+fma")
    parser.add_argument(
        "--emit",
        action="append",
        default=[],
        choices=list(_SUFFIXES),
        help="also write this form; `shared` links with $CC",
    )
    parser.add_argument(
        "--class-name", metavar="NAME", help="the C++ class, as in app::models::Net; by default from --name"
    )
    parser.add_argument(
        "--test-program", action="store_true", help="also write NAME_test.c, which runs and times the function"
    )
    parser.add_argument("--allow-heap", action="store_true", help="call malloc for what cannot be planned")
    parser.add_argument("--strict-fp", action="store_true", help="no reassociation, FMA or approximations")
    add_planning_options(parser)
    return parser


def _shared_library(code: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.o").write_bytes(code)
        link = [*shlex.split(os.environ.get("CC", "cc")), "-shared", f"{folder}/in.o", "-o", f"{folder}/out.so", "-lm"]
        try:
            subprocess.run(link, check=True, capture_output=True, text=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise BufplanError(
                f"cannot link a shared library with '{link[0]}': {getattr(error, 'stderr', error)}"
            ) from None
        return Path(folder, "out.so").read_bytes()


@command
def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    name, folder = options.name, options.out_dir
    check_identifier(name, "the name", stands_alone=False)
    class_name = (options.class_name or "".join(word[:1].upper() + word[1:] for word in name.split("_"))).removeprefix(
        "::"
    )
    class_name += "Model" * (options.class_name is None and class_name in CLASS_MEMBERS)
    for part in class_name.split("::"):
        check_identifier(part, "the class name")
    load_extensions(options)
    target = Target.choose(options.target, options.cpu, options.features)
    module = parse(*read_input(options.source), new_context(options.allow_unregistered_dialect))
    with progress() as show:
        compiled = compile_module(
            module, name, options.entry, target, planning_options(options), options.allow_heap, options.strict_fp, show
        )
        files = {f"{name}.o": compiled.emit("obj"), f"{name}.h": header_text(compiled, name, class_name).encode()}
    size, staged = compiled.interface.arena_bytes, compiled.interface.stages_results
    why = ", with room for results that need more alignment than a caller's memory has" if staged else ""
    if staged and options.memory_limit is not None and (size is None or size > options.memory_limit):
        message = f"cannot fit {options.memory_limit} bytes: the least found is {size} bytes{why}"
        raise BufplanError(message, compiled.interface.signature.place)
    for kind in options.emit:
        files[name + _SUFFIXES[kind]] = _shared_library(files[f"{name}.o"]) if kind == "shared" else compiled.emit(kind)
    if options.test_program:
        files[f"{name}_test.c"] = test_program_text(compiled, name).encode()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BufplanError(f"cannot make the folder: {error.strerror}", str(folder)) from None
    write_outputs({folder / file: data for file, data in files.items()})
    print(f"wrote {', '.join(files)} in {folder}; arena: {'dynamic' if size is None else f'{size:,} bytes'}{why}")
