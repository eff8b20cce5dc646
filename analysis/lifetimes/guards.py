"""The choices of branches that a buffer depends on. Two that depend on opposite choices never meet in one call."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from ...dialect.builder import PREDICATES
from ..aliases.points_to import is_access, points_to_of
from ..flow.ops import Block, Op, ValueId
from ..flow.program import Function, analysis
from ..sizes.symbolic import sizes_of

Guard = Mapping[Hashable, int]
"""For each condition, the way that it went. A condition has one value for the whole of a call."""

_OPPOSITES = {"ne": "eq", "sge": "slt", "sgt": "sle", "uge": "ult", "ugt": "ule"}


def contradict(a: Guard, b: Guard) -> bool:
    return any(b.get(condition, way) != way for condition, way in a.items())


class Guards:
    def __init__(self, function: Function) -> None:
        self._function, self._snapshot = function, function.snapshot
        self._blocks: dict[Block, Guard] = {}
        self._buffers: dict[ValueId, Guard] = {}
        self._roots: dict[ValueId, set[tuple[Hashable, int]] | None] = {}

    def of(self, buffer: ValueId) -> Guard:
        """What holds in each call that touches a buffer."""
        if buffer not in self._buffers:
            common = self._of_accesses(buffer)
            for carrier in points_to_of(self._function).carriers.get(buffer, ()):
                if common == set():
                    break
                if (ways := self._of_accesses(carrier)) is not None:
                    common = ways if common is None else common & ways
            maker = self._snapshot.defining_op(buffer)
            self._buffers[buffer] = {**dict(common or ()), **(self.of_block(maker.block) if maker else {})}
        return self._buffers[buffer]

    def _of_accesses(self, root: ValueId) -> set[tuple[Hashable, int]] | None:
        """What holds at all those through one root, which may carry thousands of buffers. None if it has none."""
        if root not in self._roots:
            blocks = {op.block for op, _, mode in points_to_of(self._function).uses[root] if is_access(op, mode)}
            each = [set(self.of_block(block).items()) for block in blocks]
            self._roots[root] = set.intersection(*each) if each else None
        return self._roots[root]

    def of_block(self, block: Block) -> Guard:
        if block not in self._blocks:
            parent = block.parent
            self._blocks[block] = {**self.of_block(parent.block), **self._choice(parent, block)} if parent else {}
        return self._blocks[block]

    def _choice(self, branch: Op, block: Block) -> Guard:
        if branch.name not in ("scf.if", "scf.index_switch"):
            return {}
        region = next(number for number, blocks in enumerate(branch.regions) if blocks is block.region)
        expressions, value = sizes_of(self._function).algebra.expressions, branch.operands[0]
        condition, runs_once = expressions.number(value), self._snapshot.block_of(value) is self._snapshot.blocks[0]
        if not runs_once and not condition.known_at_entry:
            return {}
        if branch.name == "scf.index_switch":  # Its first region is the default.
            return {condition: branch.handle.attributes["cases"][region - 1]} if region else {}
        while condition.name == "xori" and condition.operands[1].constant:
            condition, region = condition.operands[0], 1 - region
        if condition.name != "cmpi":
            return {condition: region}
        predicate = PREDICATES[condition.detail]
        return {(_OPPOSITES.get(predicate, predicate), *condition.operands): region ^ (predicate in _OPPOSITES)}


@analysis
def guards_of(function: Function) -> Guards:
    return Guards(function)
