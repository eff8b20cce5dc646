"""Takes the allocs of our own out of their loops, where there is no arena.

    scf.for { %window = memref.alloc() {bufplan.owned}; ... }

becomes

    %window = memref.alloc() {bufplan.owned}
    scf.for { ... }
"""

from dataclasses import dataclass

from ...analysis.aliases.plannable import is_simple
from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.ops import Op
from ...analysis.flow.program import Function
from ...analysis.nests.subscripts import LOOPS, Linearizer
from ...analysis.sizes.symbolic import sizes_of
from ...base.errors import BufplanError
from ...dialect.bindings import int_attribute
from ...dialect.builder import Builder
from ...dialect.plan import OWNED
from .._base import Pass, option, register_pass
from ..rewrite.shapes.size_emitter import PolynomialEmitter


def _outermost(function: Function, alloc: Op) -> Op:
    """The loop ahead of which its size is known, or itself."""
    shape, place = sizes_of(function).shape(alloc.results[0]), alloc
    while (
        (loop := place.block.parent) and loop.name in LOOPS and all(map(Linearizer(function, loop).is_invariant, shape))
    ):
        place = loop
    return place


@register_pass("hoist-allocs")
@dataclass(frozen=True)
class HoistAllocs(Pass):
    """Make the windows of a band once, ahead of its loop, and not in each trip."""

    alignment: int = option(0, "the least alignment of each alloc that we free, in bytes")

    def __post_init__(self) -> None:
        if self.alignment < 0 or self.alignment & (self.alignment - 1):
            raise BufplanError(f"alignment must be a power of two, not {self.alignment}")

    def run_on_function(self, function: Function) -> None:
        ours = {buffer: op for buffer, op in function.allocs.items() if OWNED in op.handle.attributes}
        for op in (op for op in ours.values() if int_attribute(op.handle, "alignment") < self.alignment):
            op.handle.attributes["alignment"] = Builder.before(op.handle).attr(self.alignment)
        simple = (b for b in ours if is_simple(function, b) and b not in points_to_of(function).returned)
        moves = {ours[b]: place for b in simple if (place := _outermost(function, ours[b])) is not ours[b]}
        for alloc, place in moves.items():
            emit, buffer = PolynomialEmitter(function, Builder.before(place.handle)), alloc.results[0]
            sizes = zip(sizes_of(function).shape(buffer), function.snapshot.types[buffer].shape)
            for position, size in enumerate(size for size, declared in sizes if declared < 0):
                alloc.handle.operands[position] = emit.value(size)
            alloc.handle.move_before(place.handle)
        if moves:
            function.program.statistics["allocs hoisted"] += len(moves)
            function.changed()
