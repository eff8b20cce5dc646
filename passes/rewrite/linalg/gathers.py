"""Turns a `tensor.extract` in the body of a linalg op into an input, where its indices are just those of loops.

    linalg.generic outs(%init) { tensor.extract %x[linalg.index 1] }

becomes

    linalg.generic ins(%x : (d0, d1) -> (d1)) outs(%init)
"""

from ....analysis.flow.ops import Op
from ....analysis.flow.program import Function
from ....analysis.sizes.symbolic import sizes_of
from ....base.polynomial import Size
from ....dialect.bindings import constant_of, defining_op
from ....dialect.builder import PREDICATES, Builder, replace_op
from ....dialect.handles import Operation, Value
from ....dialect.structured import Linear, Map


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


def _map_of(function: Function, extract: Operation, trips: tuple[Size, ...]) -> Map | None:
    source, *indices = extract.operands
    if source not in function.snapshot.ids:
        return None
    subscripts = []
    for index, size, declared in zip(
        indices, sizes_of(function).shape(function.snapshot.ids[source]), source.type.shape
    ):
        if isinstance(number := constant_of(index), int) and 0 <= number < declared:
            subscripts.append(Linear(number, ()))
        elif (loop := _loop_of(function, index, trips)) is not None and size == trips[loop]:
            subscripts.append(Linear(0, ((loop, 1),)))
        else:
            return None
    return tuple(subscripts)


def _with_inputs(function: Function, op: Op) -> Operation | None:
    structured = function.structured[op]
    operands, count = list(op.handle.operands), structured.inputs
    is_on_tensors = all(function.snapshot.is_tensor[value] for value in op.operands[: len(operands)])
    if not is_on_tensors or not all(map(structured.covers, range(count, len(operands)))):
        return None
    trips = sizes_of(function).trips(op.operands, structured)
    extracts = (o for o in structured.body if o.name == "tensor.extract")
    maps = {extract: map_ for extract in extracts if (map_ := _map_of(function, extract, trips)) is not None}
    if not maps:
        return None
    sources, rows = [extract.operands[0] for extract in maps], [*maps.values(), *structured.maps]
    return structured.rebuilt(Builder.before(op.handle), [*sources, *operands], rows, structured.loops, [*maps])


def resolve_gathers(function: Function) -> None:
    snapshot = function.snapshot
    outer = {op: op.operands[len(found.maps) :] for op, found in function.structured.items()}
    gathers = [op for op, values in outer.items() if any(snapshot.is_tensor[value] for value in values)]
    found = [(op, new) for op in gathers if (new := _with_inputs(function, op)) is not None]
    for op, new in reversed(found):
        replace_op(op.handle, new.results)
    if found:
        function.changed()
