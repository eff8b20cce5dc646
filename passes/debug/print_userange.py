from ...analysis.flow.program import Function
from ...analysis.lifetimes.userange import useranges_of
from .._base import Pass, register_pass


@register_pass("print-userange")
class PrintUserange(Pass):
    """Print each alloc's userange, as inclusive intervals of op numbers."""

    def run_on_function(self, function: Function) -> None:
        print(f"// userange of @{function.name}")
        for buffer in function.allocs:
            note = "; interferes with itself" if useranges_of(function).interferes_with_itself(buffer) else ""
            print(f"//   {function.snapshot.value_name(buffer)}: {useranges_of(function).of(buffer)}{note}")
