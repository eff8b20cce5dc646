"""A linalg op reduced to what its code depends on: trip counts, strides and a body. Equal kernels share code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..analysis.overlap import Hazards
from ..dialect.bindings import Type, Value, attributes_of, defining_op, ir_of
from ..dialect.builder import Builder, Index
from ..dialect.structured import Structured
from ..dialect.types import element_bytes, is_memref, strides_of

_STORABLE = {"i1", "i8", "i16", "i32", "i64", "f16", "f32", "f64"}
COMBINERS = {
    **{"addf": "add", "addi": "add", "muli": "mul", "andi": "and", "ori": "or", "xori": "xor"},
    **{name: name for name in ("maximumf", "minimumf", "maxsi", "minsi", "maxui", "minui")},
}


class Step(NamedTuple):
    """One scalar op. Values are numbered: an element of each memref, the scalars, then the steps."""

    name: str
    operands: tuple[int, ...]
    type: Any
    attributes: tuple[tuple[str, Any], ...]


class Loop(NamedTuple):
    """None stands for a number that is passed at run time."""

    size: int | None
    strides: tuple[int | None, ...]
    """For each memref, in elements."""
    parallel: bool
    number: int | None
    """Its number in the body's `linalg.index` ops, if they use it."""


@dataclass(frozen=True)
class Kernel:
    loops: tuple[Loop, ...]
    elements: tuple[Type, ...]
    """The element type of each memref, outputs last."""
    scalars: tuple[Type, ...]
    steps: tuple[Step, ...]
    yields: tuple[int, ...]
    suspects: tuple[tuple[int, int], ...]
    """The pairs of memrefs that may overlap. If there are any, the loops are as they were written."""

    def coalesced(self) -> Kernel:
        return replace(self, loops=_coalesce(list(self.loops)), suspects=())

    def numbers(self, arguments: Sequence[Value]) -> tuple[list[Index], list[list[Index]], list[Value]]:
        """From the arguments of its function: each loop's size, each loop's strides, and the scalars."""
        rest = iter(arguments[len(self.elements) :])
        rows = [[next(rest) if n is None else n for n in (loop.size, *loop.strides)] for loop in self.loops]
        return [row[0] for row in rows], [row[1:] for row in rows], list(rest)

    @property
    def outputs(self) -> range:
        return range(len(self.elements) - len(self.yields), len(self.elements))

    @property
    def first_step(self) -> int:
        return len(self.elements) + len(self.scalars)

    def reads(self, memref: int) -> bool:
        return memref in self.yields or any(memref in step.operands for step in self.steps)

    def element_size(self, memref: int) -> int:
        return element_bytes(self.elements[memref]) or 1

    def combiner(self) -> str | None:
        """The op, if the body is `out = op(out, anything else)` and op is associative, or a sum of floats."""
        output, last = self.outputs[0], self.yields[0] - self.first_step
        uses = [operand for step in self.steps for operand in step.operands]
        if len(self.yields) != 1 or last < 0 or uses.count(output) != 1 or self.yields[0] in uses:
            return None
        name = self.steps[last].name.removeprefix("arith.")
        return name if name in COMBINERS and output in self.steps[last].operands else None


class Call(NamedTuple):
    """A kernel with its loops as they were written, and what one op passes to it."""

    kernel: Kernel
    memrefs: list[tuple[Value, Index]]
    """Each memref with the offset of its first element."""
    numbers: list[Value]
    """For each loop its size and strides, where they are dynamic; then the scalars."""


