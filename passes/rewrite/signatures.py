"""Changes the arguments of functions, and the calls to them."""

from collections.abc import Sequence
from typing import Any

from ...analysis.expressions import Expr
from ...analysis.program import Function
from ...dialect.bindings import Operation, Type, Value, attribute, attributes_of, body_of, ir_of
from ...dialect.builder import Builder, replace_op
from ...dialect.plan import OWNED
from .frees import mark
from .size_emitter import SizeEmitter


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


def append_argument(function: Operation, type_: Type) -> Value:
    """Adds a last argument to a `func.func` that has a body."""
    ir = ir_of(function)
    old = function.attributes["function_type"].value
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get([*old.inputs, type_], old.results))
    pad_argument_attributes(function)
    return body_of(function).add_argument(type_, function.location)


def pad_argument_attributes(op: Operation) -> None:
    """Keeps `arg_attrs` in step with one more argument."""
    if (entries := attribute(op, "arg_attrs")) is not None:
        ir = ir_of(op)
        op.attributes["arg_attrs"] = ir.ArrayAttr.get([*entries, ir.DictAttr.get({})])
