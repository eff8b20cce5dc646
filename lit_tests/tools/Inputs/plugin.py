from dataclasses import dataclass

from bufplan.passes import Pass, register_pass


@register_pass("count-allocs")
@dataclass(frozen=True)
class CountAllocs(Pass):
    """Print how many allocs each function has."""

    label: str = "allocs:"

    def run_on_function(self, function):
        print(f"// {self.label} {len(function.allocs)} in @{function.name}")
