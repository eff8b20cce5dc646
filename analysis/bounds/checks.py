"""Walks a function, proves what its ops need, and says where to check the rest.

A check leaves each loop that runs its op in every trip, if it does not depend on the trip, or if its index is linear in
the counter. It is then exact: it fails only if the op would have gone wrong.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ...dialect.bindings import ir_of
from ...dialect.constants import integers_of
from ..flow.ops import Block, Op, ValueId
from ..flow.program import Function
from ..flow.snapshot import Snapshot
from ..sizes.counters import Counter, condition_of, counters_of, trips_of
from ..sizes.expressions import Expr, in_order
from ..sizes.intervals import Interval, bits_of
from ..sizes.reader import SizeExpressions
from ..sizes.shape_rules import ShapeRules
from .prover import Prover
from .reach import Reach
from .rules import Requirement, Rules

_RUN_ONCE = ("scf.forall.in_parallel", "vector.mask")
"""Their regions take no other op."""


class Check(NamedTuple):
    op: Op
    """The one that needs it."""
    condition: Expr
    problem: str
    before: Op
    counters: Sequence[Counter] = ()
    """It must hold for all their values."""


class _WithOpenBodies(Function):
    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.handle, opens_trapping_bodies=True)


def _starts(block: Block) -> list[Op]:
    """For each op, the first of those that no assertion parts from it. The program's own message comes first."""
    starts = block.ops[:1]
    for previous, op in zip(block.ops, block.ops[1:]):
        starts.append(op if previous.traits.asserts else starts[-1])
    return starts


def _keeps_its_shape(snapshot: Snapshot, loop: Op, position: int) -> bool:
    """Whether a loop yields an update of what it got, on every way."""
    if loop.name == "scf.forall":
        return True
    body, seen = loop.regions[0][0], set[ValueId]()
    carried, pending = body.arguments[position - len(loop.results)], [body.ops[-1].operands[position]]
    while pending:
        if (value := pending.pop()) == carried or value in seen:
            continue
        seen.add(value)
        if (op := snapshot.defining_op(value)) is None:
            return False
        result = op.results.index(value)
        if op.traits.chooses:
            pending += (region[0].ops[-1].operands[result] for region in op.regions)
        elif op.semantics.regions == "repeat" and _keeps_its_shape(snapshot, op, result):
            pending.append(op.initial_value(result))
        elif (source := op.operands[0] if op.traits.casts else op.destination(result)) is not None:
            pending.append(source)
        else:
            return False
    return True


