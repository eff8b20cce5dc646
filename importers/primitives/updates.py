"""Updates of whole rows, such as those of a cache. The converters would make an index for each element."""

import math
import string

from ...dialect.builder import Builder
from ...dialect.handles import Value
from .tensors import compute, element, insert, rows_of, setting, with_rows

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


def _sum(b: Builder, x: Value, y: Value) -> Value:
    if isinstance(x.type, b.ir.ComplexType):
        return b.value("complex.add", [x, y])
    return b.binary("addf" if isinstance(x.type, b.ir.FloatType) else "ori" if x.type.width == 1 else "addi", x, y)


def put_rows(b: Builder, target: Value, rows: Value, indices: Value, axis: Value, adds: Value) -> list[Value]:
    """In order, so of two for one index the later stays, unless they are added."""
    d, rank = setting(axis), target.type.rank
    letters = string.ascii_lowercase[:rank]

    def put(b: Builder, number: Value, targets: list[Value]) -> list[Value]:
        given = element(b, indices, [number])
        b.check(b.compare("ult", given, b.cast_index(b.materialize(b.dim(target, d)), given.type)), _OUT_OF_RANGE)
        index = b.cast_index(given, b.index)
        if rank == 1:
            new = element(b, rows, [number])
            new = _sum(b, new, element(b, targets[0], [index])) if setting(adds) else new
            return [insert(b, new, targets[0], [index])]
        row = rows_of(b, rows, d, number, 1)
        if setting(adds):
            row = compute(b, f"{letters}->{letters}", [row], rows_of(b, targets[0], d, index, 1), _sum)
        return [with_rows(b, targets[0], d, index, row)]

    return b.loop(0, b.dim(indices, 0), 1, put, [target])


def shift_in(b: Builder, history: Value, rows: Value, axis: int) -> Value:
    """The history loses as many rows at its start as it gains at its end. Both have static shapes.

    All its elements move as one run, each to a lower place, which needs no second buffer. What comes to lie in the
    last rows that way is then overwritten.
    """
    shape, count = history.type.shape, rows.type.shape[axis]
    distance = count * math.prod(shape[axis + 1 :])

    def move(b: Builder, place: Value, runs: list[Value]) -> list[Value]:
        return [insert(b, element(b, runs[0], [b.add(place, distance)]), runs[0], [place])]

    (moved,) = b.loop(0, math.prod(shape) - distance, 1, move, [b.collapse_shape(history, [len(shape)])])
    return with_rows(b, b.expand_shape(moved, [len(shape)], history.type, []), axis, shape[axis] - count, rows)
