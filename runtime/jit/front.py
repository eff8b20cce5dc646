"""`jit` itself. With a warm cache, it loads no compiler."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ...base.errors import BufplanError
from ...base.interrupts import passing_interrupts
from ...base.progress import Progress, on_the_terminal
from ...base.sources import InputFile
from ...importers.objects import flattener_of, identity_of
from ..cache.entries import Made, Wanted
from ..cache.keys import may_key_pipeline
from .models import functions_of
from .options import JitOptions

if TYPE_CHECKING:
    from ...pipelines.arguments import Key, Shapes
    from ...pipelines.manager import Steps


def _to_a_terminal(stage: str) -> None:
    """Stands for `on_the_terminal`, which lasts as long as one compile."""


def _as_file(source: object) -> object:
    if isinstance(source, Mapping):
        return {name: _as_file(program) for name, program in source.items()}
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
    progress: Progress = _to_a_terminal,
    shapes: Shapes | None = None,
    max_shapes: Shapes | None = None,
    donate: bool | Collection[Key] = False,
    threads: int = 1,
    page_weights: bool = False,
    cache: bool = True,
) -> Any:
    """Compiles the function `entry` of `source`: MLIR text, the Path of a model, or an object, which is left
    unchanged: an `ir.Module`, PyTorch's `ExportedProgram`, or JAX's `Lowered`.

    Several entries, or a dict of programs, give a dict of functions, which share their constants, their state and one
    arena. `pipeline` runs first; whatever tensors it leaves are bufferized. `progress` is told of each stage; by
    default a terminal shows them. Each call runs on `threads` threads. With `page_weights`, it reads each weight into
    the arena where that is used.
    """
    if not isinstance(donate, bool | Collection) or isinstance(donate, str):
        raise BufplanError(f"donate takes True, False or a list of positions or names, not {donate!r}")
    for option, sizes in (("shapes", shapes), ("max_shapes", max_shapes)):
        if not isinstance(sizes, Mapping | None):
            raise BufplanError(f"{option} takes a dict from positions or names to shapes, not {sizes!r}")
    for option, flag in (("page_weights", page_weights), ("cache", cache)):
        if not isinstance(flag, bool):
            raise BufplanError(f"{option} takes True or False, not {flag!r}")
    if isinstance(source, Mapping):
        if not source or not all(isinstance(name, str) for name in source) or entry != "main":
            raise BufplanError("a dict of programs takes the names of the entries as its keys, and no `entry`")
        entry = [*source]
    options = JitOptions(entry, pipeline, strict_fp, shapes or {}, max_shapes or {}, donate, threads, page_weights)
    program = _as_file(source)
    name = program.name if isinstance(program, InputFile) else "<string>"

    def wanted() -> Wanted:
        identity = (plain := options.plain()) and may_key_pipeline(pipeline) and identity_of(program)
        return Wanted(["jit", identity, repr(plain)] if identity else None, name)

    with contextlib.ExitStack() as stack:
        show = stack.enter_context(on_the_terminal()) if progress is _to_a_terminal else progress

        def make() -> Made:
            from .stages import compile_model

            return compile_model(program, options, show, isinstance(source, os.PathLike), stack)

        functions = functions_of(wanted if cache else None, make, name, partial(flattener_of, source))
    return next(iter(functions.values())) if isinstance(entry, str) else functions
