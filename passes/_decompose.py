"""Rewrites the linalg ops that have no loops of their own into ones that do, with upstream's transforms."""

from ..analysis.program import Program
from ..dialect.bindings import collect, ir_of, module_of
from ..dialect.errors import BufplanError

_SCRIPT = """
module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @main(%op: !transform.op<"{name}">) {{
    %made:{count} = transform.structured.{transform} %op : (!transform.op<"{name}">) -> ({results})
    transform.yield
  }}
}}"""
_TRANSFORMS = {
    "linalg.softmax": ("decompose_interface", [""]),
    "linalg.pack": ("lower_pack", ["tensor.pad", "tensor.expand_shape", "linalg.transpose"]),
    "linalg.unpack": (
        "lower_unpack",
        ["tensor.empty", "linalg.transpose", "tensor.collapse_shape", "tensor.extract_slice"],
    ),
}


def decompose(program: Program) -> None:
    root = program.root
    ops = [op for op in collect(root, _TRANSFORMS.__contains__) if len(op.results)]
    for op in ops:
        name, location = op.name, op.location
        transform, made = _TRANSFORMS[name]
        results = ", ".join(f'!transform.op<"{kind}">' if kind else "!transform.any_op" for kind in made)
        try:
            interpreter = module_of(root, "dialects.transform.interpreter")
            script = ir_of(root).Module.parse(
                _SCRIPT.format(name=name, count=len(made), transform=transform, results=results)
            )
            interpreter.apply_named_sequence(op, script.body.operations[0], script)
        except (ImportError, ValueError) as error:
            raise BufplanError(f"cannot decompose '{name}': {error}", location) from None
    if ops:
        program.changed()
