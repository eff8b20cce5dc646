"""What a buffer holds, as tensors: the *pieces* that have been written, in order.

    linalg.fill outs(%b); memref.copy %a, subview %b[1][8]

is read back as

    tensor.pad %a low[1] high[1]

Pieces that lie side by side are concatenated. Both run in tiles, which an insertion does not.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from ....base.polynomial import Size, at_most, exact_quotient, is_natural, usual
from ....dialect.handles import Type, Value
from ..shapes.plain_shapes import reshaped_tensor
from ..shapes.size_emitter import PolynomialEmitter

Shape = tuple[Size, ...]
_MOST_PIECES = 256  # In one read. To part them takes time that is quadratic.
_MOST_KEPT = 0.75  # If a read is more than this share of one older tensor, the rest is inserted there, in place.


class Box(NamedTuple):
    offsets: Shape
    sizes: Shape
    steps: Shape

    @classmethod
    def whole(cls, shape: Shape) -> Box:
        return cls((0,) * len(shape), shape, (1,) * len(shape))

    @property
    def stops(self) -> Shape:
        return tuple(offset + (size - 1) * step + 1 for offset, size, step in zip(*self))

    @property
    def is_dense(self) -> bool:
        return all(step == 1 or size == 1 for size, step in zip(self.sizes, self.steps))

    @property
    def volume(self) -> int:
        return math.prod(map(usual, self.sizes))

    def part(self, inner: Box) -> Box:
        offsets = tuple(offset + step * own for offset, step, own in zip(self.offsets, self.steps, inner.offsets))
        return Box(offsets, inner.sizes, tuple(step * own for step, own in zip(self.steps, inner.steps)))

    def along(self, axis: int, start: Size, stop: Size) -> Box:
        """Of a dense one."""
        offsets, sizes = [*self.offsets], [*self.sizes]
        offsets[axis], sizes[axis] = start, stop - start
        return Box(tuple(offsets), tuple(sizes), self.steps)

    def within(self, outer: Box) -> Box | None:
        """Itself, counted in the elements of another that surely holds it."""
        offsets = [
            exact_quotient(own - start, step) for own, start, step in zip(self.offsets, outer.offsets, outer.steps)
        ]
        steps = [
            1 if n == 1 else exact_quotient(own, step) for n, own, step in zip(self.sizes, self.steps, outer.steps)
        ]
        known = [number for number in (*offsets, *steps) if number is not None and is_natural(number)]
        if len(known) < 2 * len(offsets) or not all(map(at_most, self.stops, outer.stops)):
            return None
        return Box(tuple(known[: len(offsets)]), self.sizes, tuple(known[len(offsets) :]))

    def misses(self, other: Box) -> bool:
        return any(map(at_most, self.stops, other.offsets)) or any(map(at_most, other.stops, self.offsets))


class Piece(NamedTuple):
    box: Box
    value: Value | None
    """A tensor of the box's sizes, or the scalar that fills it. None for what is undefined."""
    is_fill: bool = False


