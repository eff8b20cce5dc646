"""Sums of products of quantized activations and constant bytes, and the bytes that those activations are made of."""

from typing import NamedTuple

from ...dialect.bindings import body_of, constant_of, defining_op, ops_in
from ...dialect.constants import Integers, integers_of
from ...dialect.handles import Operation, Value
from ...dialect.structured import Structured
from ...planning.kernel_cost import EXTENSIONS
from ..tensors.sums import term_of


class ByteProduct(NamedTuple):
    op: Structured
    activations: int
    weights: int
    """Those two are positions among the operands."""
    contents: Integers
    """Of the weights."""
    is_signed: tuple[bool, ...]
    """For each position."""

    @property
    def sums(self) -> set[int | None]:
        """The parallel loops."""
        return {subscript.loop for subscript in self.op.maps[-1]}

    @property
    def is_depthwise(self) -> bool:
        """Whether each column of the weights has activations of its own."""
        loops = ({d for subscript in self.op.maps[m] for d, _ in subscript.terms} for m in range(2))
        return any(self.op.sizes[d] != 1 for d in set.intersection(*loops) if d in self.sums)


class Padding(NamedTuple):
    low: list[int]
    high: list[int]
    filler: int


class Activations(NamedTuple):
    """They are `pad(bytes - zero)`."""

    bytes: Value
    is_signed: bool
    zero: Value | None
    """A tensor of one byte, which has that same sign."""
    padding: Padding | None


def _widened(op: Structured, value: Value) -> tuple[int, bool] | None:
    """The input of which a value in the body is the wide form, and whether that is signed."""
    maker = defining_op(value)
    if maker is None or maker.name not in EXTENSIONS or maker.operands[0] not in op.arguments[: op.inputs]:
        return None
    return op.arguments.index(maker.operands[0]), maker.name == "arith.extsi"


def _signs_of(op: Structured, value: Value, name: str) -> tuple[tuple[int, bool], ...]:
    """If the value is an op of that name on both inputs, widened: the position and the sign of each operand."""
    maker = defining_op(value)
    found = [_widened(op, operand) for operand in maker.operands] if maker and maker.name == name else []
    widened = tuple(filter(None, found))
    return widened if op.inputs == 2 and {position for position, _ in widened} == {0, 1} else ()


def _element(tensor: Value) -> str:
    return str(getattr(tensor.type, "element_type", None))


def byte_product_of(op: Structured) -> ByteProduct | None:
    """Each term of a sum has a weight of its own."""
    term = term_of(op) if len(op.op.results) == 1 and _element(op.op.result) == "i32" else None
    if term is None or not (factors := _signs_of(op, term, "arith.muli")) or not op.covers(-1):
        return None
    for weights in (1, 0):
        loops = {subscript.loop for subscript in (*op.maps[weights], *op.maps[-1])}
        is_whole = op.covers(weights) and loops >= {*range(op.loops)} and min(op.shapes[weights], default=0) > 0
        contents = integers_of(op.op.operands[weights]) if is_whole else None
        if contents and contents.dtype == "int8":
            return ByteProduct(op, 1 - weights, weights, contents, tuple(sign for _, sign in sorted(factors)))
    return None


def _padding_of(pad: Operation) -> Padding | None:
    filler = constant_of(ops_in(body_of(pad))[-1].operands[0])
    if len(pad.operands) > 1 or not isinstance(filler, int):
        return None
    return Padding([*pad.attributes["static_low"]], [*pad.attributes["static_high"]], filler)


def _centered(halfwords: Value, padding: Padding | None) -> Activations | None:
    maker = defining_op(halfwords)
    op = Structured.of(maker) if maker and maker.name == "linalg.generic" and len(maker.results) == 1 else None
    if op is None or not op.is_pure or not (terms := _signs_of(op, op.body[-1].operands[0], "arith.subi")):
        return None
    (source, is_signed), (zero, zero_is_signed) = terms
    are_bytes = {_element(value) for value in op.op.operands[:2]} == {"i8"} and is_signed == zero_is_signed
    is_in_place = op.spans(source) and op.maps[source] == op.maps[-1] and not op.shapes[zero]
    if not are_bytes or not is_in_place or (padding and padding.filler):
        return None
    return Activations(op.op.operands[source], is_signed, op.op.operands[zero], padding)


def activations_of(product: ByteProduct) -> Activations | None:
    """If they are bytes, or halfwords that are bytes less a zero point."""
    value, is_signed = product.op.op.operands[product.activations], product.is_signed[product.activations]
    maker = defining_op(value)
    padding = _padding_of(maker) if maker and maker.name == "tensor.pad" else None
    source = maker.operands[0] if maker and padding else value
    if getattr(source.type, "encoding", None) is not None:
        return None
    if _element(value) == "i8":
        return Activations(source, is_signed, None, padding)
    return _centered(source, padding) if _element(value) == "i16" and is_signed else None
