"""Lowers the ops that the converters leave behind. We do not have their dialects, so they are unregistered ops here."""

import re
from collections.abc import Callable, Sequence
from functools import partial, reduce

from ...base.errors import BufplanError
from ...dialect.bindings import body_of, collect, defining_op, has_uses, listed, ops_in, types_of
from ...dialect.builder import Builder, Index, replace_op
from ...dialect.handles import BlockHandle, Operation, Type, Value
from ...dialect.structured import input_count
from ...dialect.types import is_tensor

_FOREIGN = ("stablehlo.", "chlo.", "mhlo.", "sdy.", "tm_tensor.", "torch.", "torch_c.", "ml_program.")
_ScalarBody = Callable[[Builder, list[Value], list[Value]], Sequence[Value]]
"""From the indices and the carried values to the next of those."""


def _numbers(op: Operation, name: str) -> list[int]:
    """Those of a property, which the bindings show of an unregistered op only in print."""
    text = op.get_asm(binary=True, use_local_scope=True, skip_regions=True).decode(errors="replace")
    match = re.search(rf"\b{name} = (?:\[([^]]*)|array<i64:?([^>]*)|(\d+|true))", text)
    return (
        [int(number) for number in re.findall(r"\d+", "".join(match.groups("")).replace("true", "1"))] if match else []
    )


def _element(b: Builder, tensor: Value, indices: Sequence[Index] = ()) -> Value:
    if (maker := defining_op(tensor)) and maker.name == "tensor.from_elements" and not indices:
        return maker.operands[0]
    return b.value("tensor.extract", [tensor, *map(b.materialize, indices)], tensor.type.element_type)


def _is_scalar_tensor(type_: Type) -> bool:
    return is_tensor(type_) and type_.has_rank and type_.rank == 0


def _unwrapped(b: Builder, values: Sequence[Value]) -> list[Value]:
    return [_element(b, value) if _is_scalar_tensor(value.type) else value for value in values]


def _wrapped(b: Builder, values: Sequence[Value], types: Sequence[Type]) -> list[Value]:
    return [v if v.type == t else b.value("tensor.from_elements", [v], t) for v, t in zip(values, types)]


def _run(b: Builder, block: BlockHandle, arguments: Sequence[Value]) -> list[Value]:
    """A copy of a block. What it takes and yields as a tensor of rank zero is a scalar outside."""
    mapping = dict(zip(block.arguments, _wrapped(b, arguments, types_of(block.arguments))))
    *ops, end = ops_in(block)
    for op in ops:
        b.clone(op, mapping)
    return _unwrapped(b, [mapping.get(value, value) for value in end.operands])


def _nest(
    b: Builder, sizes: Sequence[Index], carried: Sequence[Value], body: _ScalarBody, *outer: Value
) -> list[Value]:
    if not sizes:
        return [*body(b, [*outer], [*carried])]
    return b.loop(0, sizes[0], 1, lambda b, i, values: _nest(b, sizes[1:], values, body, *outer, i), carried)


def _sizes(b: Builder, tensor: Value) -> list[Index]:
    return [b.dim(tensor, d) for d in range(tensor.type.rank)]


def _insert(b: Builder, element: Value, tensor: Value, indices: Sequence[Index]) -> Value:
    return b.value("tensor.insert", [element, tensor, *map(b.materialize, indices)], tensor.type)


def _on_scalars(op: Operation) -> None:
    """StableHLO has its counters and conditions in tensors, each of which would get a buffer and a kernel."""
    operands = listed(op.operands)
    if all(_is_scalar_tensor(value.type) for value in operands) and not any(
        map(has_uses, listed(body_of(op).arguments)[input_count(op) :])
    ):
        b, inputs = Builder.before(op), operands[: input_count(op)]
        replace_op(op, _wrapped(b, _run(b, body_of(op), _unwrapped(b, inputs)), types_of(op.results)))


