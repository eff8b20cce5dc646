"""Weights of a few bits, with a scale for each block of them. They stay packed in memory, and are widened in use."""

import math

from onnx import TensorProto

from ..numbers.integer_layers import as_bytes
from ..rewriting import Refusal, Site, Value

INT32 = TensorProto.INT32


def _check(site: Site, packed: Value, bits: int) -> None:
    if bits not in (2, 4, 8) or site.element(packed) != TensorProto.UINT8:
        raise Refusal("its weights are not bytes that hold numbers of 2, 4 or 8 bits")


def _fields(site: Site, packed: Value, bits: int) -> list[Value]:
    """The numbers in each byte, from its lowest bits up."""
    _check(site, packed, bits)
    byte = site.cast(packed, INT32)
    rests = [byte, *(byte // (1 << shift) for shift in range(bits, 8, bits))]
    return [*(rest - above * (1 << bits) for rest, above in zip(rests, rests[1:])), rests[-1]]


def _unpacked(site: Site, packed: Value, bits: int, count: int) -> Value:
    """The first so many along the last dimension."""
    rank, fields = site.rank(packed), _fields(site, packed, bits)
    side_by_side = site("Concat", *(site.unsqueeze(field, rank) for field in fields), axis=rank)
    return site.part(site.reshape(side_by_side, *[0] * (rank - 1), len(fields) * site.static(packed, -1)), -1, 0, count)


def _zero_points(site: Site, given: Value, scales: Value, bits: int) -> Value | int:
    """In the shape and the type of the scales."""
    if not given:
        return 1 << bits - 1
    if site.element(given) == TensorProto.UINT8:
        return site.cast(_unpacked(site, given, bits, site.static(scales, -1)), site.element(scales))
    return given


def _widened(site: Site, blocks: Value, scales: Value, zeros: Value | int) -> Value:
    """The last dimension runs along a block."""
    last = site.rank(scales)
    shifted = site.cast(blocks, site.element(scales)) - (
        zeros if isinstance(zeros, int) else site.unsqueeze(zeros, last)
    )
    return shifted * site.unsqueeze(scales, last)


def _product_zeros(site: Site, zeros: Value, outputs: int, blocks: int, bits: int) -> Value:
    zeros = site.reshape(zeros, outputs, -1)
    if site.element(zeros) != TensorProto.UINT8 or bits == 8:
        return zeros
    return site.cast(_unpacked(site, zeros, bits, blocks), TensorProto.UINT8)


def product(site: Site) -> str:
    x, packed, scales, zeros, groups, bias = site.inputs(6)
    if groups or site.attribute("weight_prepacked"):
        raise Refusal("its weights are reordered by 'g_idx', or prepacked")
    terms, outputs, size, bits = *map(site.attribute, ("K", "N", "block_size")), site.attribute("bits", 4)
    is_signed = bits == 8 and site.element(packed) == TensorProto.INT8  # Only `block_weights.py` writes such.
    if not is_signed:
        _check(site, packed, bits)
    blocks, fields, last, real = math.ceil(terms / size), 8 // bits, site.rank(x) - 1, site.real(x)
    if missing := blocks * size - terms:
        real = site("Pad", real, site.vector(*[0] * (2 * last + 1), missing))
    operands = [
        site.reshape(real, *[0] * last, blocks, size // fields, fields),
        site.reshape(as_bytes(site, packed), outputs, blocks, size // fields),
        bits,
        int(is_signed),
        site.reshape(scales, outputs, blocks),
        *([_product_zeros(site, zeros, outputs, blocks, bits)] if zeros else []),
    ]
    (total,) = site.primitive("multiply_blocks", [(site.element(real), [*site.sizes(x)[:-1], outputs])], *operands)
    return site.cast(total + site.real(bias) if bias else total, site.element(x))


def gather(site: Site) -> str:
    """Only the rows that are looked up are widened. An index that is out of range gives zeros."""
    table, indices, scales, zeros = site.inputs(4)
    if site.rank(table) != 2 or (site.attribute("gather_axis", 0) % 2, site.attribute("quantize_axis", 1) % 2) != (
        0,
        1,
    ):
        raise Refusal("only whole rows of a matrix are looked up")
    bits, size, count = site.attribute("bits", 4), site.attribute("block_size", 128), site.static(table, 0)
    width, blocks, wanted = site.static(table, 1) * 8 // bits, site.static(scales, 1), site.reshape(indices, -1)
    is_inside = (wanted >= -count) & (wanted < count)
    packed, scales, zeros = (
        x and site("Gather", x, site("Where", is_inside, wanted, 0)) for x in (table, scales, zeros)
    )
    numbers = site("Pad", _unpacked(site, packed, bits, width), site.vector(0, 0, 0, blocks * size - width))
    rows = _widened(site, site.reshape(numbers, 0, blocks, size), scales, _zero_points(site, zeros, scales, bits))
    rows = site("Where", site.unsqueeze(is_inside, 1), site.part(site.reshape(rows, 0, blocks * size), 1, 0, width), 0)
    return site.reshape(rows, *site.dims(indices), width)
