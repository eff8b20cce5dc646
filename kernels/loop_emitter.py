"""Scalar loop nests in layout order, after XLA's LoopEmitter."""

from collections.abc import Callable, Sequence

from ..dialect.bindings import Location, Value, ir_of
from ..dialect.builder import Builder, Index
from ..dialect.errors import BufplanError
from ..dialect.types import static_layout, strides_of

_LARGE = 1 << 62


def stride_keys(memref: Value) -> list[int]:
    """The strides, for sorting. A dynamic one is taken to be large."""
    found = strides_of(memref.type)
    return [_LARGE if stride is None else abs(stride) for stride in (found[1] if found else [None] * memref.type.rank)]


def counting_builder(point: object, location: Location, memrefs: Sequence[Value], width: int) -> Builder:
    """A builder whose loops count in `width` bits, if that is enough for the memrefs."""
    if width not in (32, 64):
        raise BufplanError(f"the index width must be 32 or 64, not {width}", location)
    if width == 64:
        return Builder(point, location)
    builder = Builder(point, location, ir_of(point).IntegerType.get_signless(32))
    wide = Builder(point, location)
    for memref in memrefs:
        layout = static_layout(memref.type)
        if max([layout.end if layout else 0, *memref.type.shape]) >= 1 << 31:
            raise BufplanError(f"{memref.type} does not fit 32-bit indices", location)
        for size in wide.dynamic_sizes(memref):
            wide.check(wide.compare("ult", size, 1 << 31), "a dimension does not fit 32-bit indices")
    return builder


def emit_nest(
    builder: Builder, sizes: Sequence[Index], order: Sequence[int], body: Callable[[Builder, list[Value]], object]
) -> None:
    """One loop for each entry of `order`, outermost first. `body` gets `index` values in the order of `sizes`."""

    def nest(b: Builder, counters: dict[int, Value]) -> None:
        if len(counters) == len(order):
            body(b, [b.cast_index(counters[d], b.ir.IndexType.get()) for d in range(len(order))])
        else:
            loop = order[len(counters)]
            b.loop(0, sizes[loop], 1, lambda inner, i, _: nest(inner, {**counters, loop: i}))

    nest(builder, {})


class LoopEmitter:
    """Loops over the elements of memrefs of one shape, from the first one's most major dimension to its most minor.

    It emits at the current insertion point and location, and makes its callbacks' insertion point current.
    """

    def __init__(self, *targets: Value, index_width: int = 64) -> None:
        if not targets:
            raise BufplanError("a loop nest needs a memref to run over")
        for target in targets:
            if target.type.shape != targets[0].type.shape:
                raise BufplanError(f"the dimensions of {targets[0].type} and {target.type} disagree")
        self._targets = targets
        self._index_width = index_width

    def emit(self, body: Callable[[list[Value]], object]) -> None:
        """Calls `body` once, inside the nest, with the indices. A scalar gets no loop."""
        first, ir = self._targets[0], ir_of(self._targets[0])
        builder = counting_builder(ir.InsertionPoint.current, ir.Location.current, self._targets, self._index_width)
        keys = stride_keys(first)

        def inside(b: Builder, indices: list[Value]) -> None:
            with b.point:
                body(indices)

        sizes = [builder.dim(first, d) for d in range(len(keys))]
        emit_nest(builder, sizes, sorted(range(len(keys)), key=lambda d: -keys[d]), inside)

    def emit_elements(self, generator: Callable[[list[Value]], Value | Sequence[Value]]) -> None:
        """Stores what `generator` returns for each index: one value for each target."""
        ir = ir_of(self._targets[0])

        def body(indices: list[Value]) -> None:
            made = generator(indices)
            values = [made] if isinstance(made, ir.Value) else list(made)
            if len(values) != len(self._targets):
                raise BufplanError(f"the generator gave {len(values)} values for {len(self._targets)} targets")
            for value, target in zip(values, self._targets):
                Builder(ir.InsertionPoint.current, ir.Location.current).store(value, target, indices)

        self.emit(body)
