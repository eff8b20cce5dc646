"""A function as plain Python data: numbered ops and values, and one flat control-flow graph.

Reading IR through the bindings is slow, so it is read once. Ops are numbered in program order; an op's
number is its *point*. Regions are flattened into edges between points.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, pairwise
from operator import attrgetter
from typing import NewType

from ..dialect.bindings import attribute, body_of, ir_of, listed, ops_in, symbol_name
from ..dialect.errors import BufplanError
from ..dialect.handles import BlockHandle, Location, Operation, Region, Type, Value
from ..dialect.layout import Layout, static_layout
from ..dialect.semantics import READ, UNKNOWN, OpSemantics, is_decided_per_op, semantics_of
from ..dialect.structured import Forms, Structured
from ..dialect.traits import LAST, Traits, traits_of
from ..dialect.types import is_memref, is_tensor, shape_of
from .tasks import Tasks

MAX_NESTING = 200  # The analyses recurse into regions, within Python's limit of 1,000 frames.

ValueId = NewType("ValueId", int)
"""A value's number in its snapshot. A buffer goes by that of the value that brings it into the function."""
Point = NewType("Point", int)
"""An op's number in its function."""
Position = NewType("Position", int)
"""An op's number in its block."""
Flows = list[tuple[ValueId, ValueId]]
Edge = tuple[Point, Point, Flows]
"""From, to, and the values that are passed on."""


@dataclass(eq=False, slots=True)
class Block:
    parent: Op | None
    region: list[Block] = field(repr=False)
    arguments: list[ValueId]
    concurrent: Op | None
    """The innermost op around the block that may run it several times at once."""
    ops: list[Op] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Op:
    point: Point
    name: str
    handle: Operation
    block: Block
    position: Position
    semantics: OpSemantics
    traits: Traits
    operands: list[ValueId]
    """Its own, then the outer values used by a plain linalg body, a region that we do not know, or a task it joins."""
    modes: list[int]
    """The access flags of each operand."""
    results: list[ValueId]
    end: Point
    """The last point inside the op."""
    regions: list[list[Block]] = field(default_factory=list)
    structured: Structured | None = None
    body_asserts: bool = False
    body_may_trap: bool = False

    def ancestor_in(self, block: Block) -> Op | None:
        op: Op | None = self
        while op is not None and op.block is not block:
            op = op.block.parent
        return op

    def encloses(self, other: Op) -> bool:
        return self.point < other.point <= self.end

    def destination(self, result: int) -> ValueId | None:
        """The operand whose shape a result has, and whose buffer it may get."""
        first = self.traits.destination
        if first == LAST:
            first = len(self.handle.operands) - len(self.results)
        return None if first is None else self.operands[first + result]

    def initial_value(self, result: int) -> ValueId:
        """Of a counted loop: what the result is before the first trip."""
        return self.operands[len(self.operands) - len(self.results) + result]

    @property
    def side_effects(self) -> bool:
        return self.semantics.side_effects or self.body_asserts

    @property
    def location(self) -> Location:
        return self.handle.location

    @property
    def callee(self) -> str:
        return self.handle.attributes["callee"].value


@dataclass(eq=False, slots=True)
class Segment:
    """Points that always run one after the other."""

    index: int
    first: Point
    last: Point
    successors: list[tuple[Segment, Flows]] = field(default_factory=list)
    predecessors: list[Segment] = field(default_factory=list)


class Snapshot:
    """One `func.func`. It is stale, and its handles are unsafe, once the function changes."""

    def __init__(self, function: Operation, opens_trapping_bodies: bool = False) -> None:
        """By default, each plain body of a linalg op is folded into its op."""
        self.handle, self._opens_trapping_bodies = function, opens_trapping_bodies
        self.name = symbol_name(function)
        self.ops: list[Op] = []
        self.values: list[Value] = []
        self.types: list[Type] = []
        self.is_memref: list[bool] = []
        self.is_tensor: list[bool] = []
        self.definer: list[Op | Block] = []
        self.ids: dict[Value, ValueId] = {}
        self.edges: list[Edge] = []
        """Wherever control does not simply go to the next point."""
        self._types: dict[Type, tuple[Type, bool, bool]] = {}
        self._layouts: dict[int, Layout[int] | None] = {}
        self._shapes: dict[int, tuple[int, ...] | None] = {}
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

    def layout(self, value: ValueId) -> Layout[int] | None:
        """The layout of a memref, if it is wholly static."""
        type_ = self.types[value]
        if id(type_) not in self._layouts:
            self._layouts[id(type_)] = static_layout(type_)
        return self._layouts[id(type_)]

    def shape(self, value: ValueId) -> tuple[int, ...] | None:
        key = id(self.types[value])
        if key not in self._shapes:
            self._shapes[key] = shape_of(self.types[value])
        return self._shapes[key]

    def defining_op(self, value: ValueId) -> Op | None:
        definer = self.definer[value]
        return definer if isinstance(definer, Op) else None

    def maker(self, value: ValueId) -> Op | None:
        """The op that has a value as a result, or as an argument of one of its blocks."""
        definer = self.definer[value]
        return definer if isinstance(definer, Op) else definer.parent

    def block_of(self, value: ValueId) -> Block:
        """The one that defines a value, by an op or as an argument."""
        definer = self.definer[value]
        return definer.block if isinstance(definer, Op) else definer

    def within(self, first: Op, last: Op | None = None) -> list[Op]:
        """An op, or a run of ops, with all that they hold."""
        return self.ops[first.point : (last or first).end + 1]

    def inputs_of(self, op: Op) -> list[ValueId]:
        """The values from outside that an op, or anything in it, uses."""
        return self._region_inputs[op] if op.regions else op.operands

    @cached_property
    def _region_inputs(self) -> dict[Op, list[ValueId]]:
        found: dict[Op, list[ValueId]] = {}
        for op in (op for op in reversed(self.ops) if op.regions):
            inner = (v for region in op.regions for b in region for own in b.ops for v in found.get(own, own.operands))
            makers = ((value, self.maker(value)) for value in dict.fromkeys(inner))
            found[op] = op.operands + [v for v, maker in makers if not (maker and op.point <= maker.point <= op.end)]
        return found

    def named(self, *names: str) -> list[Op]:
        found = [op for name in names for op in self._by_name.get(name, ())]
        return found if len(names) == 1 else sorted(found, key=attrgetter("point"))

    @cached_property
    def _by_name(self) -> dict[str, list[Op]]:
        found = defaultdict(list)
        for op in self.ops:
            found[op.name].append(op)
        return found

    def calls_of(self, callee: str) -> list[Op]:
        return self._by_callee.get(callee, [])

    @cached_property
    def _by_callee(self) -> dict[str, list[Op]]:
        found = defaultdict(list)
        for op in self.named("func.call"):
            found[op.callee].append(op)
        return found

    def all_blocks(self) -> Iterator[Block]:
        return iter(self._blocks.values())

    @cached_property
    def has_tensors(self) -> bool:
        return any(self.is_tensor)

    @cached_property
    def users(self) -> list[list[Op]]:
        users: list[list[Op]] = [[] for _ in self.values]
        for op in self.ops:
            for operand in op.operands:
                if not users[operand] or users[operand][-1] is not op:
                    users[operand].append(op)
        return users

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
        for inner in self.within(block.ops[0], block.ops[-1]) if block.ops else ():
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
