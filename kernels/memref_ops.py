"""Finds the ops that become kernels or loops."""

from ..analysis.overlap import Hazards, Overlaps
from ..analysis.program import Program
from ..dialect.bindings import collect
from ..dialect.structured import Structured
from ..dialect.traits import traits_of
from ..dialect.types import is_memref, is_tensor


def _is_on_memrefs(op: Structured) -> bool:
    types = [value.type for value in op.op.operands]
    return all(map(is_memref, types[op.inputs :])) and not any(map(is_tensor, types))


def structured_ops(program: Program) -> list[tuple[Structured, Hazards]]:
    """The linalg ops and copies on memrefs."""
    found = map(Structured.of, collect(program.root, lambda name: traits_of(name).structured))
    overlaps = Overlaps(program)
    return [(op, overlaps.hazards(op)) for op in found if op and _is_on_memrefs(op)]
