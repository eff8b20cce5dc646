"""Leaves reads as the only uses of a weight. A copy becomes one, and a lookup one for each row.

    memref.copy %panel, %window
    scf.for ... { memref.load %w[%i] }

become

    "bufplan.read"(%panel, %window)
    %own = memref.alloc()
    "bufplan.read"(%w, %own)
    scf.for ... { memref.load %own[%i] }
"""

from collections.abc import Sequence

from ....analysis.aliases.points_to import points_to_of
from ....analysis.aliases.weight_uses import GlobalWeight, ViewUse, global_weights
from ....analysis.flow.ops import Op, ValueId
from ....analysis.flow.program import Program
from ....analysis.tensors.lookups import Lookup
from ....base.accesses import READ
from ....base.errors import remark
from ....dialect.bindings import defining_op, int_attribute, ir_of
from ....dialect.builder import SLICE_LISTS, Builder, Index
from ....dialect.handles import Value
from ....dialect.plan import PAGED, WEIGHTS_READ
from ....dialect.structured import Structured
from ....dialect.types import in_space_of, is_memref, layout_of
from ..cloning import Clones
from ..frees.heap import mark


def _lookup_of(use: ViewUse) -> Lookup | None:
    """None unless all that the op does is to store what it looks up in this view."""
    op, snapshot = use.op.structured, use.function.snapshot
    if op is None or not use.is_lookup or len(op.maps) != op.inputs + 1 or not op.is_elementwise or use.op.results:
        return None
    access, target = defining_op(op.body[-1].operands[0]), op.op.operands[op.inputs].type
    if access is None or access.name != "memref.load" or access.operands[0] != snapshot.values[use.value]:
        return None
    lookup = Lookup.of(op, access)
    if (
        lookup is None
        or not layout_of(target)
        or target.memory_space is not None
        or not layout_of(access.operands[0].type)
    ):
        return None
    others = [own for own in op.body[:-1] if own != access]
    is_alone = all(own.name != "memref.load" or own.operands[0] != access.operands[0] for own in others)
    is_all = all(own in lookup.steps or own.name in ("linalg.index", "arith.constant") for own in others)
    return lookup if is_alone and is_all and all(subscript.loop is not None for subscript in op.maps[-1]) else None


def _run_of(b: Builder, memref: Value, start: Sequence[Value], axis: int | None, count: Index) -> Value:
    """So many elements along an axis, or with none, one element."""
    unknown, (strides, _) = b.ir.ShapedType.get_dynamic_size(), memref.type.get_strides_and_offset()
    sizes, dynamic = b.static_and_dynamic([count if d == axis else 1 for d in range(len(start))])
    kept = [] if axis is None else [axis]
    layout = b.ir.StridedLayoutAttr.get(unknown, [strides[d] for d in kept])
    type_ = b.ir.MemRefType.get([sizes[d] for d in kept], memref.type.element_type, layout)
    lists = dict(zip(SLICE_LISTS, ([unknown] * len(start), sizes, [1] * len(start))))
    return b.op("memref.subview", [memref, *start, *dynamic], [type_], lists, [1, len(start), len(dynamic), 0]).result


def _read_row(b: Builder, op: Structured, lookup: Lookup, indices: list[Value], count: Index) -> None:
    operands, mapping = list(op.op.operands), dict[Value, Value]()
    places = [[subscript.at(b, indices) for subscript in map_] for map_ in op.maps]
    for i in lookup.inputs:
        mapping[op.arguments[i]] = b.load(operands[i], places[i]) if is_memref(operands[i].type) else operands[i]
    for step in lookup.steps:
        if step.name == "linalg.index":
            mapping[step.result] = indices[step.attributes["dim"].value]
        else:
            b.clone(step, mapping)
    table, *start = (mapping.get(value, value) for value in lookup.access.operands)
    along = [subscript.loop for subscript in op.maps[-1]]
    axes = (None, None) if lookup.row is None else (len(start) - 1, along.index(lookup.row))
    b.op(WEIGHTS_READ, [_run_of(b, table, start, axes[0], count), _run_of(b, operands[-1], places[-1], axes[1], count)])


