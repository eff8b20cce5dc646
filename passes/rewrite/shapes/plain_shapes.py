"""Writes sizes and reshapes in their plainest form, whichever arithmetic a framework has wrapped them in.

    %y = tensor.reshape %x(%shape) : tensor<?x4x6xf32> to tensor<?x3x8xf32>

becomes

    %y = tensor.expand_shape (tensor.collapse_shape %x [[0], [1, 2]]) [[0], [1, 2]]
"""

from itertools import accumulate, pairwise
from operator import mul

from ....analysis.flow.ops import Op, ValueId
from ....analysis.flow.program import Function
from ....analysis.sizes.symbolic import first_checked, sizes_of
from ....base.polynomial import Size
from ....dialect.builder import Builder, replace_op
from ....dialect.handles import Value
from .size_emitter import PolynomialEmitter


def _sees_the_entry(op: Op) -> bool:
    """The region of an op that we do not know may be isolated."""
    parent = op.block.parent
    return parent is None or (not parent.side_effects and _sees_the_entry(parent))


def share_sizes(function: Function) -> None:
    """Each size of a tensor that the arguments decide is computed once, on entry."""
    snapshot, sizes, start = function.snapshot, sizes_of(function), first_checked(function.snapshot)
    emit = PolynomialEmitter(function, Builder.before(start.handle))

    def shared(value: ValueId) -> Value | None:
        maker = snapshot.defining_op(value)
        is_computed = maker and maker.name != "arith.constant" and snapshot.types[value] == emit.builder.index
        size = sizes.number(value) if is_computed else None
        return emit.value(size) if size is not None and sizes.algebra.known_at_entry(size) else None

    for op in snapshot.ops[start.point :]:
        if not op.name.startswith(("tensor.", "bufferization.alloc_tensor")) or not _sees_the_entry(op):
            continue
        if op.traits.measures and (new := shared(op.results[0])) is not None:
            op.handle.result.replace_all_uses_with(new)
        for position, value in enumerate(op.operands[: len(op.handle.operands)]):
            if (new := shared(value)) is not None:
                op.handle.operands[position] = new
    function.changed()


def _groups(old: tuple[Size, ...], new: tuple[Size, ...]) -> tuple[list[int], list[int]]:
    """For each shape, how many dimensions each group takes. A group has as many elements in the one as in the other."""
    ends, theirs = [(0, 0)], list(accumulate(new[:-1], mul))
    for stop, product in enumerate(accumulate(old[:-1], mul), 1):
        if product in theirs[ends[-1][1] :]:
            ends.append((stop, theirs.index(product, ends[-1][1]) + 1))
    groups = list(pairwise([*ends, (len(old), len(new))]))
    return [stop[0] - start[0] for start, stop in groups], [stop[1] - start[1] for start, stop in groups]


def reshaped_tensor(emit: PolynomialEmitter, tensor: Value, old: tuple[Size, ...], new: tuple[Size, ...]) -> Value:
    """The two shapes have as many elements."""
    b, (joined, counts) = emit.builder, _groups(old, new) if old and new else ([], [])
    _, dynamic = b.static_and_dynamic([*map(emit, new)])
    expanded = emit.tensor_type(new, tensor.type.element_type)
    collapsed = b.cast_tensor(b.collapse_shape(tensor, joined), b.collapsed_type(expanded, counts))
    return b.expand_shape(collapsed, counts, expanded, dynamic)


def _source_of(function: Function, op: Op) -> ValueId | None:
    """Of a reshape, or of an expansion of a collapse that joins more than it needs to."""
    if op.name == "tensor.reshape":
        return op.operands[0]
    collapse = function.snapshot.defining_op(op.operands[0])
    if collapse is None or collapse.name != "tensor.collapse_shape":
        return None
    old, between, new = map(sizes_of(function).shape, (collapse.operands[0], op.operands[0], op.results[0]))
    is_dynamic = not all(isinstance(size, int) for size in between)
    return collapse.operands[0] if is_dynamic and len(_groups(old, new)[0]) > len(between) else None


def _regrouped(function: Function, op: Op) -> Value | None:
    sizes, source, result = sizes_of(function), _source_of(function, op), op.results[0]
    if source is None:
        return None
    old, new = sizes.shape(source), sizes.shape(result)
    is_plain = old and new and all(function.snapshot.types[value].encoding is None for value in (source, result))
    if not is_plain or (count := sizes.count(source)) != sizes.count(result) or count == 0:
        return None
    if any(not isinstance(size, int) and not sizes.algebra.known_at_entry(size) for size in new):
        return None
    emit = PolynomialEmitter(function, Builder.before(op.handle))
    reshaped = reshaped_tensor(emit, function.snapshot.values[source], old, new)
    return emit.builder.cast_tensor(reshaped, op.handle.result.type)


def regroup_reshapes(function: Function) -> None:
    """A reshape becomes the least collapse and expansion, which tell what each dimension is made of."""
    reshapes = function.snapshot.named("tensor.reshape", "tensor.expand_shape")
    found = [(op, value) for op in reshapes if (value := _regrouped(function, op)) is not None]
    for op, value in reversed(found):
        replace_op(op.handle, [value])
    if found:
        function.changed()
