"""Checks the pointers that a C caller passes, before the call touches any of them."""

from collections import defaultdict
from enum import Enum, auto
from functools import partial

from ...dialect.builder import Builder, Index
from ...dialect.handles import Value


class Role(Enum):
    STATE = auto()
    OWN = auto()
    """A result or a donated argument."""
    ARENA = auto()
    WRITTEN = auto()
    """A memref argument that the function writes. It may overlap other memrefs, as in MLIR."""
    VALUE = auto()
    """A tensor argument, which must not change while it is read."""
    READ = auto()


_APART_FROM_STATE = [(Role.STATE, other) for other in Role if other != Role.STATE]
_APART = [(first, second) for first in (Role.OWN, Role.ARENA) for second in Role if second.value >= first.value]
_APART += [(Role.WRITTEN, Role.VALUE)]
_APART_WHEN_COPIED = [(Role.OWN, Role.OWN), (Role.OWN, Role.ARENA), (Role.OWN, Role.WRITTEN)]
_APART_WHEN_COPIED += [
    (first, second) for first in (Role.ARENA, Role.WRITTEN) for second in Role if second.value >= first.value
]
"""With all data in the arena, the arguments are copied first and the results last. So a result may replace an input."""
_MOST_UNROLLED = 16  # Pairs. More are compared in loops, over a table on the stack.
_PROBLEM = "a result, the arena, the state or an argument that is written overlaps other memory of the call"

_ByteRange = tuple[Value, Value]


class PointerChecks:
    def __init__(self, b: Builder, are_copied: bool) -> None:
        self._b, self._pairs = b, _APART_FROM_STATE + (_APART_WHEN_COPIED if are_copied else _APART)
        self._ranges: dict[Role, list[_ByteRange]] = defaultdict(list)
        self._faults: list[Value] = []

    def add(self, role: Role, address: Value, size: Index, alignment: int) -> None:
        """Memory of no bytes may be anywhere."""
        b = self._b
        if isinstance(size, int) and not size:
            return
        is_odd = b.compare("ne", b.binary("andi", address, alignment - 1), 0)
        is_used = b.compare("ne", size, 0)
        self._faults.append(b.binary("andi", is_used, b.binary("ori", is_odd, b.compare("eq", address, 0))))
        start = b.select(is_used, address, 0)
        self._ranges[role].append((start, b.materialize(b.add(start, size))))

    def emit(self) -> None:
        b, ranges = self._b, self._ranges
        for fault in self._faults:
            b.check(
                b.compare("eq", fault, b.constant(0, fault.type)), "a pointer is NULL, or is not aligned for its data"
            )
        pairs = [(first, second) for first, second in self._pairs if ranges[first] and ranges[second]]
        if sum(len(ranges[first]) * len(ranges[second]) for first, second in pairs) > _MOST_UNROLLED:
            tables = {role: self._table(ranges[role]) for role in Role if any(role in pair for pair in pairs)}
            for first, second in pairs:
                b.loop(0, len(ranges[first]), 1, partial(_check_row, tables[first], tables[second]))
            return
        for first, second in pairs:
            for i, own in enumerate(ranges[first]):
                for other in ranges[second][i + 1 if first is second else 0 :]:
                    _check_apart(b, own, other)

    def _table(self, ranges: list[_ByteRange]) -> _ByteRange:
        """Of the starts, and of the ends."""
        b = self._b
        starts, ends = (b.stack_array(len(ranges), b.index) for _ in range(2))
        for i, (start, end) in enumerate(ranges):
            b.store(start, starts, [b.constant(i)])
            b.store(end, ends, [b.constant(i)])
        return starts, ends


def _check_apart(b: Builder, own: _ByteRange, other: _ByteRange) -> None:
    b.check(b.binary("ori", b.compare("ule", own[1], other[0]), b.compare("ule", other[1], own[0])), _PROBLEM)


def _check_row(rows: _ByteRange, columns: _ByteRange, b: Builder, i: Value, _: object) -> None:
    own = b.load(rows[0], [i]), b.load(rows[1], [i])

    def compare(inner: Builder, j: Value, _: object) -> None:
        _check_apart(inner, own, (inner.load(columns[0], [j]), inner.load(columns[1], [j])))

    b.loop(b.add(i, 1) if rows is columns else 0, columns[0].type.shape[0], 1, compare)
