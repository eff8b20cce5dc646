from dataclasses import dataclass

from ..analysis.program import Program
from ..dialect.bindings import collect
from ..dialect.errors import BufplanError
from ._base import Pass, register_pass, run_upstream


@register_pass("legalize-math")
@dataclass(frozen=True)
class LegalizeMath(Pass):
    """Outline integer powers, and compute math on narrow floats in f32, so that LLVM can take them."""

    def run(self, program: Program) -> None:
        root = program.root
        if not collect(root, lambda name: name.startswith("math.")):
            return
        # Upstream's passes for this abort on an op without a dialect.
        for op in collect(root, lambda name: not root.context.is_registered_operation(name)):
            raise BufplanError(f"'{op.name}' cannot be lowered to LLVM", op.location)
        run_upstream(root, "convert-math-to-funcs,math-extend-to-supported-types{extra-types=f16}")
        program.changed()
