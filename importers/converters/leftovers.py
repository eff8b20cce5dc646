"""Lowers the ops that the converters leave behind. We do not have their dialects, so they are unregistered ops here."""

import re
from collections.abc import Sequence
from functools import partial, reduce

from ...base.errors import place_of
from ...dialect.bindings import body_of, collect, defining_op, has_uses, listed, ops_in, types_of
from ...dialect.builder import Builder, Index, replace_op
from ...dialect.handles import BlockHandle, Operation, Type, Value
from ...dialect.structured import input_count
from ...dialect.types import is_tensor
from ..primitives.sorting import first_in_order, taken
from ..primitives.tensors import element, insert, nest, repeat, sizes_of
from ..refusals import Refused, cannot_lower

_FOREIGN = ("stablehlo.", "chlo.", "mhlo.", "sdy.", "tm_tensor.", "torch.", "torch_c.", "ml_program.")
_SEED = "ml_program.global"  # That of torch-mlir's random numbers. Each use of it is refused.


def _numbers(op: Operation, name: str) -> list[int]:
    """Those of a property, which the bindings show of an unregistered op only in print."""
    text = op.get_asm(binary=True, use_local_scope=True, skip_regions=True).decode(errors="replace")
    match = re.search(rf"\b{name} = (?:\[([^]]*)|array<i64:?([^>]*)|(\d+|true))", text)
    return (
        [int(number) for number in re.findall(r"\d+", "".join(match.groups("")).replace("true", "1"))] if match else []
    )


def _is_scalar_tensor(type_: Type) -> bool:
    return is_tensor(type_) and type_.has_rank and type_.rank == 0


def _unwrapped(b: Builder, values: Sequence[Value]) -> list[Value]:
    return [element(b, value) if _is_scalar_tensor(value.type) else value for value in values]


def _wrapped(b: Builder, values: Sequence[Value], types: Sequence[Type]) -> list[Value]:
    return [v if v.type == t else b.value("tensor.from_elements", [v], t) for v, t in zip(values, types)]


def _run(b: Builder, block: BlockHandle, arguments: Sequence[Value]) -> list[Value]:
    """A copy of a block. What it takes and yields as a tensor of rank zero is a scalar outside."""
    mapping = dict(zip(block.arguments, _wrapped(b, arguments, types_of(block.arguments))))
    *ops, end = ops_in(block)
    for op in ops:
        b.clone(op, mapping)
    return _unwrapped(b, [mapping.get(value, value) for value in end.operands])


def _on_scalars(op: Operation) -> None:
    """StableHLO has its counters and conditions in tensors, each of which would get a buffer and a kernel."""
    operands = listed(op.operands)
    if all(_is_scalar_tensor(value.type) for value in operands) and not any(
        map(has_uses, listed(body_of(op).arguments)[input_count(op) :])
    ):
        b, inputs = Builder.before(op), operands[: input_count(op)]
        replace_op(op, _wrapped(b, _run(b, body_of(op), _unwrapped(b, inputs)), types_of(op.results)))


def _while(op: Operation) -> None:
    b, (test, trip) = Builder.before(op), (region.blocks[0] for region in op.regions)
    firsts = _unwrapped(b, listed(op.operands))
    lasts = repeat(b, firsts, lambda b, values: _run(b, test, values), lambda b, values: _run(b, trip, values))
    replace_op(op, _wrapped(b, lasts, types_of(op.results)))


def _branch(op: Operation) -> None:
    """An `if`, or a `case`, whose last region is also its default."""
    b, blocks = Builder.before(op), [region.blocks[0] for region in op.regions]
    choice = element(b, op.operands[0])
    types = [type_.element_type if _is_scalar_tensor(type_) else type_ for type_ in types_of(op.results)]

    def choose(b: Builder, number: int) -> list[Value]:
        if number == len(blocks) - 1:
            return _run(b, blocks[number], [])
        is_taken = choice if op.name == "stablehlo.if" else b.compare("eq", choice, b.constant(number, choice.type))
        branch = b.op("scf.if", [is_taken], types, regions=2)
        then, otherwise = (b.inside(b.ir.Block.create_at_start(region)) for region in branch.regions)
        then.op("scf.yield", _run(then, blocks[number], []))
        otherwise.op("scf.yield", choose(otherwise, number + 1))
        return listed(branch.results)

    replace_op(op, _wrapped(b, choose(b, 0), types_of(op.results)))


def _scatter(op: Operation) -> None:
    """Element by element. As in XLA, a window that is not wholly inside is dropped."""
    b, count = Builder.before(op), len(op.results)
    targets, (starts, *updates) = listed(op.operands)[:count], listed(op.operands)[count:]
    window, moved = _numbers(op, "update_window_dims"), _numbers(op, "scatter_dims_to_operand_dims")
    batches = dict(zip(_numbers(op, "input_batching_dims"), _numbers(op, "scatter_indices_batching_dims")))
    (vector,) = _numbers(op, "index_vector_dim") or [0]
    sizes, extents = sizes_of(b, targets[0]), sizes_of(b, updates[0])
    spanned = [d for d in range(len(sizes)) if d not in (*_numbers(op, "inserted_window_dims"), *batches)]
    windows = dict(zip(spanned, window))

    def update(b: Builder, at: list[Value], old: list[Value]) -> list[Value]:
        outer = [index for d, index in enumerate(at) if d not in window]
        place: list[Index] = [at[windows[d]] if d in windows else 0 for d in range(len(sizes))]
        for d, source in batches.items():
            place[d] = outer[source - (source > vector)]
        fits = [b.constant(1, b.integer(1))]
        for number, d in enumerate(moved):
            where: list[Index] = [*outer[:vector], *[number] * (vector < starts.type.rank), *outer[vector:]]
            start = b.cast_index(element(b, starts, where), b.index)
            fits.append(b.compare("ule", start, b.binary("subi", sizes[d], extents[windows[d]] if d in windows else 1)))
            place[d] = b.add(place[d], b.select(fits[-1], start, 0))
        olds = [element(b, tensor, place) for tensor in old]
        news = _run(b, body_of(op), [*olds, *(element(b, tensor, at) for tensor in updates)])
        is_inside = reduce(partial(b.binary, "andi"), fits)
        return [insert(b, b.select(is_inside, new, was), tensor, place) for new, was, tensor in zip(news, olds, old)]

    is_empty = 0 in targets[0].type.shape
    replace_op(op, targets if is_empty else nest(b, extents, targets, update))


