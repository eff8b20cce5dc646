"""A primitive passes through torch-mlir as a call of an external function, whose name tells what it is.

    %y = torch.operator "torch.bufplan.chosen"(%flags)

becomes `func.call @bufplan.chosen.0(%flags)`, and after the converter the ops that `selection.chosen` writes.
"""

import string
from collections.abc import Callable, Iterator

from ...dialect.bindings import attributes_of, children, collect, defining_op, listed, symbol_name, types_of
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Operation, Type, Value
from .attention import attend
from .blocks import multiply_blocks
from .detection import suppress
from .experts import by_experts
from .integers import convolve_integers, multiply_integers
from .random import draw_key, uniform
from .selection import chosen
from .sorting import top
from .tensors import compute
from .updates import put_rows, put_run


def same_bits(b: Builder, x: Value, like: Value) -> list[Value]:
    letters, type_ = string.ascii_lowercase[: x.type.rank], like.type.element_type
    return [compute(b, f"{letters}->{letters}", [x], type_, lambda b, old: b.value("arith.bitcast", [old], type_))]


_PRIMITIVES: dict[str, Callable[..., list[Value]]] = {
    lowering.__name__: lowering
    for lowering in (
        attend,
        by_experts,
        chosen,
        draw_key,
        put_rows,
        put_run,
        same_bits,
        suppress,
        top,
        uniform,
        convolve_integers,
        multiply_integers,
        multiply_blocks,
    )
}
"""Each takes a builder and its operands: tensors, and scalars for its settings."""
_PREFIX = "bufplan."


def _kind(op: Operation) -> str | None:
    """An op of ONNX loses its domain, so its type has the prefix."""
    _, found, kind = op.attributes["name"].value.partition(f".{_PREFIX}")
    return kind if found and kind in _PRIMITIVES else None


def _operands(op: Operation) -> Iterator[Value]:
    """With the items of a list in its place."""
    for operand in op.operands:
        maker = defining_op(operand)
        yield from maker.operands if maker and maker.name == "torch.prim.ListConstruct" else [operand]


def as_calls(root: Operation) -> None:
    """In the torch dialect."""
    declared: dict[tuple[str, tuple[Type, ...], tuple[Type, ...]], str] = {}
    marks = (mark for function in children(root) for mark in attributes_of(function).items())
    versions = {name: value for name, value in marks if name.startswith("torch.onnx_meta.")}
    for op in collect(root, "torch.operator"):
        if kind := _kind(op):
            operands, results = [*_operands(op)], types_of(op.results)
            if (key := (kind, (*types_of(operands),), (*results,))) not in declared:
                declared[key] = f"{_PREFIX}{kind}.{len(declared)}"
                function = Builder.at_start(root).function(declared[key], types_of(operands), results)
                for name, version in versions.items():
                    function.attributes[name] = version
            replace_op(op, Builder.before(op).call(declared[key], operands, results).results)


def lower_calls(root: Operation) -> None:
    """On tensors."""
    for call in collect(root, "func.call"):
        if (callee := call.attributes["callee"].value).startswith(_PREFIX):
            b = Builder.before(call)
            results = _PRIMITIVES[callee.split(".")[1]](b, *listed(call.operands))
            replace_op(call, [*map(b.cast_tensor, results, types_of(call.results))])
    for function in [op for op in children(root) if op.name == "func.func" and symbol_name(op).startswith(_PREFIX)]:
        function.erase()
