"""Where a buffer gets wholly new contents: from one op, a run of ops, a nest of loops or a call.

Each write has a *footprint*, a layout among the elements of its root.
A counted loop adds a dimension to those of its body.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ...base.accesses import OVERWRITE, READ, WRITE
from ...base.layout import Layout
from ...base.polynomial import Size, exact_quotient, is_natural, substituted, symbols_of
from ...dialect.plan import SLOT
from ...dialect.types import is_identity
from ..aliases.points_to import is_access, points_to_of
from ..flow.dominance import dominance_of
from ..flow.ops import Block, Op, Point, ValueId
from ..flow.program import Analysis, Function
from ..sizes.counters import Counter, counters_of
from ..sizes.expressions import Expr
from ..sizes.symbolic import sizes_of

_MOST_PIECED_TOGETHER = 1 << 26  # Elements. Several footprints are added up on a map with a byte for each.

Footprints = list[Layout[Size]]


def find_overwrites(function: Function, renewed: Analysis[set[int]]) -> dict[ValueId, set[Point]]:
    """For each root, the ops from which on all its elements are written before any is read through it.

    `renewed` gives the positions of the arguments that a callee overwrites in that way.
    """
    roots = (root for root in points_to_of(function).uses if _is_whole(function, root))
    found = {root: _Scan(function, root, renewed).points for root in roots}
    return {root: points for root, points in found.items() if points}


def _is_whole(function: Function, root: ValueId) -> bool:
    """Whether a root has all the elements of its buffer, whose address does not matter."""
    snapshot, points_to, sizes = function.snapshot, points_to_of(function), sizes_of(function)
    buffers = points_to.buffers(root)
    if not snapshot.is_memref[root] or any(buffer in points_to.observed for buffer in buffers):
        return False
    if not points_to.is_carrier(root):
        maker = snapshot.definer[root]
        return maker.traits.fresh or maker.name == SLOT if isinstance(maker, Op) else maker is snapshot.blocks[0]
    types = [snapshot.types[value] for value in (root, *buffers)]
    if not all(
        type_.has_rank and is_identity(type_) and type_.element_type == types[0].element_type for type_ in types
    ):
        return False
    if any(buffer in points_to.twins and not snapshot.types[buffer].has_static_shape for buffer in buffers):
        return False  # Its twins may have other sizes.
    count = sizes.count(root)
    is_fixed = isinstance(count, int) or sizes.algebra.known_at_entry(count)
    return is_fixed and all(sizes.count(buffer) == count for buffer in buffers)


class _Scan:
    """Of the uses of one root, block by block and backwards."""

    def __init__(self, function: Function, root: ValueId, renewed: Analysis[set[int]]) -> None:
        self._renewed = renewed
        self._function, self._snapshot, self._sizes, self._root = function, function.snapshot, sizes_of(function), root
        self.points: set[Point] = set()
        self._accesses: dict[Op, list[tuple[int, int]]] = defaultdict(list)
        for op, position, mode in points_to_of(function).uses[root]:
            if is_access(op, mode):
                self._accesses[op].append((position, mode))
        self._home = self._snapshot.block_of(root)
        writes = [op for op, uses in self._accesses.items() if any(mode & WRITE for _, mode in uses)]
        starts_empty = self._snapshot.defining_op(root) and not points_to_of(function).is_carrier(root)
        if starts_empty and writes and writes[0].block is self._home and writes[0] is next(iter(self._accesses)):
            del writes[0]  # There are no old contents yet.
        if writes:
            self._users = self._users_by_block()
            for block in [block for block in self._users if block.region is self._home.region]:
                self._scan(block)

    def _users_by_block(self) -> dict[Block, dict[Op, None]]:
        """The ops that access the root, and those that they stand in."""
        users: dict[Block, dict[Op, None]] = defaultdict(dict)
        for op in self._accesses:
            while op not in users[op.block]:
                users[op.block][op] = None
                if op.block.region is self._home.region or op.block.parent is None:
                    break
                op = op.block.parent
        return users

    def _scan(self, block: Block) -> Footprints | None:
        """What a block surely writes. None if it may read."""
        written: Footprints = []
        reads, cover = False, _Cover(self._count)
        for op in reversed(self._users.get(block, {})):
            footprints = self._written_by(op)
            written += footprints or ()
            reads |= footprints is None
            is_complete = footprints is not None and (self._replaces_all(op) or cover.add(footprints))
            # Trips that run at once may meet in any order.
            if is_complete and block.concurrent is self._home.concurrent:
                self.points.add(op.point)
            if is_complete or footprints is None:
                cover = _Cover(self._count)
        return None if reads else written

    @cached_property
    def _count(self) -> Size:
        """Zero, which no footprint has, where we cannot number the elements."""
        type_ = self._snapshot.types[self._root]
        return self._sizes.count(self._root) if type_.has_rank and is_identity(type_) else 0

    def _replaces_all(self, op: Op) -> bool:
        return any(mode & OVERWRITE and op.operands[i] == self._root for i, mode in self._accesses.get(op, ()))

    def _written_by(self, op: Op) -> Footprints | None:
        inner = [[self._scan(block) for block in region] for region in op.regions]
        own = [self._of_access(op, position, mode) for position, mode in self._accesses.get(op, ())]
        if any(footprints is None for row in (own, *inner) for footprints in row):
            return None
        if not op.regions:
            return [footprint for footprints in own for footprint in footprints or ()]
        if any(len(region) != 1 for region in inner):
            return []
        first, *others = (region[0] or [] for region in inner)
        if op.traits.chooses and op.name != "vector.mask":
            return [footprint for footprint in first if all(footprint in other for other in others)]
        if not first or op.traits.structured or not (counters := counters_of(op, self._sizes.algebra.expressions)):
            return []
        return [swept for footprint in first if (swept := self._swept(footprint, counters))]

    def _of_access(self, op: Op, position: int, mode: int) -> Footprints | None:
        layout = self._layout(op.operands[position])
        if op.name == "func.call":
            program = self._function.program
            is_whole = layout is not None and layout.covers(self._count)
            is_renewed = is_whole and program.can_follow(op.callee) and position in self._renewed(program[op.callee])
            return [layout] if layout and is_renewed else None
        if mode & READ or not mode & WRITE:
            return None
        footprint = layout if layout is None or mode & OVERWRITE else self._of_store(op, layout)
        return [_forwards(footprint)] if footprint else []

    def _layout(self, value: ValueId) -> Layout[Size] | None:
        view = value
        while view != self._root:
            maker = self._snapshot.defining_op(view)
            if maker is None or not maker.traits.view or not dominance_of(self._function).reachable(maker.point):
                return None
            view = maker.operands[0]
        is_alike = self._snapshot.types[value].element_type == self._snapshot.types[self._root].element_type
        return self._sizes.layout(value) if is_alike and self._count != 0 else None

    def _of_store(self, op: Op, layout: Layout[Size]) -> Layout[Size] | None:
        expressions = self._sizes.algebra.expressions
        if op.name == "affine.store":
            indices = expressions.mapped(op.handle.attributes["map"], op.operands[2:])
        elif op.name in ("memref.store", "vector.store"):
            indices = [*map(expressions.number, op.operands[2:])]
        else:
            return None
        offset = layout.offset + sum(self._as_size(index) * stride for index, stride in zip(indices, layout.strides))
        stored = self._snapshot.types[op.operands[0]]
        if stored == self._snapshot.types[self._root].element_type:
            return Layout(offset, (), ())
        is_a_row = len(stored.shape) == 1 and layout.strides[-1:] == (1,)
        return Layout(offset, tuple(stored.shape), (1,)) if is_a_row else None

    def _as_size(self, number: Expr) -> Size:
        algebra = self._sizes.algebra
        return algebra.size(algebra.expressions.as_index(number))

    def _swept(self, footprint: Layout[Size], counters: list[Counter]) -> Layout[Size] | None:
        """A size or a stride that depends on a counter stays symbolic, and so never covers anything."""
        for counter in counters:
            index, lower, upper, step = map(self._as_size, counter)
            (symbol,) = symbols_of(index)
            start, weight = (substituted(footprint.offset, {symbol: n}) for n in (0, 1))
            weight -= start
            trips = self._trips(lower, upper, step)
            if trips is None or footprint.offset != start + weight * index:
                return None
            if weight != 0:
                sizes, strides = (trips, *footprint.sizes), (weight * step, *footprint.strides)
                footprint = _forwards(Layout(start + weight * lower, sizes, strides))
            elif not is_natural(trips - 1):
                return None
        return footprint

    def _trips(self, lower: Size, upper: Size, step: Size) -> Size | None:
        """None unless the count is shown not to be negative. A buffer's own sizes never are."""
        if not isinstance(step, int) or step < 1 or not is_natural(lower):
            return None
        span = upper - lower
        trips = -(-span // step) if isinstance(span, int) else exact_quotient(span, step)
        return trips if trips is not None and (is_natural(trips) or trips in self._sizes.shape(self._root)) else None


def _forwards(footprint: Layout[Size]) -> Layout[Size]:
    """The same elements, with each dimension that runs backwards turned round."""
    offset, strides = footprint.offset, list(footprint.strides)
    for d, (size, stride) in enumerate(zip(footprint.sizes, footprint.strides)):
        if stride != 0 and is_natural(-stride):
            offset, strides[d] = offset + (size - 1) * stride, -stride
    return Layout(offset, footprint.sizes, tuple(strides))


class _Cover:
    """Adds up footprints until they hold each of so many elements."""

    def __init__(self, count: Size) -> None:
        self._count, self._at_most = count, 0
        self._pending: list[Layout[int]] = []
        self._map: np.ndarray | None = None

    def add(self, footprints: Footprints) -> bool:
        if any(footprint.covers(self._count) for footprint in footprints):
            return True
        if not isinstance(self._count, int) or not 0 < self._count <= _MOST_PIECED_TOGETHER:
            return False
        for piece in self._inside(footprints, self._count):
            self._pending.append(piece)
            self._at_most += int(np.prod(piece.sizes))
        if self._at_most < self._count:
            return False
        self._map = np.zeros(self._count, bool) if self._map is None else self._map
        while self._pending:
            piece = self._pending.pop()
            np.lib.stride_tricks.as_strided(self._map[piece.offset :], piece.sizes, piece.strides)[...] = True
        self._at_most = int(np.count_nonzero(self._map))
        return self._at_most == self._count

    @staticmethod
    def _inside(footprints: Footprints, count: int) -> Iterator[Layout[int]]:
        for piece in filter(None, (footprint.static for footprint in footprints)):
            if piece.offset >= 0 and is_natural(count - piece.end) and piece.is_injective():
                yield piece
