"""Reads a linalg op as loops, indexing maps and a body."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from .bindings import attribute, attributes_of, body_of, has_uses, ir_of, listed
from .handles import AffineExpr, Attribute, Operation, Value
from .layout import Layout
from .polynomial import Size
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
    for key in ("indexing_maps", "linalg.memoized_indexing_maps"):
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
class Structured:
    """A linalg op, or a `memref.copy`, whose subscripts are linear and run forwards."""

    op: Operation
    inputs: int
    loops: int
    maps: list[Map]
    shapes: list[tuple[int, ...]]

    @classmethod
    def of(cls, op: Operation, known: Sequence[tuple[int, ...] | None] | None = None) -> Structured | None:
        """`known` are the operands' shapes, if the caller has them."""
        if op.name != "memref.copy" and not (traits_of(op.name).structured and len(op.regions) and len(op.operands)):
            return None
        known = [shape_of(v.type) for v in listed(op.operands)] if known is None else known[: len(op.operands)]
        shapes = [shape for shape in known if shape is not None]
        if len(shapes) < len(known):
            return None
        loops, maps = _maps_of(op, [len(shape) for shape in shapes])
        return None if maps is None else cls(op, input_count(op), loops, maps, shapes)

    @cached_property
    def body(self) -> list[Operation]:
        """The ops of the body, its yield included. A `memref.copy` has none."""
        return [o.operation for o in body_of(self.op).operations] if len(self.op.regions) else []

    @cached_property
    def arguments(self) -> list[Value]:
        return listed(body_of(self.op).arguments) if len(self.op.regions) else []

    def reads(self, operand: int) -> bool:
        return has_uses(self.arguments[operand]) if operand < len(self.arguments) else operand < self.inputs

    def needed_for(self, outputs: Collection[int]) -> tuple[set[int], list[Operation]]:
        """The operands that a pure body reads, and the ops that it runs, to compute some of the op's outputs."""
        wanted = {self.body[-1].operands[output - self.inputs] for output in outputs}
        ops = []
        for op in reversed(self.body[:-1]):
            if not wanted.isdisjoint(op.results):
                wanted.update(op.operands)
                ops.append(op)
        return {i for i, argument in enumerate(self.arguments) if argument in wanted}, ops[::-1]

    def dimensions_of(self, loop: int) -> list[tuple[int, int]]:
        """Each (operand, dimension) whose subscript is just this loop."""
        return [(o, d) for o, map_ in enumerate(self.maps) for d, s in enumerate(map_) if s.loop == loop]

    def size_source(self, loop: int) -> tuple[int, int]:
        """An (operand, dimension) that gives a loop's trip count, a static one if there is any."""
        return min(self.dimensions_of(loop), key=lambda at: self.shapes[at[0]][at[1]] < 0)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """Trip counts; negative where dynamic."""
        return tuple(self.shapes[o][d] for o, d in map(self.size_source, range(self.loops)))

    def covers(self, operand: int) -> bool:
        """Whether each dimension of the operand has a loop of its own, or a size of one."""
        loops = [subscript.loop for subscript in self.maps[operand] if subscript.loop is not None]
        fixed = ((s, size) for s, size in zip(self.maps[operand], self.shapes[operand]) if s.loop is None)
        return len(set(loops)) == len(loops) and all(s == Linear(0, ()) and size == 1 for s, size in fixed)

    def spans(self, operand: int) -> bool:
        """Whether each iteration has its own element of the operand, and each element its own iteration."""
        loops = {subscript.loop for subscript in self.maps[operand]}
        return self.covers(operand) and all(d in loops or self.sizes[d] == 1 for d in range(self.loops))

    @cached_property
    def is_elementwise(self) -> bool:
        return all(self.spans(o) for o in range(self.inputs, len(self.maps)))

    @cached_property
    def is_copy(self) -> bool:
        """Whether the op only moves its one input: a copy, transpose, broadcast or fill."""
        if len(self.maps) != 2 or self.inputs != 1 or not self.is_elementwise:
            return False
        return not self.body or (len(self.body) == 1 and self.body[0].operands[0] == self.arguments[0])

    @cached_property
    def is_pure(self) -> bool:
        """Whether the body only computes: it neither asserts, calls nor reads anything but its arguments."""
        return all(traits_of(op.name).pure for op in self.body)

    @cached_property
    def is_fill(self) -> bool:
        """Whether the op gives every element of its one output the same scalar."""
        is_constant = all(op.name in ("arith.constant", "linalg.yield") for op in self.body)
        shaped = (i for i in range(len(self.maps)) if hasattr(self.op.operands[i].type, "shape"))
        has_one_output = len(self.maps) == self.inputs + 1
        return has_one_output and is_constant and self.is_elementwise and not any(map(self.reads, shaped))

    def over_loops(self, operand: int, layout: Layout[Size], trips: Sequence[Size]) -> Layout[Size]:
        """The elements that loops of so many trips touch, one dimension per loop."""
        offset, strides = layout.offset, list[Size]([0] * self.loops)
        for subscript, stride in zip(self.maps[operand], layout.strides):
            offset += subscript.constant * stride
            for loop, coefficient in subscript.terms:
                strides[loop] += coefficient * stride
        return Layout(offset, tuple(trips), tuple(0 if n == 1 else s for n, s in zip(trips, strides)))
