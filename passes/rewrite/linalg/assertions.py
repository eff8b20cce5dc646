"""Takes the assertions out of the body of a linalg op on tensors, such as those on the indices of a gather.

    linalg.generic ins(%indices) { cf.assert %in_range; tensor.extract ... }

becomes

    scf.for %i { cf.assert %in_range }
    linalg.generic ins(%indices) { tensor.extract ... }

They run in loops of their own, just before the op. The op is then free to run later, in tiles, or more than once.
"""

from ....analysis.flow.program import Function
from ....analysis.sizes.symbolic import sizes_of
from ....base.polynomial import Size
from ....dialect.builder import Builder, Index
from ....dialect.structured import Structured
from ....dialect.traits import traits_of
from ....dialect.types import is_tensor
from ..shapes.size_emitter import PolynomialEmitter


def _emit_checks(b: Builder, op: Structured, loops: list[tuple[int, Index]], indices: dict[int, Index]) -> None:
    """`loops` are those that are still to be opened, each with its trip count."""
    if loops:
        (loop, trips), *rest = loops
        b.loop(0, trips, 1, lambda inner, i, _: _emit_checks(inner, op, rest, indices | {loop: i}))
        return
    operands, body = op.needed_for((), with_assertions=True)
    mapping = {op.arguments[i]: op.op.operands[i] for i in operands}
    for i in (i for i in operands if is_tensor(op.op.operands[i].type)):
        tensor, at = op.op.operands[i], [subscript.at(b, indices) for subscript in op.maps[i]]
        mapping[op.arguments[i]] = b.value("tensor.extract", [tensor, *at], tensor.type.element_type)
    for inner in body:
        if inner.name == "linalg.index":
            mapping[inner.result] = b.materialize(indices[inner.attributes["dim"].value])
        else:
            b.clone(inner, mapping)


def _checked_loops(op: Structured, trips: tuple[Size, ...]) -> list[int] | None:
    """Those on which the assertions depend. None if that is the whole op, whose inputs they would then keep whole."""
    operands, body = op.needed_for((), with_assertions=True)
    if 0 in trips or any(i >= op.inputs for i in operands):
        return None
    loops = {loop for i in operands for subscript in op.maps[i] for loop, _ in subscript.terms}
    loops |= {inner.attributes["dim"].value for inner in body if inner.name == "linalg.index"}
    return sorted(loops) if any(size != 1 for loop, size in enumerate(trips) if loop not in loops) else None


def hoist_assertions(function: Function) -> None:
    """A body that `body_asserts` has no regions and no other effects, so parts of it may run twice."""
    asserting = [(op, found) for op, found in function.structured.items() if op.body_asserts and op.results]
    for op, structured in asserting:
        trips = sizes_of(function).trips(op.operands, structured)
        emit = PolynomialEmitter(function, Builder.before(op.handle))
        if (loops := _checked_loops(structured, trips)) is not None:
            # Where one of the other loops is empty, nothing is asserted.
            others = (size for loop, size in enumerate(trips) if loop not in loops and not isinstance(size, int))
            once = [(-1, emit.builder.binary("minsi", emit(size), 1)) for size in others]
            _emit_checks(emit.builder, structured, [*once, *((loop, emit(trips[loop])) for loop in loops)], {})
            for inner in [inner for inner in structured.body if traits_of(inner.name).asserts]:
                inner.erase()
    if asserting:
        function.changed()
