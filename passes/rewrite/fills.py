"""Gives each use of an empty or filled tensor its own, so that none has to be kept or copied."""

from ...analysis.program import Function
from ...analysis.snapshot import Op
from ...dialect.bindings import Value, has_uses
from ...dialect.builder import Builder
from ...dialect.semantics import admits_any_op


def _is_leaf(function: Function, op: Op) -> bool:
    """Whether an op makes a tensor out of nothing."""
    structured = function.structured.get(op)
    if structured is None or not structured.is_fill or not op.results:
        return op.name == "tensor.empty"
    init = function.snapshot.defining_op(op.operands[structured.inputs])
    return init is not None and init.name == "tensor.empty"


def _place_for_copy(producer: Op, user: Op) -> Op:
    """The user, or the nearest op around it, before which a copy of the producer may stand."""
    while (parent := user.block.parent) and parent is not producer.block.parent and not admits_any_op(parent.name):
        user = parent
    return user


def unshare_fills(function: Function) -> int:
    """Returns how many uses shared one."""
    snapshot, values = function.snapshot, function.snapshot.values
    producers = {op.results[0]: op for op in snapshot.ops if _is_leaf(function, op)}

    def copy(builder: Builder, value: int) -> Value:
        op = producers[value]
        return builder.clone(op.handle, {values[v]: copy(builder, v) for v in op.operands if v in producers}).result

    count = 0
    for op in snapshot.ops:
        if op.name == "tensor.dim" or (op.results and op.results[0] in producers):
            continue
        for position, value in enumerate(op.operands):
            if value in producers:
                own = copy(Builder.before(_place_for_copy(producers[value], op).handle), value)
                if position < len(op.handle.operands):
                    op.handle.operands[position] = own
                else:
                    Builder.remap(op.handle, {values[value]: own})
                count += len(snapshot.users[value]) > 1
    for op in reversed(producers.values()):
        if not has_uses(op.handle.result):
            op.handle.erase()
    if producers:
        function.changed()
    return count
