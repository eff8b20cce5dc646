"""The math that upstream lowers badly, or not at all.

    %y = math.log1p %x : f32

becomes

    %y = func.call @log1pf(%x)
"""

import itertools

from ...analysis.flow.program import Program
from ...base.errors import BufplanError
from ...dialect.bindings import collect
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Operation, Value
from ...dialect.types import element_of
from .._base import Pass, register_pass, run_upstream
from ..rewrite.numerics.narrow_floats import expand_conversion, expand_half_fma

_IN_F32 = "math-extend-to-supported-types{extra-types=f16},arith-emulate-unsupported-floats{source-types=bf16}"
_NEAR_ZERO = ("math.log1p", "math.expm1")
"""Upstream computes these as they are defined, which loses all precision near zero."""


def _call_libm(op: Operation, program: Program) -> None:
    b, x = Builder.before(op), op.operands[0]
    element = str(element_of(x.type))
    if element not in ("f16", "f32", "f64"):
        return
    type_ = b.ir.F64Type.get() if element == "f64" else b.ir.F32Type.get()
    name = op.name.removeprefix("math.") + ("" if element == "f64" else "f")
    if name not in program.symbols:
        program.symbols.add(name)
        Builder.at_start(program.root).function(name, [type_], [type_])

    def call(scalar: Value) -> Value:
        if element != "f16":
            return b.call(name, [scalar], [type_]).result
        wide = b.call(name, [b.value("arith.extf", [scalar], type_)], [type_]).result
        return b.value("arith.truncf", [wide], scalar.type)

    if not isinstance(x.type, b.ir.VectorType):
        replace_op(op, [call(x)])
        return
    for lane in map(list, itertools.product(*map(range, x.type.shape))):
        scalar = b.value("vector.extract", [x], x.type.element_type, static_position=lane)
        x = b.value("vector.insert", [call(scalar), x], static_position=lane)
    replace_op(op, [x])


@register_pass("legalize-math")
class LegalizeMath(Pass):
    """Outline integer powers, compute on narrow floats in f32, and call libm for `log1p` and `expm1`."""

    def run(self, program: Program) -> None:
        root = program.root
        # Upstream's passes for this abort on an op without a dialect.
        for op in collect(root, lambda name: not root.context.is_registered_operation(name)):
            raise BufplanError(f"'{op.name}' cannot be lowered to LLVM", op.location)
        run_upstream(program, f"convert-math-to-funcs,{_IN_F32}")
        for op in collect(root, "math.fma", *_NEAR_ZERO):
            if op.name == "math.fma":
                expand_half_fma(op)
            else:
                _call_libm(op, program)
        for op in collect(root, "arith.extf", "arith.truncf"):
            expand_conversion(op)
        program.changed()
