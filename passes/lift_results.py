from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..analysis.expressions import Expr
from ..analysis.program import Function
from ..analysis.sizes import SizeExpressions
from ..dialect.bindings import Type, Value, attribute, attributes_of
from ..dialect.builder import Builder, append_argument, pad_argument_attributes, replace_op
from ..dialect.plan import OWNED
from ..dialect.types import is_identity
from ._base import Pass, register_pass
from ._frees import mark
from ._size_emitter import SizeEmitter


def take_from_callers(
    function: Function, type_: Type, sizes: Sequence[Expr], attributes: dict[str, Any], result: int | None = None
) -> Value:
    """Gives an internal function a new argument, which each caller allocates just before the call.

    If the function returns that buffer as `result`, whatever freed the result before still does.
    """
    returned = {op.operands[result] for op in function.snapshot.named("func.return")} if result is not None else set()
    returns_it_whole = bool(returned) and returned <= function.allocs.keys()
    for caller in function.program.callers(function, direct=True):
        calls = caller.calls
        for position, call in enumerate(calls.get(function.name, ())):
            builder = Builder.before(call)
            emit = SizeEmitter(builder, list(call.operands))
            buffer = builder.alloc(type_, [emit(size) for size in sizes], **attributes)
            owned = [] if (marked := attribute(call, OWNED)) is None else list(marked)
            if result is None or result in owned:
                mark(buffer.owner)
            lifted = builder.op("func.call", [*call.operands, buffer], call.results.types, attributes_of(call))
            pad_argument_attributes(lifted)
            if owned:
                mark(lifted, [i for i in owned if i != result])
            replace_op(call, [buffer if i == result and returns_it_whole else r for i, r in enumerate(lifted.results)])
            calls[function.name][position] = lifted
        caller.changed()
        caller.calls = calls  # Looking for them again, callee after callee, would be quadratic.
    return append_argument(function.handle, type_)


def _liftable(function: Function, result: int) -> int | None:
    """The alloc that a result always is, if the caller could just as well make it."""
    points_to, returns = function.points_to, function.snapshot.named("func.return")
    buffers = {buffer for op in returns for buffer in points_to.buffers(op.operands[result])}
    if len(buffers) != 1 or (buffer := buffers.pop()) not in function.allocs:
        return None
    if buffer in points_to.captured or buffer in points_to.frees or function.useranges.interferes_with_itself(buffer):
        return None
    plain = is_identity(function.snapshot.types[buffer]) and buffer not in points_to.pinned
    return buffer if plain else None


@register_pass("lift-results")
@dataclass(frozen=True)
class LiftResults(Pass):
    """Make callers allocate the buffers that private functions return, so that they can plan them."""

    def run_on_function(self, function: Function) -> None:
        count = len(function.handle.attributes["function_type"].value.results)
        for result in range(count) if function.program.is_internal(function) else ():
            if (buffer := _liftable(function, result)) is None:
                continue
            alloc, type_ = function.allocs[buffer].handle, function.snapshot.types[buffer]
            expressions = SizeExpressions(function)
            sizes = [expressions.dimension(buffer, d) for d, size in enumerate(type_.shape) if size < 0]
            if None not in sizes:
                aligned = {name: value for name, value in attributes_of(alloc).items() if name == "alignment"}
                replace_op(alloc, [take_from_callers(function, type_, [s for s in sizes if s], aligned, result)])
                function.program.statistics["results lifted"] += 1
                function.changed()
