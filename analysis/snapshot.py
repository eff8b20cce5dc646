"""A function as plain Python data: numbered ops and values, and one flat control-flow graph.

Reading IR through the bindings is slow, so it is read once. Ops are numbered in program order; an op's
number is its *point*. Regions are flattened into edges between points.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..dialect.bindings import Operation, Type, Value, attribute, ir_of, symbol_name
from ..dialect.errors import BufplanError
from ..dialect.semantics import READ, UNKNOWN, OpSemantics, has_fixed_body, is_decided_per_op, may_trap, semantics_of
from ..dialect.types import Layout, is_memref, is_tensor, shape_of, static_layout

MAX_NESTING = 200

Flows = list[tuple[int, int]]


@dataclass(eq=False, slots=True)
class Block:
    parent: Op | None
    arguments: list[int]
    concurrent: Op | None
    """The innermost op around the block that may run it several times at once."""
    ops: list[Op] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Op:
    point: int
    name: str
    handle: Operation
    block: Block
    position: int
    """The index in `block.ops`."""
    semantics: OpSemantics
    operands: list[int]
    """The op's own operands, then the outer values that a plain linalg body, or a region that we do not know, uses."""
    modes: list[int]
    """The access flags of each operand."""
    results: list[int]
    side_effects: bool
    end: int
    """The last point inside the op."""
    regions: list[list[Block]]
    body_may_trap: bool = False

    def ancestor_in(self, block: Block) -> Op | None:
        op: Op | None = self
        while op is not None and op.block is not block:
            op = op.block.parent
        return op

    @property
    def callee(self) -> str:
        return self.handle.attributes["callee"].value


@dataclass(eq=False, slots=True)
class Segment:
    """Points that always run one after the other."""

    index: int
    first: int
    last: int
    successors: list[tuple[Segment, Flows]] = field(default_factory=list)
    predecessors: list[Segment] = field(default_factory=list)


