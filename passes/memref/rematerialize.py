from ...analysis.plannable import is_simple
from ...analysis.program import Function
from ...analysis.snapshot import Op
from ...dialect.builder import Builder
from ...dialect.semantics import WRITE
from .._base import register_pass
from ..rewrite.cloning import unshare_fills
from ..rewrite.frees import BufferRewrite


def _cheap_writer(function: Function, copy: Op) -> Op | None:
    """The fill, or broadcast of memory that never changes, that gave a copy's source all of its contents."""
    points_to, buffer = function.points_to, copy.operands[0]
    writers = [op for op, _, mode in points_to.uses[buffer] if mode & WRITE]
    writer = next((op for op in reversed(writers) if op.point < copy.point), None)
    if writer is None or (top := copy.ancestor_in(writer.block)) is None or writer.results:
        return None
    written = [value for value, mode in zip(writer.operands, writer.modes) if mode & WRITE]
    # A writer in a loop around the copy runs before it too.
    if written != [buffer] or not writer.traits.any_layout or any(top is op or top.encloses(op) for op in writers):
        return None
    if function.is_fill(writer):
        return writer
    structured, sources = function.structured.get(writer), points_to.buffers(writer.operands[0])
    if structured is None or not structured.is_copy or structured.spans(0):
        return None
    if any(source in function.allocs or points_to.is_local(source) or source in points_to.frees for source in sources):
        return None
    return None if points_to.may_change(writer.operands[0], function.snapshot.ops) else writer


@register_pass("rematerialize")
class Rematerialize(BufferRewrite):
    """Repeat fills and broadcasts where they are used, in place of keeping one to copy from."""

    def run_on_function(self, function: Function) -> None:
        if function.snapshot.named("tensor.empty"):
            function.program.statistics["producers repeated"] += unshare_fills(function)
        super().run_on_function(function)

    def rewrite(self, function: Function) -> None:
        values, repeats = function.snapshot.values, []
        for op, copy in function.structured.items():
            source = op.operands[0]
            copies_all = copy.is_copy and copy.maps[0] == copy.maps[1] and copy.shapes[0] == copy.shapes[1]
            is_plain = copies_all and copy.spans(0) and not op.results and is_simple(function, source)
            if is_plain and (writer := _cheap_writer(function, op)):
                repeats.append((op, writer))
        for op, writer in repeats:
            Builder.before(op.handle).clone(writer.handle, {values[op.operands[0]]: values[op.operands[1]]})
        for op, _ in repeats:
            op.handle.erase()
        if repeats:
            function.program.statistics["producers repeated"] += len(repeats)
            function.changed()
