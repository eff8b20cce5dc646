"""Scalar loop nests in layout order, after XLA's LoopEmitter."""

from collections.abc import Callable, Sequence
from typing import cast

from ..base.errors import BufplanError
from ..base.polynomial import at_most, constant
from ..dialect.bindings import ir_of
from ..dialect.builder import Builder
from ..dialect.handles import Value
from ..dialect.types import layout_of, static_layout

_NARROW_LIMIT = 1 << 31


def stride_keys(memref: Value) -> list[int]:
    """The strides, for sorting. A dynamic one is taken to be larger than any other."""
    layout = layout_of(memref.type)
    strides = map(constant, layout.strides) if layout else [None] * memref.type.rank
    return [1 << 62 if stride is None else abs(stride) for stride in strides]


class LoopEmitter:
    """Loops over the elements of memrefs of one shape, from the first one's most major dimension to its most minor.

    Other nests give `extents`, a (memref, dimension) for each index, and an `order` of those, outermost first.
    It emits at the current insertion point and location, and makes its callbacks' insertion point current.
    """

    def __init__(
        self,
        *targets: Value,
        index_width: int = 64,
        extents: Sequence[tuple[Value, int]] | None = None,
        order: Sequence[int] | None = None,
    ) -> None:
        if not targets:
            raise BufplanError("a loop nest needs a memref to run over")
        self._targets, self._index_width, self._ir = targets, index_width, ir_of(targets[0])
        if extents is None:
            for target in targets:
                if target.type.shape != targets[0].type.shape:
                    raise BufplanError(f"the dimensions of {targets[0].type} and {target.type} disagree")
            extents = [(targets[0], d) for d in range(targets[0].type.rank)]
        if order is None:
            order = sorted(range(len(extents)), key=lambda i: -stride_keys(extents[i][0])[extents[i][1]])
        if sorted(order) != list(range(len(extents))):
            raise BufplanError(f"{list(order)} is not an order of {len(extents)} loops")
        self._extents, self._order = extents, order

    def emit(self, body: Callable[[list[Value]], object]) -> None:
        """Calls `body` once, inside the nest, with the indices. A scalar gets no loop."""
        builder = self._counting_builder()
        sizes = [builder.dim(*extent) for extent in self._extents]

        def nest(b: Builder, counters: dict[int, Value]) -> None:
            if len(counters) < len(sizes):
                loop = self._order[len(counters)]
                b.loop(0, sizes[loop], 1, lambda inner, i, _: nest(inner, {**counters, loop: i}))
            else:
                with b.point:
                    body([b.cast_index(counters[d], b.ir.IndexType.get()) for d in range(len(sizes))])

        nest(builder, {})

    def emit_elements(self, generator: Callable[[list[Value]], Value | Sequence[Value]]) -> None:
        """Stores what `generator` returns for each index: one value for each target."""

        def body(indices: list[Value]) -> None:
            made = generator(indices)
            values = [made] if isinstance(made, self._ir.Value) else list(cast(Sequence[Value], made))
            if len(values) != len(self._targets):
                raise BufplanError(f"the generator gave {len(values)} values for {len(self._targets)} targets")
            for value, target in zip(values, self._targets):
                Builder.here(self._ir).store(value, target, indices)

        self.emit(body)

    def _counting_builder(self) -> Builder:
        """One whose loops count in the index width, if that is enough for the targets."""
        wide = Builder.here(self._ir)
        if self._index_width not in (32, 64):
            raise BufplanError(f"the index width must be 32 or 64, not {self._index_width}", wide.location)
        if self._index_width == 32:
            for memref in self._targets:
                layout = static_layout(memref.type)
                if any(at_most(_NARROW_LIMIT, n) for n in (layout.end if layout else 0, *memref.type.shape)):
                    raise BufplanError(f"{memref.type} does not fit 32-bit indices", wide.location)
                for size in wide.dynamic_sizes(memref):
                    wide.check(wide.compare("ult", size, _NARROW_LIMIT), "a dimension does not fit 32-bit indices")
        return Builder(wide.point, wide.location, wide.integer(32) if self._index_width == 32 else None)
