"""Reads a program in any format that we take. Its bytes tell which, and not its name."""

from __future__ import annotations

import codecs
import io
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, cast

from ..base.errors import BufplanError
from ..base.progress import Progress
from ..base.sources import InputFile
from ..dialect.bindings import argument_name, children, ir_of, is_private
from ..dialect.constants import WeightTable, table_of
from ..dialect.handles import Module
from ..dialect.state import state_positions
from . import source as mlir
from .entry import entry_of
from .extras import require
from .frameworks import HEAD, FrameworkFormat, Imported, framework_format, is_tflite
from .job import Job
from .mlir_text import without_weights
from .objects import ATEN_GRAPH, EXPORTED_PROGRAM, LOWERED, is_a, text_of
from .stablehlo import programs as stablehlo
from .tflite.files import import_tflite
from .unreadable import check_text

if TYPE_CHECKING:
    from jax.stages import Lowered
    from torch.export import ExportedProgram
    from torch.fx import Graph

    from ..pipelines.arguments import Shapes

_NEEDS_THE_CONVERTER = re.compile(r"[Dd]ialect .(stablehlo|chlo|tm_tensor)|unregistered dialect")
_FOREIGN_OP = re.compile(rb"\b(stablehlo|chlo|tm_tensor)\.")


def _import_here(format_: FrameworkFormat, file: InputFile, job: Job) -> Module:
    return getattr(import_module(format_.module), format_.function)(file, job)


def import_for_parent(format_: FrameworkFormat, file: InputFile, shapes: Shapes, progress: Progress) -> Imported:
    job = Job(file.name, mlir.new_context(names_weights=True), progress, shapes)
    (module := _import_here(format_, file, job)).operation.write_bytecode(stream := io.BytesIO(), None)
    return Imported(file.name, stream.getvalue(), table_of(module.operation.context) or {}, job.beside)


def _received(imported: Imported, job: Job) -> Module:
    cast(WeightTable, table_of(job.context)).update(imported.weights)
    job.beside.extend(imported.beside)
    return ir_of(job.context).Module.parse(imported.bytecode, job.context)


def _import_with_framework(format_: FrameworkFormat, file: InputFile, job: Job) -> Module:
    """A framework that is not here yet is loaded only in another process."""
    if table_of(job.context) is not None and format_.framework not in sys.modules:
        return _received(format_.import_apart(file, job.shapes, job.progress), job)
    format_.require(job.name)
    return _import_here(format_, file, job)


def _importer_of(head: bytes) -> Callable[[InputFile, Job], Module] | None:
    if format_ := framework_format(head):
        return partial(_import_with_framework, format_)
    return import_tflite if is_tflite(head) else None


def is_text(file: InputFile) -> bool:
    head = file.read(HEAD)
    return not head.startswith(mlir.BYTECODE_MAGIC) and _importer_of(head) is None


def _needs_the_converter(text: bytes, job: Job) -> bool:
    """It is tried in a context of its own, since a resource that is parsed twice gets another key."""
    if not _FOREIGN_OP.search(text):
        return False
    try:
        mlir.parse(text, job.name, mlir.new_context(job.context.allow_unregistered_dialects))
    except BufplanError as error:
        return _NEEDS_THE_CONVERTER.search(error.message) is not None
    return False


def _text_of(file: InputFile, job: Job) -> bytes:
    table = table_of(job.context)
    return (file.read() if table is None else without_weights(file, table)).removeprefix(codecs.BOM_UTF8)


def read_module(file: InputFile, job: Job) -> Module:
    if importer := _importer_of(file.read(HEAD)):
        return importer(file, job)
    if not is_text(file):
        return mlir.parse(file.read(), job.name, job.context)
    check_text(file)
    text = _text_of(file, job)
    return (
        stablehlo.import_text(text, job) if _needs_the_converter(text, job) else mlir.parse(text, job.name, job.context)
    )


def _state_of(module: Module, name: str) -> set[str]:
    if [(op.name, is_private(op)) for op in children(module.operation)] != [("func.func", False)]:
        raise BufplanError(f"the program '{name}' is not just one public function, so it cannot be joined to others")
    return {argument_name(entry_of(module), position) or "" for position in state_positions(entry_of(module))}


def _joined(programs: Mapping[str, object], job: Job) -> Module:
    """Each becomes an entry. Weights in the same memory are stored once, and state of one name is shared."""
    ir, modules = ir_of(job.context), {name: load(program, job) for name, program in programs.items()}
    state = {name: _state_of(module, name) for name, module in modules.items()}
    shared = frozenset[str]().union(*state.values())
    with job.context, ir.Location.unknown():
        joined = ir.Module.create()
        for name, program in programs.items():
            module = modules[name] if state[name] == shared else load(program, replace(job, shared_state=shared))
            entry_of(module).clone(ir.InsertionPoint(joined.body)).attributes["sym_name"] = ir.StringAttr.get(name)
    return cast(Module, joined)


def load(source: object, job: Job) -> Module:
    """From a file, MLIR in any form, a framework's object, or a dict of those."""
    if isinstance(source, Mapping):
        return _joined(source, job)
    if isinstance(source, InputFile):
        return read_module(source, job)
    if isinstance(source, Imported):
        return _received(source, job)
    if is_a(source, EXPORTED_PROGRAM) or is_a(source, ATEN_GRAPH):
        require("torch", "a program of PyTorch's", None, "torch_mlir")
        from .pytorch.lowering import import_graph
        from .pytorch.programs import import_program

        if is_a(source, ATEN_GRAPH):
            return import_graph(cast("Graph", source), replace(job, name="<graph>"))
        return import_program(cast("ExportedProgram", source), replace(job, name="<exported program>"))
    text = _text_of(InputFile(job.name, text_of(source)), job)
    if is_a(source, LOWERED):
        return stablehlo.import_lowered(cast("Lowered", source), text, replace(job, name="<lowered function>"))
    job.context.allow_unregistered_dialects = cast(Module, source).operation.context.allow_unregistered_dialects
    return mlir.parse(text, job.name, job.context)
