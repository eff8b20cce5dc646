"""Updates of whole rows, such as those of a cache. The converters would make an index for each element."""

from ...dialect.builder import Builder
from ...dialect.handles import Value
from .tensors import element, rows_of, setting, with_rows

_OUT_OF_RANGE = "the index of a row that is written is out of range"


def put_run(b: Builder, target: Value, rows: Value, first: Value, axis: Value) -> list[Value]:
    """The rows go one after the other, from the index that `first` holds."""
    d, wide = setting(axis), b.integer(64)
    start, count = element(b, first, [0] * first.type.rank), b.materialize(b.dim(rows, d))
    start = b.select(b.compare("eq", count, 0), b.constant(0, wide), start)
    room = b.cast_index(b.binary("subi", b.dim(target, d), count), wide)
    is_inside = b.binary("andi", b.compare("sge", start, b.constant(0, wide)), b.compare("sle", start, room))
    b.check(is_inside, _OUT_OF_RANGE)
    return [with_rows(b, target, d, b.cast_index(start, b.index), rows)]


def put_rows(b: Builder, target: Value, rows: Value, indices: Value, axis: Value) -> list[Value]:
    d = setting(axis)

    def put(b: Builder, number: Value, targets: list[Value]) -> list[Value]:
        index = element(b, indices, [number])
        b.check(b.compare("ult", index, b.cast_index(b.materialize(b.dim(target, d)), index.type)), _OUT_OF_RANGE)
        return [with_rows(b, targets[0], d, b.cast_index(index, b.index), rows_of(b, rows, d, number, 1))]

    return b.loop(0, b.dim(indices, 0), 1, put, [target])