def _read_rows(op: Structured, lookup: Lookup) -> None:
    """The loop along a row makes one trip, or none if the row is empty."""
    outside = Builder.before(op.op)
    trips = [outside.dim(op.op.operands[position], d) for position, d in map(op.form.size_source, range(op.loops))]
    count = 1 if lookup.row is None else trips[lookup.row]

    def nest(b: Builder, indices: list[Value]) -> None:
        if (loop := len(indices)) == op.loops:
            _read_row(b, op, lookup, indices, count)
        elif loop != lookup.row:
            b.loop(0, trips[loop], 1, lambda inner, index, _: nest(inner, [*indices, index]))
        elif isinstance(count, int) and count:
            nest(b, [*indices, b.constant(0)])
        else:
            b.when(b.compare("sgt", count, 0), lambda inner: nest(inner, [*indices, inner.constant(0)]))

    nest(outside, [])


def _only_reads(use: ViewUse) -> bool:
    """Whether the op is done with the view when it ends."""
    op, snapshot = use.op, use.function.snapshot
    modes = {mode for value, mode in zip(op.operands, points_to_of(use.function).modes(op)) if value == use.value}
    is_kept = any(snapshot.is_memref[result] or snapshot.is_tensor[result] for result in op.results)
    return modes == {READ} and not is_kept


def _buffer_with(b: Builder, view: Value, alignment: int = 0) -> Value:
    type_ = in_space_of(view.type, view.type)
    buffer = b.alloc(type_, b.dynamic_sizes(view), **({"alignment": alignment} if alignment else {}))
    mark(buffer.owner.operation)
    b.op(WEIGHTS_READ, [view, buffer])
    return buffer


def _views_before(use: ViewUse) -> set[ValueId]:
    views, value = set(), use.value
    while (op := use.function.snapshot.defining_op(value)) and op is not use.maker:
        views.add(value)
        value = op.operands[0]
    return views


def _outermost(op: Op) -> Op:
    return op if op.block.parent is None else _outermost(op.block.parent)


def _read_ahead(weight: GlobalWeight, uses: list[ViewUse]) -> None:
    """A linalg op gets just its operand. Any other may stand in loops, so all of the weight is read before those."""
    alignment, wholes = int_attribute(weight.op, "alignment"), dict[Op, Value]()
    for use in uses:
        snapshot = use.function.snapshot
        view = snapshot.values[use.value]
        if use.op.structured and not use.is_lookup and layout_of(view.type):
            own = _buffer_with(Builder.before(use.op.handle), view, alignment)
        else:
            assert use.maker is not None
            if (top := _outermost(use.op)) not in wholes:
                b = Builder.before(top.handle)
                wholes[top] = _buffer_with(b, b.clone(use.maker.handle, {}).result, alignment)
            made = {snapshot.values[use.maker.results[0]]: wholes[top]}
            own = Clones(snapshot, _views_before(use), lambda _, user=use.op: user, made).of(use.value)  # type: ignore[misc]
        Builder.remap(use.op.handle, {view: own})


def read_weights(program: Program) -> int:
    """Returns how many are paged."""
    paged, copies, lookups = [], list[Op](), list[tuple[Structured, Lookup]]()
    for weight in global_weights(program).values():
        if kept := next((use for use in weight.uses if not _only_reads(use)), None):
            remark(f"this weight stays in memory, since '{kept.op.name}' may keep it", kept.op.location)
            continue
        others = []
        for use in weight.uses:
            if use.is_plain_copy:
                copies.append(use.op)
            elif use.op.structured and (lookup := _lookup_of(use)):
                lookups.append((use.op.structured, lookup))
            else:
                others.append(use)
        paged.append((weight, others))
    for weight, others in paged:
        weight.op.attributes[PAGED] = ir_of(weight.op).UnitAttr.get()
        _read_ahead(weight, others)
    for op in copies:
        Builder.before(op.handle).op(WEIGHTS_READ, op.handle.operands)
    for structured, lookup in lookups:
        _read_rows(structured, lookup)
    for replaced in (*(op.handle for op in copies), *(structured.op for structured, _ in lookups)):
        replaced.erase()
    if paged:
        program.changed()
    return len(paged)
