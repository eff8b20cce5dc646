"""Which ops matter to a function's results and side effects."""

from collections import defaultdict
from collections.abc import Collection

from ..dialect.semantics import CAPTURE, FREE, READ, WRITE
from .points_to import PointsTo
from .snapshot import Block, Op


def needed_points(points_to: PointsTo, unfreed: Collection[int]) -> set[int]:
    """The points that matter, if the frees of the `unfreed` buffers do not.

    A write to a local buffer matters only if something that matters reads the buffer. A flag that is
    passed along an edge matters only if the value that it becomes does. Branches and `while` loops always
    matter, since they may never end.
    """
    snapshot = points_to.snapshot
    inflows: dict[int, list[tuple[int, int]]] = defaultdict(list)
    passed: dict[int, list[int]] = {}
    for at, _, flows in snapshot.edges:
        for source, target in flows:
            inflows[target].append((at, source))
        if len(flows) > len(passed.get(at, ())):
            passed[at] = [source for source, _ in flows]
    writers: dict[int, list[Op]] = defaultdict(list)
    ops: list[Op] = []
    for op in snapshot.ops:
        matters = points_to.has_side_effects(op) or op.name == "scf.while" or op.name.startswith("cf.")
        matters |= op.block.parent is None and op is op.block.ops[-1]
        for operand, mode in zip(op.operands, points_to.modes(op)):
            if mode & (WRITE | FREE) and snapshot.is_memref[operand]:
                matters |= bool(mode & CAPTURE)
                for buffer in points_to.buffers(operand):
                    if mode & FREE:
                        matters |= buffer not in unfreed and points_to.may_free(op, buffer)
                    elif points_to.is_local(buffer):
                        writers[buffer].append(op)
                    else:
                        matters = True
        if matters:
            ops.append(op)

    needed: set[int] = set()
    seen: set[int] = set()
    values: list[int] = []
    while ops or values:
        if values:
            if (value := values.pop()) not in seen:
                seen.add(value)
                definer = snapshot.definer[value]
                ops += filter(None, [definer.parent if isinstance(definer, Block) else definer])
                for at, source in inflows.get(value, ()):
                    ops.append(snapshot.ops[at])
                    values.append(source)
        elif (op := ops.pop()).point not in needed:
            needed.add(op.point)
            own = list(op.operands)
            for source in passed.get(op.point, ()):
                if not snapshot.is_memref[source] and str(snapshot.types[source]) == "i1":
                    own.remove(source)
            values += own
            for operand, mode in zip(op.operands, points_to.modes(op)):
                if mode & READ or op.name == "func.return":
                    for buffer in points_to.buffers(operand):
                        ops += writers.pop(buffer, ())
            ops += filter(None, [op.block.parent])
            ops += [block.ops[-1] for region in op.regions for block in region if block.ops]
            if op.name in ("scf.reduce", "scf.forall.in_parallel"):
                ops += snapshot.ops[op.point : op.end + 1]
    return needed
