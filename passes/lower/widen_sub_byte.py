from ...analysis.flow.program import Program
from ...dialect.bindings import ir_of
from ...dialect.handles import Type
from .._base import Pass, register_pass
from ..rewrite.numerics.stored_types import SCALAR_ACCESSES, VECTOR_ACCESSES, access_as


def _is_sub_byte(type_: Type) -> bool:
    return isinstance(type_, ir_of(type_).IntegerType) and type_.width < 8


@register_pass("widen-sub-byte")
class WidenSubByte(Pass):
    """Load and store integers narrower than a byte as whole bytes, which this MLIR build cannot do by itself."""

    def run(self, program: Program) -> None:
        access_as(program.root, SCALAR_ACCESSES + VECTOR_ACCESSES, _is_sub_byte, 8, "arith.extui", "arith.trunci")
        program.changed()
