"""Frees the instances of a buffer where only the run tells which values still hold them.

    %new = memref.alloc()

becomes

    ...free each instance in the table to which no live value points...
    %new = memref.alloc()
    ...enter %new in the table...
"""

from collections.abc import Iterable, Sequence

from ....analysis.flow.ops import Block, Op, ValueId
from ....analysis.flow.snapshot import Snapshot
from ....analysis.lifetimes.userange import UserangeAnalysis
from ....dialect.builder import Builder
from ....dialect.handles import Value


def _scope(op: Op) -> list[Block]:
    """The region whose every run needs its own table: the innermost concurrent one, or the function's."""
    while op.block.parent and op.block.parent is not op.block.concurrent:
        op = op.block.parent
    return op.block.region


class _InstanceTable:
    """The live instances of one buffer, on the stack."""

    def __init__(self, snapshot: Snapshot, start: Builder, buffer: ValueId, count: int) -> None:
        self._values, self._buffer, self._count = snapshot.values, snapshot.values[buffer], count
        types = self._buffer.type, start.index, start.index
        self._instances, self._addresses, self._extents = (start.stack_array(count, type_) for type_ in types)
        start.loop(0, count, 1, lambda b, i, _: b.store(b.constant(0), self._addresses, [i]))

    def enter(self, builder: Builder) -> None:
        def vacant(b: Builder, i: Value, found: list[Value]) -> list[Value]:
            return [b.select(b.compare("eq", b.load(self._addresses, [i]), 0), i, found[0])]

        value, entry = self._buffer, builder.loop(0, self._count, 1, vacant, [builder.constant(0)])
        builder.store(value, self._instances, entry)
        builder.store(builder.address(value), self._addresses, entry)
        size = builder.byte_size(value.type, (builder.dim(value, d) for d in range(value.type.rank)))
        builder.store(builder.materialize(size), self._extents, entry)

    def sweep(self, builder: Builder, keep: Sequence[ValueId]) -> None:
        """Frees the instances into which none of these values points."""

        def visit(b: Builder, i: Value, _: list[Value]) -> None:
            def release(b: Builder) -> None:
                b.op("memref.dealloc", [b.load(self._instances, [i])])
                b.store(b.constant(0), self._addresses, [i])

            address = b.load(self._addresses, [i])
            dead = b.compare("ne", address, 0)
            for root in keep:
                distance = b.binary("subi", b.address(self._values[root]), address)
                dead = b.binary("andi", dead, b.compare("ugt", distance, b.load(self._extents, [i])))
            b.when(dead, release)

        builder.loop(0, self._count, 1, visit)


def free_at_run_time(useranges: UserangeAnalysis, maker: Op, buffer: ValueId, places: Iterable[Op]) -> None:
    """Sweeps before the `places`, before the buffer is made again, and at the end. Its userange must be eager."""
    snapshot, region = useranges.points_to.snapshot, _scope(maker)

    def holders(op: Op) -> list[ValueId]:
        own = [buffer] if useranges.holds(buffer, op.point) else []
        return [root for root in (*own, *useranges.holders(buffer, op.point)) if snapshot.is_memref[root]]

    table = _InstanceTable(snapshot, Builder.before(region[0].ops[0].handle), buffer, len(holders(maker)) + 1)
    table.enter(Builder.after(maker.handle))
    ends = [block.ops[-1] for block in region if not len(block.ops[-1].handle.successors)]
    for op in dict.fromkeys([maker, *places, *ends]):
        table.sweep(Builder.before(op.handle), () if op in ends else holders(op))
