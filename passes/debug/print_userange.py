from ...analysis.flow.program import Function
from ...analysis.lifetimes.userange import useranges_of
from ...base.errors import place_of
from .._base import Pass, register_pass


@register_pass("print-userange")
class PrintUserange(Pass):
    """Print each alloc's userange, as inclusive intervals of op numbers, and as the places of those ops."""

    def run_on_function(self, function: Function) -> None:
        print(f"// userange of @{function.name}")
        ops = function.snapshot.ops
        for buffer, alloc in function.allocs.items():
            userange = useranges_of(function).of(buffer)
            note = "; interferes with itself" if useranges_of(function).interferes_with_itself(buffer) else ""
            places = (" to ".join(place_of(ops[point].location) for point in ends) for ends in userange.intervals)
            where = "; ".join([f"made at {place_of(alloc.location)}", *(f"live from {place}" for place in places)])
            print(f"//   {function.snapshot.value_name(buffer)}: {userange}{note}  ({where})")