def _read_body(op: Structured, memrefs: list[int]) -> tuple[list[Value], list[Step], list[int]] | None:
    if not op.body:
        return [], [], [0]
    ir, operands = ir_of(op.op), list(op.op.operands)
    outer = {argument: operands[i] for i, argument in enumerate(op.arguments) if i not in memrefs}
    local = {*op.arguments, *(result for inner in op.body for result in inner.results)}
    used = dict.fromkeys(outer.get(v, v) for inner in op.body for v in inner.operands if v not in local or v in outer)
    constants = [maker for v in used if (maker := defining_op(v)) and maker.name == "arith.constant"]
    scalars = [v for v in used if not any(v == constant.result for constant in constants)]
    number = {op.arguments[i]: n for n, i in enumerate(memrefs) if i < len(op.arguments)}
    number |= {value: n for n, value in enumerate(scalars, len(memrefs))}
    steps: list[Step] = []
    for inner in constants + op.body[:-1]:
        results = list(inner.results)
        if len(results) > 1 or not inner.name.startswith(("arith.", "math.", "linalg.index", "cf.assert")):
            return None
        if any(str(r.type) not in _STORABLE and not isinstance(r.type, ir.IndexType) for r in results):
            return None
        number.update((result, len(memrefs) + len(scalars) + len(steps)) for result in results)
        arguments = tuple(number[outer.get(v, v)] for v in inner.operands)
        steps.append(
            Step(inner.name, arguments, results[0].type if results else "", tuple(attributes_of(inner).items()))
        )
    if any(str(v.type) not in _STORABLE | {"index"} for v in scalars):
        return None
    return scalars, steps, [number[outer.get(v, v)] for v in op.body[-1].operands]


def read_kernel(op: Structured, hazards: Hazards, builder: Builder) -> Call | None:
    """None if the op needs plain loops. Otherwise `builder` emits what is known only at run time."""
    operands = list(op.op.operands)
    memrefs = [i for i, v in enumerate(operands) if is_memref(v.type) and (i >= op.inputs or op.reads(i))]
    layouts = [strides_of(operands[i].type) for i in memrefs]
    elements = tuple(operands[i].type.element_type for i in memrefs)
    if None in layouts or 0 in op.sizes or any(str(element) not in _STORABLE for element in elements):
        return None
    written = [[s.loop for s in map_ if s.terms] for map_ in op.maps[op.inputs :]]
    if not written or any(
        None in loops or len(set(loops)) < len(loops) or set(loops) != set(written[0]) for loops in written
    ):
        return None
    if hazards.certain or (body := _read_body(op, memrefs)) is None:
        return None
    scalars, steps, yields = body

    starts: list[tuple[Value, Index]] = []
    columns: list[list[Index]] = []
    for i, (offset, strides) in zip(memrefs, filter(None, layouts)):
        _, found, dynamic = builder.metadata(operands[i]) if offset is None or None in strides else (0, 0, strides)
        known = [d if s is None else s for s, d in zip(strides, dynamic)]
        starts.append(
            (operands[i], builder.dot((s.constant for s in op.maps[i]), known, found if offset is None else offset))
        )
        weights = [[sum(c for d, c in s.terms if d == loop) for s in op.maps[i]] for loop in range(op.loops)]
        columns.append([builder.dot(row, known) for row in weights])

    indexed = {dict(step.attributes)["dim"].value for step in steps if step.name == "linalg.index"}
    loops: list[Loop] = []
    numbers: list[Value] = []
    for d in (d for d in range(op.loops) if op.sizes[d] != 1):
        source, dimension = op.size_source(d)
        row = [builder.dim(operands[source], dimension), *(column[d] for column in columns)]
        numbers += [n for n in row if not isinstance(n, int)]
        size, *strides = (n if isinstance(n, int) else None for n in row)
        loops.append(Loop(size, tuple(strides), d in written[0], d if d in indexed else None))
    suspects = tuple((memrefs.index(output), memrefs.index(other)) for output, other in hazards.suspects)
    kernel = Kernel(tuple(loops), elements, tuple(v.type for v in scalars), tuple(steps), tuple(yields), suspects)
    return Call(kernel, starts, numbers + scalars)


def _coalesce(loops: list[Loop]) -> tuple[Loop, ...]:
    """Joins loops that together walk every memref with one stride. Reductions keep their order."""
    for a, outer in enumerate(loops):
        for b, inner in enumerate(loops):
            if a == b or outer.parallel != inner.parallel or outer.number is not None or inner.number is not None:
                continue
            in_order = outer.parallel or (a < b and all(loop.parallel for loop in loops[a + 1 : b]))
            if not in_order or outer.size is None or inner.size is None:
                continue
            if all(i is not None and o == i * inner.size for o, i in zip(outer.strides, inner.strides)):
                loops[b] = inner._replace(size=outer.size * inner.size)
                return _coalesce(loops[:a] + loops[a + 1 :])
    return tuple(loops)
