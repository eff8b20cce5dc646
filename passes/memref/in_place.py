from dataclasses import dataclass

from ...analysis.plannable import is_simple
from ...analysis.program import Function
from ...analysis.snapshot import Op
from ...dialect.bindings import int_attribute
from ...dialect.builder import replace_op
from .._base import register_pass
from ..rewrite.coalescing import coalesce
from ..rewrite.frees import BufferRewrite


def _dying_input(function: Function, op: Op) -> int | None:
    """For an op with a dynamic output that it is the first to use: an input of the same type that dies in it."""
    structured, snapshot, points_to = function.structured[op], function.snapshot, function.points_to
    position = structured.inputs
    output = op.operands[position]

    def own(buffer: int | None) -> bool:
        simple = buffer is not None and is_simple(function, buffer) and buffer not in points_to.returned
        return simple and function.allocs[buffer or 0].block is op.block

    if (
        len(structured.maps) != position + 1
        or not structured.is_elementwise
        or structured.reads(position)
        or not own(output)
    ):
        return None
    if snapshot.types[output].has_static_shape or any(
        user.point <= op.point and (user, at) != (op, position) for user, at, _ in points_to.uses[output]
    ):
        return None
    for i, value in enumerate(op.operands[:position]):
        root = points_to.root.get(value)
        if root is None or not own(root) or snapshot.types[value] != snapshot.types[output]:
            continue
        aligned = int_attribute(function.allocs[root].handle, "alignment") >= int_attribute(
            function.allocs[output].handle, "alignment"
        )
        if aligned and all(
            (user.ancestor_in(op.block) or op).point < op.point
            or (
                user is op
                and at < position
                and op.operands[at] == value
                and structured.maps[at] == structured.maps[position]
            )
            for user, at, _ in points_to.uses[root]
        ):
            return i
    return None


@register_pass("in-place")
@dataclass(frozen=True)
class InPlace(BufferRewrite):
    """Let an elementwise op overwrite an input that dies in it."""

    def rewrite(self, function: Function) -> None:
        count = coalesce(function, copies=False, transposing=False)
        resizable = any(alloc.operands for alloc in function.allocs.values())
        dynamic = [
            (op, i)
            for op in function.structured
            if resizable and not op.results and (i := _dying_input(function, op)) is not None
        ]
        for op, i in dynamic:
            replace_op(function.allocs[op.operands[function.structured[op].inputs]].handle, [op.handle.operands[i]])
        if dynamic:
            function.changed()
        function.program.statistics["ops in place"] += count + len(dynamic)
