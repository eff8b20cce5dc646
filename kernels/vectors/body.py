"""A kernel's scalar body, on vectors."""

from collections.abc import Callable, Sequence

from ...dialect.bindings import defining_op
from ...dialect.builder import Builder
from ...dialect.handles import Value
from ...planning.kernel_cost import EXTENSIONS
from ...planning.machine import Core
from ..kernel import Body, Step
from .approximations import VectorMath
from .cortex_m import high_product

_APPROXIMATED = {"math.exp": VectorMath.exp, "math.tanh": VectorMath.tanh, "math.erf": VectorMath.erf}
_MULTIPLIED_OUT = (2, 3, 4)  # Higher powers would round too often.


def _constant(body: Body, step: int) -> float | None:
    """`step` counts from the first."""
    is_constant = step >= 0 and body.steps[step].name == "arith.constant"
    return dict(body.steps[step].attributes)["value"].value if is_constant else None


def _small_power(body: Body, exponent: int) -> int | None:
    value = _constant(body, exponent)
    return int(value) if value is not None and value in _MULTIPLIED_OUT else None


def _high_product(b: Builder, core: Core, body: Body, first: int, step: Step, values: list[Value]) -> Value | None:
    """If a step gives the high half of a product, and the core has a better way. `first` numbers the first step."""

    def operands(value: int, name: str) -> tuple[int, ...]:
        maker = body.steps[value - first] if value >= first else None
        return maker.operands if maker and maker.name == name and str(maker.type) == "i64" else ()

    def word(factor: int) -> Value | None:
        """What was widened to give it."""
        if (number := _constant(body, factor - first)) is not None and abs(number) < 1 << 31:
            return b.constant(number, b.ir.VectorType.get(values[factor].type.shape, step.type))
        return next((values[narrow] for narrow in operands(factor, "arith.extsi")), None)

    shifted = operands(step.operands[0], "arith.shrsi") if step.name == "arith.trunci" else ()
    if not shifted or str(step.type) != "i32" or _constant(body, shifted[1] - first) != 32:
        return None
    words = [found for factor in operands(shifted[0], "arith.muli") if (found := word(factor)) is not None]
    return high_product(b, core, *words) if len(words) == 2 else None


def _widened_scalar(b: Builder, step: Step, vector: Value) -> Value | None:
    """A scalar that fills a vector is widened first, which its load then does for nothing."""
    maker = defining_op(vector)
    if step.name not in EXTENSIONS or maker is None or maker.name != "vector.broadcast":
        return None
    return b.value(step.name, [maker.operands[0]], step.type)


def emit_body(
    b: Builder,
    body: Body,
    arguments: Sequence[Value],
    lanes: int,
    index: Callable[[int], Value],
    strict: bool,
    contract: bool,
    core: Core,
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
        elif (scalar := _widened_scalar(b, step, operands[0])) is not None:
            result = b.value("vector.broadcast", [scalar], type_)
        elif (high := _high_product(b, core, body, len(arguments), step, values)) is not None:
            result = high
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
