"""A view as the reshapes and slices that lead to it from its buffer, which tensors have too."""

from typing import NamedTuple

from ...base.layout import Layout
from ...base.polynomial import Size, is_natural
from ...dialect.types import is_identity
from ..flow.ops import ValueId
from ..flow.program import Function
from ..sizes.symbolic import sizes_of

Shape = tuple[Size, ...]


class Leg(NamedTuple):
    """To see what has been reached in a shape, and take a slice of that."""

    shape: Shape
    offsets: Shape
    sizes: Shape
    steps: Shape

    @classmethod
    def whole(cls, shape: Shape) -> "Leg":
        return cls(shape, (0,) * len(shape), shape, (1,) * len(shape))


class Path(NamedTuple):
    buffer: ValueId
    legs: list[Leg]
    """There is at least one. The view has the elements of the last, in its own shape."""


def _then(legs: list[Leg], leg: Leg) -> list[Leg]:
    *earlier, last = legs
    if last == Leg.whole(last.shape):
        return [*earlier, leg]
    if leg.shape != last.sizes:
        return [*legs, leg]
    offsets = tuple(start + step * own for start, step, own in zip(last.offsets, last.steps, leg.offsets))
    return [*earlier, Leg(last.shape, offsets, leg.sizes, tuple(a * b for a, b in zip(last.steps, leg.steps)))]


def path_to(function: Function, view: ValueId) -> Path | None:
    """From the value that is no view. None if it goes through a transpose, or through any other kind of view."""
    snapshot, sizes, op = function.snapshot, sizes_of(function), function.snapshot.defining_op(view)
    if snapshot.shape(view) is None:
        return None
    if op is None or not op.traits.view:
        return Path(view, [Leg.whole(sizes.shape(view))])
    if (path := path_to(function, op.operands[0])) is None:
        return None
    buffer, legs, shape = *path, sizes.shape(view)
    if op.traits.reshapes:
        return Path(buffer, _then(legs, Leg.whole(shape)) if legs[-1] == Leg.whole(legs[-1].shape) else legs)
    if op.name == "memref.subview":
        leg = Leg(sizes.shape(op.operands[0]), *map(tuple, sizes.slice_lists(op)))
        runs_forwards = all(isinstance(step, int) and step > 0 for step in leg.steps)
        return Path(buffer, _then(legs, leg)) if runs_forwards else None
    layout, count = sizes.layout(view), sizes.count(buffer)
    is_dense = (
        op.name == "memref.reinterpret_cast" and layout is not None and layout == Layout.dense(shape, layout.offset)
    )
    if not (layout and is_dense and is_identity(snapshot.types[buffer]) and is_natural(layout.offset)):
        return None
    is_all = layout.offset == 0 and layout.count == count
    return Path(buffer, [Leg.whole(shape) if is_all else Leg((count,), (layout.offset,), (layout.count,), (1,))])
