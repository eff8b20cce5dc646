"""What the steps before code generation must know of it. They then need no LLVM in their process."""

from typing import NamedTuple

from ...planning.machine import Core, VectorBits

TELLS_ITS_FRAME = ("warn-stack-size", "0")
"""A function attribute. The warning that it causes is the only way in which LLVM tells the size of a frame."""


class TargetFacts(NamedTuple):
    """Each is as `Target` has it."""

    vector_bits: VectorBits
    core: Core
    pointer_width: int
    has_ieee_extrema: bool
    uses_x87: bool
