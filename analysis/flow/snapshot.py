"""A function as plain Python data: numbered ops and values, and one flat control-flow graph.

Reading IR through the bindings is slow, so it is read once. Ops are numbered in program order; an op's
number is its *point*. Regions are flattened into edges between points.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise

from ...base.accesses import READ
from ...base.errors import BufplanError
from ...dialect.bindings import MAX_NESTING, attribute, body_of, ir_of, listed, ops_in, symbol_name
from ...dialect.handles import BlockHandle, Operation, Region, Type, Value
from ...dialect.plan import SLOT
from ...dialect.semantics import UNKNOWN, OpSemantics, is_decided_per_op, semantics_of
from ...dialect.structured import Forms, Structured
from ...dialect.traits import traits_of
from ...dialect.types import is_memref, is_tensor
from .ops import Block, Edge, Numbering, Op, Point, Position, Segment, ValueId
from .tasks import Tasks


class Snapshot(Numbering):
    """One `func.func`. It is stale, and its handles are unsafe, once the function changes."""

    def __init__(self, function: Operation, opens_trapping_bodies: bool = False) -> None:
        """By default, each plain body of a linalg op is folded into its op."""
        super().__init__()
        self.handle, self._opens_trapping_bodies = function, opens_trapping_bodies
        self.name = symbol_name(function)
        self.ids: dict[Value, ValueId] = {}
        self.edges: list[Edge] = []
        """Wherever control does not simply go to the next point."""
        self._types: dict[Type, tuple[Type, bool, bool]] = {}
        self._known: dict[Hashable, tuple[OpSemantics, list[int]]] = {}
        self._forms: Forms = {}
        self._blocks: dict[BlockHandle, Block] = {}
        self.blocks = self._read_region(function.regions[0], None, None, 0)
        self.arguments = self.blocks[0].arguments
        for block in self._blocks.values():
            self._link(block)
            if block.parent and block.parent.semantics is UNKNOWN:
                self._capture_outer_values(block.parent, block)
        self.tasks = Tasks(self)

    def id_of(self, value: Value) -> ValueId:
        found = self.ids.get(value)
        if found is None:
            found = self.ids[value] = ValueId(len(self.values))
            type_ = value.type
            known = self._types.get(type_) or self._types.setdefault(type_, (type_, is_memref(type_), is_tensor(type_)))
            self.values.append(value)
            self.types.append(known[0])
            self.is_memref.append(known[1])
            self.is_tensor.append(known[2])
            self.definer.append(None)  # type: ignore[arg-type]  # A use may be read before its definition.
        return found

    def all_blocks(self) -> Iterator[Block]:
        return iter(self._blocks.values())

    @cached_property
    def _asm_state(self) -> object:
        return ir_of(self.handle).AsmState(self.handle)

    def value_name(self, value: ValueId) -> str:
        return self.values[value].get_name(self._asm_state)

    @cached_property
    def segments(self) -> list[Segment]:
        firsts = sorted({0, *(to for _, to, _ in self.edges), *(at + 1 for at in self._breaks)} - {len(self.ops)})
        spans = pairwise([*firsts, len(self.ops)])
        segments = [Segment(i, Point(first), Point(stop - 1)) for i, (first, stop) in enumerate(spans)]
        by_first, by_last = {s.first: s for s in segments}, {s.last: s for s in segments}
        falls: list[Edge] = [(a.last, b.first, []) for a, b in pairwise(segments) if a.last not in self._breaks]
        for source, target, flows in self.edges + falls:
            by_last[source].successors.append((by_first[target], flows))
            by_first[target].predecessors.append(by_last[source])
        return segments

    @cached_property
    def _breaks(self) -> set[Point]:
        return {at for at, _, _ in self.edges} | {block.ops[-1].point for block in self._blocks.values() if block.ops}

    def _read_region(self, region: Region, parent: Op | None, concurrent: Op | None, depth: int) -> list[Block]:
        if depth > MAX_NESTING and parent:
            raise BufplanError(f"regions nest more than {MAX_NESTING} deep", parent.location)
        blocks: list[Block] = []
        for handle in islice(region.blocks, len(region.blocks)):
            arguments = self._ids_of(handle.arguments)
            block = self._blocks[handle] = Block(parent, blocks, arguments, concurrent)
            for argument in arguments:
                self.definer[argument] = block
            for own in ops_in(handle):
                op = self._read_op(own, block)
                if not op.traits.fixed_body and (count := len(own.regions)) and not self._absorb_body(op):
                    inner = op if op.semantics.regions == "concurrent" else concurrent
                    op.regions = [self._read_region(own.regions[i], op, inner, depth + 1) for i in range(count)]
                    op.end = self.ops[-1].point
            blocks.append(block)
        return blocks

    def _read_op(self, handle: Operation, block: Block) -> Op:
        name, point = handle.name, Point(len(self.ops))
        operands, results = self._ids_of(handle.operands), self._ids_of(handle.results)
        traits, takes_memrefs = traits_of(name), any(map(self.is_memref.__getitem__, operands))
        structured = Structured.of(handle, [*map(self.shape, operands)], self._forms) if traits.structured else None
        key: Hashable = name, len(operands), takes_memrefs
        if traits.structured and takes_memrefs:
            outputs = range(structured.inputs, len(operands)) if structured and not traits.fixed_body else ()
            key = structured and (structured.form, *map(structured.reads, outputs))
        known = None if key is None or is_decided_per_op(name) else self._known.get(key)
        if known is None:
            semantics = semantics_of(name, handle, takes_memrefs)
            known = self._known[key] = semantics, semantics.modes(len(operands))
        position = Position(len(block.ops))
        op = Op(
            point, name, handle, block, position, known[0], traits, operands, known[1], results, point, [], structured
        )
        for result in results:
            self.definer[result] = op
        self.ops.append(op)
        block.ops.append(op)
        return op

    def _ids_of(self, values: Sequence[Value]) -> list[ValueId]:
        return [self.id_of(values[i]) for i in range(len(values))]

    def _absorb_body(self, op: Op) -> bool:
        """Folds a body that only computes, loads and asserts into its op, which then is a single point."""
        if not (op.traits.structured or op.traits.reads_only):
            return False
        if op.structured:
            local, body = set(op.structured.arguments), op.structured.body
        else:
            local, body = set(listed(body_of(op.handle).arguments)), ops_in(body_of(op.handle))
        used, kinds = [], [traits_of(inner.name) for inner in body]
        if self._opens_trapping_bodies and any(traits.may_trap for traits in kinds):
            return False
        for inner, traits in zip(body, kinds):
            if not (traits.pure or traits.reads_only or traits.asserts) or len(inner.regions):
                return False
            used += (operands := listed(inner.operands))
            local.update(listed(inner.results) if inner is not body[-1] else ())
        if any(is_memref(yielded.type) for yielded in operands):
            return False  # It stores a pointer.
        if outer := [self.id_of(value) for value in dict.fromkeys(used) if value not in local]:
            op.operands, op.modes = op.operands + outer, op.modes + [READ] * len(outer)
        op.body_asserts, op.body_may_trap = any(t.asserts for t in kinds), any(t.may_trap for t in kinds)
        return True

    def _capture_outer_values(self, owner: Op, block: Block) -> None:
        """An op that we do not know may run its region at any later time."""
        if block.ops:
            for inner in self.within(block.ops[0], block.ops[-1]):
                for value in inner.operands:
                    if (maker := self.maker(value)) is not owner and not (maker and owner.encloses(maker)):
                        owner.operands = [*owner.operands, value]
        owner.modes = UNKNOWN.modes(len(owner.operands))

    def _link(self, block: Block) -> None:
        for op in block.ops:
            if op.regions:
                self._link_regions(op)
        if block.ops and len(successors := block.ops[-1].handle.successors):
            last = block.ops[-1]
            for handle, passed in zip(successors, _successor_operands(last, len(successors))):
                target = self._blocks[handle]
                self.edges.append((last.point, target.ops[0].point, list(zip(passed, target.arguments))))

    def _link_regions(self, op: Op) -> None:
        following = op.block.ops[op.position + 1] if op.position + 1 < len(op.block.ops) else op.block.parent
        regions = [region for region in op.regions if region and region[0].ops]

        def edge(source: Op, passed: list[ValueId], target: Block | None, skip: int = 0) -> None:
            if target is not None:
                self.edges.append((source.point, target.ops[0].point, list(zip(passed, target.arguments[skip:]))))
            elif following is not None:
                self.edges.append((source.point, following.point, list(zip(passed, op.results))))

        def exits(region: list[Block]) -> list[Op]:
            ends = (block.ops[-1] for block in region)
            return [end for end in ends if not len(end.handle.successors) and end.name != "ub.unreachable"]

        kind = op.semantics.regions
        if kind == "while":
            before, after = regions
            edge(op, op.operands, before[0])
            for last in exits(before):
                edge(last, last.operands[1:], after[0])
                edge(last, last.operands[1:], None)
            for last in exits(after):
                edge(last, last.operands, before[0])
        elif kind == "repeat":
            body, count = regions[0][0], len(op.results)
            for source in [op, *exits(regions[0])]:
                passed = source.operands[len(source.operands) - count :]
                edge(source, passed, body, len(body.arguments) - count)
                edge(source, passed, None)
        else:
            for region in regions:
                edge(op, [], region[0])
                for last in exits(region):
                    if kind == "once":
                        edge(last, last.operands, None)
                    else:
                        self.edges.append((last.point, op.point, []))
                        last.modes = UNKNOWN.modes(len(last.operands))
            if kind != "once" or len(regions) < len(op.regions):
                edge(op, [], None)


def _successor_operands(op: Op, successors: int) -> list[list[ValueId]]:
    if op.name == "cf.br":
        return [op.operands]
    if op.name not in ("cf.cond_br", "cf.switch"):
        return [[]] * successors
    counts = list(op.handle.attributes["operandSegmentSizes"])[1:]
    if (cases := attribute(op.handle, "case_operand_segments")) is not None:
        counts[1:] = cases
    rest = iter(op.operands[1:])
    return [[next(rest) for _ in range(count)] for count in counts]


def is_for_pools(snapshot: Snapshot, pointer: Op) -> bool:
    """Whether an address is only given to slots. It rules out one member of each pool at most, whatever it is."""
    return {user.name for user in snapshot.users[pointer.results[0]]} == {SLOT}
