"""Takes the allocs of our own out of their loops, where there is no arena.

    scf.for { %window = memref.alloc() {bufplan.owned}; ... }

becomes

    %window = memref.alloc() {bufplan.owned}
    scf.for { ... }

They are then all held at once. So those that take turns within a trip become views of the largest.
"""

from collections import defaultdict
from dataclasses import dataclass

from ...analysis.aliases.plannable import is_simple
from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.ops import Op
from ...analysis.flow.program import Function
from ...analysis.lifetimes.userange import useranges_of
from ...analysis.nests.subscripts import LOOPS, Linearizer
from ...analysis.sizes.symbolic import sizes_of
from ...base.errors import BufplanError
from ...base.layout import Layout
from ...base.polynomial import at_most
from ...dialect.bindings import int_attribute
from ...dialect.builder import Builder
from ...dialect.plan import OWNED
from ...dialect.types import is_identity
from .._base import Pass, option, register_pass
from ..rewrite.erasing import erase_unused, keep_alignment
from ..rewrite.shapes.size_emitter import PolynomialEmitter


def _outermost(function: Function, alloc: Op) -> Op:
    """The loop ahead of which its size is known, or itself."""
    shape, place = sizes_of(function).shape(alloc.results[0]), alloc
    while (loop := place.block.parent) and loop.name in LOOPS:
        if not all(map(Linearizer(function, loop).is_invariant, shape)):
            break
        place = loop
    return place


def _in_turns(function: Function, allocs: list[Op]) -> list[list[Op]]:
    """Groups of which no two interfere. The first of each can hold any of the others."""
    sizes, useranges, groups = sizes_of(function), useranges_of(function), list[list[Op]]()

    def fits(alloc: Op, group: list[Op]) -> bool:
        buffer, host = alloc.results[0], group[0].results[0]
        own, its = function.snapshot.types[buffer], function.snapshot.types[host]
        is_alike = (own.element_type, own.memory_space) == (its.element_type, its.memory_space)
        is_apart = not any(useranges.of(buffer).interferes(useranges.of(other.results[0])) for other in group)
        is_dense = is_identity(own) and is_identity(its)
        return is_alike and is_dense and is_apart and at_most(sizes.count(buffer), sizes.count(host))

    for alloc in sorted(allocs, key=lambda op: -sizes.typical_bytes(op.results[0])):
        if group := next((group for group in groups if fits(alloc, group)), None):
            group.append(alloc)
        else:
            groups.append([alloc])
    return groups


def _hoist(function: Function, group: list[Op], loop: Op) -> None:
    emit, sizes, (host, *guests) = PolynomialEmitter(function, Builder.before(loop.handle)), sizes_of(function), group
    extents = zip(sizes.shape(host.results[0]), host.handle.result.type.shape)
    for position, size in enumerate(size for size, declared in extents if declared < 0):
        host.handle.operands[position] = emit.value(size)
    host.handle.move_before(loop.handle)
    keep_alignment(host, guests)
    for guest in guests:
        view = emit.view(host.handle.result, Layout.dense(sizes.shape(guest.results[0])), guest.handle.result.type)
        guest.handle.result.replace_all_uses_with(view)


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
        by_loop: dict[Op, list[Op]] = defaultdict(list)
        for alloc in (ours[buffer] for buffer in simple):
            if (loop := _outermost(function, alloc)) is not alloc:
                by_loop[loop].append(alloc)
        groups = [(group, loop) for loop, allocs in by_loop.items() for group in _in_turns(function, allocs)]
        for group, loop in groups:
            _hoist(function, group, loop)
        erase_unused(guest for group, _ in groups for guest in group[1:])
        if groups:
            function.program.statistics["allocs hoisted"] += sum(map(len, by_loop.values()))
            function.changed()
