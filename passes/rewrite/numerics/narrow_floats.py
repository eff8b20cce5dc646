"""Conversions to and from `f16` and `bf16` that round once, and need no helper from a compiler's runtime.

    %y = arith.extf %x : bf16 to f32

becomes

    %y = bitcast(extui(bitcast(%x)) << 16)
"""

from ....dialect.bindings import attribute
from ....dialect.builder import Builder, replace_op
from ....dialect.handles import Operation, Type, Value
from ....dialect.types import element_of, with_element

_QUIET_NAN = 0x7FC0


def _convert(b: Builder, name: str, value: Value, element: Type) -> Value:
    return b.value(f"arith.{name}", [value], with_element(value.type, element))


def _to_odd_f32(b: Builder, x: Value) -> Value:
    """Rounds towards zero, and sets the last bit if that lost anything. A second rounding is then as good as one."""
    f32 = b.ir.F32Type.get()
    nearest = _convert(b, "truncf", x, f32)
    bits, back = _convert(b, "bitcast", nearest, b.integer(32)), _convert(b, "extf", nearest, element_of(x.type))
    grew = b.compare_floats("ogt", b.value("math.absf", [back]), b.value("math.absf", [x]))
    inexact = b.compare_floats("one", back, x)
    toward_zero = b.binary("subi", bits, _convert(b, "extui", grew, b.integer(32)))
    return _convert(b, "bitcast", b.binary("ori", toward_zero, _convert(b, "extui", inexact, b.integer(32))), f32)


def _f32_to_bf16(b: Builder, x: Value) -> Value:
    bits = _convert(b, "bitcast", x, b.integer(32))
    one, shift = b.constant(1, bits.type), b.constant(16, bits.type)
    is_odd = b.binary("andi", b.binary("shrui", bits, shift), one)
    below_half = b.constant((1 << 15) - 1, bits.type)
    rounded = b.binary("shrui", b.binary("addi", bits, b.binary("addi", below_half, is_odd)), shift)
    rounded = b.select(b.compare_floats("uno", x, x), b.constant(_QUIET_NAN, bits.type), rounded)
    return _convert(b, "bitcast", _convert(b, "trunci", rounded, b.integer(16)), b.ir.BF16Type.get())


def _bf16_to_f32(b: Builder, x: Value) -> Value:
    bits = _convert(b, "extui", _convert(b, "bitcast", x, b.integer(16)), b.integer(32))
    return _convert(b, "bitcast", b.binary("shli", bits, b.constant(16, bits.type)), b.ir.F32Type.get())


def expand_conversion(op: Operation) -> None:
    """Of an `arith.extf` or `arith.truncf`, leaves only what goes between `f16`, `f32` and wider types."""
    x, target = op.operands[0], element_of(op.result.type)
    source_name, target_name = str(element_of(x.type)), str(target)
    if source_name == "bf16" and op.name == "arith.extf":
        b = Builder.before(op)
        wide = _bf16_to_f32(b, x)
        replace_op(op, [wide if target_name == "f32" else _convert(b, "extf", wide, target)])
    elif op.name == "arith.truncf" and target_name in ("f16", "bf16") and attribute(op, "roundingmode") is None:
        b = Builder.before(op)
        op.operands[0] = single = x if source_name == "f32" else _to_odd_f32(b, x)
        if target_name == "bf16":
            replace_op(op, [_f32_to_bf16(b, single)])


def expand_half_fma(op: Operation) -> None:
    """In f64 the product is exact, and the sum as good as exact."""
    b = Builder.before(op)
    if str(half := element_of(op.result.type)) == "f16":
        x, y, z = (_convert(b, "extf", operand, b.ir.F64Type.get()) for operand in op.operands)
        replace_op(op, [_convert(b, "truncf", b.binary("addf", b.binary("mulf", x, y), z), half)])
