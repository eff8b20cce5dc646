from collections.abc import Iterator
from dataclasses import dataclass

from ...analysis.flow.ops import Block, Op
from ...analysis.flow.program import Function
from ...analysis.nests.dependences import distributed
from ...analysis.nests.reader import accesses_memory, read_nest
from ...analysis.nests.statements import Nest, Refusal
from ...analysis.nests.subscripts import ANY_LOOP, PARALLEL_LOOPS
from ...dialect.locations import add_note
from ...dialect.plan import NOT_RAISED, is_fallback
from .._base import Pass, option, register_pass
from ..rewrite.raising.nest_writer import check_reach, write_nest
from ..rewrite.raising.sinking import sink_into_loops


@register_pass("raise-loops")
@dataclass(frozen=True)
class RaiseLoops(Pass):
    """Turn `affine` and `scf` nests on memrefs into linalg ops, one for each store, where that is proven right."""

    only_note: str = option("", "change nothing, and note this as the reason on each nest that could be raised")
    parallel: bool = option(False, "also parallel loops, which then no longer ask for threads")

    def _nest(self, function: Function, loop: Op) -> Nest:
        if not self.parallel and any(op.name in PARALLEL_LOOPS for op in function.snapshot.within(loop)):
            raise Refusal("it is parallel, and may get threads; it is raised with `keep-linalg` and `workers=1`")
        check_reach(nest := distributed(function, read_nest(function, loop)))
        return nest

    def _nests(self, function: Function, block: Block, notes: bool) -> Iterator[Nest]:
        """Inside a loop that stays, they are looked for only where its trips have temporaries."""
        is_a_trip = block.parent is not None and not block.parent.traits.chooses
        is_searched = not is_a_trip or any(op.name == "memref.alloc" for op in block.ops)
        for op in block.ops:
            if op.name in ANY_LOOP and is_searched and accesses_memory(function, op):
                try:
                    yield self._nest(function, op)
                    continue
                except Refusal as refusal:
                    if notes:
                        add_note(op.handle, NOT_RAISED, str(refusal))
            for region in op.regions if op.traits.open_regions else ():
                if len(region) == 1 and not region[0].concurrent:
                    yield from self._nests(function, region[0], notes)

    def run_on_function(self, function: Function) -> None:
        if not function.holds(*ANY_LOOP) or len(function.snapshot.blocks) > 1 or is_fallback(function.handle):
            return
        if self.only_note:
            for nest in self._nests(function, function.snapshot.blocks[0], notes=True):
                add_note(nest.op.handle, NOT_RAISED, self.only_note)
            return
        if function.allocs:
            sink_into_loops(
                function, {nest.op for nest in self._nests(function, function.snapshot.blocks[0], notes=False)}
            )
        nests = [*self._nests(function, function.snapshot.blocks[0], notes=True)]
        for nest in nests:
            write_nest(function, nest)
        if nests:
            function.program.statistics["nests raised"] += len(nests)
            function.changed()
