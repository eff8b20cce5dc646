"""The steps from torch-mlir's own dialect to linalg, which PyTorch and ONNX models share."""

import re

from torch_mlir import ir
from torch_mlir.dialects import torch

from ...dialect.bindings import collect
from ...dialect.builder import replace_op
from ...dialect.handles import Module, Operation
from ..job import Job
from ..primitives.calls import as_calls, lower_calls
from .extrema import keep_nans
from .suspects import find_culprits
from .torch_mlir_opt import convert, run_converter

_TO_LINALG = (
    "func.func(torch-restructure-non-constant-axes,torch-fuse-quantized-ops,convert-torch-to-tmtensor,canonicalize,"
    "convert-torch-to-linalg,canonicalize,convert-torch-to-scf,convert-torch-to-arith,convert-torch-to-tensor),"
    "convert-torch-conversion-to-mlprogram,func.func(memref-expand,canonicalize,resolve-shaped-type-result-dims,cse),"
    "torch-func-backend-type-conversion,func.func(canonicalize,torch-finalizing-backend-type-conversion)"
)
"""The passes of `torch-backend-to-linalg-on-tensors-backend-pipeline`, without the last, which refuses any call."""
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


def refused_ops(imported: ir.Module, to_backend: str) -> dict[str, str]:
    """For a module that `lower_torch` fails on: the name in the location of each op that it cannot take, and why."""
    with imported.context, imported.operation.location:
        as_calls(imported.operation)
    culprits = find_culprits(imported, f"{to_backend},{_TO_LINALG}")
    return {op.location.name_str: reason for op, reason in culprits.items() if isinstance(op.location, ir.NameLoc)}


def lower_torch(imported: ir.Module, to_backend: str, job: Job) -> Module:
    """`to_backend` is the pipeline that leaves only such ops as the converter to linalg takes."""
    with imported.context, imported.operation.location:
        as_calls(imported.operation)
    text = run_converter(_text_of(imported), to_backend, job.name)
    with new_context():
        module = ir.Module.parse(text)
        _flatten_before_views(module)
        _negate_exactly(module)
        converted = convert(_text_of(module), _TO_LINALG, job.name, job.context)
    with job.context, converted.operation.location:
        keep_nans(converted.operation)
        _allow_infinite_reciprocals(converted.operation)
        lower_calls(converted.operation)
    return converted
