"""Fusion and bands stop at a call.

    %y = func.call @twice(%x)

becomes

    %y = arith.addf %x, %x
"""

from dataclasses import dataclass

from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.program import Function, Program
from ...base.errors import remark
from ...dialect.bindings import attribute, body_of, children, collect, is_private, signature_of
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Operation
from ...dialect.traits import traits_of
from ...dialect.types import is_memref, is_tensor
from .._base import Pass, option, register_pass

_STAYS_WHERE_IT_IS = ("affine.", "memref.alloca", "llvm.alloca")
"""The first are valid only on their function's own symbols. The others would take more stack on each trip of a loop."""


def _makes_result_late(function: Function) -> bool:
    """Whether it may be done with other buffers by then. A caller would have to hold the result for the whole call."""
    makers = function.snapshot.named("memref.alloc", "func.call") if function.program.is_internal(function) else []
    return any(result in points_to_of(function).returned for op in makers[1:] for result in op.results)


def _is_called_at_the_top(function: Function) -> bool:
    """There any value is a symbol, and an alloca runs once."""
    callers = function.program.callers(function, direct=True)
    return all(call.block == body_of(own.handle) for own in callers for call in own.calls[function.name])


def _is_inlined(function: Function, with_loops: bool) -> bool:
    """Whether it is one block that nothing asks to keep apart, and that does not call itself."""
    handle, (inputs, results) = function.handle, signature_of(function.handle)
    declares = "bufplan." in str(attribute(handle, "arg_attrs")) or attribute(handle, "no_inline") is not None
    gains = any(map(is_tensor, (*inputs, *results))) or (any(map(is_memref, results)) and _makes_result_late(function))
    is_a_stage = with_loops and any(map(is_memref, inputs)) and _is_called_at_the_top(function)
    if not (gains or is_a_stage) or declares or function.program.is_recursive(function):
        return False
    is_one_block = len(handle.regions[0].blocks) == 1 and len(collect(handle, "func.return")) == 1
    return is_one_block and (is_a_stage or not collect(handle, lambda name: name.startswith(_STAYS_WHERE_IT_IS)))


def _inline(call: Operation, callee: Operation) -> None:
    b, mapping = Builder.before(call), dict(zip(body_of(callee).arguments, call.operands))
    *ops, end = children(callee)
    for op in ops:
        b.clone(op, mapping)
    replace_op(call, [mapping[value] for value in end.operands])


@register_pass("inline-calls")
@dataclass(frozen=True)
class InlineCalls(Pass):
    """Inline the functions on tensors, so that their ops are fused and banded with those around the call.

    Also those on memrefs that make their result after other buffers, so that it can take the bytes of those.
    """

    most_ops: int = option(50_000, "by how many ops the program may grow")
    loops: bool = option(False, "also those on memrefs that are called outside any loop, for `raise-loops`")

    def run(self, program: Program) -> None:
        room, unused = self.most_ops, []
        for function in [
            f for f in program.functions if program.callers(f, direct=True) and _is_inlined(f, self.loops)
        ]:
            calls = [call for caller in program.callers(function, direct=True) for call in caller.calls[function.name]]
            open_calls = [call for call in calls if self._may_grow(call)]
            is_gone = (
                len(open_calls) == len(calls) and is_private(function.handle) and not program.is_referenced(function)
            )
            growth = len(collect(function.handle, bool)) * (len(open_calls) - is_gone)
            if growth > room:
                remark(f"@{function.name} is not inlined: that would add {growth} ops", function.handle.location)
                continue
            room -= growth
            for call in open_calls:
                _inline(call, function.handle)
            program.statistics["calls inlined"] += len(open_calls)
            unused += [function.handle] * is_gone
        for handle in unused:
            handle.erase()
        if program.statistics["calls inlined"]:
            program.changed()

    @staticmethod
    def _may_grow(call: Operation) -> bool:
        parent = call.parent
        return parent is not None and traits_of(parent.name).open_regions and attribute(call, "no_inline") is None