def _while(op: Operation) -> None:
    b = Builder.before(op)
    types = types_of(inits := _unwrapped(b, listed(op.operands)))
    loop = b.op("scf.while", inits, types, regions=2)
    before, after = (b.ir.Block.create_at_start(region, types, [b.location] * len(types)) for region in loop.regions)
    test, trip = b.inside(before), b.inside(after)
    test.op("scf.condition", [*_run(test, op.regions[0].blocks[0], listed(before.arguments)), *before.arguments])
    trip.op("scf.yield", _run(trip, op.regions[1].blocks[0], listed(after.arguments)))
    replace_op(op, _wrapped(b, listed(loop.results), types_of(op.results)))


def _branch(op: Operation) -> None:
    """An `if`, or a `case`, whose last region is also its default."""
    b, blocks = Builder.before(op), [region.blocks[0] for region in op.regions]
    choice = _element(b, op.operands[0])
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
    sizes, extents = _sizes(b, targets[0]), _sizes(b, updates[0])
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
            start = b.cast_index(_element(b, starts, where), b.index)
            fits.append(b.compare("ule", start, b.binary("subi", sizes[d], extents[windows[d]] if d in windows else 1)))
            place[d] = b.add(place[d], b.select(fits[-1], start, 0))
        olds = [_element(b, tensor, place) for tensor in old]
        news = _run(b, body_of(op), [*olds, *(_element(b, tensor, at) for tensor in updates)])
        is_inside = reduce(partial(b.binary, "andi"), fits)
        return [_insert(b, b.select(is_inside, new, was), tensor, place) for new, was, tensor in zip(news, olds, old)]

    is_empty = 0 in targets[0].type.shape
    replace_op(op, targets if is_empty else _nest(b, extents, targets, update))


def _torch_scatter(op: Operation) -> None:
    """Each row of `starts` has the place of one update, whose own dimensions are the last ones of the target."""
    b, (updates, starts, target) = Builder.before(op), listed(op.operands)
    sizes, moved = _sizes(b, target), _numbers(op, "dimension_map")

    def update(b: Builder, at: list[Value], old: list[Value]) -> list[Value]:
        place: list[Index] = [*[0] * (len(sizes) - len(at) + 1), *at[1:]]
        for number, d in enumerate(moved):
            place[d] = b.add(place[d], b.cast_index(_element(b, starts, [at[0], number]), b.index))
            b.check(b.compare("ult", place[d], sizes[d]), "the index of a scatter is out of range")
        (new,) = _run(b, body_of(op), [_element(b, updates, at), _element(b, old[0], place)])
        return [_insert(b, new, old[0], place)]

    replace_op(op, _nest(b, _sizes(b, updates), [target], update))


def _scan(op: Operation) -> None:
    """An inclusive one starts from the first element, and the other kind from its accumulator."""
    b, (source, output, totals) = Builder.before(op), listed(op.operands)
    (axis,), is_inclusive, sizes = _numbers(op, "dimension"), _numbers(op, "inclusive"), _sizes(b, source)

    def line(b: Builder, outer: list[Value], tensors: list[Value]) -> list[Value]:
        def step(b: Builder, i: Value, carried: list[Value]) -> list[Value]:
            (tensor, before), at = carried, [*outer[:axis], i, *outer[axis:]]
            element = _element(b, source, at)
            (after,) = _run(b, body_of(op), [before, element])
            after = b.select(b.compare("eq", i, 0), element, after) if is_inclusive else after
            return [_insert(b, after if is_inclusive else before, tensor, at), after]

        tensor, total = b.loop(0, sizes[axis], 1, step, [tensors[0], _element(b, totals, outer)])
        return [tensor, *(_insert(b, total, other, outer) for other in tensors[1:])]

    needs_totals = has_uses(op.results[1])
    results = _nest(b, sizes[:axis] + sizes[axis + 1 :], [output, *[totals] * needs_totals], line)
    replace_op(op, results)


def _pass_through(op: Operation) -> None:
    replace_op(op, listed(op.operands))


_LOWERINGS = {
    "stablehlo.while": _while,
    "stablehlo.if": _branch,
    "stablehlo.case": _branch,
    "stablehlo.scatter": _scatter,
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
    for op in collect(root, lambda name: name.startswith(_FOREIGN) and not name.endswith((".return", ".yield"))):
        if op.name != "ml_program.global":
            raise BufplanError(f"cannot lower '{op.name}'", op.location)
        op.erase()  # The seed of torch-mlir's random numbers. Each use of it has been refused.
