"""Which memrefs share no byte. Two arguments may, unless one is marked `llvm.noalias`."""

from ...base.accesses import FREE, WRITE
from ...dialect.bindings import argument_attribute, attribute, children, symbol_name
from ...dialect.handles import Operation
from ...dialect.plan import NOALIAS
from ...dialect.types import is_identity
from ..flow.ops import ValueId
from ..flow.program import Function, analysis
from ..sizes.symbolic import sizes_of
from .points_to import points_to_of

MARK_THEM = f"those that never do can be marked `{NOALIAS}`"


@analysis
def constant_buffers(function: Function) -> dict[ValueId, Operation]:
    """The globals that nothing may write, each with its `memref.global`."""
    if not (uses := function.snapshot.named("memref.get_global")):
        return {}
    found = (op for op in children(function.program.root) if op.name == "memref.global")
    named = {symbol_name(op): op for op in found if attribute(op, "constant") is not None}
    return {op.results[0]: named[name] for op in uses if (name := op.handle.attributes["name"].value) in named}


@analysis
def shared_buffers(function: Function) -> set[ValueId]:
    """Those that the function neither makes nor knows to be constant."""
    points_to, constants = points_to_of(function), constant_buffers(function)
    return {buffer for buffer in points_to.carriers if not points_to.is_local(buffer) and buffer not in constants}


@analysis
def separate_arguments(function: Function) -> set[ValueId]:
    """The dense arguments whose bytes nothing else reaches at the start of a call."""
    snapshot, points_to = function.snapshot, points_to_of(function)
    others = (op for op in snapshot.ops if not op.traits.casts and not op.traits.copies)
    is_alone = len(shared_buffers(function)) == 1 and not any(map(points_to.has_hidden_effects, others))
    return {
        value
        for position, value in enumerate(snapshot.arguments)
        if snapshot.is_memref[value] and is_identity(snapshot.types[value]) and value not in points_to.on_threads
        if is_alone or argument_attribute(function.handle, position, NOALIAS) is not None
    }


@analysis
def unaliased_arguments(function: Function) -> set[ValueId]:
    """Those for which that stays so."""
    return separate_arguments(function).difference(points_to_of(function).captured)


@analysis
def changes_shared_memory(function: Function) -> bool:
    points_to, shared = points_to_of(function), shared_buffers(function)
    written = (buffer for op in function.snapshot.ops for buffer in points_to.accessed(op, WRITE | FREE))
    return not shared.isdisjoint(written) or any(map(points_to.has_hidden_effects, function.snapshot.ops))


def is_unaliased(function: Function, buffer: ValueId) -> bool:
    """Whether only its own views and carriers can change it."""
    is_constant = buffer in constant_buffers(function)
    return is_constant or points_to_of(function).is_local(buffer) or buffer in unaliased_arguments(function)


def are_apart(function: Function, a: ValueId, b: ValueId) -> bool:
    """Of two memrefs."""
    points_to, sizes = points_to_of(function), sizes_of(function)
    if points_to.root[a] == points_to.root[b]:
        first, second = sizes.layout(a), sizes.layout(b)
        is_alike = function.snapshot.types[a].element_type == function.snapshot.types[b].element_type
        are_plain = is_alike and all(_is_a_plain_view(function, value) for value in (a, b))
        return bool(are_plain and first and second and not first.meets(second))
    pairs = ((x, y) for x in points_to.buffers(a) for y in points_to.buffers(b))
    return all(x != y and (is_unaliased(function, x) or is_unaliased(function, y)) for x, y in pairs)


def _is_a_plain_view(function: Function, value: ValueId) -> bool:
    """Whether its layout counts from the pointer of its root."""
    while (op := function.snapshot.defining_op(value)) and op.traits.view:
        value = op.operands[0]
    return value == points_to_of(function).root[value]
