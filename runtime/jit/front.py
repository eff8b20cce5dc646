"""`jit` itself. It loads the compiler only if another process cannot do the work."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, cast

from ...base.errors import BufplanError
from ...base.interrupts import passing_interrupts
from ...base.processes import Helper, Progress
from ...base.sources import InputFile
from ..host.model import CompiledModel, HostProgram, MachineCode
from ..host.weights import WeightsFile
from .linker import link
from .options import JitOptions

if TYPE_CHECKING:
    from ...pipelines.arguments import Key, Shapes
    from ...pipelines.manager import Steps


_GENERATING = "generating machine code"


def _has_the_compiler() -> bool:
    """Whoever has declared an op or a pass has it too, and only this process knows of those."""
    return "bufplan.dialect" in sys.modules


def _compile_here(source: object, options: JitOptions, weights: WeightsFile, progress: Progress) -> CompiledModel:
    from .compiler import lower_source
    from .generator import generate, host_facts

    text, description = lower_source(source, options, host_facts(), weights, progress)
    progress(_GENERATING)
    return CompiledModel(description, generate(text, description.exported))


def _compile_apart(source: InputFile, options: JitOptions, weights: WeightsFile, progress: Progress) -> CompiledModel:
    """MLIR and LLVM each get a process. Together they would be larger than most models."""
    with Helper(f"{__package__}.generator", "the code generator", source.name) as llvm:
        with Helper(f"{__package__}.compiler", "the compiler", source.name, [weights.descriptor]) as mlir:
            lowered = mlir.call("lower_source", source, options, llvm.call("host_facts"), weights, progress=progress)
        text, description = cast(HostProgram, lowered)
        progress(_GENERATING)
        return CompiledModel(description, cast(MachineCode, llvm.call("generate", text, description.exported)))


def _as_file(source: object) -> object:
    if isinstance(source, os.PathLike):
        return InputFile.at(source)
    if isinstance(source, str | bytes):
        return InputFile("<string>", source.encode(errors="replace") if isinstance(source, str) else source)
    return source


@passing_interrupts()
def jit(
    source: object,
    entry: str | Sequence[str] = "main",
    pipeline: Steps = "bufplan-optimize",
    *,
    strict_fp: bool = False,
    progress: Progress = lambda stage: None,
    shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
    donate: bool | Collection[Key] = False,
    threads: int = 1,
    page_weights: bool = False,
) -> Any:
    """Compiles the function `entry` of `source`: MLIR text, the Path of a model, or an object, which is left
    unchanged: an `ir.Module`, PyTorch's `ExportedProgram`, or JAX's `Lowered`.

    Several entries give a dict of functions, which share their constants and one arena. `pipeline` runs first; whatever
    tensors it leaves are bufferized. `progress` is told of each stage. Each call runs on `threads` threads. With
    `page_weights`, it reads each weight into the arena where that is used.
    """
    if not isinstance(donate, bool | Collection) or isinstance(donate, str):
        raise BufplanError(f"donate takes True, False or a list of positions or names, not {donate!r}")
    if not isinstance(page_weights, bool):
        raise BufplanError(f"page_weights takes True or False, not {page_weights!r}")
    options = JitOptions(entry, pipeline, strict_fp, shapes or {}, max_shapes or {}, donate, threads, page_weights)
    program, weights, flatten = _as_file(source), WeightsFile(), None
    if isinstance(source, os.PathLike) and not _has_the_compiler() and (plain := options.plain()):
        model = _compile_apart(cast(InputFile, program), plain, weights, progress)
    else:
        from ...importers.formats import flattener_of

        model, flatten = _compile_here(program, options, weights, progress), flattener_of(source)
    functions = link(model, weights, flatten)
    return next(iter(functions.values())) if isinstance(entry, str) else functions
