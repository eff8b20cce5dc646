"""Quantized activations as the bytes that the core multiplies, with their zero point taken out of the sums.

    %centered = linalg.generic ins(%x, %zero) { arith.extui; arith.extui; arith.subi } -> tensor<64xi16>
    %y = linalg.generic ins(%centered, %w) { arith.extsi; arith.extsi; arith.muli; arith.addi }

becomes

    %sums = linalg.generic ins(%x, %w) { arith.extui; arith.extsi; arith.muli; arith.addi }
    %y = %sums - %zero * sum(%w)

Padding then holds the zero point. Where the core wants the other sign, the top bit of each byte is flipped, and that of
the zero point too: both move by 128. Sums wrap around, so all this is exact.
"""

from dataclasses import dataclass

import numpy as np

from ...analysis.flow.program import Function
from ...analysis.layouts.byte_products import Activations, ByteProduct, activations_of, byte_product_of
from ...dialect.bindings import constant_of
from ...dialect.builder import Builder, replace_op
from ...dialect.constants import array_of, constant_tensor
from ...dialect.handles import Value
from ...dialect.structured import pass_on_attributes
from ...planning.machine import Machine
from .._base import ForMachine, Pass, register_pass
from ..rewrite.numerics.zero_points import column_sums

_TOP_BIT = -128


def _flipped(b: Builder, tensor: Value) -> Value:
    loops, byte = range(tensor.type.rank), tensor.type.element_type
    empty = b.empty([b.dim(tensor, d) for d in loops], byte)
    op, body, (element, _) = b.generic([tensor], [empty], [loops, loops], len(loops))
    body.op("linalg.yield", [body.binary("xori", element, body.constant(_TOP_BIT, byte))])
    return op.result


def _zero_point(b: Builder, given: Activations, flip: int) -> Value:
    """As a scalar."""
    byte = b.integer(8)
    if given.zero is None:
        return b.constant(flip, byte)
    if (known := array_of(given.zero)) is not None:
        return b.constant(known.item() ^ flip, byte)
    return b.binary("xori", b.value("tensor.extract", [given.zero], byte), b.constant(flip, byte))


def _multiplied(b: Builder, product: ByteProduct, activations: Value, is_signed: bool) -> Value:
    op, operands, signs = product.op, [*product.op.op.operands], [*product.is_signed]
    operands[product.activations], signs[product.activations] = activations, is_signed
    new, body, (*factors, total) = b.generic(operands[:2], operands[2:], op.maps, op.loops)
    term = body.binary("muli", *(body.extend(factor, b.integer(32), sign) for factor, sign in zip(factors, signs)))
    body.op("linalg.yield", [body.sum(total, term)])
    pass_on_attributes(op.op, new)
    return new.result


def _totals(product: ByteProduct) -> tuple[np.ndarray, list[int]]:
    """The sum of each column of the weights, and the dimensions of the result that those go along."""
    result, weights = ([subscript.loop for subscript in product.op.maps[m]] for m in (-1, product.weights))
    columns = [d for d, loop in enumerate(weights) if loop is not None and loop in result]
    contents = product.contents._replace(dtype="int8" if product.is_signed[product.weights] else "uint8")
    sums = column_sums(contents, tuple(d for d in range(len(weights)) if d not in columns))
    return sums.reshape([contents.weight.shape[d] for d in columns]), [result.index(weights[d]) for d in columns]


def _less_offsets(b: Builder, product: ByteProduct, sums: Value, zero: Value, is_signed: bool) -> Value:
    if (known := constant_of(zero)) == 0:
        return sums
    (totals, row), loops = _totals(product), range(sums.type.rank)
    if known is not None:
        totals = totals * (known if is_signed else known % 256)
    wide_zero = b.extend(zero, b.integer(32), is_signed) if known is None else None
    empty = b.empty([b.dim(sums, d) for d in loops], b.integer(32))
    inputs = [sums, constant_tensor(b, totals.astype(np.int32))]
    op, body, (whole, total, _) = b.generic(inputs, [empty], [loops, row, loops], len(loops))
    offset = total if wide_zero is None else body.binary("muli", total, wide_zero)
    body.op("linalg.yield", [body.binary("subi", whole, offset)])
    return op.result


def _narrow(product: ByteProduct, given: Activations, is_signed: bool) -> None:
    b = Builder.before(product.op.op)
    flip = _TOP_BIT * (is_signed != given.is_signed)
    activations, zero = _flipped(b, given.bytes) if flip else given.bytes, _zero_point(b, given, flip)
    if padding := given.padding:
        filler = b.constant(padding.filler ^ flip, zero.type) if padding.filler else zero
        activations = b.padded(activations, padding.low, padding.high, filler)
    type_ = b.ir.RankedTensorType.get([*product.op.shapes[product.activations]], zero.type)
    sums = _multiplied(b, product, b.cast_tensor(activations, type_), is_signed)
    replace_op(product.op.op, [_less_offsets(b, product, sums, zero, is_signed)])


def _sign_for(machine: Machine, product: ByteProduct, given: Activations) -> bool | None:
    """Whether the activations are to be signed bytes. None if they stay as they are."""
    suitable = [sign for sign in (True, False) if machine.takes_bytes((sign, product.is_signed[product.weights]))]
    if product.is_depthwise and not machine.is_microcontroller:  # No instruction adds its terms in groups.
        suitable = [given.is_signed]
    return None if given.zero is None and given.is_signed in suitable else suitable[0]


@register_pass("narrow-factors")
@dataclass(frozen=True)
class NarrowFactors(Pass, ForMachine):
    """On tensors, multiply quantized activations as bytes, on a core that has instructions for that."""

    def run_on_function(self, function: Function) -> None:
        if not self.machine.signed_factors or not function.program.uses_tensors or not function.holds("arith.muli"):
            return
        count = 0
        for product in filter(None, [*map(byte_product_of, function.structured.values())]):
            given = activations_of(product)
            if given and (is_signed := _sign_for(self.machine, product, given)) is not None:
                _narrow(product, given, is_signed)
                count += 1
        if count:
            function.program.statistics["products"] += count
            function.changed()
