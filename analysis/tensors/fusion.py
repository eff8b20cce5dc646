"""Which producers a linalg op on tensors can compute in its own body.

A *group* is one op, its *root*, with the producers that it takes in. It grows backwards from the root's inputs,
through reshapes and casts. A producer is taken in if that repeats no work: each element is computed once, and for
this group alone. A copy computes nothing, so all its users take it in. An integer sum brings its reductions with it.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate

from ...dialect.bindings import reassociation
from ...dialect.handles import Operation
from ...dialect.structured import Structured
from ...dialect.types import element_bytes
from ..aliases.dependences import is_tensor_barrier
from ..aliases.points_to import points_to_of
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from ..sizes.symbolic import sizes_of
from .loop_space import LoopSpace, Subscript, Subscripts


@dataclass(eq=False)
class Read:
    """An element of a tensor, for each iteration of a group's loops."""

    value: ValueId
    subscripts: Subscripts
    source: Read | Member | None = None
    """Where the element comes from, if the group does not read the tensor itself."""

    @property
    def origin(self) -> Read | Member:
        found: Read | Member = self
        while isinstance(found, Read) and found.source:
            found = found.source
        return found


@dataclass(eq=False)
class Member:
    """The body of a linalg op, in a group."""

    op: Op
    loops: list[Subscript]
    """What each of its loops stands for."""
    reads: dict[int, Read]
    """For each tensor operand that it reads, by position. The root's outputs are not among them."""
    body: list[Operation]
    """The ops that are needed, without the yield."""
    is_sum: bool = False
    """Whether it is a producer whose reductions have become the group's. It then reads its init too."""


@dataclass
class Group:
    space: LoopSpace
    outputs: dict[int, Subscripts]
    """The root's outputs that are needed, by operand position."""
    members: list[Member] = field(default_factory=list)
    """The root first, and users before their producers."""

    @property
    def leaves(self) -> list[Read]:
        """What the group reads from tensors, in the order in which its body uses it."""
        origins = (read.origin for member in reversed(self.members) for read in member.reads.values())
        return list(dict.fromkeys(origin for origin in origins if isinstance(origin, Read)))

    @property
    def root(self) -> Op:
        return self.members[0].op


