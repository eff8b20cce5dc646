"""Keeps a function's stack small, and the same in every trip of its loops.

    %a = memref.alloca(%n)

becomes

    %a = memref.alloc(%n) ... memref.dealloc %a
"""

from ....analysis.aliases.points_to import points_to_of
from ....analysis.flow.ops import Op
from ....analysis.flow.program import Function
from ....analysis.lifetimes.userange import useranges_of
from ....dialect.bindings import attributes_of
from ....dialect.builder import Builder, replace_op
from ....dialect.types import static_bytes
from .heap import mark, place_frees

MOST_STACK = 64 << 10
"""Bytes of allocas in one function. Threads have stacks from 128 KiB up."""
_LEAST_ARRAY = 1 << 10  # Bytes. LLVM may keep a smaller one in registers.
_SPILLED = "bufplan.spilled"
_SCOPES = "memref.alloca_scope scf.for scf.parallel scf.forall affine.for affine.parallel".split()
"""An alloca ends with the innermost of these ops' trips, or else with its function."""


def _is_ours(op: Op) -> bool:
    """Whether no op around it runs its region elsewhere."""
    parent = op.block.parent
    return parent is None or (parent.traits.open_regions and _is_ours(parent))


def _repeats_in_its_scope(function: Function, alloca: Op) -> bool:
    op = alloca
    while op.block is op.block.region[0] and (parent := op.block.parent) and parent.name != "scf.while":
        if parent.name in _SCOPES:
            return False
        op = parent
    return op.block is not function.snapshot.blocks[0]


def _has_one_instance(function: Function, alloca: Op) -> bool:
    """Whether an old one is never used once it has run again."""
    buffer = alloca.results[0]
    is_lost_from_sight = buffer in points_to_of(function).captured and _repeats_in_its_scope(function, alloca)
    return not is_lost_from_sight and not useranges_of(function).interferes_with_itself(buffer)


def _unfit(function: Function) -> list[Op]:
    """The allocas that cannot have a fixed place in a small frame. Of the others, the smallest stay."""
    allocas = [*filter(_is_ours, function.snapshot.named("memref.alloca"))]
    sizes = {op: static_bytes(function.snapshot.types[op.results[0]]) for op in allocas}
    unfit = [op for op in allocas if op.operands or not _has_one_instance(function, op)]
    total = 0
    for op in sorted(sizes.keys() - unfit, key=lambda op: (sizes[op] or 0, op.point)):
        total += sizes[op] or 0
        unfit += [op] * (total > MOST_STACK)
    return unfit


def _arrays(function: Function) -> list[Op]:
    """The large ones that the planner could take. On the stack, each has its bytes for the whole call."""
    program, snapshot = function.program, function.snapshot
    if not program.is_entry(function) and not program.is_internal(function):
        return []
    allocas = (op for op in snapshot.named("memref.alloca") if _is_ours(op) and not op.block.concurrent)
    large = (op for op in allocas if (static_bytes(snapshot.types[op.results[0]]) or 0) >= _LEAST_ARRAY)
    return [op for op in large if points_to_of(function).is_local(op.results[0])]


def _scope_ends(function: Function, alloca: Op) -> list[Op]:
    """Nothing, unless it runs just once before each of them."""
    block, parent = alloca.block, alloca.block.parent
    if block is function.snapshot.blocks[0]:
        return function.snapshot.named("func.return")
    is_scope = parent is not None and parent.name in _SCOPES and not points_to_of(function).carriers[alloca.results[0]]
    return [block.ops[-1]] if is_scope else []


def spill_allocas(function: Function, arrays: bool = False) -> int:
    """Turns the allocas that are large, or whose size or number only the run tells, into allocs."""
    if not function.holds("memref.alloca"):
        return 0
    spilled = {op: _scope_ends(function, op) for op in (*_unfit(function), *(_arrays(function) if arrays else ()))}
    for op, ends in spilled.items():
        handle = op.handle
        alloc = Builder.before(handle).op("memref.alloc", handle.operands, [handle.result.type], attributes_of(handle))
        for end in ends:
            Builder.before(end.handle, handle.location).op("memref.dealloc", [alloc.result])
        if not ends:
            mark(alloc, marker=_SPILLED)
        replace_op(handle, alloc.results)
    if spilled:
        function.changed()
        place_frees(function, _SPILLED)
    return len(spilled)


def hoist_allocas(function: Function) -> None:
    """After `spill_allocas`, and once no loop will run on threads."""
    snapshot = function.snapshot
    inner = [op for op in snapshot.named("memref.alloca") if op.block is not snapshot.blocks[0] and _is_ours(op)]
    for op in inner:
        op.handle.move_before(snapshot.blocks[0].ops[0].handle)
    if inner:
        function.changed()