class Snapshot:
    """One `func.func`. It is stale, and its handles are unsafe, once the function changes."""

    def __init__(self, function: Operation) -> None:
        self.handle = function
        self.name = symbol_name(function)
        self.ops: list[Op] = []
        self.values: list[Value] = []
        self.types: list[Type] = []
        self.is_memref: list[bool] = []
        self.is_tensor: list[bool] = []
        self.definer: list[Op | Block] = []
        self.ids: dict[Value, int] = {}
        self.edges: list[tuple[int, int, Flows]] = []
        """(from, to, values passed on) wherever control does not simply go to the next point."""
        self._types: dict[Type, tuple[Type, bool, bool]] = {}
        self._layouts: dict[int, Layout | None] = {}
        self._shapes: dict[int, tuple[int, ...] | None] = {}
        self._known: dict[Hashable, tuple[OpSemantics, list[int]]] = {}
        self._blocks: dict[Any, Block] = {}
        self.blocks = self._read_region(function.regions[0], None, None, 0)
        self.arguments = self.blocks[0].arguments
        for block in self._blocks.values():
            self._link(block)
            if block.parent and block.parent.semantics is UNKNOWN:
                self._capture_outer_values(block.parent, block)

    def id_of(self, value: Value) -> int:
        found = self.ids.get(value)
        if found is None:
            found = self.ids[value] = len(self.values)
            type_ = value.type
            known = self._types.get(type_) or self._types.setdefault(type_, (type_, is_memref(type_), is_tensor(type_)))
            self.values.append(value)
            self.types.append(known[0])
            self.is_memref.append(known[1])
            self.is_tensor.append(known[2])
            self.definer.append(None)  # type: ignore[arg-type]  # A use may be read before its definition.
        return found

    def layout(self, value: int) -> Layout | None:
        """The layout of a memref value, if it is wholly static."""
        key = id(self.types[value])
        if key not in self._layouts:
            self._layouts[key] = static_layout(self.types[value])
        return self._layouts[key]

    def shape(self, value: int) -> tuple[int, ...] | None:
        key = id(self.types[value])
        if key not in self._shapes:
            self._shapes[key] = shape_of(self.types[value])
        return self._shapes[key]

    def defining_op(self, value: int) -> Op | None:
        definer = self.definer[value]
        return definer if isinstance(definer, Op) else None

    def named(self, *names: str) -> list[Op]:
        return [op for op in self.ops if op.name in names]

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
    def _asm_state(self) -> Any:
        return ir_of(self.handle).AsmState(self.handle)

    def value_name(self, value: int) -> str:
        return self.values[value].get_name(self._asm_state)

    @cached_property
    def segments(self) -> list[Segment]:
        starts = sorted({0, *(to for _, to, _ in self.edges), *(at + 1 for at in self._breaks)} - {len(self.ops)})
        segments = [Segment(i, a, b - 1) for i, (a, b) in enumerate(zip(starts, [*starts[1:], len(self.ops)]))]
        by_first, by_last = {s.first: s for s in segments}, {s.last: s for s in segments}
        falls: list[tuple[int, int, Flows]] = [(s.last, s.last + 1, []) for s in segments if s.last not in self._breaks]
        for source, target, flows in self.edges + falls:
            by_last[source].successors.append((by_first[target], flows))
            by_first[target].predecessors.append(by_last[source])
        return segments

    @cached_property
    def _breaks(self) -> set[int]:
        return {at for at, _, _ in self.edges} | {block.ops[-1].point for block in self._blocks.values() if block.ops}

    def _read_region(self, region: Any, parent: Op | None, concurrent: Op | None, depth: int) -> list[Block]:
        if depth > MAX_NESTING and parent:
            raise BufplanError(f"regions nest more than {MAX_NESTING} deep", parent.handle.location)
        blocks = []
        for handle in region.blocks:
            block = self._blocks[handle] = Block(parent, [self.id_of(a) for a in handle.arguments], concurrent)
            for argument in block.arguments:
                self.definer[argument] = block
            for view in handle.operations:
                op = self._read_op(view.operation, block)
                if len(op.handle.regions) and not self._absorb_body(op):
                    inner = op if op.semantics.regions == "concurrent" else concurrent
                    for child in op.handle.regions:
                        op.regions.append(self._read_region(child, op, inner, depth + 1))
                    op.end = len(self.ops) - 1
            blocks.append(block)
        return blocks

    def _read_op(self, handle: Operation, block: Block) -> Op:
        name, id_of, point = handle.name, self.id_of, len(self.ops)
        # Indexing is faster than iterating, which ends in a C++ exception.
        handles = handle.operands
        operands = [id_of(handles[i]) for i in range(len(handles))]
        handles = handle.results
        results = [id_of(handles[i]) for i in range(len(handles))]
        takes_memrefs = any(map(self.is_memref.__getitem__, operands))
        if not name.startswith("linalg."):
            key: Hashable = (name, len(operands), takes_memrefs)
        else:
            key = (name, *(id(self.types[v]) for v in operands)) if has_fixed_body(name) else None
        if key is None or key not in self._known or is_decided_per_op(name):
            semantics = semantics_of(name, handle, takes_memrefs)
            self._known[key] = semantics, semantics.modes(len(operands))
        semantics, modes = self._known[key]
        effects = semantics.side_effects
        op = Op(point, name, handle, block, len(block.ops), semantics, operands, modes, results, effects, point, [])
        for result in results:
            self.definer[result] = op
        self.ops.append(op)
        block.ops.append(op)
        return op

    def _absorb_body(self, op: Op) -> bool:
        """Folds a body that only computes, loads and asserts into its op, which then is a single point."""
        if not op.name.startswith(("linalg.", "tensor.")):
            return False
        if has_fixed_body(op.name):
            return True
        block = op.handle.regions[0].blocks[0]
        arguments = block.arguments
        local = {arguments[i] for i in range(len(arguments))}
        outer: dict[Value, None] = {}
        effects = False
        for view in block.operations:
            inner = view.operation
            name = inner.name
            computes = name.startswith(("arith.", "math.", "complex.", "index.", "tensor.")) and not len(inner.regions)
            if not (computes or name in ("linalg.yield", "linalg.index", "affine.apply", "memref.load", "cf.assert")):
                return False
            effects |= name == "cf.assert"
            op.body_may_trap |= may_trap(name)
            operands, results = inner.operands, inner.results
            for i in range(len(operands)):
                if (operand := operands[i]) not in local:
                    outer[operand] = None
            local.update(results[i] for i in range(len(results)))
        if any(is_memref(value.type) for value in operands):
            return False  # It stores a pointer.
        op.operands += map(self.id_of, outer)
        op.modes = op.modes + [READ] * len(outer)
        op.side_effects |= effects
        return True

    def _capture_outer_values(self, owner: Op, block: Block) -> None:
        """An op that we do not know may run its region at any later time, as `async.execute` does."""
        for inner in self.ops[block.ops[0].point : block.ops[-1].end + 1] if block.ops else ():
            for value in inner.operands:
                definer = self.definer[value]
                maker = definer if isinstance(definer, Op) else definer.parent
                if maker is None or not owner.point <= maker.point <= owner.end:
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

        def edge(source: Op, passed: list[int], target: Block | None, skip: int = 0) -> None:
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


def _successor_operands(op: Op, successors: int) -> list[list[int]]:
    if op.name == "cf.br":
        return [op.operands]
    if op.name not in ("cf.cond_br", "cf.switch"):
        return [[]] * successors
    counts = list(op.handle.attributes["operandSegmentSizes"])[1:]
    if (cases := attribute(op.handle, "case_operand_segments")) is not None:
        counts[1:] = cases
    rest = iter(op.operands[1:])
    return [[next(rest) for _ in range(count)] for count in counts]
