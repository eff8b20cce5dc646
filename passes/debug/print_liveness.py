from dataclasses import dataclass

from ...analysis.flow.program import Function
from ...analysis.lifetimes.liveness import BY_MEMORY_SPACE, BufferLiveness, colorer_named
from ...dialect.plan import Ordering
from .._base import Pass, option, register_pass


@register_pass("print-liveness")
@dataclass(frozen=True)
class PrintLiveness(Pass):
    """Print each alloc's colour, whether it is live out, and what it interferes with."""

    ordering: Ordering = option("sequential", "under dependency order, independent ops may run at once")
    colorer: str = option(BY_MEMORY_SPACE, "a registered colorer")

    def run_on_function(self, function: Function) -> None:
        liveness = BufferLiveness(function, self.ordering, colorer_named(self.colorer))
        name = function.snapshot.value_name
        print(f"// liveness of @{function.name} ({self.ordering} order)")
        for buffer in function.allocs:
            others = ", ".join(name(other) for other in function.allocs if liveness.may_interfere(buffer, other))
            out = ", live out" if liveness.maybe_live_out(buffer) else ""
            print(f"//   {name(buffer)}: color {liveness.color(buffer)}{out}, interferes with {others or 'nothing'}")
