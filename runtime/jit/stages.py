"""Runs the steps of the JIT, in this process or in others."""

import sys
from contextlib import ExitStack
from functools import cache
from typing import cast

from ...base.processes import Helper
from ...base.progress import Progress
from ...base.sources import InputFile
from ...importers.frameworks import HEAD, framework_format
from ..cache.entries import Made
from .options import JitOptions
from .programs import Generated, HostProgram

GENERATING, WRITING = "generating machine code", "writing the weights"


def _has_the_compiler() -> bool:
    """Whoever has declared an op or a pass has it too, and only this process knows of those."""
    return "bufplan.dialect" in sys.modules


def _here(source: object, options: JitOptions, progress: Progress) -> Made:
    from .compiler import lower_source
    from .generator import generate, host_facts

    program = lower_source(source, options, host_facts(), progress)
    progress(GENERATING)
    code = generate(program.text, program.exported)
    return program.with_code(lambda: code)


def _apart(file: InputFile, options: JitOptions, progress: Progress, until: ExitStack) -> Made:
    """The importer, MLIR and LLVM each get a process. Together they would be larger than most models.

    MLIR is loaded while the importer runs, and the weights are written while LLVM does.
    """

    @cache
    def helpers() -> tuple[Helper, Helper]:
        llvm = until.enter_context(Helper(f"{__package__}.generator", "the code generator", file.name))
        return until.enter_context(Helper(f"{__package__}.compiler", "the compiler", file.name)), llvm

    def once_it_has_started(stage: str) -> None:
        helpers()
        progress(stage)

    format_ = framework_format(file.read(HEAD))
    source = format_.import_apart(file, options.shapes, once_it_has_started) if format_ else file
    mlir, llvm = helpers()
    program = cast(HostProgram, mlir.call("lower_source", source, options, llvm.call("host_facts"), progress=progress))
    mlir.close()
    progress(GENERATING)
    return program.with_code(cast(Generated, llvm.start("generate", program.text, program.exported)))


def compile_model(source: object, options: JitOptions, progress: Progress, is_a_path: bool, until: ExitStack) -> Made:
    """Another process may go on working for it, `until` that is closed."""
    if is_a_path and not _has_the_compiler() and (plain := options.plain()):
        return _apart(cast(InputFile, source), plain, progress, until)
    if (made := _here(source, options, progress)).size:
        progress(WRITING)
    return made
