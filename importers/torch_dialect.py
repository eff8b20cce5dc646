"""The steps from torch-mlir's own dialect to linalg, which PyTorch and ONNX models share."""

import re

from torch_mlir import ir
from torch_mlir.dialects import torch

from ..dialect.bindings import collect
from ..dialect.handles import Module
from .converter import convert, run_converter
from .job import Job

_TO_LINALG = "torch-backend-to-linalg-on-tensors-backend-pipeline"
_SIZES = re.compile(r"\[.*?\]")


def new_context() -> ir.Context:
    torch.register_dialect(context := ir.Context())
    return context


def _text_of(module: ir.Module) -> bytes:
    text: bytes = module.operation.get_asm(binary=True, enable_debug_info=True)
    return text


def _flatten_before_views(module: ir.Module) -> None:
    """Where the source of a view has several dynamic sizes, the converter may take one of them for 1."""
    for view in collect(module.operation, "torch.aten.view"):
        source = view.operands[0]
        if str(source.type).count("?") > 1:
            with view.location, ir.InsertionPoint(view):
                flat = ir.Type.parse(_SIZES.sub("[?]", str(source.type), count=1))
                view.operands[0] = torch.aten_flatten_using_ints(flat, source, *map(torch.constant_int, (0, -1)))


def lower_torch(imported: ir.Module, to_backend: str, job: Job) -> Module:
    """`to_backend` is the pipeline that leaves only such ops as the converter to linalg takes."""
    with new_context():
        module = ir.Module.parse(run_converter(_text_of(imported), to_backend, job.name))
        _flatten_before_views(module)
        return convert(_text_of(module), _TO_LINALG, job.name, job.context)
