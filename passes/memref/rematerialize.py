"""What is cheap to make is made again, and not kept.

    linalg.fill ins(%zero) outs(%a)
    memref.copy %a, %b

becomes

    linalg.fill ins(%zero) outs(%a)
    linalg.fill ins(%zero) outs(%b)
"""

from bisect import bisect_left
from functools import cache
from operator import attrgetter

from ...analysis.aliases.plannable import is_simple
from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.ops import Op
from ...analysis.flow.program import Function
from ...base.accesses import WRITE
from ...dialect.builder import Builder
from .._base import register_pass
from ..rewrite.cloning import unshare_fills
from ..rewrite.frees.heap import BufferRewrite


class _CheapWriters:
    def __init__(self, function: Function) -> None:
        self._function, self._points_to = function, points_to_of(function)
        self._writers = cache(lambda buffer: [op for op, _, mode in self._points_to.uses[buffer] if mode & WRITE])
        self._may_change = cache(lambda root: self._points_to.may_change(root, function.snapshot.ops))

    def of(self, copy: Op) -> Op | None:
        """The fill, or broadcast of memory that never changes, that gave a copy's source all of its contents."""
        buffer, writers = copy.operands[0], self._writers(copy.operands[0])
        if not (count := bisect_left(writers, copy.point, key=attrgetter("point"))):
            return None
        writer = writers[count - 1]
        if (top := copy.ancestor_in(writer.block)) is None or writer.results:
            return None
        written = [value for value, mode in zip(writer.operands, writer.modes) if mode & WRITE]
        # A writer in a loop around the copy runs before it too.
        is_disturbed = any(top.point <= op.point <= top.end for op in writers[count - 1 : count + 1])
        is_plain = written == [buffer] and writer.traits.any_layout and not is_disturbed
        return writer if is_plain and (self._function.is_fill(writer) or self._is_steady_broadcast(writer)) else None

    def _is_steady_broadcast(self, op: Op) -> bool:
        function, points_to, structured = self._function, self._points_to, self._function.structured.get(op)
        if structured is None or not structured.is_copy or structured.spans(0):
            return False
        sources = points_to.buffers(op.operands[0])
        is_ours = any(b in function.allocs or points_to.is_local(b) or b in points_to.frees for b in sources)
        return not is_ours and not self._may_change(points_to.root.get(op.operands[0], op.operands[0]))


@register_pass("rematerialize")
class Rematerialize(BufferRewrite):
    """Repeat fills and broadcasts where they are used, in place of keeping one to copy from."""

    def run_on_function(self, function: Function) -> None:
        if function.snapshot.named("tensor.empty"):
            function.program.statistics["producers repeated"] += unshare_fills(function)
        super().run_on_function(function)

    def rewrite(self, function: Function) -> None:
        values, repeats, writers = function.snapshot.values, [], _CheapWriters(function)
        for op, copy in function.structured.items():
            source = op.operands[0]
            is_plain = copy.is_plain_copy and not op.results and is_simple(function, source)
            if is_plain and (writer := writers.of(op)):
                repeats.append((op, writer))
        for op, writer in repeats:
            Builder.before(op.handle).clone(writer.handle, {values[op.operands[0]]: values[op.operands[1]]})
        for op, _ in repeats:
            op.handle.erase()
        if repeats:
            function.program.statistics["producers repeated"] += len(repeats)
            function.changed()