class Contents:
    def __init__(self, emit: PolynomialEmitter, shape: Shape, element: Type, first: Value | None = None) -> None:
        self._emit, self.shape, self._element = emit, shape, element
        self.base, self.pieces = Piece(Box.whole(shape), first), list[Piece]()
        """Every access lies in the first. The others are newer."""
        self._read: dict[Box, Value] = {}
        self._whole: Value | None = None

    @property
    def is_blank(self) -> bool:
        return self.base.value is None and not self.pieces

    @property
    def is_covered(self) -> bool:
        """Whether the pieces lie side by side, and leave nothing of what was there."""
        boxes = [piece.box for piece in self.pieces]
        if boxes and boxes[0] == self.base.box:
            return True
        are_apart = all(a.misses(b) for a, b in combinations(boxes, 2))
        return are_apart and sum(math.prod(box.sizes) for box in boxes) == math.prod(self.shape)

    def see_as(self, shape: Shape) -> None:
        if shape == self.shape:
            return
        newest = self.pieces[-1] if self.pieces else self.base
        if newest.box == Box.whole(self.shape) and (newest.is_fill or newest.value is None):
            whole = newest._replace(box=Box.whole(shape))
        else:
            whole = Piece(Box.whole(shape), reshaped_tensor(self._emit, self.read(self.base.box), self.shape, shape))
        self.shape, self._read, self._whole = shape, {}, None
        self.base, self.pieces = (Piece(whole.box, None), [whole]) if self.pieces else (whole, [])

    def write(self, piece: Piece, shape: Shape) -> None:
        """Its box is one of `shape`."""
        if self._whole is not None:
            self.pieces, self._whole = [Piece(self.base.box, self._whole)], None
        if piece.box == Box.whole(shape):
            self.shape, self.base, self.pieces = shape, Piece(piece.box, None), []
        self.see_as(shape)
        if len(self.pieces) >= _MOST_PIECES:
            self.write(Piece(self.base.box, self.read(self.base.box)), shape)
        self.pieces = [*(old for old in self.pieces if not old.box.within(piece.box)), piece]
        self._read = {}

    def read(self, box: Box) -> Value:
        if box not in self._read:
            self._read[box] = self.tensor(self._assembled(box, [self.base, *self.pieces]))
        return self._read[box]

    def tensor(self, piece: Piece) -> Value:
        b, sizes = self._emit.builder, piece.box.sizes
        if piece.value is not None and not piece.is_fill:
            return b.cast_tensor(piece.value, self._emit.tensor_type(sizes, self._element))
        empty = b.empty([*map(self._emit, sizes)], self._element)
        if piece.value is None:
            return empty
        fill, body, _ = b.generic([], [empty], [range(len(sizes))], len(sizes))
        body.op("linalg.yield", [piece.value])
        return fill.result

    def _place(self, box: Box, piece: Piece) -> Box | None:
        return box if piece.box == self.base.box else box.within(piece.box)

    def _assembled(self, box: Box, pieces: Sequence[Piece]) -> Piece:
        """The first of the pieces holds the box."""
        newer: list[Piece] = []
        for under in reversed(pieces):
            if (place := self._place(box, under)) is not None:
                break
            newer += [] if under.box.misses(box) else [under]
        assert place is not None
        newer.reverse()
        is_tensor = under.value is not None and not under.is_fill
        if not newer:
            is_all = not is_tensor or place == Box.whole(under.box.sizes)
            return under._replace(box=box) if is_all else Piece(box, self._emit.slice(self.tensor(under), *place))
        is_mostly_kept = is_tensor and sum(piece.box.volume for piece in newer) < (1 - _MOST_KEPT) * box.volume
        if box.is_dense and all(piece.box.is_dense for piece in newer) and not is_mostly_kept:
            found = None if is_tensor or len(newer) > 1 else self._padded(box, under, newer[0])
            if (found := self._joined(box, [under, *newer]) if found is None else found) is not None:
                return Piece(box, found)
        return self._assembled(box, [Piece(self.base.box, self._inserted())])

    def _inserted(self) -> Value:
        """All of the buffer. It is made once, so that the insertions run in place."""
        if self._whole is None:
            first, *others = self.pieces if self.pieces[0].box == self.base.box else [self.base, *self.pieces]
            self._whole = self.tensor(first)
            for piece in others:
                self._whole = self._emit.slice(self.tensor(piece), *piece.box, into=self._whole)
        return self._whole

    def _padded(self, box: Box, border: Piece, inner: Piece) -> Value | None:
        """None unless the inner one reaches so far that the margins are known."""
        margins = [
            [gap if is_natural(gap) else 0 if is_natural(-gap) else None for gap in gaps]
            for gaps in (
                (own - start for own, start in zip(inner.box.offsets, box.offsets)),
                (stop - own for own, stop in zip(inner.box.stops, box.stops)),
            )
        ]
        lows, highs = ([gap for gap in gaps if gap is not None] for gaps in margins)
        sizes = tuple(size - low - high for size, low, high in zip(box.sizes, lows, highs))
        if min(len(lows), len(highs)) < len(box.sizes) or not all(isinstance(low, int) for low in lows):
            return None
        part = box.part(Box(tuple(lows), sizes, (1,) * len(sizes)))
        if not all(map(is_natural, sizes)) or not part.within(inner.box):
            return None
        b, source = self._emit.builder, self.tensor(self._assembled(part, [inner]))
        filler = b.zero(self._element) if border.value is None else border.value
        type_ = self._emit.tensor_type(box.sizes, self._element)
        return b.pad(source, [low for low in lows if isinstance(low, int)], [*map(self._emit, highs)], filler, type_)

    def _joined(self, box: Box, pieces: Sequence[Piece]) -> Value | None:
        """Parted where pieces start and stop, along the first axis that has such a place."""
        for axis, (start, stop) in enumerate(zip(box.offsets, box.stops)):
            edges = {edge for piece in pieces[1:] for edge in (piece.box.offsets[axis], piece.box.stops[axis])}
            inside = (
                edge for edge in edges if edge not in (start, stop) and at_most(start, edge) and at_most(edge, stop)
            )
            cuts = [start, *sorted(inside, key=lambda edge: usual(edge - start)), stop]
            if len(cuts) > 2 and all(map(at_most, cuts, cuts[1:])):
                boxes = [box.along(axis, *ends) for ends in zip(cuts, cuts[1:])]
                if not all(
                    own.misses(piece.box) or self._is_plain_cut(own, piece.box, axis)
                    for own in boxes
                    for piece in pieces[1:]
                ):
                    continue
                parts = [self.tensor(self._assembled(own, pieces)) for own in boxes]
                return self._emit.builder.value(
                    "tensor.concat", parts, self._emit.tensor_type(box.sizes, self._element), dim=axis
                )
        return None

    @staticmethod
    def _is_plain_cut(part: Box, piece: Box, axis: int) -> bool:
        return at_most(piece.offsets[axis], part.offsets[axis]) and at_most(part.stops[axis], piece.stops[axis])
