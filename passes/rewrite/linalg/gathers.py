"""Turns a `tensor.extract` in the body of a linalg op into an input, where its indices are just those of loops.

    linalg.generic outs(%init) { tensor.extract %x[linalg.index 1] }

becomes

    linalg.generic ins(%x : (d0, d1) -> (d1)) outs(%init)
"""

from collections.abc import Callable

from ....analysis.flow.ops import Op
from ....analysis.flow.program import Function
from ....analysis.sizes.symbolic import sizes_of
from ....base.polynomial import Size
from ....dialect.bindings import constant_of, defining_op
from ....dialect.builder import PREDICATES, Builder, replace_op
from ....dialect.handles import Operation, Value
from ....dialect.structured import Linear


def _loop_of(function: Function, index: Value, trips: tuple[Size, ...]) -> int | None:
    """A broadcast that only the run decides is written `size == 1 ? 0 : i`. That is `i`, if `i` is below that size."""
    op = defining_op(index)
    if op is None or op.name != "arith.select":
        return op.attributes["dim"].value if op is not None and op.name == "linalg.index" else None
    test, loop = defining_op(op.operands[0]), _loop_of(function, op.operands[2], trips)
    if loop is None or test is None or test.name != "arith.cmpi" or constant_of(op.operands[1]) != 0:
        return None
    size, predicate = function.snapshot.ids.get(test.operands[0]), PREDICATES[test.attributes["predicate"].value]
    asks_for_one = predicate == "eq" and constant_of(test.operands[1]) == 1
    return loop if asks_for_one and size is not None and sizes_of(function).number(size) == trips[loop] else None


def subscripts_of(function: Function, extract: Operation, trips: tuple[Size, ...]) -> list[Linear | None]:
    """None for an index that is neither a constant, nor a loop that runs through the whole dimension."""
    source, *indices = extract.operands
    shape = sizes_of(function).shape(function.snapshot.ids[source])
    subscripts: list[Linear | None] = []
    for index, size, declared in zip(indices, shape, source.type.shape):
        if isinstance(number := constant_of(index), int) and 0 <= number < declared:
            subscripts.append(Linear(number, ()))
        elif (loop := _loop_of(function, index, trips)) is not None and size == trips[loop]:
            subscripts.append(Linear(0, ((loop, 1),)))
        else:
            subscripts.append(None)
    return subscripts


def extracts_in(function: Function, op: Op) -> list[Operation]:
    """Those from outer tensors, in the body of a linalg op that could take more inputs."""
    structured, snapshot = function.structured[op], function.snapshot
    count = len(structured.maps)
    if not any(snapshot.is_tensor[value] for value in op.operands[count:]):
        return []
    is_on_tensors = all(snapshot.is_tensor[value] for value in op.operands[:count])
    if not is_on_tensors or not all(map(structured.covers, range(structured.inputs, count))):
        return []
    return [own for own in structured.body if own.name == "tensor.extract" and own.operands[0] in snapshot.ids]


def _with_inputs(function: Function, op: Op) -> Operation | None:
    structured, maps = function.structured[op], {}
    for extract in extracts_in(function, op):
        if None not in (row := subscripts_of(function, extract, sizes_of(function).trips(op.operands, structured))):
            maps[extract] = row
    if not maps:
        return None
    operands, rows = (
        [*(extract.operands[0] for extract in maps), *op.handle.operands],
        [*maps.values(), *structured.maps],
    )
    return structured.rebuilt(Builder.before(op.handle), operands, rows, structured.loops, [*maps])


def rewrite_gathers(function: Function, rebuild: Callable[[Function, Op], Operation | None]) -> None:
    found = [(op, new) for op in function.structured if (new := rebuild(function, op)) is not None]
    for op, new in reversed(found):
        replace_op(op.handle, new.results)
    if found:
        function.changed()


def resolve_gathers(function: Function) -> None:
    rewrite_gathers(function, _with_inputs)
