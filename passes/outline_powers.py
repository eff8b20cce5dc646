from dataclasses import dataclass

from ..analysis.program import Program
from ..dialect.bindings import collect
from ..dialect.errors import BufplanError
from ._base import Pass, register_pass, run_upstream


@register_pass("outline-powers")
@dataclass(frozen=True)
class OutlinePowers(Pass):
    """Turn `math.ipowi` and `math.fpowi` into calls, with upstream's `convert-math-to-funcs`."""

    def run(self, program: Program) -> None:
        root = program.root
        if not collect(root, ("math.ipowi", "math.fpowi").__contains__):
            return
        # That pass aborts on an op without a dialect.
        for op in collect(root, lambda name: not root.context.is_registered_operation(name)):
            raise BufplanError(f"'{op.name}' cannot be lowered to LLVM", op.location)
        run_upstream(root, "convert-math-to-funcs")
        program.changed()
