from collections.abc import Callable
from dataclasses import dataclass

from ..analysis.plannable import is_simple
from ..analysis.program import Function
from ..analysis.snapshot import Op
from ..dialect.bindings import has_uses
from ..dialect.builder import Builder
from ..dialect.semantics import WRITE
from ..dialect.types import is_tensor
from ._base import register_pass
from ._frees import BufferRewrite


def clone_at_uses(function: Function, cheap: Callable[[Op], bool]) -> int:
    """Gives each use of a cheap op's tensor a copy of its own, right before the use."""
    snapshot, values = function.snapshot, function.snapshot.values
    producers = {
        op.results[0]: op
        for op in snapshot.ops
        if len(op.results) == 1 and is_tensor(snapshot.types[op.results[0]]) and cheap(op)
    }

    def copy(builder: Builder, value: int) -> object:
        op = producers[value]
        return builder.clone(
            op.handle,
            {values[v]: copy(builder, v) for v in op.operands if v in producers and _is_leaf(function, producers[v])},
        ).result

    count = 0
    for op in snapshot.ops:
        builder = None
        for position, value in enumerate(op.operands):
            if (
                value in producers
                and op.name != "tensor.dim"
                and not (op.results and op.results[0] in producers and _is_leaf(function, producers[value]))
            ):
                builder = builder or Builder.before(op.handle)
                if position < len(op.handle.operands):
                    op.handle.operands[position] = copy(builder, value)
                else:
                    builder.remap(op.handle, {values[value]: copy(builder, value)})
                count += len(snapshot.users[value]) > 1
    for op in reversed(producers.values()):
        if not has_uses(op.handle.result):
            op.handle.erase()
    if producers:
        function.changed()
    return count


def _is_leaf(function: Function, op: Op) -> bool:
    """Whether an op makes a tensor out of nothing."""
    structured = function.structured.get(op)
    if structured is None or not structured.is_fill:
        return op.name == "tensor.empty"
    init = function.snapshot.defining_op(op.operands[structured.inputs])
    return init is not None and init.name == "tensor.empty"


def unshare_fills(function: Function) -> int:
    return clone_at_uses(function, lambda op: _is_leaf(function, op))


def _cheap_writer(function: Function, copy: Op) -> Op | None:
    """The fill, or broadcast of memory that never changes, that gave a copy's source all of its contents."""
    points_to, buffer = function.points_to, copy.operands[0]
    writers = [op for op, _, mode in points_to.uses[buffer] if mode & WRITE]
    writer = next((op for op in reversed(writers) if op.point < copy.point), None)
    if writer is None or writer not in function.structured or (top := copy.ancestor_in(writer.block)) is None:
        return None
    structured = function.structured[writer]
    # A writer in a loop around the copy runs before it too.
    if writer.operands[structured.inputs] != buffer or any(top.point <= op.point <= top.end for op in writers):
        return None
    if structured.is_fill:
        return writer
    if not structured.is_copy or structured.spans(0):
        return None
    sources = points_to.buffers(writer.operands[0])
    unchanging = not any(
        mode & WRITE and not all(map(points_to.is_local, points_to.buffers(root)))
        for root, uses in points_to.uses.items()
        for _, _, mode in uses
    )
    calls = any(
        points_to.has_side_effects(op) and op.name != "cf.assert" and op not in function.structured
        for op in function.snapshot.ops
    )
    outside = not any(
        source in function.allocs or points_to.is_local(source) or source in points_to.frees for source in sources
    )
    return writer if unchanging and outside and not calls else None


@register_pass("rematerialize")
@dataclass(frozen=True)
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
            if copy.is_copy and copy.maps[0] == copy.maps[1] and not op.results and is_simple(function, source):
                writer = _cheap_writer(function, op)
                repeats += [(op, writer)] if writer else []
        for op, writer in repeats:
            Builder.before(op.handle).clone(writer.handle, {values[op.operands[0]]: values[op.operands[1]]})
        for op, _ in repeats:
            op.handle.erase()
        if repeats:
            function.program.statistics["producers repeated"] += len(repeats)
            function.changed()
