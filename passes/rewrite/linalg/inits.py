"""Frees linalg ops on tensors of the inits that they do not read, which would stand in the way of fusion.

    %y = linalg.exp ins(%x) outs(%old)

becomes

    %y = linalg.exp ins(%x) outs(tensor.empty())
"""

from ....analysis.flow.program import Function
from ....analysis.sizes.reader import SizeExpressions
from ....analysis.tensors.updates import has_writable_buffers
from ....dialect.builder import Builder
from ..shapes.size_emitter import SizeEmitter


def detach_inits(function: Function) -> None:
    """Gives an op that overwrites its whole init, unread, an empty one: it depends on the old one's shape alone."""
    snapshot, sizes = function.snapshot, SizeExpressions(function, through_arithmetic=False)
    has_buffers = has_writable_buffers(function)
    for op, structured in function.structured.items():
        if op.results:
            for position in range(structured.inputs, len(structured.maps)):
                init = op.operands[position]
                maker, type_ = snapshot.defining_op(init), snapshot.types[init]
                if structured.reads(position) or not structured.spans(position) or (maker and maker.traits.blank):
                    continue
                if type_.encoding is None and (not has_buffers or init in op.operands[: structured.inputs]):
                    b = Builder.before(op.handle)
                    dynamic = [*map(SizeEmitter.inside(snapshot, b), sizes.dynamic_extents(init))]
                    op.handle.operands[position] = b.value("tensor.empty", dynamic, type_)
    function.changed()
