"""Moves a temporary into the loop whose trips each fill it anew, so that it is one of that loop's body.

    %t = memref.alloc()
    scf.for %step { first(%t); second(%t) }

becomes

    scf.for %step { %t = memref.alloc(); first(%t); second(%t); memref.dealloc %t }
"""

from collections.abc import Container

from ....analysis.aliases.points_to import points_to_of
from ....analysis.flow.ops import Block, Op, ValueId
from ....analysis.flow.program import Function
from ....analysis.lifetimes.userange import useranges_of
from ....analysis.nests.extents import is_written_first
from ....analysis.nests.subscripts import LOOPS
from ....analysis.nests.windows import is_private, uses_of
from ....analysis.sizes.symbolic import sizes_of
from ....dialect.builder import Builder


def _only_loop(function: Function, buffer: ValueId) -> Op | None:
    """The one that holds its uses, in several ops of its body."""
    alloc, users = function.allocs[buffer], function.snapshot.users[buffer]
    uses = [user for user in users if user.name != "memref.dealloc"]
    tops = {use.ancestor_in(alloc.block) for use in uses}
    if len(tops) != 1 or (loop := tops.pop()) is None or loop.name not in LOOPS or loop in uses:
        return None
    return loop if len({use.ancestor_in(loop.regions[0][0]) for use in uses}) > 1 else None


def _starts_empty(function: Function, buffer: ValueId, body: Block) -> bool:
    is_dead = not useranges_of(function).holds(buffer, body.ops[0].point)
    return is_dead or is_written_first(function, uses_of(function, buffer), body)


def sink_into_loops(function: Function, raised: Container[Op]) -> None:
    """Not into those that are `raised` as a whole."""
    moves = []
    for buffer, alloc in function.allocs.items():
        if is_private(function, buffer) and sizes_of(function).count(buffer) != 1:
            loop = _only_loop(function, buffer)
            body = loop.regions[0][0] if loop and loop not in raised else None
            if body and _starts_empty(function, buffer, body):
                moves.append((alloc, body, points_to_of(function).frees.get(buffer, [])))
    for alloc, body, frees in moves:
        alloc.handle.move_before(body.ops[0].handle)
        for free in frees:
            free.handle.erase()
        Builder.before(body.ops[-1].handle).op("memref.dealloc", [alloc.handle.result])
    if moves:
        function.changed()
