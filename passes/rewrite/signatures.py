"""Changes the arguments of functions, and the calls to them.

    func.func private @f(%x) { %a = memref.alloc(); ...; return %a }

becomes, with the alloc before each call,

    func.func private @f(%x, %a) { ...; return %a }
"""

from collections.abc import Mapping, Sequence

from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.ops import ValueId
from ...analysis.flow.program import Function
from ...analysis.lifetimes.userange import useranges_of
from ...analysis.sizes.expressions import Expr
from ...dialect.bindings import attribute, attributes_of, body_of, ir_of, signature_of, types_of
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Operation, Type, Value
from ...dialect.plan import OWNED, PINNED, foreign_attributes
from ...dialect.types import is_identity
from .frees.heap import mark
from .shapes.size_emitter import SizeEmitter


def returned_alloc(function: Function, result: int) -> ValueId | None:
    """The alloc that a result always lies in, if the caller could just as well make it."""
    points_to, returns = points_to_of(function), function.snapshot.named("func.return")
    buffers = {buffer for op in returns for buffer in points_to.buffers(op.operands[result])}
    if len(buffers) != 1 or (buffer := buffers.pop()) not in function.allocs or buffer in points_to.twins:
        return None
    if (
        buffer in points_to.captured
        or buffer in points_to.frees
        or useranges_of(function).interferes_with_itself(buffer)
    ):
        return None
    return buffer if is_identity(function.snapshot.types[buffer]) else None


def lift_alloc(function: Function, alloc: Operation, sizes: Sequence[Expr], result: int | None = None) -> None:
    """Turns an alloc, whose dynamic sizes these are, into a new last argument."""
    kept = {name: value for name, value in attributes_of(alloc).items() if name in ("alignment", PINNED)}
    replace_op(alloc, [take_from_callers(function, alloc.result.type, sizes, kept | foreign_attributes(alloc), result)])


def take_from_callers(
    function: Function, type_: Type, sizes: Sequence[Expr], attributes: Mapping[str, object], result: int | None = None
) -> Value:
    """Gives a function a new last argument, which each caller in the program allocates just before the call.

    If the function returns that buffer as `result`, whatever freed the result before still does.
    """
    returned = {op.operands[result] for op in function.snapshot.named("func.return")} if result is not None else set()
    returns_it_whole = bool(returned) and returned <= function.allocs.keys()
    for caller in function.program.callers(function, direct=True):
        calls = caller.calls
        for position, call in enumerate(calls.get(function.name, ())):
            builder = Builder.before(call)
            emit = SizeEmitter(builder, list(call.operands))
            buffer = builder.alloc(type_, [*map(emit, sizes)], **attributes)
            owned = [] if (marked := attribute(call, OWNED)) is None else list(marked)
            if result is None or result in owned:
                mark(buffer.owner)
            lifted = builder.op("func.call", [*call.operands, buffer], types_of(call.results), attributes_of(call))
            pad_argument_attributes(lifted)
            if owned:
                mark(lifted, [i for i in owned if i != result])
            replace_op(call, [buffer if i == result and returns_it_whole else r for i, r in enumerate(lifted.results)])
            calls[function.name][position] = lifted
        caller.changed()
        caller.calls = calls  # Looking for them again, callee after callee, would be quadratic.
    return append_argument(function.handle, type_)


def append_argument(function: Operation, type_: Type) -> Value:
    """Adds a last argument to a `func.func` that has a body."""
    ir, (inputs, results) = ir_of(function), signature_of(function)
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get([*inputs, type_], results))
    pad_argument_attributes(function)
    return body_of(function).add_argument(type_, function.location)


def pad_argument_attributes(op: Operation) -> None:
    """Keeps `arg_attrs` in step with one more argument."""
    if (entries := attribute(op, "arg_attrs")) is not None:
        ir = ir_of(op)
        op.attributes["arg_attrs"] = ir.ArrayAttr.get([*entries, ir.DictAttr.get({})])
