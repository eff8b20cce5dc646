"""Frameworks add in a wider type, or in pairs. The converters add each term to one running sum of the tensor's type.

    %sum = linalg.generic ins(%x : tensor<1000xbf16>) outs(%zero : tensor<bf16>) { arith.addf : bf16 }

becomes the same reduction in `f32`, between a widening of its start and a narrowing of its result. A long one of `f32`
runs in `f64`.
"""

import math

from ...dialect.bindings import collect, defining_op
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Operation, Type, Value
from ...dialect.structured import Structured
from ...dialect.traits import traits_of
from ...dialect.types import is_tensor

_MOST_TERMS = 1 << 14
"""Of a sum in `f32`. If they are all alike, its error then nears 2e-4 of its value."""
_ACCUMULATIONS = ("arith.addf", "arith.mulf")


def _accumulation(op: Structured) -> Operation | None:
    """The op of the body that joins a term to the one output, if nothing else looks at that."""
    if len(op.maps) != op.inputs + 1 or not is_tensor(op.op.operands[-1].type) or op.spans(op.inputs):
        return None
    total, last = op.arguments[-1], defining_op(op.body[-1].operands[0])
    if last is None or last.name not in _ACCUMULATIONS or last not in op.body:
        return None
    is_plain = total in list(last.operands) and all(len(list(value.uses)) == 1 for value in (total, last.result))
    return last if is_plain else None


def _is_long(op: Structured) -> bool:
    """A length that only the run tells may be long. Libraries keep the sums of a matrix product in its type too."""
    kept = {subscript.loop for subscript in op.maps[-1]}
    lengths = [size for loop, size in enumerate(op.sizes) if loop not in kept]
    if min(lengths, default=0) >= 0:
        return math.prod(lengths) > _MOST_TERMS
    return op.inputs == 1 or all(op.sizes[loop] == 1 for loop in kept if loop is not None)


def _wider_type(b: Builder, op: Structured) -> Type | None:
    element = str(op.arguments[-1].type)
    if element in ("f16", "bf16"):
        return b.ir.F32Type.get()
    return b.ir.F64Type.get() if element == "f32" and _is_long(op) else None


def _converted(b: Builder, tensor: Value, name: str, element: Type) -> Value:
    loops = range(tensor.type.rank)
    init = b.empty([b.dim(tensor, d) for d in loops], element)
    op, body, (old, _) = b.generic([tensor], [init], [loops, loops], len(loops))
    body.op("linalg.yield", [body.value(name, [old], element)])
    return op.result


def _wide_term(body: Builder, term: Value, wide: Type) -> Value:
    """A product of narrow floats is exact in the wider type."""
    product = defining_op(term)
    if product is not None and product.name == "arith.mulf" and str(wide) == "f32":
        return body.value("arith.mulf", [body.value("arith.extf", [factor], wide) for factor in product.operands])
    return body.value("arith.extf", [term], wide)


def _widen(op: Structured, accumulation: Operation) -> None:
    b, (*inputs, init) = Builder.before(op.op), op.op.operands
    if (wide := _wider_type(b, op)) is None:
        return
    new, body, elements = b.generic(inputs, [_converted(b, init, "arith.extf", wide)], op.maps, op.loops)
    mapping = dict(zip(op.arguments, elements))
    for inner in (inner for inner in op.body[:-1] if inner != accumulation):
        body.clone(inner, mapping)
    (term,) = (mapping.get(value, value) for value in accumulation.operands if value != op.arguments[-1])
    body.op("linalg.yield", [body.value(accumulation.name, [elements[-1], _wide_term(body, term, wide)])])
    replace_op(op.op, [_converted(b, new.result, "arith.truncf", init.type.element_type)])


def widen_sums(root: Operation) -> None:
    for op in filter(None, map(Structured.of, collect(root, lambda name: traits_of(name).structured))):
        if (accumulation := _accumulation(op)) is not None:
            _widen(op, accumulation)
