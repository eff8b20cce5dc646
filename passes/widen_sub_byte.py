from dataclasses import dataclass

from ..analysis.program import Program
from ..dialect.bindings import collect
from ..dialect.builder import Builder, replace_op
from ._base import Pass, register_pass


@register_pass("widen-sub-byte")
@dataclass(frozen=True)
class WidenSubByte(Pass):
    """Load and store integers narrower than a byte as whole bytes, which this MLIR build cannot do by itself."""

    def run(self, program: Program) -> None:
        for op in collect(program.root, ("memref.load", "memref.store").__contains__):
            is_store = op.name == "memref.store"
            memref, *indices = list(op.operands)[is_store:]
            type_, b = memref.type, Builder.before(op)
            element = type_.element_type
            if not isinstance(element, b.ir.IntegerType) or element.width >= 8:
                continue
            wide = b.ir.MemRefType.get(type_.shape, b.integer(8), type_.layout, type_.memory_space)
            bytes_ = b.value("builtin.unrealized_conversion_cast", [memref], wide)
            if is_store:
                b.store(b.value("arith.extui", [op.operands[0]], b.integer(8)), bytes_, indices)
            replace_op(op, [] if is_store else [b.value("arith.trunci", [b.load(bytes_, indices)], element)])
        program.changed()
