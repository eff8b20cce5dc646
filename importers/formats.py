"""Reads a program in any format that we take. Its bytes tell which, and not its name."""

from __future__ import annotations

import codecs
import io
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, cast

from ..base.errors import BufplanError
from ..base.processes import Helper
from ..base.progress import Progress
from ..base.sources import InputFile
from ..dialect.bindings import ir_of
from ..dialect.constants import WeightTable, table_of
from ..dialect.handles import Module
from ..pipelines import source as mlir
from ..pipelines.arguments import Shapes
from .extras import require
from .job import Job
from .mlir_text import without_weights
from .objects import ATEN_GRAPH, EXPORTED_PROGRAM, LOWERED, is_a, text_of
from .stablehlo import programs as stablehlo
from .tflite.files import import_tflite, is_tflite

if TYPE_CHECKING:
    from jax.stages import Lowered
    from torch.export import ExportedProgram
    from torch.fx import Graph

_HEAD = 8  # Bytes that tell the format.
_ZIP = b"PK\3\4"
_ONNX = re.compile(rb"\x08[\x01-\x7f][\x12-\x7a]")  # Its version, and then the tag of a later field.
_NEEDS_THE_CONVERTER = re.compile(r"[Dd]ialect .(stablehlo|chlo|tm_tensor)|unregistered dialect")
_FOREIGN_OP = re.compile(rb"\b(stablehlo|chlo|tm_tensor)\.")


class _Format(NamedTuple):
    """One whose importer needs a framework."""

    importer: str
    """As `module:function`, inside this package."""
    extra: str
    what: str
    framework: str


_PT2_FILE = _Format("pytorch.archives:import_archive", "torch", "a .pt2 file", "torch")
_ONNX_FILE = _Format("onnx.files:import_onnx", "onnx", "an .onnx file", "onnx")


def _import_here(format_: _Format, file: InputFile, job: Job) -> Module:
    module, function = format_.importer.split(":")
    return getattr(import_module(f"{__package__}.{module}"), function)(file, job)


class _Imported(NamedTuple):
    bytecode: bytes
    weights: WeightTable
    beside: list[InputFile]


def _import_for_parent(format_: _Format, file: InputFile, shapes: Shapes, progress: Progress) -> _Imported:
    job = Job(file.name, mlir.new_context(names_weights=True), progress, shapes)
    (module := _import_here(format_, file, job)).operation.write_bytecode(stream := io.BytesIO(), None)
    return _Imported(stream.getvalue(), table_of(module.operation.context) or {}, job.beside)


def _import_with_framework(format_: _Format, file: InputFile, job: Job) -> Module:
    """A framework is larger than all of the compiler. So one that is not here yet is loaded only in another process."""
    require(format_.extra, format_.what, job.name, format_.framework, "torch_mlir")
    if (table := table_of(job.context)) is None or format_.framework in sys.modules:
        return _import_here(format_, file, job)
    with Helper(__name__, "the importer", job.name) as helper:
        answer = helper.call("_import_for_parent", format_, file, dict(job.shapes), progress=job.progress)
    bytecode, weights, beside = cast(_Imported, answer)
    table.update(weights)
    job.beside.extend(beside)
    return ir_of(job.context).Module.parse(bytecode, job.context)


def _importer_of(head: bytes) -> Callable[[InputFile, Job], Module] | None:
    if is_tflite(head):
        return import_tflite
    format_ = _PT2_FILE if head.startswith(_ZIP) else _ONNX_FILE if _ONNX.match(head) else None
    return format_ and partial(_import_with_framework, format_)


def is_text(file: InputFile) -> bool:
    head = file.read(_HEAD)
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
    if importer := _importer_of(file.read(_HEAD)):
        return importer(file, job)
    if not is_text(file):
        return mlir.parse(file.read(), job.name, job.context)
    text = _text_of(file, job)
    return (
        stablehlo.import_text(text, job) if _needs_the_converter(text, job) else mlir.parse(text, job.name, job.context)
    )


def load(source: object, job: Job) -> Module:
    """From a file, MLIR in any form, or a framework's object."""
    if isinstance(source, InputFile):
        return read_module(source, job)
    if is_a(source, EXPORTED_PROGRAM) or is_a(source, ATEN_GRAPH):
        require("torch", "a program of PyTorch's", None, "torch_mlir")
        from .pytorch import programs as pytorch

        if is_a(source, ATEN_GRAPH):
            return pytorch.import_graph(cast("Graph", source), replace(job, name="<graph>"))
        return pytorch.import_program(cast("ExportedProgram", source), replace(job, name="<exported program>"))
    text = _text_of(InputFile(job.name, text_of(source)), job)
    if is_a(source, LOWERED):
        return stablehlo.import_lowered(cast("Lowered", source), text, replace(job, name="<lowered function>"))
    job.context.allow_unregistered_dialects = cast(Module, source).operation.context.allow_unregistered_dialects
    return mlir.parse(text, job.name, job.context)
