"""Upstream's `convert-vector-to-llvm` takes an index to have 64 bits, whatever the target.

    %wide = builtin.unrealized_conversion_cast %i : index to i64

becomes

    %wide = arith.index_cast %i : index to i64
"""

from dataclasses import dataclass

from ...analysis.flow.program import Program
from ...base.layout import descriptor_fields
from ...dialect.bindings import collect, ir_of
from ...dialect.builder import Builder
from ...dialect.handles import Operation, Type, Value
from ...dialect.types import element_of, is_memref, with_element
from .._base import Pass, option, register_pass, run_upstream
from ..rewrite.numerics.stored_types import VECTOR_ACCESSES, access_as

_CAST = "builtin.unrealized_conversion_cast"
_OURS = "bufplan.target_width"
"""On a cast that was there before, and so has the right width."""


def _is_index(type_: Type) -> bool:
    return isinstance(type_, ir_of(type_).IndexType)


def _resized(b: Builder, descriptor: Value, rank: int, old: int, new: int) -> Value:
    """A memref descriptor with words of `new` bits, from one with words of `old` bits."""
    type_ = b.ir.Type.parse(str(descriptor.type).replace(f"i{old}", f"i{new}"))
    pointer = b.ir.Type.parse("!llvm." + str(type_).partition("(")[2].partition(",")[0])
    result = b.value("llvm.mlir.poison", [], type_)
    for position in descriptor_fields(rank):
        is_word = position[0] >= 2
        field = b.value("llvm.extractvalue", [descriptor], b.integer(old) if is_word else pointer, position=position)
        field = b.cast_index(field, b.integer(new)) if is_word else field
        result = b.value("llvm.insertvalue", [result, field], type_, position=position)
    return result


def _bridge(cast: Operation, width: int) -> None:
    """Puts a real conversion beside a cast that upstream made to or from its 64-bit form of a value."""
    source, result = cast.operands[0], cast.result
    before, after, wanted = Builder.before(cast), Builder.after(cast), result.type
    if is_memref(source.type) and not is_memref(wanted):
        narrow = before.ir.Type.parse(str(wanted).replace("i64", f"i{width}"))
        cast.operands[0] = _resized(before, before.value(_CAST, [source], narrow), source.type.rank, width, 64)
    elif is_memref(wanted) and not is_memref(source.type):
        cast.operands[0] = _resized(before, source, wanted.rank, 64, width)
    elif _is_index(element_of(source.type)):
        cast.operands[0] = before.value("arith.index_cast", [source], with_element(source.type, before.integer(64)))
    elif _is_index(element_of(wanted)):
        result.set_type(with_element(wanted, after.integer(64)))
        index = after.value("arith.index_cast", [result], wanted)
        result.replace_all_uses_except(index, index.owner.operation)


@register_pass("lower-vectors")
@dataclass(frozen=True)
class LowerVectors(Pass):
    """Run `convert-vector-to-llvm`, for a target of any pointer width."""

    pointer_width: int = option(64, "bits in a pointer and an index on the target")

    def run(self, program: Program) -> None:
        root, width = program.root, self.pointer_width
        if width == 64:
            return run_upstream(program, "convert-vector-to-llvm")
        access_as(root, VECTOR_ACCESSES, _is_index, width, "arith.index_cast", "arith.index_cast")
        for cast in collect(root, _CAST):
            cast.attributes[_OURS] = ir_of(root).UnitAttr.get()
        run_upstream(program, "convert-vector-to-llvm")
        for cast in collect(root, _CAST):
            if _OURS not in cast.attributes:
                _bridge(cast, width)
