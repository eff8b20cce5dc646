"""Writes ops on tensors in a few words: whole ones in Einstein's notation, and others element by element."""

from collections.abc import Callable, Sequence
from typing import cast

from ...dialect.bindings import constant_of, defining_op, listed, types_of
from ...dialect.builder import Builder, Index
from ...dialect.constants import array_of
from ...dialect.handles import Type, Value
from ...dialect.types import is_tensor

Scalars = Callable[..., Value]
"""From a builder and an element of each operand to an element of the result."""
Trip = Callable[[Builder, list[Value], list[Value]], Sequence[Value]]
"""From the indices and the carried values to the next of those."""
Step = Callable[[Builder, list[Value]], Sequence[Value]]


def _known(value: Value) -> int | None:
    """ONNX has no scalars, so its settings are tensors."""
    if not is_tensor(value.type):
        return cast("int | None", constant_of(value))
    return None if (array := array_of(value)) is None else array.item()


def setting(value: Value) -> int:
    """An operand that is a constant."""
    number = _known(value)
    assert number is not None
    return number


def sizes_of(b: Builder, tensor: Value) -> list[Index]:
    return [b.dim(tensor, d) for d in range(tensor.type.rank)]


def as_index(b: Builder, number: Value) -> Index:
    if (known := _known(number)) is not None:
        return known
    return b.cast_index(element(b, number) if is_tensor(number.type) else number, b.index)


def element(b: Builder, tensor: Value, indices: Sequence[Index] = ()) -> Value:
    if (maker := defining_op(tensor)) and maker.name == "tensor.from_elements" and not indices:
        return maker.operands[0]
    return b.value("tensor.extract", [tensor, *map(b.materialize, indices)], tensor.type.element_type)


def insert(b: Builder, value: Value, tensor: Value, indices: Sequence[Index]) -> Value:
    return b.value("tensor.insert", [value, tensor, *map(b.materialize, indices)], tensor.type)


def clamped(b: Builder, index: Index, size: Index) -> Value:
    """For one that is in range anyway. It spares the call a check, and so its state a backup."""
    return b.binary("minsi", b.binary("maxsi", index, 0), b.add(size, -1))


def _rows(b: Builder, whole: Value, axis: int, start: Index, length: Index) -> list[Sequence[Index]]:
    """Their offsets, sizes and steps."""
    rank = whole.type.rank
    offsets = [start if d == axis else 0 for d in range(rank)]
    sizes = [length if d == axis else b.dim(whole, d) for d in range(rank)]
    return [offsets, sizes, [1] * rank]


def rows_of(b: Builder, tensor: Value, axis: int, start: Index, length: Index) -> Value:
    return b.slice(tensor, *_rows(b, tensor, axis, start, length))


def with_rows(b: Builder, tensor: Value, axis: int, start: Index, rows: Value) -> Value:
    return b.slice(rows, *_rows(b, tensor, axis, start, b.dim(rows, axis)), into=tensor)


def generate(b: Builder, sizes: Sequence[Index], type_: Type, make: Callable[[Builder, list[Value]], Value]) -> Value:
    """`make` gets the indices of an element."""
    loops = range(len(sizes))
    op, body, _ = b.generic([], [b.empty(sizes, type_)], [loops], len(sizes))
    body.op("linalg.yield", [make(body, [body.value("linalg.index", [], b.index, dim=d) for d in loops])])
    return op.result


def compute(b: Builder, notation: str, inputs: Sequence[Value], start: Value | Type, body: Scalars) -> Value:
    """As in `"ik,kj->ij"`, where a `0` is that index. With a tensor as its `start`, `body` gets its element last."""
    *spelled, result = notation.replace("->", ",").split(",")
    letters = [*dict.fromkeys(result + "".join(spelled).replace("0", ""))]
    rows = [[letter if letter == "0" else letters.index(letter) for letter in row] for row in (*spelled, result)]

    def size(letter: str) -> Index:
        tensor, row = next(pair for pair in zip(inputs, spelled) if letter in pair[1])
        return b.dim(tensor, row.index(letter))

    is_new = isinstance(start, b.ir.Type)
    init = b.empty([*map(size, result)], cast(Type, start)) if is_new else cast(Value, start)
    op, inside, elements = b.generic(inputs, [init], rows, len(letters))
    inside.op("linalg.yield", [body(inside, *elements[: len(elements) - is_new])])
    return op.result


def sum_type(b: Builder, type_: Type) -> Type:
    return type_ if type_.width > 32 else b.ir.F32Type.get()


def as_float(b: Builder, x: Value, type_: Type) -> Value:
    return x if x.type == type_ else b.value("arith.extf" if x.type.width < type_.width else "arith.truncf", [x], type_)


def add_product(b: Builder, x: Value, y: Value, total: Value) -> Value:
    return b.binary("addf", total, b.binary("mulf", as_float(b, x, total.type), as_float(b, y, total.type)))


def nest(b: Builder, sizes: Sequence[Index], carried: Sequence[Value], body: Trip, *outer: Value) -> list[Value]:
    if not sizes:
        return [*body(b, [*outer], [*carried])]
    return b.loop(0, sizes[0], 1, lambda b, i, values: nest(b, sizes[1:], values, body, *outer, i), carried)


def repeat(b: Builder, carried: Sequence[Value], test: Step, body: Step) -> list[Value]:
    """An `scf.while`. `test` gives one flag."""
    types = types_of(carried)
    loop = b.op("scf.while", carried, types, regions=2)
    before, after = (b.ir.Block.create_at_start(region, types, [b.location] * len(types)) for region in loop.regions)
    asking, trip = b.inside(before), b.inside(after)
    asking.op("scf.condition", [*test(asking, listed(before.arguments)), *before.arguments])
    trip.op("scf.yield", body(trip, listed(after.arguments)))
    return listed(loop.results)


def changed_if(b: Builder, condition: Value, values: Sequence[Value], change: Step) -> list[Value]:
    branch = b.op("scf.if", [condition], types_of(values), regions=2)
    then, otherwise = (b.inside(b.ir.Block.create_at_start(region)) for region in branch.regions)
    then.op("scf.yield", change(then, [*values]))
    otherwise.op("scf.yield", values)
    return listed(branch.results)
