"""Upstream lowers only the allocs of identity layout.

    %a = memref.alloc() : memref<2x3xf32, strided<[8, 1], offset: 4>>

becomes a `memref.reinterpret_cast` of 15 elements. A layout that has no strides shows in no view, so its memrefs just
get the identity.
"""

from functools import reduce
from itertools import chain

from ...analysis.flow.program import Program
from ...base.errors import BufplanError
from ...dialect.bindings import attributes_of, collect, has_body, ir_of, is_private, listed, signature_of
from ...dialect.builder import Builder, Index, replace_op
from ...dialect.handles import Operation, Type, Value
from ...dialect.types import in_space_of, is_identity, layout_of
from .._base import Pass, register_pass

_MAKERS = ("memref.alloc", "memref.alloca")


def _has_no_strides(type_: Type) -> bool:
    if not isinstance(type_, ir_of(type_).MemRefType) or layout_of(type_):
        return False
    try:
        type_.get_strides_and_offset()
    except RuntimeError:
        return True
    return False


def _plain(type_: Type) -> Type:
    return in_space_of(type_, type_) if _has_no_strides(type_) else type_


def _drop_layouts(op: Operation) -> None:
    ir = ir_of(op)
    arguments = (argument for region in op.regions for block in region.blocks for argument in block.arguments)
    for value in (value for value in chain(op.results, arguments) if _has_no_strides(value.type)):
        value.set_type(_plain(value.type))
    if op.name == "func.func":
        inputs, results = signature_of(op)
        is_shared = not has_body(op) or not is_private(op)
        if is_shared and (odd := [*filter(_has_no_strides, inputs + results)]):
            raise BufplanError(f"{odd[0]} cannot pass to or from other code, since it has no strides", op.location)
        op.attributes["function_type"] = ir.TypeAttr.get(
            ir.FunctionType.get([*map(_plain, inputs)], [*map(_plain, results)])
        )


def _flatten(op: Operation) -> None:
    """Its last operands are the symbols of its layout."""
    b, type_, given = Builder.before(op), op.result.type, iter(listed(op.operands))
    sizes: list[Index] = [next(given) if size < 0 else size for size in type_.shape]
    attributes = {name: value for name, value in attributes_of(op).items() if name != "operandSegmentSizes"}
    if is_identity(type_):
        dynamic = b.static_and_dynamic(sizes)[1]
        return replace_op(op, b.op(op.name, dynamic, [type_], attributes, [len(dynamic), 0]).results)
    symbols, layout = [*given], b.ir.AffineMapAttr.get(type_.affine_map)

    def place(moved: int | None) -> Value:
        indices = [b.constant(int(d == moved)) for d in range(type_.rank)]
        return b.value("affine.apply", [*indices, *symbols], b.index, map=layout)

    known_strides, known_offset = type_.get_strides_and_offset()
    unknown = b.ir.ShapedType.get_dynamic_size()
    offset: Index = place(None) if known_offset == unknown else known_offset
    strides = [b.binary("subi", place(d), offset) if n == unknown else n for d, n in enumerate(known_strides)]
    spans = [b.mul(b.add(size, -1), stride) for size, stride in zip(sizes, strides)]
    count = reduce(
        b.add, (max(n, 0) if isinstance(n, int) else b.binary("maxsi", n, 0) for n in spans), b.add(offset, 1)
    )
    shape, dynamic = b.static_and_dynamic([count])
    flat = b.ir.MemRefType.get(shape, type_.element_type, memory_space=type_.memory_space)
    buffer = b.op(op.name, dynamic, [flat], attributes, [len(dynamic), 0]).result
    for use in [use for use in op.result.uses if use.owner.operation.name == "memref.dealloc"]:
        use.owner.operands[0] = buffer
    replace_op(op, [b.strided_view(buffer, type_, offset, sizes, strides)])


@register_pass("legalize-layouts")
class LegalizeLayouts(Pass):
    """Give each alloc and alloca the identity layout. The JIT and `bufplan-compile` run this first."""

    def run(self, program: Program) -> None:
        makers = collect(program.root, *_MAKERS) if program.holds(*_MAKERS) else ()
        odd = [op for op in makers if not is_identity(op.result.type)]
        if any(_has_no_strides(op.result.type) for op in odd):
            for op in collect(program.root, bool):
                _drop_layouts(op)
        for op in odd:
            _flatten(op)
        if odd:
            program.changed()
