"""The operands and the loops of `bufplan.move`: a copy whose target the planner may put on top of its source.

    "bufplan.move"(%source, %target)

becomes

    scf.if %target_is_lower { ...copy forwards... }
    scf.if %target_is_higher { ...copy backwards... }
"""

from functools import partial, reduce
from typing import cast

from ....base.errors import BufplanError
from ....dialect.bindings import constant_of, defining_op
from ....dialect.builder import Builder, Index
from ....dialect.handles import Operation, Value
from ....dialect.traits import traits_of
from ....dialect.types import layout_of


def flat_view(b: Builder, memref: Value, start: int = 0, count: int | None = None) -> Value:
    """A run of the elements of a dense memref; by default, all."""
    sizes = (b.dim(memref, d) for d in range(memref.type.rank))
    length = reduce(b.mul, sizes, cast(Index, 1)) if count is None else count
    layout = b.ir.StridedLayoutAttr.get(start, [1]) if start else None
    shape, _ = b.static_and_dynamic([length])
    type_ = b.ir.MemRefType.get(shape, memref.type.element_type, layout, memref.type.memory_space, loc=b.location)
    return memref if type_ == memref.type else b.strided_view(memref, type_, start, [length], [1])


def _address(b: Builder, run: Value) -> Index:
    """Upstream takes the address of a `memref.view` to be that of its source, so we add the shifts ourselves."""
    address: Index = run.type.get_strides_and_offset()[1] * cast(int, b.byte_size(run.type, []))
    while (op := defining_op(run)) and (op.name == "memref.view" or traits_of(op.name).view):
        if op.name == "memref.view":
            shift = constant_of(op.operands[1])
            address = b.add(address, op.operands[1] if shift is None else int(shift))
        run = op.operands[0]
    return b.add(b.address(run), address)


def _copy(source: Value, target: Value, is_backwards: bool, b: Builder) -> None:
    count = b.dim(source, 0)

    def element(inner: Builder, i: Value, _: list[Value]) -> None:
        at = inner.binary("subi", inner.add(count, -1), i) if is_backwards else i
        inner.store(inner.load(source, [at]), target, [at])

    b.loop(0, count, 1, element)


def lower_move(op: Operation) -> None:
    """Slots must be views by now. Each element is read before it is overwritten, and one that is in place stays."""
    b, (source, target) = Builder.before(op), op.operands
    layouts = [layout_of(run.type) for run in (source, target)]
    are_runs = all(layout and layout.strides == (1,) and isinstance(layout.offset, int) for layout in layouts)
    if not are_runs or (source.type.shape, source.type.element_type) != (target.type.shape, target.type.element_type):
        raise BufplanError(f"'{op.name}' takes two alike runs of elements, at static offsets", op.location)
    old, new = _address(b, source), _address(b, target)
    b.when(b.compare("ult", new, old), partial(_copy, source, target, False))
    b.when(b.compare("ugt", new, old), partial(_copy, source, target, True))
    op.erase()
