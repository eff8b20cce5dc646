"""Where the operands of a linalg op lie in memory."""

from ...dialect.bindings import Value, constant_of, defining_op
from ...dialect.semantics import SAME_BASE_VIEWS
from ...dialect.structured import Structured
from ...dialect.types import element_bytes, is_memref, static_layout


def base_of(memref: Value) -> tuple[Value, int]:
    """A memref, and a byte count, whose sum is the pointer from which `memref` counts its offset."""
    shift = 0
    while op := defining_op(memref):
        if op.name == "memref.view" and (step := constant_of(op.operands[1])) is not None:
            shift += int(step)
        elif op.name not in SAME_BASE_VIEWS:
            break
        memref = op.operands[0]
    return memref, shift


def may_overlap(op: Structured) -> bool:
    """Whether an output visibly shares bytes with another operand, other than element for element.

    Such an op keeps the loop order that it was written with.
    """
    places = {}
    for position, operand in enumerate(op.op.operands):
        if is_memref(operand.type):
            (base, shift), layout = base_of(operand), static_layout(operand.type)
            size = element_bytes(operand.type.element_type) or 1
            span = (shift + layout.offset * size, shift + layout.end * size) if layout else None
            walk = (size, shift, op.over_loops(position, layout)) if layout else (operand, op.maps[position])
            places[position] = base, span, walk
    for output in range(op.inputs, len(op.maps)):
        base, span, walk = places[output]
        for position, (other, extent, other_walk) in places.items():
            if position == output or other != base or (span and extent and (span[1] <= extent[0] or extent[1] <= span[0])):
                continue
            if span and extent and walk[:2] == other_walk[:2] and not walk[-1].meets(other_walk[-1]):
                continue
            if len(walk) != len(other_walk) or walk != other_walk or not op.spans(output):
                return True
    return False


def on_memrefs(op: Structured) -> bool:
    return not len(op.op.results) and all(is_memref(value.type) for value in list(op.op.operands)[op.inputs :])
