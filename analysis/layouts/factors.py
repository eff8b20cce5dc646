"""The temporaries that a product reads faster if they are stored transposed, such as the keys of attention.

If both factors are runs along the sum, a kernel's lanes are too, and it must add them up for each result. Where the
sums are short, that takes as long as the products. With the results' own last dimension last, the lanes need not.
"""

from collections.abc import Iterator

from ...planning.kernel_cost import tilings
from ...planning.machine import Machine
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from .op_nests import loops_of, nest_of
from .orders import Last, movable, ops_at, with_its_ties


def _candidates(function: Function, op: Op) -> Iterator[tuple[ValueId, int]]:
    """The only input that moves along the result's rows, with that dimension, if it is a run along a reduction."""
    structured = function.structured[op]
    if len(op.results) != 1 or structured.inputs < 2 or structured.is_elementwise or not structured.maps[-1]:
        return
    parallel = [subscript.loop for subscript in structured.maps[-1]]
    if parallel[-1] is None:
        return
    places = [(i, d) for i, d in structured.form.dimensions_of(parallel[-1]) if i < structured.inputs]
    if len(places) == 1:
        ((position, dimension),) = places
        if structured.maps[position][-1].loop not in parallel:
            yield op.operands[position], dimension


def _cycles(function: Function, ops: set[Op], last: Last, machine: Machine) -> float:
    nests = (nest_of(function, op, loops_of(function, op, last)) for op in sorted(ops, key=lambda op: op.point))
    return sum(tilings(machine, nest)[0][0] for nest in nests)


def factors_to_transpose(function: Function, machine: Machine) -> Last:
    """Those for which all the ops that make or use them are then faster together."""
    chosen = Last()
    for value, dimension in (found for op in function.structured for found in _candidates(function, op)):
        moved = movable(function, with_its_ties(function, value, dimension))
        ops = {op for own in moved for op in ops_at(function, own) if op in function.structured}
        is_new = value in moved and chosen.keys().isdisjoint(moved)
        if is_new and _cycles(function, ops, chosen | moved, machine) < _cycles(function, ops, chosen, machine):
            chosen |= moved
    return chosen
