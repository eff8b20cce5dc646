"""The sizes and layouts of a function's values, as polynomials in the numbers that only the run tells.

sizes = sizes_of(function)
sizes.shape(a) == sizes.shape(b)             # in every run
sizes.algebra.expression(sizes.count(a))     # for `SizeEmitter`
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile

from ...base.layout import Layout, reshaped, sliced
from ...base.polynomial import TYPICAL_SIZE, Size, typical
from ...base.units import Bytes
from ...dialect.bindings import permutation
from ...dialect.builder import SLICE_LISTS
from ...dialect.semantics import UNKNOWN
from ...dialect.structured import Structured
from ...dialect.types import element_bytes, is_identity, layout_of
from ..flow.ops import Block, Op, Position, ValueId
from ..flow.program import Function, local_analysis
from ..flow.snapshot import Snapshot
from .algebra import Algebra
from .expressions import Expr
from .reader import SizeExpressions

_LARGEST_GUESS = 30  # Bits, for the dynamic dimensions of one tensor together.


def typical_length(snapshot: Snapshot) -> int:
    """What a size without a bound is taken to be: less where many are multiplied."""
    types = {id(type_): ValueId(value) for value, type_ in enumerate(snapshot.types)}
    most = max((sum(size < 0 for size in snapshot.shape(value) or ()) for value in types.values()), default=0)
    return min(TYPICAL_SIZE, 1 << max(_LARGEST_GUESS // max(most, 1), 1))


def _leading_assertions(snapshot: Snapshot) -> list[Op]:
    """Those ahead of which a function only computes scalars."""

    def is_scalar(op: Op) -> bool:
        is_plain = op.traits.pure and not any(snapshot.shape(value) != () for value in op.operands)
        is_given = not op.operands and not op.side_effects and op is not op.block.ops[-1]
        return not op.regions and (is_plain or is_given or op.traits.measures or op.traits.asserts)

    return [op for op in takewhile(is_scalar, snapshot.blocks[0].ops) if op.name == "cf.assert"]


def first_checked(snapshot: Snapshot) -> Op:
    """The first op after the function's *prologue*, which ends with the last of its leading assertions."""
    return snapshot.blocks[0].ops[max((op.position + 1 for op in _leading_assertions(snapshot)), default=0)]


