"""Makes heap buffers as late as may be.

    %a = memref.alloc(); other(); use(%a)

becomes

    other(); %a = memref.alloc(); use(%a)
"""

from collections import defaultdict
from collections.abc import Collection

from ....analysis.aliases.points_to import points_to_of
from ....analysis.flow.ops import Op, ValueId
from ....analysis.flow.program import Function


def sink_allocs(function: Function, buffers: Collection[ValueId]) -> None:
    """Moves each alloc, with its views, down its block to the first op that needs it."""
    snapshot, points_to = function.snapshot, points_to_of(function)
    views = (op for buffer in buffers for op, _, mode in points_to.uses[buffer] if op.traits.view and not mode)
    idle = sorted({*views, *(function.allocs[buffer] for buffer in buffers)}, key=lambda op: op.point)
    anchors: dict[Op, Op] = {}
    for op in reversed(idle):
        tops = [user.ancestor_in(op.block) for user in snapshot.users[op.results[0]]]
        needing = [op.block.ops[-1] if top is None else anchors.get(top, top) for top in tops]
        if (anchor := min(needing, key=lambda top: top.position, default=op)).position > op.position:
            anchors[op] = anchor
    waiting: dict[Op, list[Op]] = defaultdict(list)
    for op in (op for op in idle if op in anchors):
        waiting[anchors[op]].append(op)
    late = {anchor: ops for anchor, ops in waiting.items() if anchor.position - ops[0].position > len(ops)}
    for anchor, ops in late.items():
        for op in ops:
            op.handle.move_before(anchor.handle)
    if late:
        function.changed()
