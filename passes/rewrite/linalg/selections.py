"""Turns a gather of one element from each row of a temporary into a reduction, as in a cross-entropy loss.

    %picked = linalg.generic ins(%labels) { tensor.extract %table[linalg.index 0, %label] }

becomes

    %picked = linalg.generic ins(%columns, %table) { linalg.index 1 == %column ? %element : %picked }

A gather needs its table whole. A reduction takes in the table's producer, and runs in tiles with the ops before that.
It reads each element once, which is no more work than it took to make the table.
"""

from ....analysis.flow.ops import Op
from ....analysis.flow.program import Function
from ....analysis.sizes.symbolic import sizes_of
from ....analysis.tensors.lookups import Lookup
from ....base.polynomial import Size
from ....dialect.builder import Builder, Row
from ....dialect.handles import Operation, Value
from ....dialect.structured import Linear, Structured
from ..shapes.size_emitter import PolynomialEmitter
from .gathers import extracts_in, rewrite_gathers, subscripts_of


def _is_only_for(function: Function, table: Value, gather: Op) -> bool:
    """Whether a linalg op beside the gather makes it, and one read there is all that it is made for."""
    snapshot, value = function.snapshot, function.snapshot.ids[table]
    maker = snapshot.defining_op(value)
    while maker and maker.traits.reshapes:
        maker = snapshot.defining_op(maker.operands[0])
    reads = sum(use.owner.name != "tensor.dim" for use in table.uses)
    return maker is not None and maker in function.structured and maker.block is gather.block and reads == 1


def _takes_one_of_each_row(subscripts: list[Linear | None], trips: tuple[Size, ...]) -> bool:
    rows = [subscript.loop for subscript in subscripts if subscript is not None and subscript.loop is not None]
    repeating = {loop for loop, size in enumerate(trips) if size != 1}
    return subscripts.count(None) == 1 and len(rows) == len({*rows}) and set() < repeating <= {*rows}


def _columns(b: Builder, op: Structured, lookup: Lookup, axis: int, blank: Value) -> Value:
    """The index that comes from data, for each iteration. Its assertions come along."""
    inputs, rows = [op.op.operands[i] for i in lookup.inputs], [op.maps[i] for i in lookup.inputs]
    new, body, elements = b.generic(inputs, [blank], [*rows, range(op.loops)], op.loops)
    mapping = dict(zip((op.arguments[i] for i in lookup.inputs), elements))
    for step in lookup.steps:
        body.clone(step, mapping)
    index = lookup.access.operands[1 + axis]
    body.op("linalg.yield", [mapping.get(index, index)])
    return new.result


def _picked(b: Builder, table: Value, row: Row, columns: Value, start: Value) -> Value:
    """`row` has the table's subscripts, with one more loop than `columns` has dimensions."""
    loops = columns.type.rank
    new, body, (column, element, kept) = b.generic(
        [columns, table], [start], [range(loops), row, range(loops)], loops + 1
    )
    is_wanted = body.compare("eq", body.value("linalg.index", [], b.index, dim=loops), column)
    body.op("linalg.yield", [body.select(is_wanted, element, kept)])
    return new.result


def _with_a_reduction(function: Function, op: Op) -> Operation | None:
    structured = function.structured[op]
    for extract in extracts_in(function, op):
        table, trips = extract.operands[0], sizes_of(function).trips(op.operands, structured)
        subscripts = subscripts_of(function, extract, trips)
        if not _is_only_for(function, table, op) or not _takes_one_of_each_row(subscripts, trips):
            continue
        if lookup := Lookup.of(structured, extract):
            emit, loops = PolynomialEmitter(function, b := Builder.before(op.handle)), structured.loops
            sizes, row = [*map(emit, trips)], [loops if subscript is None else subscript for subscript in subscripts]
            columns = _columns(b, structured, lookup, subscripts.index(None), b.empty(sizes, b.index))
            picked = _picked(b, table, row, columns, b.filled(sizes, b.zero(table.type.element_type)))
            operands, rows = [picked, *op.handle.operands], [range(loops), *structured.maps]
            return structured.rebuilt(b, operands, rows, loops, [extract])
    return None


def reduce_selections(function: Function) -> None:
    rewrite_gathers(function, _with_a_reduction)
