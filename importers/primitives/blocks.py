"""A product with weights of a few bits, which have a scale for each block of terms. They stay packed in memory."""

from ...dialect.builder import Builder
from ...dialect.handles import Value
from .tensors import as_float, setting, sizes_of


def _field(b: Builder, byte: Value, bits: int, is_signed: bool, loop: int) -> Value:
    """The number in it that a loop has come to, from its lowest bits up."""
    word = b.integer(32)
    wide = b.extend(byte, word, is_signed)
    if bits == 8:
        return wide
    shift = b.binary("muli", b.cast_index(b.value("linalg.index", [], b.index, dim=loop), word), b.constant(bits, word))
    return b.binary("andi", b.binary("shrui", wide, shift), b.constant((1 << bits) - 1, word))


def _centered(b: Builder, number: Value, zero: Value, like: Value) -> Value:
    if isinstance(zero.type, b.ir.FloatType):
        return b.binary("subf", b.value("arith.sitofp", [number], like.type), as_float(b, zero, like.type))
    wide = zero if zero.type == number.type else b.value("arith.extui", [zero], number.type)
    return b.value("arith.sitofp", [b.binary("subi", number, wide)], like.type)


def multiply_blocks(
    b: Builder, x: Value, packed: Value, bits: Value, sign: Value, scales: Value, *zeros: Value
) -> list[Value]:
    """`packed` is [outputs, blocks, bytes], and `x` ends in [blocks, bytes, numbers in a byte].

    The scales and any zero points are [outputs, blocks]. Without those, zero is the middle of the range.
    Only whole bytes may have a sign.
    """
    rows, width, is_signed = [*range(x.type.rank - 3)], setting(bits), bool(setting(sign))
    output, block, byte, field = range(len(rows), len(rows) + 4)
    start = b.filled([*sizes_of(b, x)[:-3], b.dim(packed, 0)], b.zero(x.type.element_type))
    maps = [[*rows, block, byte, field], [output, block, byte], *[[output, block]] * (1 + len(zeros)), [*rows, output]]
    op, body, (term, stored, scale, *zero, total) = b.generic([x, packed, scales, *zeros], [start], maps, field + 1)
    middle = zero[0] if zero else body.constant(0 if is_signed else 1 << width - 1, b.integer(32))
    number = _centered(body, _field(body, stored, width, is_signed, field), middle, total)
    weight = body.binary("mulf", number, as_float(body, scale, total.type))
    body.op("linalg.yield", [body.sum(total, body.binary("mulf", term, weight))])
    return [op.result]
