"""The ops, blocks and values of a function as plain data. An op's number in program order is its *point*."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import NewType

from ...base.errors import Location
from ...base.layout import Layout
from ...dialect.handles import Operation, Type, Value
from ...dialect.semantics import OpSemantics
from ...dialect.structured import Structured
from ...dialect.traits import LAST, Traits
from ...dialect.types import shape_of, static_layout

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


class Numbering:
    """The ops and the values of a function, by their numbers."""

    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.values: list[Value] = []
        self.types: list[Type] = []
        self.is_memref: list[bool] = []
        self.is_tensor: list[bool] = []
        self.definer: list[Op | Block] = []
        self._layouts: dict[int, Layout[int] | None] = {}
        self._shapes: dict[int, tuple[int, ...] | None] = {}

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
