"""Fixpoint buffer reuse, with the choices of mlir-hlo's pass of the same name.

    %a = memref.alloc()  ...last use of %a...
    %b = memref.alloc()  ...uses of %b...

becomes

    %a = memref.alloc()  ...last use of %a...  ...uses of %a...

1. Each buffer (an *item*) has a list of the buffers that it could replace, ordered by first use.
2. Choose: in program order, each item replaces the first buffer on its list that is still there. If that
   buffer has itself replaced one in this round, the item waits for the next round.
3. Update: the lists lose what was replaced, what now interferes, and each buffer that stands for one
   that was not on the list (transitive interference).
4. Repeat until nobody chooses.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.dominance import dominance_of
from ...analysis.flow.ops import ValueId
from ...analysis.flow.program import Function
from ...analysis.lifetimes.reuse_candidates import Candidates
from ...analysis.lifetimes.reuse_peak import within_peak
from ...dialect.builder import Builder
from ...dialect.plan import foreign_attributes
from .._base import Pass, option, register_pass
from ..rewrite.erasing import keep_alignment


def compatible_classes(function: Function) -> list[list[ValueId]]:
    """The allocs that may merge, in classes of the same type, operands, attributes, task and way of being freed."""
    points_to = points_to_of(function)
    classes: dict[Hashable, list[ValueId]] = defaultdict(list)
    for buffer, op in function.allocs.items():
        if buffer in points_to.captured or buffer in points_to.twins or not dominance_of(function).reachable(op.point):
            continue
        frees = points_to.frees.get(buffer, [])
        plain = all(f.name == "memref.dealloc" and f.operands == [buffer] and f.block is op.block for f in frees)
        if plain and len(frees) <= 1 and buffer not in points_to.pinned:
            marks = frozenset(foreign_attributes(op.handle).items())
            key = id(function.snapshot.types[buffer]), tuple(op.operands), marks, op.block.concurrent, len(frees)
            classes[key].append(buffer)
    return [buffers for buffers in classes.values() if len(buffers) > 1]


def find_reuses(function: Function, buffers: list[ValueId]) -> dict[ValueId, list[ValueId]]:
    """For each keeper among `buffers`, the buffers that it replaces."""
    candidates = Candidates(function, buffers)
    while True:
        chosen: dict[int, int] = {}
        for item in candidates.items():
            first = candidates.first(item)
            if first in chosen:
                candidates.wait_for(first, chosen)
            elif first is not None:
                chosen[item] = first
                candidates.remove(first)
        if not chosen:
            return candidates.reuses()
        candidates.update(chosen)


def merge(function: Function, keeper: ValueId, replaced: list[ValueId]) -> None:
    allocs, values = function.allocs, function.snapshot.values
    alloc = allocs[keeper]
    keep_alignment(alloc, map(allocs.__getitem__, replaced))
    if keeper in points_to_of(function).frees:
        frees = [points_to_of(function).frees[buffer][0] for buffer in (keeper, *replaced)]
        last = max(filter(None, (free.ancestor_in(alloc.block) for free in frees)), key=lambda op: op.point)
        Builder.after(last.handle).op("memref.dealloc", [values[keeper]])
        for free in frees:
            free.handle.erase()
    for buffer in replaced:
        values[buffer].replace_all_uses_with(values[keeper])
        allocs[buffer].handle.erase()


@register_pass("buffer-reuse")
@dataclass(frozen=True)
class BufferReuse(Pass):
    """Replace allocs by earlier ones of the same type whose useranges they do not meet."""

    keep_peak: bool = option(False, "part merged buffers again where holding them between uses would raise the peak")

    def run_on_function(self, function: Function) -> None:
        reuses = [reuse for buffers in compatible_classes(function) for reuse in find_reuses(function, buffers).items()]
        if self.keep_peak and reuses:
            reuses = within_peak(function, reuses)
        for keeper, replaced in reuses:
            merge(function, keeper, replaced)
            function.program.statistics["allocs replaced"] += len(replaced)
        if reuses:
            function.changed()