def _torch_scatter(op: Operation) -> None:
    """Each row of `starts` has the place of one update, whose own dimensions are the last ones of the target."""
    b, (updates, starts, target) = Builder.before(op), listed(op.operands)
    sizes, moved = sizes_of(b, target), _numbers(op, "dimension_map")

    def update(b: Builder, at: list[Value], old: list[Value]) -> list[Value]:
        place: list[Index] = [*[0] * (len(sizes) - len(at) + 1), *at[1:]]
        for number, d in enumerate(moved):
            place[d] = b.add(place[d], b.cast_index(element(b, starts, [at[0], number]), b.index))
            b.check(b.compare("ult", place[d], sizes[d]), "the index of a scatter is out of range")
        (new,) = _run(b, body_of(op), [element(b, updates, at), element(b, old[0], place)])
        return [insert(b, new, old[0], place)]

    replace_op(op, nest(b, sizes_of(b, updates), [target], update))


def _scan(op: Operation) -> None:
    """An inclusive one starts from the first element, and the other kind from its accumulator."""
    b, (source, output, totals) = Builder.before(op), listed(op.operands)
    (axis,), is_inclusive, sizes = _numbers(op, "dimension"), _numbers(op, "inclusive"), sizes_of(b, source)

    def line(b: Builder, outer: list[Value], tensors: list[Value]) -> list[Value]:
        def step(b: Builder, i: Value, carried: list[Value]) -> list[Value]:
            (tensor, before), at = carried, [*outer[:axis], i, *outer[axis:]]
            term = element(b, source, at)
            (after,) = _run(b, body_of(op), [before, term])
            after = b.select(b.compare("eq", i, 0), term, after) if is_inclusive else after
            return [insert(b, after if is_inclusive else before, tensor, at), after]

        tensor, total = b.loop(0, sizes[axis], 1, step, [tensors[0], element(b, totals, outer)])
        return [tensor, *(insert(b, total, other, outer) for other in tensors[1:])]

    needs_totals = has_uses(op.results[1])
    results = nest(b, sizes[:axis] + sizes[axis + 1 :], [output, *[totals] * needs_totals], line)
    replace_op(op, results)


def _sort(op: Operation) -> None:
    """Its region gets two elements of each operand, and tells whether the first ones come first."""
    b, tensors = Builder.before(op), listed(op.operands)
    (axis,) = _numbers(op, "dimension") or [tensors[0].type.rank - 1]

    def precedes(b: Builder, first: list[Index], second: list[Index]) -> Value:
        return _run(b, body_of(op), [element(b, tensor, at) for tensor in tensors for at in (first, second)])[0]

    order = first_in_order(b, sizes_of(b, tensors[0]), axis, b.dim(tensors[0], axis), precedes)
    replace_op(op, [taken(b, tensor, axis, order) for tensor in tensors])


def _pass_through(op: Operation) -> None:
    replace_op(op, listed(op.operands))


_LOWERINGS = {
    "stablehlo.while": _while,
    "stablehlo.if": _branch,
    "stablehlo.case": _branch,
    "stablehlo.scatter": _scatter,
    "stablehlo.sort": _sort,
    "stablehlo.optimization_barrier": _pass_through,
    "tm_tensor.scatter": _torch_scatter,
    "tm_tensor.scan": _scan,
}


def _unwrap_scalars(root: Operation) -> None:
    """In the body of a reduction, each scalar is put into a tensor and taken out again."""
    for op in collect(root, "tensor.extract"):
        if (maker := defining_op(op.operands[0])) and maker.name == "tensor.from_elements" and len(op.operands) == 1:
            replace_op(op, listed(maker.operands))
    for op in (op for op in collect(root, "tensor.from_elements") if not has_uses(op.result)):
        op.erase()


def is_left_over(name: str) -> bool:
    """Whether an op is of a dialect that we lack, and has no lowering here."""
    is_harmless = name in _LOWERINGS or name == _SEED or name.endswith((".return", ".yield"))
    return name.startswith(_FOREIGN) and not is_harmless


def lower_leftovers(root: Operation) -> None:
    """Inner ops go first, so that each region is lowered by the time it is copied."""
    for cast in collect(root, "builtin.unrealized_conversion_cast"):
        if types_of(cast.operands) == types_of(cast.results):  # It was one to unsigned integers, or back.
            _pass_through(cast)
    if collect(root, lambda name: name.startswith("stablehlo.")):
        for op in collect(root, "linalg.generic"):
            _on_scalars(op)
    for op in collect(root, *_LOWERINGS):
        _LOWERINGS[op.name](op)
    _unwrap_scalars(root)
    if left := collect(root, is_left_over):
        raise cannot_lower([Refused(op.name, place_of(op.location)) for op in left])
    for op in collect(root, _SEED):
        op.erase()
