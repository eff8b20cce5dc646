"""Reads a linalg op as loops, indexing maps and a body."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from ..base.layout import Layout
from ..base.polynomial import Size
from .bindings import attribute, attributes_of, body_of, has_uses, ir_of, listed, ops_in
from .builder import Builder, Index, Row
from .handles import AffineExpr, Attribute, Operation, Value
from .traits import traits_of
from .types import shape_of


class Linear(NamedTuple):
    """One subscript of an operand: `constant + sum(coefficient * loop index)`."""

    constant: int
    terms: tuple[tuple[int, int], ...]  # (loop, coefficient)

    @property
    def loop(self) -> int | None:
        """The loop, if the subscript is just its index."""
        return self.terms[0][0] if self.constant == 0 and len(self.terms) == 1 and self.terms[0][1] == 1 else None

    def at(self, b: Builder, indices: Sequence[Index] | Mapping[int, Index]) -> Value:
        """Its value at these indices of the loops."""
        return b.materialize(b.dot([indices[d] for d, _ in self.terms], [c for _, c in self.terms], self.constant))

    def __str__(self) -> str:
        """As an affine expression."""
        terms = [f"d{loop}" if coefficient == 1 else f"d{loop} * {coefficient}" for loop, coefficient in self.terms]
        return " + ".join([*terms, str(self.constant)] if self.constant or not terms else terms)


Map = tuple[Linear, ...]


def _linear(expr: AffineExpr) -> Linear | None:
    ir = ir_of(expr)
    expr = expr.maybe_downcast()
    if isinstance(expr, ir.AffineDimExpr):
        return Linear(0, ((expr.position, 1),))
    if isinstance(expr, ir.AffineConstantExpr):
        return Linear(expr.value, ())
    if not isinstance(expr, ir.AffineAddExpr | ir.AffineMulExpr):
        return None
    left, right = _linear(expr.lhs), _linear(expr.rhs)
    if left is None or right is None:
        return None
    if isinstance(expr, ir.AffineAddExpr):
        return Linear(left.constant + right.constant, left.terms + right.terms)
    scale = right.constant
    return None if right.terms else Linear(left.constant * scale, tuple((d, c * scale) for d, c in left.terms))


@cache
def _plain(loops: Sequence[int]) -> Map:
    return tuple(Linear(0, ((loop, 1),)) for loop in loops)


_ANY_RANK = {"memref.copy"} | {
    f"linalg.{name}"
    for names in (
        "map fill copy select add sub mul div div_unsigned max min powf",
        "abs ceil floor round negf reciprocal",
        "exp log sqrt rsqrt square tanh erf",
    )
    for name in names.split()
}
"""The elementwise ops, which do not spell out their maps."""
_MAPS = ("indexing_maps", "linalg.memoized_indexing_maps")
_FORM_ATTRIBUTES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(_ANY_RANK, ()),
    **dict.fromkeys(("linalg.broadcast", "linalg.reduce"), ("dimensions",)),
    "linalg.transpose": ("permutation",),
    "linalg.generic": ("indexing_maps", "operandSegmentSizes"),
}
"""What tells two ops of one name and the same shapes apart, where that is not just their maps."""
_PARSED: dict[str, tuple[int, list[Map] | None]] = {}


def _parse_maps(attr: Attribute) -> tuple[int, list[Map] | None]:
    key = str(attr)
    if key not in _PARSED:
        maps = [[_linear(expr) for expr in entry.value.results] for entry in attr]
        linear = [tuple(s for s in map_ if s is not None and all(c > 0 for _, c in s.terms)) for map_ in maps]
        whole = all(len(a) == len(b) for a, b in zip(maps, linear))
        _PARSED[key] = (attr[0].value.n_dims if maps else 0), (linear if whole else None)
    return _PARSED[key]


def written_maps(op: Operation) -> Attribute | None:
    """The indexing maps of a linalg op that spells them out."""
    for key in _MAPS:
        if (maps := attribute(op, key)) is not None and len(maps) == len(op.operands):
            return maps
    return None


def _maps_of(op: Operation, ranks: list[int]) -> tuple[int, list[Map] | None]:
    name = op.name
    if (maps := written_maps(op)) is not None:
        return _parse_maps(maps)
    everything = range(max(ranks))
    if name == "linalg.transpose":
        order = list(op.attributes["permutation"])
        return len(order), [_plain(tuple(order.index(d) for d in everything)), _plain(everything)]
    if name in ("linalg.broadcast", "linalg.reduce"):
        dropped = set(op.attributes["dimensions"])
        kept = _plain(tuple(d for d in everything if d not in dropped))
        return len(everything), [_plain(everything) if rank == len(everything) else kept for rank in ranks]
    if name in _ANY_RANK:
        return len(everything), [_plain(range(rank)) for rank in ranks]
    return 0, None


def input_count(op: Operation) -> int:
    """How many leading operands of a linalg op are inputs."""
    if (segments := attribute(op, "operandSegmentSizes")) is not None:
        return segments[0]
    return len(op.operands) // 2 if op.name == "linalg.reduce" else len(op.operands) - 1


def pass_on_attributes(old: Operation, new: Operation) -> None:
    """Those that a user has put on a linalg op."""
    for name, value in attributes_of(old).items():
        if "." in name and not name.startswith("linalg."):
            new.attributes[name] = value


@dataclass(frozen=True, eq=False)
class Form:
    """The loops of an op, and how they run through its operands. Ops that agree in those can share one."""

    inputs: int
    loops: int
    maps: list[Map]
    shapes: list[tuple[int, ...]]

    def dimensions_of(self, loop: int) -> list[tuple[int, int]]:
        """Each (operand, dimension) whose subscript is just this loop."""
        return [(o, d) for o, map_ in enumerate(self.maps) for d, s in enumerate(map_) if s.loop == loop]

    def size_source(self, loop: int) -> tuple[int, int]:
        """An (operand, dimension) that gives a loop's trip count, a static one if there is any."""
        return min(self.dimensions_of(loop), key=lambda at: self.shapes[at[0]][at[1]] < 0)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(self.shapes[o][d] for o, d in map(self.size_source, range(self.loops)))

    @cached_property
    def covered(self) -> list[bool]:
        return [*map(_covers, self.maps, self.shapes)]

    @cached_property
    def spanned(self) -> list[bool]:
        idle = ({*range(self.loops)} - {subscript.loop for subscript in map_} for map_ in self.maps)
        return [is_covered and all(self.sizes[d] == 1 for d in loops) for is_covered, loops in zip(self.covered, idle)]


