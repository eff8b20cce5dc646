"""Runs the steps of the JIT, in this process or in others."""

import sys
from typing import cast

from ...base.processes import Helper
from ...base.progress import Progress
from ...base.sources import InputFile
from ..cache.entries import Made
from ..host.cpu import Cpu
from ..host.model import MachineCode
from .options import JitOptions
from .programs import HostProgram

GENERATING, WRITING = "generating machine code", "writing the weights"


def _has_the_compiler() -> bool:
    """Whoever has declared an op or a pass has it too, and only this process knows of those."""
    return "bufplan.dialect" in sys.modules


def _here(source: object, options: JitOptions, progress: Progress) -> Made:
    from .compiler import lower_source
    from .generator import generate, host_facts

    program = lower_source(source, options, host_facts(), progress)
    progress(GENERATING)
    return program.with_code(*generate(program.text, program.exported))


def _apart(source: InputFile, options: JitOptions, progress: Progress) -> Made:
    """MLIR and LLVM each get a process. Together they would be larger than most models."""
    with Helper(f"{__package__}.generator", "the code generator", source.name) as llvm:
        with Helper(f"{__package__}.compiler", "the compiler", source.name) as mlir:
            program = cast(
                HostProgram, mlir.call("lower_source", source, options, llvm.call("host_facts"), progress=progress)
            )
        progress(GENERATING)
        return program.with_code(*cast(tuple[Cpu, MachineCode], llvm.call("generate", program.text, program.exported)))


def compile_model(source: object, options: JitOptions, progress: Progress, is_a_path: bool) -> Made:
    if is_a_path and not _has_the_compiler() and (plain := options.plain()):
        made = _apart(cast(InputFile, source), plain, progress)
    else:
        made = _here(source, options, progress)
    if made.size:
        progress(WRITING)
    return made
