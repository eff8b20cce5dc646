"""Rewrites the ops on tensors that have no loops of their own into linalg ops that do, and brittle ones too.

    %y = arith.addf %a, %b : tensor<8xf32>

becomes

    %y = linalg.generic ins(%a, %b) { arith.addf : f32 }
"""

from collections.abc import Sequence

from ....analysis.flow.program import Program
from ....base.errors import BufplanError
from ....dialect.bindings import attribute, attributes_of, collect, ir_of, module_of, types_of
from ....dialect.builder import Builder, Index, replace_op
from ....dialect.handles import Operation, Type, Value
from ....dialect.structured import Structured
from ....dialect.traits import traits_of
from ....dialect.types import is_tensor, static_bytes

_LARGEST_SPLAT = 16 << 20  # Bytes. A larger constant of equal elements is filled by the call, and not stored.
_NAMED_DIVISIONS = ("linalg.div", "linalg.div_unsigned", "linalg.elementwise")
_SOFTMAX_SCRIPT = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @main(%op: !transform.any_op) {
    %made = transform.structured.decompose_interface %op : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}"""


def _softmax(op: Operation) -> None:
    location = op.location
    try:
        script = ir_of(op).Module.parse(_SOFTMAX_SCRIPT)
        interpreter = module_of(op, "dialects.transform.interpreter")
        interpreter.apply_named_sequence(op, script.body.operations[0], script)
    except (ImportError, ValueError) as error:
        raise BufplanError(f"cannot decompose 'linalg.softmax': {error}", location) from None


class _Packing:
    """The shapes of a `linalg.pack` or `linalg.unpack`, whose packed tensor is a transpose of the *strips*.

    The strips are the plain tensor, padded to whole tiles, with each tiled dimension split in two.
    """

    def __init__(self, op: Operation, packed: Value) -> None:
        self.b = Builder.before(op)
        self.packed_sizes = [self.b.dim(packed, d) for d in range(packed.type.rank)]
        tiled = list(op.attributes["inner_dims_pos"])
        rank = packed.type.rank - len(tiled)
        outer = list(attribute(op, "outer_dims_perm") or ()) or list(range(rank))
        self.groups = [[outer.index(d), *([rank + tiled.index(d)] if d in tiled else [])] for d in range(rank)]
        """For each plain dimension, its packed ones."""
        self.order = [d for group in self.groups for d in group]
        self.strip_sizes = [self.packed_sizes[d] for d in self.order]

    def move(self, value: Value, read: Sequence[int], init: Value, written: Sequence[int]) -> Value:
        """A transpose. The loops are the packed dimensions."""
        op, body, elements = self.b.generic([value], [init], [read, written], len(read))
        body.op("linalg.yield", elements[:1])
        return op.result

    def type_and_sizes(self, sizes: Sequence[Index], like: Value) -> tuple[Type, list[Value]]:
        shape, dynamic = self.b.static_and_dynamic(sizes)
        return self.b.ir.RankedTensorType.get(shape, like.type.element_type), dynamic


def _pack(op: Operation) -> None:
    source, packed = op.operands[0], op.operands[1]
    tiling = _Packing(op, packed)
    b, rank = tiling.b, source.type.rank
    whole: list[Index] = []
    for outer, *inner in tiling.groups:
        whole.append(b.mul(tiling.packed_sizes[outer], tiling.packed_sizes[inner[0]] if inner else 1))
    whole_type, _ = tiling.type_and_sizes(whole, source)
    if op.attributes["operandSegmentSizes"][2]:
        high = [b.add(size, b.mul(b.dim(source, d), -1)) for d, size in enumerate(whole)]
        source = b.pad(source, [0] * rank, high, op.operands[2], whole_type)
    strips = b.cast_tensor(source, whole_type)
    strips = b.expand_shape(strips, [*map(len, tiling.groups)], *tiling.type_and_sizes(tiling.strip_sizes, source))
    replace_op(op, [tiling.move(strips, tiling.order, packed, range(packed.type.rank))])


def _unpack(op: Operation) -> None:
    packed, plain = op.operands[0], op.operands[1]
    tiling = _Packing(op, packed)
    b, rank = tiling.b, plain.type.rank
    init = b.empty(tiling.strip_sizes, packed.type.element_type)
    strips = tiling.move(packed, range(packed.type.rank), init, tiling.order)
    whole = b.collapse_shape(strips, [*map(len, tiling.groups)])
    replace_op(op, [b.leading_part(whole, [b.dim(plain, d) for d in range(rank)])])


def _elementwise(op: Operation) -> None:
    """Upstream's conversion folds first, and aborts on `x ^ x` of dynamic shape."""
    b, operands = Builder.before(op), list(op.operands)
    tensors = [operand for operand in operands if is_tensor(operand.type)]
    inits = []
    for type_ in types_of(op.results):
        init = next((tensor for tensor in tensors if tensor.type == type_), None)
        sizes = (b.materialize(b.dim(tensors[0], d)) for d, size in enumerate(type_.shape) if size < 0)
        inits.append(b.value("tensor.empty", list(sizes), type_) if init is None else init)
    rank = tensors[0].type.rank
    generic, body, elements = b.generic(tensors, inits, [range(rank)] * len(tensors + inits), rank)
    scalars = dict(zip(tensors, elements))
    types = [init.type.element_type for init in inits]
    body.op("linalg.yield", body.op(op.name, [scalars.get(v, v) for v in operands], types, attributes_of(op)).results)
    replace_op(op, generic.results)


