"""Asks for a kernel's weights ahead of their use. A prefetch never faults, so its address may lie anywhere."""

from ..dialect.builder import Builder, Index
from ..dialect.handles import Value
from .loop_nest import Cursor, LoopNest
from .schedule import Prefetch
from .vectors.memory import advance

_READ_DATA = {"rw": 0, "hint": 2, "cache": 1}


def _hint(b: Builder, pointer: Value, offset: Index) -> None:
    attributes = {key: b.ir.IntegerAttr.get(b.integer(32), number) for key, number in _READ_DATA.items()}
    b.op("llvm.intr.prefetch", [advance(b, pointer, offset, b.integer(8))], [], attributes)


def _quotient(b: Builder, dividend: Index, divisor: Index) -> Index:
    """Rounded up."""
    if isinstance(dividend, int) and isinstance(divisor, int):
        return -(-dividend // max(divisor, 1))
    return b.binary("ceildivui", dividend, b.binary("maxui", divisor, 1))


def _turn(nest: LoopNest, at: Cursor, loops: tuple[int, ...]) -> tuple[Index, Index]:
    """How many of this thread's tiles along some loops have come before this one, and how many it has."""
    b = at.b
    turn: Index = 0
    turns: Index = 1
    for loop in loops:
        (first, stop), span = nest.own_tiles(b, loop), nest.schedule.span(loop)
        count = b.add(stop, b.mul(first, -1)) if loop in nest.runs else _quotient(b, nest.sizes[loop], span)
        number = b.add(_quotient(b, at.indices[loop], span), b.mul(first, -1))
        turn, turns = b.add(b.mul(turn, count), number), b.mul(turns, count)
    return turn, turns


def prefetch(nest: LoopNest, at: Cursor, wanted: Prefetch) -> None:
    """In one trip of a tile's reductions."""
    b, memref, width = at.b, wanted.memref, nest.kernel.element_size(wanted.memref)
    if wanted.columns is None:
        _hint(b, at.pointers[memref], wanted.distance)
        return
    # The tiles that use these panels share the next ones among them, and each fetches its share at an even pace.
    span, panel = nest.schedule.span(wanted.columns), nest.strides[wanted.columns][memref]
    turn, turns = _turn(nest, at, wanted.rows)
    step: Index = 0
    for loop in (d for d in nest.kernel.reductions if d <= wanted.step and nest.kernel.loops[d].strides[memref] != 0):
        step = b.add(b.mul(step, nest.sizes[loop]), at.indices[loop])
        turn = b.mul(turn, nest.sizes[loop])
    pace = _quotient(b, span * wanted.distance, turns)
    following = b.mul(b.mul(b.add(at.indices[wanted.columns], at.spans[wanted.columns]), panel), width)
    _hint(b, nest.start.pointers[memref], b.add(following, b.mul(b.add(turn, step), pace)))