class SymbolicSizes:
    """Sizes that the prologue asserts to be equal are equal. So they are right only for the ops after it."""

    def __init__(self, function: Function, trusts_prologue: bool = True) -> None:
        self._function, self._snapshot, self._trusts_prologue = function, function.snapshot, trusts_prologue
        self._layouts: dict[ValueId, Layout[Size] | None] = {}

    @cached_property
    def algebra(self) -> Algebra:
        snapshot, expressions = self._snapshot, SizeExpressions(self._function)
        algebra = Algebra(expressions, typical_length(snapshot))

        def note_counts(values: list[ValueId]) -> None:
            for value in filter(self.is_dynamic, values):
                shape, maker = [*map(algebra.size, expressions.extents(value))], snapshot.defining_op(value)
                algebra.note_count(math.prod(shape))
                if maker and maker.name == "tensor.collapse_shape":  # Each product is a size, even beside a zero.
                    for size in shape:
                        algebra.note_count(size)

        note_counts(snapshot.arguments)
        if self._trusts_prologue:
            for op in _leading_assertions(snapshot):
                algebra.learn(expressions.number(op.operands[0]))
        if (end := snapshot.blocks[0].ops[-1]).name == "func.return":  # A result's arena is sized before it is made.
            note_counts([*end.operands])
        carried = self._carried_extents(expressions)
        # What goes round a loop is taken to keep its size, unless some way round is then seen to change it.
        while True:
            algebra.forget()
            for value in self.dynamic_values:
                for extent in (extent for extent in expressions.extents(value) if extent in carried):
                    algebra.assume(extent, algebra.size(carried[extent][0]))
                if (maker := snapshot.defining_op(value)) and maker.block is snapshot.blocks[0]:
                    note_counts([value])
            sizes = {extent: {*map(algebra.size, (extent, *sources))} for extent, sources in carried.items()}
            kept = [extent for extent, (size, *others) in sizes.items() if not others and algebra.known_at_entry(size)]
            if len(kept) == len(carried):
                return algebra
            carried = {extent: carried[extent] for extent in kept}

    @cached_property
    def dynamic_values(self) -> list[ValueId]:
        """The results of an op come after the values inside it."""
        snapshot = self._snapshot

        def place(value: ValueId) -> tuple[int, int]:
            definer = snapshot.definer[value]
            return (definer.end, 1) if isinstance(definer, Op) else (definer.ops[0].point, 0)

        return sorted(filter(self.is_dynamic, map(ValueId, range(len(snapshot.values)))), key=place)

    def _carried_extents(self, expressions: SizeExpressions) -> dict[Expr, list[Expr]]:
        """Those that a loop or a branch hands on, each with the extents that it may be. The earliest is first."""
        snapshot, carried = self._snapshot, defaultdict[Expr, list[Expr]](list)
        for _, _, flows in sorted(snapshot.edges, key=lambda edge: edge[0]):
            for source, target in (flow for flow in flows if self.is_dynamic(flow[1])):
                maker = snapshot.maker(target)
                if maker and maker.semantics is not UNKNOWN and all(len(region) <= 1 for region in maker.regions):
                    for extent, given in zip(expressions.extents(target), expressions.extents(source)):
                        if extent.name == "value" and extent.detail[0] == target:
                            carried[extent].append(given)
        return {extent: sources for extent, sources in carried.items() if sources}

    @property
    def has_dynamic_tensors(self) -> bool:
        return any(self._snapshot.is_tensor[value] for value in self.dynamic_values)

    def is_dynamic(self, value: ValueId) -> bool:
        """Whether it is ranked, and its type leaves some dimension open."""
        return min(self._snapshot.shape(value) or (0,)) < 0

    def number(self, value: ValueId) -> Size | None:
        """Of an integer. An index always has one."""
        return self.algebra.of(self.algebra.expressions.number(value))

    def numbers(self, op: Op, name: str, segment: int) -> list[Size]:
        """A list such as `static_sizes`, with the operands of a segment in the place of its dynamic entries."""
        if min(entries := list(op.handle.attributes[name]), default=0) >= 0:
            return entries
        return [*map(self.algebra.size, self.algebra.expressions.mixed(op, name, segment))]

    def slice_lists(self, op: Op) -> list[list[Size]]:
        """The offsets, the sizes and the steps."""
        return [
            self.numbers(op, name, segment) for segment, name in enumerate(SLICE_LISTS, (op.traits.sliced or 0) + 1)
        ]

    def shape(self, value: ValueId) -> tuple[Size, ...]:
        """Of a ranked value."""
        if not self.is_dynamic(value):
            return self._snapshot.shape(value) or ()
        return tuple(map(self.algebra.size, self.algebra.expressions.extents(value)))

    def count(self, value: ValueId) -> Size:
        return math.prod(self.shape(value))

    def typical_bytes(self, value: ValueId) -> Bytes:
        width = element_bytes(self._snapshot.types[value].element_type) or 1
        return Bytes(width * max(typical(self.count(value)), 0))

    def trips(self, operands: Sequence[ValueId], structured: Structured) -> tuple[Size, ...]:
        """For each loop, a constant if any operand tells one; else an output's extent, which holds no input alive."""
        if min(structured.sizes, default=0) >= 0:
            return structured.sizes
        trips = []
        for loop in range(structured.loops):
            extents = [self.shape(operands[operand])[d] for operand, d in reversed(structured.form.dimensions_of(loop))]
            trips.append(next((extent for extent in extents if isinstance(extent, int)), extents[0]))
        return tuple(trips)

    def layout(self, value: ValueId) -> Layout[Size] | None:
        """Of a strided memref, counted from its pointer."""
        if value not in self._layouts:
            self._layouts[value] = None  # Unreachable code may hold a cycle of views.
            self._layouts[value] = self._snapshot.layout(value) or self._read_layout(value)
        return self._layouts[value]

    def ready_at(self, layout: Layout[Size], block: Block) -> Position | None:
        """From where on in a block a layout can be computed. None if that takes a memref's own strides."""
        numbers = [number for number in (layout.offset, *layout.sizes, *layout.strides) if not isinstance(number, int)]
        leaves = [leaf for number in numbers for leaf in self.algebra.leaves(number)]
        if any(leaf.name == "step" for leaf in leaves):
            return None
        makers = (self._snapshot.defining_op(leaf.detail[0]) for leaf in leaves)
        return Position(max((op.position + 1 for op in makers if op and op.block is block), default=0))

    def _read_layout(self, value: ValueId) -> Layout[Size] | None:
        type_, op = self._snapshot.types[value], self._snapshot.defining_op(value)
        if (declared := layout_of(type_)) is None:
            return None
        if is_identity(type_):
            return Layout.dense(self.shape(value))
        if op and op.traits.view and (found := self._view(op)):
            return found
        make = self.algebra.expressions.make
        offset, *strides = (
            number if isinstance(number, int) else self.algebra.size(make("step", detail=(value, position)))
            for position, number in enumerate((declared.offset, *declared.strides))
        )
        return Layout(offset, self.shape(value), tuple(strides))

    def _view(self, op: Op) -> Layout[Size] | None:
        if op.name == "memref.reinterpret_cast":
            (offset,), sizes, strides = self.slice_lists(op)
            return Layout(offset, tuple(sizes), tuple(strides))
        source = self.layout(op.operands[0])
        if source and op.name == "memref.transpose":
            order = permutation(op.handle)
            return Layout(source.offset, *(tuple(row[d] for d in order) for row in (source.sizes, source.strides)))
        return source and self.view_of(source, op)

    def view_of(self, source: Layout[Size], op: Op) -> Layout[Size] | None:
        """What a slice or a reshape makes of a layout. None for any other op, and where strides cannot express it."""
        if self._snapshot.shape(op.results[0]) is None or not (op.traits.reshapes or op.traits.sliced == 0):
            return None
        part = source if op.traits.reshapes else sliced(source, *self.slice_lists(op))
        return reshaped(part, self.shape(op.results[0]))


@local_analysis
def sizes_of(function: Function) -> SymbolicSizes:
    return SymbolicSizes(function)
