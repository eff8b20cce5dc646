"""Non-maximum suppression: each box is kept unless it overlaps a better one that has been kept."""

from ...dialect.builder import Builder
from ...dialect.handles import Value
from .tensors import changed_if, clamped, element, insert, nest, sizes_of

_Box = list[tuple[Value, Value]]
"""For each axis, where it starts and where it ends."""


def _area(b: Builder, box: _Box) -> Value:
    height, width = (b.binary("maximumf", b.binary("subf", high, low), b.zero(low.type)) for low, high in box)
    return b.binary("mulf", height, width)


def _overlap(b: Builder, one: _Box, other: _Box) -> Value:
    """Their intersection over their union. It is a NaN if neither has an area."""
    shared = _area(
        b, [(b.binary("maximumf", p[0], q[0]), b.binary("minimumf", p[1], q[1])) for p, q in zip(one, other)]
    )
    return b.binary("divf", shared, b.binary("subf", b.binary("addf", _area(b, one), _area(b, other)), shared))


def suppress(b: Builder, lows: Value, highs: Value, order: Value, most: Value, threshold: Value) -> list[Value]:
    """For each image and class, `order` has the candidates, the best first, and the result those kept; then -1s."""
    (*lines, count), limit, allowed = sizes_of(b, order), b.cast_index(element(b, most), b.index), element(b, threshold)
    none = b.constant(-1, order.type.element_type)

    def line(b: Builder, outer: list[Value], results: list[Value]) -> list[Value]:
        def box(b: Builder, number: Value) -> _Box:
            at = [outer[0], b.cast_index(number, b.index)]
            return [(element(b, lows, [*at, axis]), element(b, highs, [*at, axis])) for axis in range(2)]

        def consider(b: Builder, place: Value, carried: list[Value]) -> list[Value]:
            candidate = element(b, order, [*outer, place])

            def compete(b: Builder, carried: list[Value]) -> list[Value]:
                (kept, end), own = carried, box(b, candidate)

                def meet(b: Builder, rival: Value, flags: list[Value]) -> list[Value]:
                    other = box(b, element(b, kept, [*outer, rival]))
                    return [b.binary("ori", flags[0], b.compare_floats("ogt", _overlap(b, own, other), allowed))]

                (loses,) = b.loop(0, end, 1, meet, [b.constant(0, b.integer(1))])
                kept = insert(b, b.select(loses, none, candidate), kept, [*outer, clamped(b, end, count)])
                return [kept, b.select(loses, end, b.add(end, 1))]

            has_a_chance = b.binary("andi", b.compare("ne", candidate, none), b.compare("slt", carried[1], limit))
            return changed_if(b, has_a_chance, carried, compete)

        return b.loop(0, count, 1, consider, [results[0], b.constant(0)])[:1]

    return nest(b, lines, [b.filled([*lines, count], none)], line)
