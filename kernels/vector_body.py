"""A kernel's scalar body, on vectors."""

from collections.abc import Callable, Sequence

from ..dialect.builder import Builder
from ..dialect.handles import Value
from .kernel import Body
from .vector_math import VectorMath

_APPROXIMATED = {"math.exp": VectorMath.exp, "math.tanh": VectorMath.tanh, "math.erf": VectorMath.erf}
_MULTIPLIED_OUT = (2, 3, 4)  # Higher powers would round too often.


def _small_power(body: Body, exponent: int) -> int | None:
    """`exponent` counts from the first step."""
    if exponent >= 0 and body.steps[exponent].name == "arith.constant":
        value = dict(body.steps[exponent].attributes)["value"].value
        return int(value) if value in _MULTIPLIED_OUT else None
    return None


def emit_body(
    b: Builder,
    body: Body,
    arguments: Sequence[Value],
    lanes: int,
    index: Callable[[int], Value],
    strict: bool,
    contract: bool,
) -> list[Value]:
    """The yielded vectors, from a vector for each memref that is read and for each scalar.

    With `contract`, a product and a sum may round only once.
    """
    values = list(arguments)
    for step in body.steps:
        operands, attributes = [values[operand] for operand in step.operands], dict(step.attributes)
        attributes.pop("overflowFlags", None)  # A sum in another order may overflow on its way.
        if step.name == "cf.assert":
            kind = b.ir.Attribute.parse("#vector.kind<and>")
            values.append(b.value("vector.reduction", operands, b.integer(1), kind=kind))  # It keeps the numbering.
            b.op(step.name, values[-1:], attributes=attributes)
            continue
        type_ = b.ir.VectorType.get([lanes], step.type)
        if step.name == "linalg.index":
            result = index(attributes["dim"].value)
        elif step.name == "arith.constant":
            result = b.value(step.name, [], type_, value=b.ir.DenseElementsAttr.get_splat(type_, attributes["value"]))
        elif not strict and step.name in _APPROXIMATED and str(step.type) == "f32":
            result = _APPROXIMATED[step.name](VectorMath(b, operands[0]), operands[0])
        elif (
            not strict
            and step.name in ("math.fpowi", "math.powf")
            and (power := _small_power(body, step.operands[1] - len(arguments)))
        ):
            result = operands[0]
            for _ in range(power - 1):
                result = b.binary("mulf", result, operands[0])
        else:
            if contract and step.name in ("arith.mulf", "arith.addf"):
                attributes["fastmath"] = b.ir.Attribute.parse("#arith.fastmath<contract>")
            result = b.op(step.name, operands, [type_], attributes).result
        values.append(result)
    return [values[value] for value in body.yields]
