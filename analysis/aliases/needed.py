"""Which ops matter to a function's results and side effects."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import chain

from ...base.accesses import CAPTURE, FREE, READ, WRITE
from ..flow.ops import Op, Point, ValueId
from .points_to import PointsTo


def needed_points(points_to: PointsTo, unfreed: Collection[ValueId]) -> set[Point]:
    """The points that matter, if the frees of the `unfreed` buffers do not.

    A write to a local buffer matters only if something that matters reads the buffer. A flag that is
    passed along an edge matters only if the value that it becomes does.
    """
    needs = _Needs(points_to)
    pending: list[Op | ValueId] = [op for op in points_to.snapshot.ops if _matters(points_to, op, unfreed)]
    reached = set(pending)
    while pending:
        item = pending.pop()
        fresh = set(needs.of_op(item) if isinstance(item, Op) else needs.of_value(item)) - reached
        reached |= fresh
        pending += fresh
    return {item.point for item in reached if isinstance(item, Op)}


def _matters(points_to: PointsTo, op: Op, unfreed: Collection[ValueId]) -> bool:
    """Whether an op does by itself. Branches and `while` loops do, since they may never end."""
    may_never_end = op.semantics.regions == "while" or op.name.startswith("cf.")
    has_effects = points_to.has_side_effects(op) and not points_to.only_checks(op)
    if has_effects or may_never_end or (op.block.parent is None and op is op.block.ops[-1]):
        return True
    if any(mode & CAPTURE and points_to.snapshot.is_memref[v] for v, mode in zip(op.operands, points_to.modes(op))):
        return True
    frees = (buffer not in unfreed and points_to.may_free(op, buffer) for buffer in points_to.accessed(op, FREE))
    return any(frees) or not all(map(points_to.is_local, points_to.accessed(op, WRITE)))


class _Needs:
    """The ops and values that an op or a value needs directly."""

    def __init__(self, points_to: PointsTo) -> None:
        self._points_to, self._snapshot = points_to, points_to.snapshot
        self._inflows: dict[ValueId, list[Op | ValueId]] = defaultdict(list)
        self._passed: dict[Point, list[ValueId]] = defaultdict(list)
        self._writers: dict[ValueId, list[Op]] = defaultdict(list)
        for at, _, flows in self._snapshot.edges:
            self._passed[at] = max(self._passed[at], [source for source, _ in flows], key=len)
            for source, target in flows:
                self._inflows[target] += self._snapshot.ops[at], source
        for op in self._snapshot.ops:
            for buffer in points_to.accessed(op, WRITE):
                self._writers[buffer].append(op)

    def of_value(self, value: ValueId) -> list[Op | ValueId]:
        return [*filter(None, [self._snapshot.maker(value)]), *self._inflows[value]]

    def of_op(self, op: Op) -> Iterator[Op | ValueId]:
        flags = (value for value in self._passed[op.point] if str(self._snapshot.types[value]) == "i1")
        yield from Counter(op.operands) - Counter(flags) if self._passed[op.point] else op.operands
        returned = op.operands if op.name == "func.return" else ()
        for buffer in chain(self._points_to.accessed(op, READ), *map(self._points_to.buffers, returned)):
            yield from self._writers.pop(buffer, ())
        yield from filter(None, [op.block.parent])
        yield from (block.ops[-1] for region in op.regions for block in region if block.ops)
        if op.name in ("scf.reduce", "scf.forall.in_parallel"):
            yield from self._snapshot.within(op)
