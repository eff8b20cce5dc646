"""Arguments that their caller gives up: which they are, and how a result gets into one.

    func.func @step(%state {bufplan.donated = 0}) { ...; return %new }

becomes

    func.func @step(%state {bufplan.donated = 0}) { ...; memref.copy %new, %state; return %state }
"""

from collections.abc import Collection

from ....analysis.aliases.points_to import points_to_of
from ....analysis.flow.ops import Op, ValueId
from ....analysis.flow.program import Function
from ....analysis.sizes.reader import SizeExpressions
from ....analysis.tensors.updates import chain_between, why_not_aliased
from ....base.accesses import WRITE
from ....base.errors import BufplanError, remark
from ....dialect.bindings import argument_attribute, ir_of, mark_arguments, signature_of
from ....dialect.builder import Builder
from ....dialect.handles import Value
from ....dialect.plan import DONATED, donations
from ..frees.heap import mark
from ..shapes.size_emitter import SizeEmitter

_MARKS = ("bufferization.writable", "jax.buffer_donor")
_ALIAS = "tf.aliasing_output"


def is_marked(function: Function, position: int) -> bool:
    marks = (argument_attribute(function.handle, position, name) for name in _MARKS)
    is_donor = any(mark is not None and getattr(mark, "value", True) for mark in marks)
    return is_donor or argument_attribute(function.handle, position, _ALIAS) is not None


def _refuse(function: Function, argument: int, result: object, reason: str) -> None:
    message = f"result {result} of @{function.name} gets a buffer of its own, and not that of argument {argument}"
    remark(f"{message}: {reason}", function.handle.location)


def _named_result(function: Function, position: int, taken: Collection[int | None]) -> int | None:
    alias = argument_attribute(function.handle, position, _ALIAS)
    result = getattr(alias, "value", alias)
    if type(result) is not int or not 0 <= result < len(signature_of(function.handle)[1]):
        _refuse(function, position, result, "there is no such result")
    elif result in taken:
        _refuse(function, position, result, "another argument is that result already")
    else:
        return result
    return None


def _updated_result(function: Function, position: int, taken: Collection[int | None]) -> int | None:
    """The first result that is the argument after some updates."""
    snapshot, state = function.snapshot, function.snapshot.arguments[position]
    for result, value in enumerate(next((end.operands for end in snapshot.named("func.return")), ())):
        is_free = result not in taken and snapshot.types[value] == snapshot.types[state]
        if is_free and chain_between(function, state, value) is not None:
            return result
    return None


def donate(function: Function, positions: Collection[int] | None) -> None:
    """Gives up these arguments of an entry, or by default those that a framework has marked."""
    snapshot, ir = function.snapshot, ir_of(function.handle)
    ranked = [i for i, v in enumerate(snapshot.arguments) if snapshot.is_tensor[v] and snapshot.shape(v) is not None]
    for position in sorted(set(positions or ()).difference(ranked)):
        problem = "is not a ranked tensor" if 0 <= position < len(snapshot.arguments) else "does not exist"
        raise BufplanError(
            f"cannot donate argument {position} of @{function.name}: it {problem}", function.handle.location
        )
    chosen = [i for i in ranked if (is_marked(function, i) if positions is None else i in positions)]
    if chosen and not function.program.is_entry(function):
        remark(f"no argument of @{function.name} is donated: the program itself calls it", function.handle.location)
        return
    results = donations(function.handle)
    named = [i for i in chosen if argument_attribute(function.handle, i, _ALIAS) is not None]
    for position in (i for i in dict.fromkeys([*named, *chosen]) if i not in results):
        results[position] = (_named_result if position in named else _updated_result)(
            function, position, results.values()
        )
    if chosen:
        b = Builder.at_start(function.handle)
        mark_arguments(
            function.handle, DONATED, {i: ir.UnitAttr.get() if r is None else b.attr(r) for i, r in results.items()}
        )
        function.changed()


def drop_impossible_aliases(function: Function) -> None:
    """On tensors. The argument stays donated."""
    for argument, result in donations(function.handle).items():
        is_tensor = function.snapshot.is_tensor[function.snapshot.arguments[argument]]
        if result is not None and is_tensor and (reason := why_not_aliased(function, argument, result)):
            if argument_attribute(function.handle, argument, _ALIAS) is not None:
                _refuse(function, argument, result, reason)
            mark_arguments(function.handle, DONATED, {argument: ir_of(function.handle).UnitAttr.get()})


def return_in_arguments(function: Function) -> None:
    """On memrefs: copies results into the arguments that they are to be. `eliminate-copies` then writes them there."""
    for end in function.snapshot.named("func.return"):
        _copy_back(function, end)
    function.changed()


def _copy_back(function: Function, end: Op) -> None:
    snapshot, points_to, b = function.snapshot, points_to_of(function), Builder.before(end.handle)
    states = {r: snapshot.arguments[i] for i, r in donations(function.handle).items() if r is not None}
    sources: dict[ValueId, Value] = {}
    for result, state in states.items():
        source, buffers = snapshot.values[end.operands[result]], points_to.buffers(end.operands[result])
        if not buffers.isdisjoint(set(states.values()) - {state}):  # That one may be overwritten first.
            source = b.copy_of(source)
            mark(source.owner)
        if buffers != {state}:
            sources[state] = source
    for result, state in states.items():
        argument, wanted = snapshot.values[state], snapshot.types[end.operands[result]]
        if state in sources:
            b.op("memref.copy", [sources[state], argument])
        end.handle.operands[result] = (
            argument if argument.type == wanted else b.value("memref.cast", [argument], wanted)
        )


def allocate_results_first(function: Function) -> None:
    """Of a finished plan. The heap may have no room for a result, and no donated argument may have changed by then."""
    snapshot, points_to, block = function.snapshot, points_to_of(function), function.snapshot.blocks[0]
    states = [snapshot.arguments[position] for position in donations(function.handle)]
    writes = (op.ancestor_in(block) for state in states for op, _, mode in points_to.uses_of(state) if mode & WRITE)
    if (first := min(filter(None, writes), key=lambda op: op.position, default=None)) is None:
        return
    sizes, emit = SizeExpressions(function), SizeEmitter.inside(snapshot, Builder.before(first.handle))
    for buffer, alloc in function.allocs.items():
        is_late = buffer in points_to.returned and alloc.block is block and alloc.position > first.position
        if is_late and all(size.known_at_entry for size in sizes.dynamic_extents(buffer)):
            for position, size in enumerate(sizes.dynamic_extents(buffer)):
                alloc.handle.operands[position] = emit(size)
            alloc.handle.move_before(first.handle)
    function.changed()
