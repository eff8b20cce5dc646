"""Instructions of AArch64 for quantized layers. Both factors are signed, or neither is."""

from ...dialect.builder import Builder
from ...dialect.handles import Value
from .intrinsics import ByteFactor, intrinsic


def _instruction(b: Builder, name: str, like: ByteFactor, operands: list[Value], result: Value) -> Value:
    return intrinsic(b, f"aarch64.neon.{'s' if like.is_signed else 'u'}{name}", operands, result.type)


def add_quads(b: Builder, sums: Value, left: ByteFactor, right: ByteFactor) -> Value:
    """With the dot products of Armv8.2."""
    return _instruction(b, "dot", left, [sums, left.bytes, right.bytes], sums)


def add_pairs(b: Builder, sums: Value, left: ByteFactor, right: ByteFactor) -> Value:
    """A product of bytes fits a halfword. LLVM makes `smull` and `sadalp` of this."""
    halfwords = b.ir.VectorType.get(left.bytes.type.shape, b.integer(16))
    products = b.binary("muli", *(b.extend(factor.bytes, halfwords, left.is_signed) for factor in (left, right)))
    return b.binary("addi", sums, _instruction(b, "addlp", left, [products], sums))
