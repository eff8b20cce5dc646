"""How much alignment the uses of a buffer rely on.

Bufferization asks 64 bytes for every alloc, and most uses cannot tell. Only a buffer whose uses can tell
has to keep what its alloc asks.
"""

from ...dialect.bindings import int_attribute
from ...dialect.plan import SLOT
from ...dialect.semantics import POINTER, shows_its_alignment
from ...dialect.types import element_alignment
from ..flow.ops import ValueId
from ..flow.program import Function
from .points_to import points_to_of


def suffices(function: Function, buffer: ValueId, alignment: int, pointer_width: int = 64) -> bool:
    """Whether each use of a buffer, here and in callees, works if it is aligned to this many bytes and no more."""
    snapshot, points_to = function.snapshot, points_to_of(function)
    for op, position, _ in points_to.uses_of(buffer):
        value = op.operands[position]
        if op.name == POINTER or not snapshot.is_memref[value] or not shows_its_alignment(op.name):
            return False
        if element_alignment(snapshot.types[value].element_type, pointer_width) > alignment:
            return False
        if op.name == SLOT:
            relies = not suffices(function, op.results[0], alignment, pointer_width)
        elif op.name == "func.call":
            callee = function.program[op.callee] if function.program.can_follow(op.callee) else None
            relies = not callee or not suffices(callee, callee.snapshot.arguments[position], alignment, pointer_width)
        else:
            relies = op not in function.structured and int_attribute(op.handle, "alignment") > alignment
        if relies:
            return False
    return True
