"""Where a view lies whose offset is computed from the index of a loop, as the tiles of a band are."""

from dataclasses import replace
from typing import cast

from ...base.layout import Layout
from ...dialect.bindings import constant_of, defining_op
from ...dialect.builder import PREDICATES, slice_lists
from ...dialect.handles import BlockHandle, Operation, Value
from ...dialect.loops import for_bounds
from ...dialect.types import static_layout

_LARGEST = 1 << 31  # Beyond this, an index wraps around on some targets.


def _guarded_range(value: Value, user: Operation) -> range | None:
    """From an `scf.if` around the user that asks whether the value, unsigned, is below a constant."""
    while (parent := user.parent) is not None:
        is_then = parent.name == "scf.if" and user.block == parent.regions[0].blocks[0]
        test = defining_op(parent.operands[0]) if is_then else None
        if test is not None and test.name == "arith.cmpi" and test.operands[0] == value:
            bound = constant_of(test.operands[1])
            if PREDICATES[test.attributes["predicate"].value] == "ult" and bound and bound > 0:
                return range(int(bound))
        user = parent
    return None


def _computed_range(value: Value, user: Operation) -> range | None:
    op = defining_op(value)
    if op is None:
        bounds = for_bounds(cast(BlockHandle, value.owner).owner.operation)
        if bounds is None or value != bounds.variable:
            return None
        _, lower, upper, _ = bounds
        return range(lower, upper) if isinstance(lower, int) and isinstance(upper, int) else None
    if (number := constant_of(value)) is not None:
        return range(int(number), int(number) + 1)
    if op.name not in ("arith.addi", "arith.muli") or (number := constant_of(op.operands[1])) is None:
        return None
    if not (given := _range_of(op.operands[0], user)):
        return None
    ends = [end + int(number) if op.name == "arith.addi" else end * int(number) for end in (given[0], given[-1])]
    return range(min(ends), max(ends) + 1)


def _range_of(value: Value, user: Operation) -> range | None:
    """The values that an index may have where `user` runs."""
    found = _guarded_range(value, user) or _computed_range(value, user)
    return found if found and found[0] > -_LARGEST and found[-1] < _LARGEST else None


def _moving_layout(view: Value) -> tuple[Layout[int], Value] | None:
    """Of a `memref.reinterpret_cast` in which only the offset is computed: its layout from zero, and that offset."""
    op = defining_op(view)
    if op is None or op.name != "memref.reinterpret_cast":
        return None
    (offset,), sizes, strides = slice_lists(op)
    if isinstance(offset, int) or not all(isinstance(number, int) for number in (*sizes, *strides)):
        return None
    layout = Layout(0, tuple(cast("list[int]", sizes)), tuple(cast("list[int]", strides))).static
    return (layout, offset) if layout else None


def reach_of(view: Value) -> Layout[int] | None:
    """Elements among which a view's lie, in whichever trip."""
    if (moving := _moving_layout(view)) is None:
        return static_layout(view.type)
    layout, offset = moving
    offsets = _range_of(offset, view.owner.operation)
    if offsets is None:
        return None
    return replace(layout, offset=offsets.start, sizes=(len(offsets), *layout.sizes), strides=(1, *layout.strides))
