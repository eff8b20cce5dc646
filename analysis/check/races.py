"""The checker's questions about concurrency: whether workers keep apart, and which accesses nothing orders."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from ...base.accesses import READ, WRITE
from ...base.errors import BufplanError
from ...dialect.bindings import constant_of, int_attribute
from ...dialect.plan import SHARE, SLOT, Share
from ..aliases.points_to import points_to_of
from ..flow.ops import Block, Op, ValueId
from ..flow.parallel_loops import enclosing_scopes, worker_count
from ..flow.program import Function
from ..flow.snapshot import Snapshot
from .slot_geometry import Geometry
from .terms import Term


def _keeps_workers_apart(snapshot: Snapshot, op: Op, share: Share) -> bool:
    """Whether the runs of a share that may meet have different numbers, below its count of workers."""
    scope = op.block.concurrent
    if scope is None or snapshot.block_of(op.operands[0]).concurrent is not scope.block.concurrent:
        return False
    if snapshot.tasks.runs_alone(scope):
        return constant_of(share.worker) == 0 < share.workers
    count = worker_count(scope.handle)
    return count is not None and count <= share.workers and op.operands[-1:] == scope.regions[0][0].arguments


def check_shares(snapshot: Snapshot, geometry: Geometry) -> None:
    for op in snapshot.named(SHARE):
        share, block = Share.read(op.handle), op.operands[0]
        if not _keeps_workers_apart(snapshot, op, share):
            raise BufplanError("workers that run at once may get the same share, or one past the last", op.location)
        maker, users = snapshot.defining_op(block), snapshot.users[block]
        is_alone = all(user is op or op.block.concurrent not in enclosing_scopes(user) for user in users)
        if maker is None or maker.name not in (SLOT, "memref.alloc") or not is_alone:
            raise BufplanError("a share needs a slot or an alloc that its workers use in no other way", op.location)
        size = geometry.reader.extent(op.results[0], 0)
        if int_attribute(maker.handle, "alignment", 1) % share.alignment or size.multiple % share.alignment:
            raise BufplanError(f"this share is misaligned: it needs a multiple of {share.alignment}", op.location)
        spare = geometry.reader.extent(block, 0) - size * Term.of(share.workers)
        geometry.require(spare, op, "this share", "lies outside its block")


class Order:
    """The ops that have surely ended when an op starts, if only results and accesses by one name order them."""

    def __init__(self, function: Function, name_of: Callable[[ValueId], ValueId]) -> None:
        self._function, self._snapshot, self._name_of = function, function.snapshot, name_of
        self._joins = set(self._snapshot.tasks.joins.values())
        self._ended: dict[Block, list[int]] = {}

    def unordered(self, firsts: Sequence[Op], seconds: Sequence[Op]) -> tuple[Op, Op] | None:
        """One of each that may run at once."""
        return next(((a, b) for a in firsts for b in seconds if not self._are_ordered(a, b)), None)

    def _are_ordered(self, a: Op, b: Op) -> bool:
        while (other := b.ancestor_in(a.block)) is None:
            if a.block.parent is None:
                return True  # They are in different blocks of the function.
            a = a.block.parent
        early, late = sorted((a.position, other.position))
        return early == late or bool(self._ended_in(a.block)[late] >> early & 1)

    def _modes(self, top: Op) -> Mapping[ValueId, int]:
        modes: dict[ValueId, int] = defaultdict(int)
        for op in (op for op in self._snapshot.within(top) if op not in self._joins):
            for operand, mode in zip(op.operands, points_to_of(self._function).modes(op)):
                if self._snapshot.is_memref[operand]:
                    modes[self._name_of(operand)] |= mode & (READ | WRITE)
        return modes

    def _ended_in(self, block: Block) -> list[int]:
        """For each op, a bitset of positions."""
        if block not in self._ended:
            ended = self._ended[block] = []
            written: dict[ValueId, int] = defaultdict(int)
            touched: dict[ValueId, int] = defaultdict(int)
            for op in block.ops:
                makers = filter(None, map(self._snapshot.defining_op, self._snapshot.inputs_of(op)))
                mask, modes = 0, self._modes(op)
                for maker in (maker for maker in makers if maker.block is block):
                    mask |= ended[maker.position] | 1 << maker.position
                for name, mode in modes.items():
                    mask |= touched[name] if mode & WRITE else written[name] if mode else 0
                ended.append(mask)
                for name, mode in modes.items():
                    touched[name] |= (mask | 1 << op.position) if mode else 0
                    written[name] |= (mask | 1 << op.position) if mode & WRITE else 0
        return self._ended[block]