class Checks:
    def __init__(self, function: Function, pointer_width: int) -> None:
        opened = _WithOpenBodies(function.program, function.handle)
        self.snapshot, self.sizes, self._pointer_width = opened.snapshot, SizeExpressions(opened), pointer_width
        self._prover = Prover(self.sizes, pointer_width)
        self.rules = Rules(self.snapshot, self.sizes, self._prover, pointer_width)
        self._shape_rules = ShapeRules(self.snapshot, self.sizes)
        self._counters: dict[Op, list[Counter] | None] = {}
        self._starts: dict[Block, list[Op]] = {}
        self._checked: dict[Block, set[Expr]] = defaultdict(set)
        self._elements: dict[ValueId, Interval | None] = {}

    def __iter__(self) -> Iterator[Check]:
        return self._in_region(self.snapshot.blocks)

    def _in_region(self, region: list[Block]) -> Iterator[Check]:
        """What its first block has shown holds in the others too."""
        if region:
            yield from self._in_block(region[0])
        for block in region[1:]:
            with self._prover.scope():
                yield from self._in_block(block)

    def _in_block(self, block: Block) -> Iterator[Check]:
        for op in block.ops:
            for rule in self._shape_rules.of(op):
                yield from self._unproven(op, Requirement(rule.condition, rule.problem))
            for need in self.rules.of(op):
                yield from self._unproven(op, need)
            self._learn_from(op)
            takes_checks = op.traits.open_regions or op.traits.structured or op.traits.reads_only
            if takes_checks or op.name in _RUN_ONCE:
                for region in op.regions:
                    with self._prover.scope():
                        self._enter(op, region)
                        yield from self._in_region(region)

    def _learn_from(self, op: Op) -> None:
        if op.name == "cf.assert":
            self._prover.assume(self.sizes.number(op.operands[0]))
        elif op.name == "linalg.index":
            owner = op.block.parent
            while owner and not owner.traits.structured:
                owner = owner.block.parent
            self.sizes.define(op.results[0], self.sizes.counter(owner or op, op.handle.attributes["dim"].value))
        elif op.name == "tensor.extract":
            self._assume_element(op.results[0], op.operands[0])

    def _enter(self, op: Op, region: list[Block]) -> None:
        prover, sizes, is_first = self._prover, self.sizes, region is op.regions[0]
        self._counters[op] = [] if op.name in _RUN_ONCE else counters_of(op, sizes)
        self._assume_counting(self._counters[op] or ())
        if op.name in ("scf.for", "affine.for", "scf.forall"):
            self._define_carried(op)
        elif op.name == "scf.if":
            prover.assume(sizes.number(op.operands[0]), is_first)
        elif op.name == "affine.if":
            prover.assume(condition_of(op, sizes), is_first)
        elif op.traits.structured:
            for loop, size in trips_of(op, sizes):
                prover.assume(sizes.compare("slt", sizes.counter(op, loop), size))
            inputs = op.structured.inputs if op.structured else 0
            for argument, operand in zip(region[0].arguments[:inputs], op.operands):
                self._assume_element(argument, operand)

    def _define_carried(self, loop: Op) -> None:
        """What a loop only updates keeps the sizes that it came with."""
        arguments = loop.regions[0][0].arguments
        for position, result in enumerate(loop.results):
            if self.snapshot.shape(result) and _keeps_its_shape(self.snapshot, loop, position):
                for value in (result, arguments[position - len(loop.results)]):
                    self.sizes.define_extents(value, self.sizes.extents(loop.initial_value(position)))

    def _assume_counting(self, counters: Sequence[Counter]) -> None:
        for index, lower, upper, step in counters:
            self._prover.assume(self.sizes.compare("sge", index, lower))
            self._prover.assume(self.sizes.compare("slt", index, upper))
            is_static = None not in (lower.constant, upper.constant) and (step.constant or 0) > 1
            if is_static and (values := range(lower.detail, upper.detail, step.detail)):
                self._prover.assume_within(index, Interval(values[0], values[-1]))

    def _assume_element(self, element: ValueId, tensor: ValueId) -> None:
        is_integer = isinstance(self.snapshot.types[element], ir_of(self.snapshot.handle).IntegerType)
        if is_integer and (interval := self._elements_of(tensor)) is not None:
            self._prover.assume_within(self.sizes.number(element), interval)

    def _elements_of(self, value: ValueId) -> Interval | None:
        """Of a constant, and of what only moves its elements."""
        snapshot = self.snapshot
        while snapshot.is_tensor[value] and (op := snapshot.defining_op(value)):
            if not (op.traits.view or (op.structured and op.structured.is_copy)):
                break
            value = op.operands[0]
        if not snapshot.is_tensor[value]:
            return None if snapshot.is_memref[value] else self._prover.interval(self.sizes.number(value))
        if value not in self._elements:
            integers = integers_of(snapshot.values[value])
            if integers is None or not integers.weight.count:
                return self._elements.setdefault(value, None)
            lows, highs = zip(*((int(piece.min()), int(piece.max())) for piece in integers.pieces()))
            self._elements[value] = Interval(min(lows), max(highs))
        return self._elements[value]

    def _unproven(self, op: Op, need: Requirement) -> Iterator[Check]:
        prover, condition = self._prover, need.condition(self.sizes)
        if condition.constant:
            return
        counters = (counters_of(op, self.sizes) or []) if need.each_iteration else []
        with prover.scope():
            self._assume_counting(counters)
            is_proven = prover.holds(condition)
        if not counters:
            prover.assume(condition)
        if not is_proven and (check := self._placed(op, need, counters)):
            yield check

    def _placed(self, op: Op, need: Requirement, counters: list[Counter]) -> Check | None:
        """None if the same has been checked already, or cannot be."""
        if counters and (outside := self._for_all(need, counters)) is None:
            return Check(op, need.condition(self.sizes), need.problem, op, counters)
        need, place = outside or need if counters else need, op
        while (loop := place.block.parent) and (outside := self._out_of(need, loop)):
            need, place = outside, loop
        condition, block = need.condition(self.sizes), place.block
        is_closed = block.parent is not None and block.parent.name in _RUN_ONCE
        if is_closed or condition.constant or self._is_checked(condition, block):
            return None
        self._checked[block].add(condition)
        if any(leaf.name == "value" and leaf.detail[0] in place.results for leaf in in_order([condition])):
            # Only a reshape tells its sizes no sooner, and it touches no element.
            place = block.ops[place.position + 1]
        elif condition.known_at_entry:
            if block not in self._starts:
                self._starts[block] = _starts(block)
            place = self._starts[block][place.position]
        return Check(op, condition, need.problem, place)

    def _is_checked(self, condition: Expr, block: Block) -> bool:
        while condition not in self._checked[block] and block.parent:
            block = block.parent.block
        return condition in self._checked[block] or condition in self._checked[self.snapshot.blocks[0]]

    def _for_all(self, need: Requirement, counters: list[Counter]) -> Requirement | None:
        """The same for all values of some counters, without them."""
        what = need.what
        if isinstance(what, Reach):
            for counter in counters:
                fits = bits_of(counter.value.type, self._pointer_width) <= self._pointer_width
                if not fits or not isinstance(what, Reach) or (over := what.over(counter, self.sizes)) is None:
                    return None
                what = over
        return Requirement(what, need.problem, (*need.unless, *(counter.is_empty(self.sizes) for counter in counters)))

    def _out_of(self, need: Requirement, loop: Op) -> Requirement | None:
        counters = self._counters[loop]
        outside = None if counters is None else self._for_all(need, counters)
        if outside is None or any(self._is_inside(leaf, loop) for leaf in in_order([outside.condition(self.sizes)])):
            return None
        return outside

    def _is_inside(self, expr: Expr, loop: Op) -> bool:
        if expr.operands or expr.known_at_entry:
            return False
        maker = self.snapshot.ops[expr.detail[0]] if expr.name == "counter" else self.snapshot.maker(expr.detail[0])
        return maker is not None and (maker is loop or loop.encloses(maker))
