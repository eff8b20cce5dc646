"""Copies of tensors, as ops that a band can cut.

    return tensor.extract_slice %y

becomes

    return linalg.copy ins(tensor.extract_slice %y)
"""

from collections.abc import Sequence

from ....analysis.flow.ops import ValueId
from ....analysis.flow.program import Function
from ....analysis.sizes.symbolic import sizes_of
from ....dialect.builder import Builder, Index
from ....dialect.handles import Value
from ....dialect.plan import donations
from ..shapes.size_emitter import PolynomialEmitter


def tileable_copy(b: Builder, tensor: Value, sizes: Sequence[Index] = ()) -> Value:
    """Without its `sizes` it is measured, for which a temporary has to be whole."""
    rank = tensor.type.rank
    blank = b.empty(sizes or [b.dim(tensor, d) for d in range(rank)], tensor.type.element_type)
    op, body, (element, _) = b.generic([tensor], [blank], [range(rank)] * 2, rank)
    body.op("linalg.yield", [element])
    return op.result


def _is_cut_from_a_temporary(function: Function, value: ValueId) -> bool:
    snapshot, is_cut = function.snapshot, False
    while (op := snapshot.defining_op(value)) and op.traits.view and len(snapshot.users[value]) == 1:
        is_cut, value = is_cut or op.name == "tensor.extract_slice", op.operands[0]
    return is_cut and op in function.structured and len(snapshot.users[value]) == 1


def copy_returned_slices(function: Function) -> None:
    """Bufferization would copy them too, but only once what they are cut from is whole."""
    end, in_arguments = function.snapshot.blocks[0].ops[-1], donations(function.handle).values()
    results = (pair for pair in enumerate(end.operands) if pair[0] not in in_arguments and end.name == "func.return")
    cut = [position for position, value in results if _is_cut_from_a_temporary(function, value)]
    for position in cut:
        part = end.handle.operands[position]
        b = Builder.before(end.handle, part.location)
        sizes = [*map(PolynomialEmitter(function, b), sizes_of(function).shape(end.operands[position]))]
        end.handle.operands[position] = b.cast_tensor(tileable_copy(b, part, sizes), part.type)
    if cut:
        function.changed()
