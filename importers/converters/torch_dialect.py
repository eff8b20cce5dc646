"""The steps from torch-mlir's own dialect to linalg, which PyTorch and ONNX models share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from torch_mlir import ir
from torch_mlir.dialects import torch

from ...base.errors import BufplanError, place_of
from ...dialect.bindings import collect
from ...dialect.builder import replace_op
from ...dialect.handles import Module, Operation
from ..job import Job
from .extrema import keep_nans
from .suspects import find_culprit, wrapped_name
from .torch_mlir_opt import ConverterAccident, cannot_lower, convert, run_converter

_TO_LINALG = "torch-backend-to-linalg-on-tensors-backend-pipeline"
_OF_INTEGERS = re.compile(r",[su]i\d+>$")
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


def _negate_exactly(module: ir.Module) -> None:
    """The converter negates an integer by way of a float."""
    for negation in collect(module.operation, "torch.aten.neg"):
        if _OF_INTEGERS.search(str(negation.result.type)):
            with negation.location, ir.InsertionPoint(negation):
                product = torch.aten_mul_Scalar(negation.result.type, negation.operands[0], torch.constant_int(-1))
            replace_op(negation, [product])


def _allow_infinite_reciprocals(root: Operation) -> None:
    """The converter asserts that there is no zero, ahead of a division that is right about one."""
    for assertion in collect(root, "cf.assert"):
        if assertion.attributes["msg"].value == "unimplemented: tensor with zero element":
            assertion.erase()


@contextmanager
def _naming_the_op(module: ir.Module, pipeline: str) -> Iterator[None]:
    try:
        yield
    except ConverterAccident as accident:
        with module.context:
            if (op := find_culprit(module, pipeline)) is None:
                raise
            message = f"{cannot_lower(op.name, wrapped_name(op))}: {accident.message}"
            raise BufplanError(message, place_of(op.location)) from None


def lower_torch(imported: ir.Module, to_backend: str, job: Job) -> Module:
    """`to_backend` is the pipeline that leaves only such ops as the converter to linalg takes."""
    with _naming_the_op(imported, to_backend):
        text = run_converter(_text_of(imported), to_backend, job.name)
    with new_context():
        module = ir.Module.parse(text)
        _flatten_before_views(module)
        _negate_exactly(module)
        with _naming_the_op(module, _TO_LINALG):
            converted = convert(_text_of(module), _TO_LINALG, job.name, job.context)
    with job.context, converted.operation.location:
        keep_nans(converted.operation)
        _allow_infinite_reciprocals(converted.operation)
    return converted