def _filled(b: Builder, scalar: Value, sizes: Sequence[Value], type_: Type) -> Value:
    fill, body, _ = b.generic([], [b.value("tensor.empty", sizes, type_)], [range(type_.rank)], type_.rank)
    body.op("linalg.yield", [scalar])
    return fill.result


def _splat(op: Operation) -> None:
    scalar, *sizes = op.operands
    replace_op(op, [_filled(Builder.before(op), scalar, sizes, op.result.type)])


def _is_huge_splat(constant: Operation) -> bool:
    is_huge = (static_bytes(constant.result.type) or 0) > _LARGEST_SPLAT
    return is_huge and getattr(attribute(constant, "value"), "is_splat", False)


def _fill(constant: Operation) -> None:
    b, type_ = Builder.before(constant), constant.result.type
    scalar = b.value("arith.constant", [], type_.element_type, value=constant.attributes["value"].get_splat_value())
    replace_op(constant, [_filled(b, scalar, [], type_)])


def _generalize_if_dynamic(op: Operation) -> None:
    """These ops want a dimension static in all operands or in none, and folding a cast into one breaks that."""
    structured = Structured.of(op)
    if structured is not None and not all(min(shape, default=0) >= 0 for shape in structured.shapes):
        _generalize(structured)


def _generalize(structured: Structured) -> None:
    op = structured.op
    replace_op(op, structured.rebuilt(Builder.before(op), [*op.operands], structured.maps, structured.loops).results)


_DECOMPOSITIONS = {
    **{"linalg.softmax": _softmax, "linalg.pack": _pack, "linalg.unpack": _unpack, "tensor.splat": _splat},
    "arith.constant": _fill,
    **dict.fromkeys(("linalg.broadcast", "linalg.transpose", "linalg.reduce", "linalg.map"), _generalize_if_dynamic),
}


def _is_decomposed(op: Operation) -> bool:
    is_on_tensors = len(op.results) and isinstance(op.results[0].type, ir_of(op).RankedTensorType)
    return bool(is_on_tensors) and (op.name != "arith.constant" or _is_huge_splat(op))


def _may_be_decomposed(name: str) -> bool:
    return name in _DECOMPOSITIONS or name.startswith(("arith.", "math."))


def decompose(program: Program) -> None:
    candidates = collect(program.root, _may_be_decomposed) if program.uses_tensors else ()
    for op in (ops := [*filter(_is_decomposed, candidates)]):
        _DECOMPOSITIONS.get(op.name, _elementwise)(op)
    if ops:
        program.changed()


def open_divisions(program: Program) -> None:
    """The named linalg ops that divide integers become generic ones, whose bodies can take an assertion."""
    ops = collect(program.root, *_NAMED_DIVISIONS) if program.holds(*_NAMED_DIVISIONS) else ()
    found = (structured for structured in map(Structured.of, ops) if structured)
    for structured in (dividing := [op for op in found if any(traits_of(inner.name).may_trap for inner in op.body)]):
        _generalize(structured)
    if dividing:
        program.changed()
