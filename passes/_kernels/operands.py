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
    operands = list(op.op.operands)
    bases = {i: base_of(operand) for i, operand in enumerate(operands) if is_memref(operand.type)}

    def clash(output: int, other: int) -> bool:
        pair = (output, other)
        layouts = [layout for i in pair if (layout := static_layout(operands[i].type))]
        if len(layouts) < 2:
            return not (op.spans(output) and operands[output] == operands[other] and op.maps[output] == op.maps[other])
        frames = [(bases[i][1], element_bytes(operands[i].type.element_type) or 1) for i in pair]
        if frames[0] != frames[1]:
            spans = [(at + size * view.offset, at + size * view.end) for (at, size), view in zip(frames, layouts)]
            return spans[0][0] < spans[1][1] and spans[1][0] < spans[0][1]
        written, touched = (op.over_loops(i, layout) for i, layout in zip(pair, layouts))
        return written.meets(touched) and not (written == touched and op.spans(output))

    outputs = range(op.inputs, len(operands))
    return any(clash(o, i) for o in outputs for i in bases if i != o and bases[i][0] == bases[o][0])


def on_memrefs(op: Structured) -> bool:
    return not len(op.op.results) and all(is_memref(value.type) for value in list(op.op.operands)[op.inputs :])