def _covers(map_: Map, shape: tuple[int, ...]) -> bool:
    loops = [subscript.loop for subscript in map_ if subscript.loop is not None]
    fixed = ((subscript, size) for subscript, size in zip(map_, shape) if subscript.loop is None)
    return len(set(loops)) == len(loops) and all(subscript == Linear(0, ()) and size == 1 for subscript, size in fixed)


Forms = dict[tuple[object, ...], Form | None]
"""Those that have been read, for one context."""


def _form_of(op: Operation, shapes: Sequence[tuple[int, ...] | None]) -> Form | None:
    ranked = [shape for shape in shapes if shape is not None]
    loops, maps = _maps_of(op, [*map(len, ranked)]) if len(ranked) == len(shapes) else (0, None)
    return None if maps is None else Form(input_count(op), loops, maps, ranked)


class Structured:
    """A linalg op, or a `memref.copy`, whose subscripts are linear and run forwards."""

    def __init__(self, op: Operation, form: Form) -> None:
        self.op, self.form = op, form
        self.inputs, self.loops, self.maps, self.shapes = form.inputs, form.loops, form.maps, form.shapes

    @classmethod
    def of(
        cls, op: Operation, shapes: Sequence[tuple[int, ...] | None] | None = None, forms: Forms | None = None
    ) -> Structured | None:
        """`shapes` are the operands', if the caller has them."""
        name, forms = op.name, {} if forms is None else forms
        shapes = [shape_of(value.type) for value in listed(op.operands)] if shapes is None else shapes
        if name != "memref.copy" and not (traits_of(name).structured and shapes and len(op.regions)):
            return None
        attributes = op.attributes
        key = name, *shapes, *(attributes[key] for key in _FORM_ATTRIBUTES.get(name, _MAPS) if key in attributes)
        if (form := forms.get(key)) is None:
            form = forms[key] = _form_of(op, shapes)
        return cls(op, form) if form else None

    @cached_property
    def body(self) -> list[Operation]:
        """The ops of the body, its yield included. A `memref.copy` has none."""
        return ops_in(body_of(self.op)) if len(self.op.regions) else []

    @cached_property
    def arguments(self) -> list[Value]:
        return listed(body_of(self.op).arguments) if len(self.op.regions) else []

    def reads(self, operand: int) -> bool:
        return has_uses(self.arguments[operand]) if operand < len(self.arguments) else operand < self.inputs

    def needed_for(
        self, values: Iterable[Value], known: Container[Value] = (), with_assertions: bool = False
    ) -> tuple[list[int], list[Operation]]:
        """The operands that the body reads, and the ops that it runs, to compute some values from those `known`."""
        wanted, ops = set(values), []
        for op in reversed(self.body[:-1]):
            is_wanted = any(result in wanted and result not in known for result in op.results)
            if is_wanted or (with_assertions and traits_of(op.name).asserts):
                wanted.update(op.operands)
                ops.append(op)
        return [i for i, argument in enumerate(self.arguments) if argument in wanted], ops[::-1]

    def rebuilt(
        self, b: Builder, operands: Sequence[Value], rows: Sequence[Row], loops: int, reads: Sequence[Operation] = ()
    ) -> Operation:
        """A `linalg.generic` with the same body. Its first operands take the place of these `reads` of the body."""
        inputs = len(reads) + self.inputs
        new, body, elements = b.generic(operands[:inputs], operands[inputs:], rows, loops)
        mapping = dict(zip([*(read.result for read in reads), *self.arguments], elements))
        for op in (op for op in self.body if op not in reads):
            body.clone(op, mapping)
        pass_on_attributes(self.op, new)
        return new

    @property
    def sizes(self) -> tuple[int, ...]:
        """Trip counts; negative where dynamic."""
        return self.form.sizes

    def covers(self, operand: int) -> bool:
        """Whether each dimension of the operand has a loop of its own, or a size of one."""
        return self.form.covered[operand]

    def spans(self, operand: int) -> bool:
        """Whether each iteration has its own element of the operand, and each element its own iteration."""
        return self.form.spanned[operand]

    @property
    def is_elementwise(self) -> bool:
        return all(map(self.spans, range(self.inputs, len(self.maps))))

    @cached_property
    def is_copy(self) -> bool:
        """Whether the op only moves its one input: a copy, transpose, broadcast or fill."""
        if len(self.maps) != 2 or self.inputs != 1 or not self.is_elementwise:
            return False
        return not self.body or (len(self.body) == 1 and self.body[0].operands[0] == self.arguments[0])

    @property
    def is_plain_copy(self) -> bool:
        """Whether it neither transposes nor broadcasts."""
        return self.is_copy and self.spans(0) and self.maps[0] == self.maps[1] and self.shapes[0] == self.shapes[1]

    @cached_property
    def is_pure(self) -> bool:
        """Whether the body only computes: it neither asserts, calls nor reads anything but its arguments."""
        return all(traits_of(op.name).pure for op in self.body)

    @cached_property
    def is_fill(self) -> bool:
        """Whether the op gives every element of its one output the same scalar."""
        if len(self.maps) != self.inputs + 1 or not self.is_elementwise:
            return False
        shaped = (i for i, shape in enumerate(self.shapes) if shape or hasattr(self.op.operands[i].type, "shape"))
        is_constant = (op.name in ("arith.constant", "linalg.yield") for op in self.body)
        return not any(map(self.reads, shaped)) and all(is_constant)

    def over_loops(self, operand: int, layout: Layout[Size], trips: Sequence[Size]) -> Layout[Size]:
        """The elements that loops of so many trips touch, one dimension per loop."""
        offset, strides = layout.offset, list[Size]([0] * self.loops)
        for subscript, stride in zip(self.maps[operand], layout.strides):
            offset += subscript.constant * stride
            for loop, coefficient in subscript.terms:
                strides[loop] += coefficient * stride
        return Layout(offset, tuple(trips), tuple(0 if n == 1 else s for n, s in zip(trips, strides)))
