"""Regions that run on other threads, and the ops that wait for them.

A *task* goes on after the op that launches it. Its *join* is the first op after which it has surely ended. What a task
uses becomes an operand of its join too, so every analysis sees it in use until then. Without a join it is captured.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ...base.accesses import CAPTURE, READ, WRITE
from .ops import Numbering, Op, ValueId

_END_THEIR_TASKS = ("omp.parallel", "omp.taskgroup")


class Tasks:
    def __init__(self, snapshot: Numbering) -> None:
        """Adds operands to the snapshot's ops."""
        self._snapshot = snapshot
        self.joins: dict[Op, Op] = {}
        self.shared: set[ValueId] = set()
        """The memrefs that other threads get."""
        owners = [op for op in snapshot.ops if op.traits.on_threads]
        self._users: dict[ValueId, list[Op]] = defaultdict(list)
        if owners:
            for op in snapshot.ops:
                for operand in op.operands:
                    self._users[operand].append(op)
        for owner in reversed(owners):
            used = self._outer_memrefs(owner)
            self.shared.update(used)
            if owner.traits.is_task:
                self._keep_until_joined(owner, used)

    def runs_alone(self, task: Op) -> bool:
        """Whether it ends before it is launched again."""
        return task in self.joins and self.joins[task].block is task.block

    def _outer_memrefs(self, owner: Op) -> list[ValueId]:
        snapshot = self._snapshot
        used = dict.fromkeys(value for op in snapshot.within(owner) for value in op.operands)
        makers = ((value, snapshot.maker(value)) for value in used if snapshot.is_memref[value])
        return [value for value, maker in makers if not (maker and owner.point <= maker.point <= owner.end)]

    def _keep_until_joined(self, task: Op, used: list[ValueId]) -> None:
        waiting = self._awaiting(task) if task.name == "async.execute" else self._waiting_for_all(task)
        if join := min(waiting, key=lambda op: op.end, default=None):
            self.joins[task] = join
        for value in used:
            if join and (sources := self._as_seen_by(join, value)):
                _add_operands(join, sources, READ | WRITE)
            else:
                _add_operands(task, [value], READ | WRITE | CAPTURE)

    def _awaiting(self, task: Op) -> Iterator[Op]:
        """The ops that wait for an `async.execute`: by a result, through a group, or through a task that does."""
        for user in (user for result in task.results for user in self._users[result]):
            if user.block is not task.block:
                continue
            if user.name == "async.await":
                yield user
            elif user.name == "async.execute" and user in self.joins:
                yield self.joins[user]
            elif user.name == "async.add_to_group":
                ends = (op for op in self._users[user.operands[1]] if op.name == "async.await_all")
                yield from (end for end in ends if _follows(end, user))

    def _waiting_for_all(self, task: Op) -> Iterator[Op]:
        """The ops that wait for an `omp.task`, among others."""
        for top in _around(task):
            for op in top.block.ops[top.position + 1 :]:
                is_plain = not len(op.handle.operands) and "nowait" not in op.handle.attributes
                if op.name in ("omp.taskwait", "omp.barrier") and is_plain:
                    yield op
                    return
        owner = top.block.parent
        while owner and owner.name not in _END_THEIR_TASKS:
            owner = owner.block.parent
        yield from filter(None, [owner])

    def _as_seen_by(self, join: Op, value: ValueId) -> list[ValueId] | None:
        """The value, or those that it is a view of, if they are in scope at the join."""
        snapshot = self._snapshot
        if any(map(join.ancestor_in, snapshot.block_of(value).region)):
            return [value]
        op = snapshot.defining_op(value)
        operands = op.semantics.aliases.get(op.results.index(value), ()) if op else ()
        found = [self._as_seen_by(join, op.operands[i]) for i in operands] if op else []
        return None if not found or None in found else [source for sources in found for source in sources or ()]


def _around(op: Op) -> Iterator[Op]:
    """The op and those that it stands in, as far as they run on its thread."""
    yield op
    while (parent := op.block.parent) and parent.semantics.regions != "concurrent":
        yield (op := parent)


def _follows(end: Op, start: Op) -> bool:
    """Whether `end` runs after each run of `start`."""
    return any(top.block is end.block and top.position < end.position for top in _around(start))


def _add_operands(op: Op, values: list[ValueId], mode: int) -> None:
    op.operands, op.modes = [*op.operands, *values], [*op.modes, *[mode] * len(values)]
