"""TOSA to linalg, by upstream's passes and a few rewrites around them.

    %y = tosa.add %a, %b

becomes

    %y = linalg.generic ins(%a, %b) { arith.addf }

A concatenation stays one op. A resize rounds its coordinates down, where upstream extrapolates before the first
pixel. A rescale with known factors works on the two 32-bit halves of its product, and is exact for every value. Sums
of 16-bit activations, which TOSA gives 48 bits, get 32 if their weights cannot reach more, and otherwise 64.
"""

from ...analysis.flow.program import Program
from ...dialect.bindings import attribute, collect, ir_of, mark_arguments, signature_of
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Operation
from ...dialect.plan import ENTRY_NAMES, NAME
from .._base import Pass, register_pass, run_upstream
from ..rewrite.numerics.rescales import expand_rescale
from ..rewrite.numerics.transposed import spread_input
from ..rewrite.numerics.wide_sums import narrow_sums, round_up_to_64_bits
from ..rewrite.numerics.zero_points import CONVOLUTIONS, fold_zero_point
from ..rewrite.shapes.folds import fold_upstream

_DECOMPOSE = "tosa-optional-decompositions"
_TO_LINALG = "tosa-to-scf,tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith,tosa-to-tensor"
_RESIZE = "resize"
_THE_REST = "tosa-to-arith{include-apply-rescale=true}"


def _on_functions(program: Program, passes: str) -> None:
    run_upstream(program, passes if program.root.name == "func.func" else f"func.func({passes})")


def _keep_names(function: Operation) -> None:
    listed, ir = attribute(function, ENTRY_NAMES), ir_of(function)
    for key, types, table in zip(("inputs", "outputs"), signature_of(function), ("arg_attrs", "res_attrs")):
        names = listed[key].value_bytes.split(b",") if listed is not None and key in listed else []
        if len(names) == len(types):
            mark_arguments(function, NAME, {i: ir.StringAttr.get(name) for i, name in enumerate(names) if name}, table)


def _keep_concatenation(op: Operation) -> None:
    """Upstream would make a chain of insertions, which no band can run in tiles."""
    axis = op.attributes["axis"].value
    replace_op(op, [Builder.before(op).value("tensor.concat", list(op.operands), op.result.type, dim=axis)])


def _floor_in_resize(division: Operation) -> None:
    """Upstream rounds a coordinate before the first pixel towards zero, and so extrapolates where TOSA repeats it."""
    if f'fused<"{_RESIZE}">' in str(division.location):
        replace_op(division, [Builder.before(division).binary("floordivsi", *division.operands)])


@register_pass("lower-tosa")
class LowerTosa(Pass):
    """Turn TOSA into linalg on tensors, with zero points folded into biases, and rescales on 32-bit integers."""

    def run(self, program: Program) -> None:
        root = program.root
        if not collect(root, lambda name: name.startswith("tosa.")):
            return
        for function in program.functions:
            _keep_names(function.handle)
        for op in collect(root, "tosa.transpose_conv2d"):
            spread_input(op)
        _on_functions(program, _DECOMPOSE)
        program.statistics["zero points folded"] += sum(map(fold_zero_point, collect(root, *CONVOLUTIONS)))
        for op in collect(root, "tosa.concat"):
            _keep_concatenation(op)
        for op in collect(root, "tosa.resize"):
            op.location = ir_of(op).Location.fused([op.location], ir_of(op).StringAttr.get(_RESIZE))
        _on_functions(program, _TO_LINALG)
        for op in collect(root, "arith.divsi"):
            _floor_in_resize(op)
        fold_upstream(program)
        for op in collect(root, "tosa.apply_scale"):
            expand_rescale(op)
        _on_functions(program, _THE_REST)
        for function in program.functions:
            round_up_to_64_bits(function.handle)
            narrow_sums(function.handle)
        fold_upstream(program)
