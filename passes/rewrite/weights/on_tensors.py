"""Gives each linalg op a copy of its weights, or of the rows that it looks up. Bands can cut that like any other op.

    linalg.matmul ins(%x, %w)
    linalg.generic ins(%ids) { arith.addf (tensor.extract %table[%id, linalg.index 1]), ... }

become

    linalg.matmul ins(%x, linalg.copy ins(%w))
    linalg.generic ins(%ids, linalg.generic ins(%ids) { tensor.extract %table[%id, linalg.index 1] }) { arith.addf }
"""

import math

from ....analysis.aliases.weight_uses import ViewUse, uses_through_views
from ....analysis.flow.ops import Op
from ....analysis.flow.program import Function
from ....analysis.tensors.lookups import Lookup
from ....base.polynomial import TYPICAL_SIZE
from ....dialect.bindings import attribute, collect
from ....dialect.builder import Builder, replace_op
from ....dialect.constants import is_weight
from ....dialect.handles import Operation, Value
from ....dialect.structured import Linear, Structured, input_count
from ....dialect.types import element_bytes, typical_count
from ....planning.machine import Machine
from ..linalg.copies import tileable_copy

_DEARER = 4  # Rows may take so many times as long to read as their whole table, since they take less memory.


def _is_worth_it(op: Structured, lookup: Lookup, machine: Machine) -> bool:
    """Whether to read just what is looked up. A number of rows that only the run tells may well be small."""
    table, unknown = lookup.access.operands[0].type, TYPICAL_SIZE if lookup.row is None else 1
    width, sizes = element_bytes(table.element_type) or 1, [n if n >= 0 else unknown for n in op.sizes]
    runs = math.prod(sizes[loop] for loop in lookup.loops if loop != lookup.row)
    each = machine.cycles_to_read(width * (1 if lookup.row is None else sizes[lookup.row]))
    return runs * each <= _DEARER * machine.cycles_to_read(width * typical_count(table.shape))


def _looked_up(b: Builder, op: Structured, lookup: Lookup) -> tuple[Value, list[int]]:
    """A tensor of all that it looks up, and the loop of each dimension. It is empty if the op makes no trip."""
    outer = (d for d, size in enumerate(op.sizes) if d != lookup.row and (d in lookup.loops or size <= 0))
    loops, operands = [*outer, *([] if lookup.row is None else [lookup.row])], list(op.op.operands)
    sizes = [b.dim(operands[position], d) for position, d in map(op.form.size_source, loops)]
    maps = [op.maps[position] for position in lookup.inputs]
    rows = [[Linear(s.constant, tuple((loops.index(d), c) for d, c in s.terms)) for s in map_] for map_ in maps]
    blank, inputs = b.empty(sizes, lookup.access.result.type), [operands[position] for position in lookup.inputs]
    new, body, elements = b.generic(inputs, [blank], [*rows, range(len(loops))], len(loops))
    mapping = {op.arguments[position]: element for position, element in zip(lookup.inputs, elements)}
    for step in (*lookup.steps, lookup.access):
        copy = body.clone(step, mapping)
        if step.name == "linalg.index":
            copy.attributes["dim"] = b.attr(loops.index(step.attributes["dim"].value))
    body.op("linalg.yield", [mapping[lookup.access.result]])
    return new.result, loops


def _with_rows_apart(op: Operation, tables: set[Value], machine: Machine) -> Operation:
    """One lookup after the other becomes an input, since the index of the next may come from it."""
    while structured := Structured.of(op):
        accesses = (own for own in structured.body if own.name == "tensor.extract" and own.operands[0] in tables)
        lookups = filter(None, (Lookup.of(structured, access) for access in accesses))
        if (lookup := next((own for own in lookups if _is_worth_it(structured, own, machine)), None)) is None:
            break
        b = Builder.before(op)
        rows, loops = _looked_up(b, structured, lookup)
        new = structured.rebuilt(b, [rows, *op.operands], [loops, *structured.maps], structured.loops, [lookup.access])
        replace_op(op, new.results)
        op = new
    return op


def _copy_for(op: Operation, weights: list[Value], machine: Machine) -> None:
    """An init needs none: bufferization copies a constant before anything overwrites it."""
    op = _with_rows_apart(op, {*weights}, machine)
    b, places = Builder.before(op), [(op, position) for position in range(input_count(op))]
    places += ((access, 0) for access in collect(op, "tensor.extract"))
    copies: dict[Value, Value] = {}
    for user, position in places:
        if (weight := user.operands[position]) in weights:
            if weight not in copies:
                copies[weight] = tileable_copy(b, weight)
            user.operands[position] = copies[weight]


def _is_dense(use: ViewUse) -> bool:
    type_ = use.function.snapshot.types[use.value]
    return type_.has_rank and type_.encoding is None


def copy_weights(function: Function, machine: Machine) -> int:
    """Returns for how many ops. The other uses are left for `read_weights`."""
    snapshot, users = function.snapshot, dict[Op, list[Value]]()
    for constant in snapshot.named("arith.constant"):
        if snapshot.is_tensor[constant.results[0]] and is_weight(attribute(constant.handle, "value")):
            for use in filter(_is_dense, uses_through_views(function, constant, constant.results[0])):
                if use.op.results and use.op.structured and not use.op.structured.is_plain_copy:
                    users.setdefault(use.op, []).append(snapshot.values[use.value])
    for op in users:
        _copy_for(op.handle, users[op], machine)
    if users:
        function.changed()
    return len(users)