class Fusion:
    def __init__(self, function: Function, sums: Mapping[Op, Op] | None = None) -> None:
        """`sums` has the integer sums that may be taken in, each with its root. There are then no other roots."""
        self._sums = sums or {}
        self._epilogues = set(self._sums.values())
        self._snapshot = snapshot = function.snapshot
        self._sizes = sizes_of(function)
        self._ops = {op: found for op, found in function.structured.items() if self._is_plain(op, found)}
        self._barriers = list(accumulate(is_tensor_barrier(points_to_of(function), op) for op in snapshot.ops))
        self.has_barriers = self._barriers[-1] > 0
        self._spent: set[tuple[Op, ValueId]] = set()
        """The (user, value) pairs for which the user no longer needs the value."""

    def _is_plain(self, op: Op, structured: Structured) -> bool:
        """Whether an op is on dense tensors with elements, and each of its outputs is swept by loops of its own."""
        snapshot, operands = self._snapshot, op.operands[: len(structured.maps)]
        if not op.results or any(snapshot.is_memref[v] for v in operands) or any(0 in s for s in structured.shapes):
            return False
        if any(snapshot.is_tensor[v] and snapshot.types[v].encoding is not None for v in operands):
            return False
        return all(structured.covers(o) for o in range(structured.inputs, len(operands)))

    def groups(self) -> Iterator[Group]:
        """One for each op that is still needed, last op first."""
        for op in (op for op in reversed(self._ops) if op in self._epilogues or not self._sums):
            if not all(self._is_spent(result) for result in op.results) or op.side_effects:
                group = self._grow(op)
                if self._sizes_agree(group):
                    self._spend(group)
                    yield group

    def _is_spent(self, value: ValueId) -> bool:
        needing = (user for user in self._snapshot.users[value] if (user, value) not in self._spent)
        return all(user.traits.reshapes and self._is_spent(user.results[0]) for user in needing)

    def _spend(self, group: Group) -> None:
        """Notes what the group's members no longer need. A member that stays for other users is a root of its own."""
        kept = {leaf.value for leaf in group.leaves}
        for member in group.members:
            if member.op is group.root or self._is_spent(member.op.results[0]):
                inputs = {read.value for read in member.reads.values() if self._is_computed(read)} - kept
                self._spent.update((member.op, v) for v in inputs if self._reads_as_input(member.op, v))

    @staticmethod
    def _is_computed(read: Read) -> bool:
        return isinstance(read.origin, Member)

    def _reads_as_input(self, user: Op, value: ValueId) -> bool:
        return user in self._ops and (user in self._sums or value not in user.operands[self._ops[user].inputs :])

    def _grow(self, root: Op) -> Group:
        structured = self._ops[root]
        space = LoopSpace(self._sizes.trips(root.operands, structured))
        outputs, inputs, body = self._needed_part(root)
        loops: list[Subscript] = list(space.original)
        written = {o: space.substitute(structured.maps[o], structured.shapes[o], loops) or () for o in outputs}
        group = Group(space, written)
        waiting: dict[ValueId, list[Read]] = defaultdict(list)
        queue: list[tuple[int, ValueId]] = []
        private = {root}  # The ops that only this group needs.

        def wait_for(read: Read) -> None:
            if read.value not in waiting:
                maker = self._snapshot.defining_op(read.value)
                heapq.heappush(queue, (-maker.point if maker else 1, read.value))
            waiting[read.value].append(read)

        first = self._member(root, loops, space, [i for i in inputs if i < structured.inputs], body)
        assert first is not None  # The root's own loops are all single.
        group.members.append(first)
        for read in first.reads.values():
            wait_for(read)
        while queue:  # Later values first, so that all the reads of a value are known when it is decided.
            value = heapq.heappop(queue)[1]
            reads = self._distinct(space, waiting.pop(value))
            maker = self._snapshot.defining_op(value)
            alone = len(reads) == 1 and self._only_for(value, private)
            for read in reads:
                read.source = self._look_into(group, read, maker, alone) if maker else None
                if isinstance(read.source, Member):
                    group.members.append(read.source)
                    for inner in read.source.reads.values():
                        wait_for(inner)
                elif read.source:
                    wait_for(read.source)
            if maker and all(read.source for read in reads) and self._only_for(value, private):
                private.add(maker)
        return group

    def _needed_part(self, op: Op) -> tuple[list[int], list[int], list[Operation]]:
        """The outputs that something uses, the operands that are read for them, and the ops that compute them."""
        structured, users = self._ops[op], self._snapshot.users
        operands = range(len(structured.maps))
        outputs = {o for o, result in enumerate(op.results, structured.inputs) if users[result]}
        if len(outputs) == len(op.results) or not structured.is_pure:
            return list(operands[structured.inputs :]), list(filter(structured.reads, operands)), structured.body[:-1]
        while True:
            yielded = structured.body[-1].operands
            read, body = structured.needed_for(yielded[output - structured.inputs] for output in outputs)
            if outputs.issuperset(carried := {o for o in read if o >= structured.inputs}):
                return sorted(outputs), sorted(read), body
            outputs |= carried

    def _only_for(self, value: ValueId, ops: set[Op]) -> bool:
        users = self._snapshot.users[value]
        return all(user in ops and (user.traits.reshapes or self._reads_as_input(user, value)) for user in users)

    @staticmethod
    def _distinct(space: LoopSpace, reads: list[Read]) -> list[Read]:
        """Makes equal reads one."""
        found: dict[Subscripts, Read] = {}
        for read in reads:
            first = found.setdefault(space.current(read.subscripts), read)
            read.source = None if first is read else first
        return list(found.values())

    def _member(
        self, op: Op, loops: list[Subscript], space: LoopSpace, read: Iterable[int], body: list[Operation]
    ) -> Member | None:
        structured, reads = self._ops[op], {}
        for i in (i for i in read if self._snapshot.is_tensor[op.operands[i]]):
            if (subscripts := space.substitute(structured.maps[i], structured.shapes[i], loops)) is None:
                return None
            reads[i] = Read(op.operands[i], subscripts)
        return Member(op, loops, reads, body, op in self._sums)

    def _look_into(self, group: Group, read: Read, maker: Op, alone: bool) -> Read | Member | None:
        if maker.traits.reshapes:
            source = maker.operands[0]
            if self._snapshot.shape(source) is None or self._snapshot.types[source].encoding is not None:
                return None
            # Loops are split only for a producer that is likely to come in.
            if not maker.traits.casts and not self._worth_reaching(group, read, source, alone):
                return None
            subscripts = self._before_reshape(group.space, maker, read.subscripts)
            return None if subscripts is None else Read(source, subscripts)
        if not self._may_take_in(group, read, maker, alone):
            return None
        structured = self._ops[maker]
        loops: list[Subscript] = [()] * structured.loops
        for linear, subscript in zip(structured.maps[-1], read.subscripts):
            if linear.loop is not None:
                loops[linear.loop] = subscript
        operands = [*filter(structured.reads, range(len(structured.maps)))]
        member = self._member(maker, loops, group.space, operands, structured.body[:-1])
        if member is None or not member.is_sum:
            return member
        for loop in sorted(set(range(structured.loops)) - {linear.loop for linear in structured.maps[-1]}):
            loops[loop] = group.space.add(structured.sizes[loop])
        return self._member(maker, loops, group.space, operands, structured.body[:-1])

    def _worth_reaching(self, group: Group, read: Read, value: ValueId, alone: bool) -> bool:
        while maker := self._snapshot.defining_op(value):
            alone = alone and len(self._snapshot.users[value]) == 1
            if not maker.traits.reshapes:
                return self._may_take_in(group, read, maker, alone)
            value = maker.operands[0]
        return False

    def _before_reshape(self, space: LoopSpace, reshape: Op, subscripts: Subscripts) -> Subscripts | None:
        if reshape.traits.casts:
            return subscripts
        groups = reassociation(reshape.handle)
        extents = self._sizes.shape(reshape.operands[0])
        found: list[Subscript] = [] if groups else [()] * len(extents)
        parts: Subscripts | None
        for number, dimensions in enumerate(groups):
            if reshape.name == "tensor.expand_shape":
                joined = space.join(tuple(subscripts[d] for d in dimensions))
                parts = None if joined is None else (joined,)
            else:
                parts = space.divide(subscripts[number], [extents[d] for d in dimensions])
            if parts is None:
                return None
            found += parts
        return tuple(found)

    def _may_take_in(self, group: Group, read: Read, producer: Op, alone: bool) -> bool:
        structured, root = self._ops.get(producer), group.root
        if not structured or len(producer.results) != 1 or not structured.is_pure or producer in self._epilogues:
            return False
        if not structured.is_elementwise and self._sums.get(producer) is not root:
            return False
        if structured.is_fill:
            return True
        same_block = producer.block is root.block
        if self._barriers[producer.point] != self._barriers[root.point] or (self.has_barriers and not same_block):
            return False
        if structured.is_copy:
            return alone or self._all_users_take(producer.results[0], once=False)
        # Work would be repeated by a loop around the root or by a sum's, and stay scalar in a root that gathers.
        if not same_block or not self._ops[root].is_pure or not group.space.spans(read.subscripts):
            return False
        return alone or (self._widens(producer) and self._all_users_take(producer.results[0], once=True))

    def _widens(self, op: Op) -> bool:
        """Whether an op is one conversion to a wider type, which is cheaper to repeat than to store."""
        structured, types = self._ops[op], self._snapshot.types
        if structured.inputs != 1 or len(structured.body) != 2 or not self._snapshot.is_tensor[op.operands[0]]:
            return False
        narrow, wide = (element_bytes(types[v].element_type) or 0 for v in op.operands[:2])
        return narrow < wide

    def _all_users_take(self, value: ValueId, once: bool) -> bool:
        """Whether each user is a pure op that has the value as an input, and with `once` reads no element twice."""
        for user in self._snapshot.users[value]:
            if user.traits.reshapes:
                takes = self._all_users_take(user.results[0], once)
            else:
                takes = self._reads_as_input(user, value) and self._ops[user].is_pure
                positions = [i for i, operand in enumerate(user.operands) if operand == value]
                takes = takes and (not once or all(map(self._ops[user].spans, positions)))
            if not takes:
                return False
        return True

    def _sizes_agree(self, group: Group) -> bool:
        """False only in code that can never run. Fusing it would bring the sizes together in an invalid op."""
        space = group.space
        if any(isinstance(size, int) and size < 1 for size in space.sizes):
            return False
        outputs = ((group.root.operands[o], subscripts) for o, subscripts in group.outputs.items())
        for value, subscripts in (*outputs, *((leaf.value, leaf.subscripts) for leaf in group.leaves)):
            for size, subscript in zip(self._snapshot.shape(value) or (), space.current(subscripts)):
                if size >= 0 and not space.fits(subscript, size):
                    return False
        return True
