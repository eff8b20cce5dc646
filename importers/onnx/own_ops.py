"""Our assertions and loops come to the torch dialect as operators, and become its own ops here.

ONNX has no assertion, and the converter takes hardly any `Loop`.
"""

from torch_mlir import ir
from torch_mlir.dialects import torch

from ...dialect.bindings import body_of, collect, listed, ops_in, types_of
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Operation, Value
from .rewriting import ASSERT, ENDLESS, FOR, WHILE


def _cast(b: Builder, tensor: Value, type_: ir.Type) -> Value:
    return tensor if tensor.type == type_ else b.value("torch.tensor_static_info_cast", [tensor], type_)


def _lower_loop(op: Operation, is_counted: bool) -> None:
    """Its first operand is the count, or else whether it is entered. Its body then first yields whether it goes on."""
    b, (first, *firsts), types = Builder.before(op), listed(op.operands), types_of(op.results)
    integer, flag = map(ir.Type.parse, ("!torch.int", "!torch.bool"))
    if is_counted:
        start = [
            b.value("torch.aten.item", [first], integer),
            b.value("torch.constant.bool", [], flag, value=ir.BoolAttr.get(True)),
        ]
    else:
        start = [
            b.value("torch.constant.int", [], integer, value=ENDLESS),
            b.value("torch.aten.Bool.Tensor", [first], flag),
        ]
    loop = b.op("torch.prim.Loop", [*start, *(_cast(b, *pair) for pair in zip(firsts, types))], types, regions=1)
    inner, (*ops, end) = b.inside(block := b.block(loop, [integer, *types])), ops_in(old := body_of(op))
    number = inner.value("torch.prim.NumToTensor.Scalar", [block.arguments[0]], old.arguments[0].type)
    mapping = dict(zip(old.arguments, [number, *listed(block.arguments)[1:]]))
    for own in ops:
        inner.clone(own, mapping)
    lasts = [mapping.get(value, value) for value in end.operands]
    goes_on = start[1] if is_counted else inner.value("torch.aten.Bool.Tensor", [lasts.pop(0)], flag)
    inner.op("torch.prim.Loop.condition", [goes_on, *(_cast(inner, *pair) for pair in zip(lasts, types))])
    replace_op(op, listed(loop.results))


def _cast_to_the_results(branch: Operation) -> None:
    for end in (ops_in(region.blocks[0])[-1] for region in branch.regions):
        for position, result in enumerate(branch.results):
            end.operands[position] = _cast(Builder.before(end), end.operands[position], result.type)


def lower_own_ops(module: ir.Module) -> None:
    with module.context, ir.Location.unknown():
        for op in collect(module.operation, "torch.operator"):  # Inner ones come first.
            name = op.attributes["name"].value.removeprefix("onnx.")
            if name == ASSERT:
                with op.location, ir.InsertionPoint(op):
                    torch.runtime_assert(torch.aten_Bool_Tensor(op.operands[0]), op.attributes["torch.onnx.message"])
                op.erase()
            elif name in (FOR, WHILE):
                _lower_loop(op, name == FOR)
            elif name == "If":
                _cast_to_the_results(op)
