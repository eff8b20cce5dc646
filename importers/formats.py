"""Reads a program in any format that we take. Its bytes tell which, and not its name."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

from ..base.calls import Flattener
from ..base.errors import BufplanError, read_file
from ..dialect.handles import Module
from ..pipelines import source as mlir
from ..pipelines.arguments import Shapes
from .extras import require
from .job import Job
from .stablehlo import programs as stablehlo
from .tflite.files import import_tflite, is_tflite

if TYPE_CHECKING:
    from jax.stages import Lowered
    from torch.export import ExportedProgram

_ZIP = b"PK\3\4"
_ONNX = re.compile(rb"\x08[\x01-\x7f][\x12-\x7a]")  # Its version, and then the tag of a later field.
_NEEDS_THE_CONVERTER = re.compile(r"[Dd]ialect .(stablehlo|chlo|tm_tensor)|unregistered dialect")
_FOREIGN_OP = re.compile(rb"\b(stablehlo|chlo|tm_tensor)\.")


def _import_pt2(data: bytes, job: Job) -> Module:
    require("torch", "a .pt2 file", job.name, "torch", "torch_mlir")
    from .pytorch import programs as pytorch

    return pytorch.import_program(pytorch.load_program(data, job), job)


def _import_onnx(data: bytes, job: Job) -> Module:
    require("onnx", "an .onnx file", job.name, "onnx", "torch_mlir")
    from .onnx.files import import_onnx

    return import_onnx(data, job)


def _importer_of(data: bytes) -> Callable[[bytes, Job], Module] | None:
    if is_tflite(data):
        return lambda data, job: import_tflite(data, job.name, job.context)
    return _import_pt2 if data.startswith(_ZIP) else _import_onnx if _ONNX.match(data) else None


def is_text(data: bytes) -> bool:
    return not data.startswith(mlir.BYTECODE_MAGIC) and _importer_of(data) is None


def read_module(data: bytes, job: Job) -> Module:
    if importer := _importer_of(data):
        return importer(data, job)
    try:
        return mlir.parse(data, job.name, job.context)
    except BufplanError as error:
        if not (_NEEDS_THE_CONVERTER.search(error.message) and _FOREIGN_OP.search(data) and is_text(data)):
            raise
    return stablehlo.import_text(data.removeprefix(b"\xef\xbb\xbf"), job)


def _is_a(source: object, module: str, name: str) -> bool:
    """Whoever has such an object has imported its framework."""
    return module in sys.modules and isinstance(source, getattr(sys.modules[module], name))


def load(
    source: object, progress: Callable[[str], object] = lambda stage: None, shapes: Shapes | None = None
) -> Module:
    """A module of our own, from a path, a file's bytes, MLIR in any form, or a framework's object."""
    job = Job("<string>", mlir.new_context(), progress, shapes or {})
    if isinstance(source, os.PathLike):
        return read_module(read_file(source), replace(job, name=os.fspath(source)))
    if isinstance(source, str | bytes):
        return read_module(source.encode(errors="replace") if isinstance(source, str) else source, job)
    if _is_a(source, "torch.export", "ExportedProgram"):
        require("torch", "an ExportedProgram", None, "torch_mlir")
        from .pytorch import programs as pytorch

        return pytorch.import_program(cast("ExportedProgram", source), replace(job, name="<exported program>"))
    if _is_a(source, "jax.stages", "Lowered"):
        return stablehlo.import_lowered(cast("Lowered", source), replace(job, name="<lowered function>"))
    return mlir.load(cast(Module, source))


def flattener_of(source: object) -> Flattener | None:
    """For a framework's object."""
    if _is_a(source, "jax.stages", "Lowered"):
        return partial(stablehlo.flatten_call, cast("Lowered", source).in_tree)
    if _is_a(source, "torch.export", "ExportedProgram"):
        from .pytorch.calls import flatten_call, parameters_of

        return partial(flatten_call, parameters_of(cast("ExportedProgram", source)))
    return None
