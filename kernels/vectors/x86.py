"""Instructions of x86 for quantized layers. LLVM finds `pmaddwd` by itself. `pmaddubsw` saturates, and is not used."""

from ...dialect.builder import Builder
from ...dialect.handles import Value
from .intrinsics import ByteFactor, intrinsic


def add_quads(b: Builder, sums: Value, left: ByteFactor, right: ByteFactor) -> Value:
    """With VNNI, where just one factor is signed. The name is that of AVX-512, also for a core without it."""
    unsigned, signed = (right, left) if left.is_signed else (left, right)
    return intrinsic(b, f"x86.avx512.vpdpbusd.{32 * sums.type.shape[0]}", [sums, unsigned.bytes, signed.bytes])
