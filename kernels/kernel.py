"""A linalg op reduced to what its code depends on: trip counts, strides and a body. Equal kernels share code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ..analysis.aliases.overlap import Hazards
from ..analysis.flow.program import Function
from ..analysis.sizes.symbolic import sizes_of
from ..base.polynomial import Size, symbol
from ..dialect.bindings import attributes_of, defining_op, types_of
from ..dialect.builder import Index
from ..dialect.handles import Attribute, Operation, Type, Value
from ..dialect.plan import IN_ORDER, SUM
from ..dialect.structured import Structured
from ..dialect.traits import traits_of
from ..dialect.types import element_bytes
from ..planning.kernel_cost import COMBINERS, Loop, Work, coalesced
from ..planning.machine import Signs

_STORABLE = {"i1", "i8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"}
_COMPUTABLE = _STORABLE | {"index"}


class Step(NamedTuple):
    """One scalar op. Values are numbered: an element of each memref, the scalars, then the steps."""

    name: str
    operands: tuple[int, ...]
    type: Type | None
    attributes: tuple[tuple[str, Attribute], ...]


class Body(NamedTuple):
    steps: tuple[Step, ...]
    yields: tuple[int, ...]
    outputs: tuple[int, ...]
    """The memref that takes each yield."""

    def reads(self, memref: int) -> bool:
        return memref in self.yields or any(memref in step.operands for step in self.steps)

    @property
    def may_trap(self) -> bool:
        return any(traits_of(step.name).may_trap for step in self.steps)


@dataclass(frozen=True)
class Kernel:
    loops: tuple[Loop, ...]
    elements: tuple[Type, ...]
    """The element type of each memref, outputs last."""
    scalars: tuple[Type, ...]
    body: Body
    suspects: tuple[tuple[int, int], ...]
    """The pairs of memrefs that may overlap. If there are any, the loops are as they were written."""
    start: Body | None = None
    """Gives each element of a reduction's output its first value."""
    finish: Body | None = None
    """Runs on each element of that output once it is complete."""
    stores_sums: bool = True
    """If not, that output is only ever in registers, and its pointer is not used."""

    def coalesced(self) -> Kernel:
        return replace(self, loops=coalesced(self.loops), suspects=())

    def anonymous(self) -> Kernel:
        """With a symbol of its own for each number that is passed at run time. The symbols keep the typical values."""

        def passed(number: Size, name: str) -> Size:
            return number if isinstance(number, int) else symbol(name, typical=number.typical)

        rows = [[passed(n, f"{d}.{i}") for i, n in enumerate(loop.numbers)] for d, loop in enumerate(self.loops)]
        return replace(self, loops=tuple(map(Loop.with_numbers, self.loops, rows)))

    def passed_to(self, called: Kernel) -> list[Size]:
        """The sizes and strides for a kernel that has these loops, but may have fewer of their numbers built in."""
        loops = zip(self.loops, called.loops, strict=True)
        pairs = (pair for own, other in loops for pair in zip(own.numbers, other.numbers))
        return [number for number, built_in in pairs if not isinstance(built_in, int)]

    def numbers(self, arguments: Sequence[Value]) -> tuple[list[Index], list[list[Index]], list[Value]]:
        """From the arguments of its function: each loop's size, each loop's strides, and the scalars."""
        rest = iter(arguments[len(self.elements) :])
        rows = [[n if isinstance(n, int) else next(rest) for n in loop.numbers] for loop in self.loops]
        return [row[0] for row in rows], [row[1:] for row in rows], list(rest)

    @cached_property
    def inputs(self) -> list[int]:
        """The memrefs that the body only reads."""
        return [memref for memref in range(self.body.outputs[0]) if self.body.reads(memref)]

    @cached_property
    def reductions(self) -> list[int]:
        return [d for d, loop in enumerate(self.loops) if not loop.parallel]

    @property
    def first_step(self) -> int:
        return len(self.elements) + len(self.scalars)

    @cached_property
    def is_in_order(self) -> bool:
        """Whether some of its float ops came from a loop, and must round as they did there."""
        bodies = filter(None, (self.start, self.body, self.finish))
        return any(name == IN_ORDER for body in bodies for step in body.steps for name, _ in step.attributes)

    def element_size(self, memref: int) -> int:
        return element_bytes(self.elements[memref]) or 1

    def combiner(self) -> str | None:
        """The op, if the body is `out = op(out, anything else)` and op is associative, or a sum of floats."""
        steps, yields, (output, *_) = self.body
        last, uses = yields[0] - self.first_step, [operand for step in steps for operand in step.operands]
        if len(yields) != 1 or last < 0 or uses.count(output) != 1 or yields[0] in uses:
            return None
        name = steps[last].name.removeprefix("arith.")
        return name if name in COMBINERS and output in steps[last].operands else None

    @cached_property
    def factor_signs(self) -> Signs:
        """If the body only adds the product of its two inputs to a wide sum: whether each is signed."""
        steps, output = self.body.steps, self.body.outputs[0]
        is_product = Work.of([step.name for step in steps], self.inputs).signs and self.combiner() == "addi"
        if not is_product or len(self.inputs) != 2:
            return ()
        left, right, product, total = (set(step.operands) for step in steps)
        first, types = self.first_step, [str(self.elements[memref]) for memref in (*self.inputs, output)]
        is_wired = (left | right, product, total) == ({*self.inputs}, {first, first + 1}, {output, first + 2})
        if not is_wired or "i1" in types or types[-1] not in ("i32", "i64"):
            return ()
        return tuple(step.name == "arith.extsi" for step in sorted(steps[:2], key=lambda step: step.operands))

    @property
    def byte_signs(self) -> Signs:
        """The same, if those are bytes and the sum is a word."""
        widths = [self.element_size(memref) for memref in (*self.inputs, self.body.outputs[0])]
        return self.factor_signs if widths == [1, 1, 4] else ()


class KernelArgument(NamedTuple):
    memref: Value
    offset: Size
    """Of the first element that the op touches, from the memref's pointer."""


class KernelCall(NamedTuple):
    """A kernel, and what is passed to it."""

    kernel: Kernel
    arguments: list[KernelArgument]
    scalars: list[Value]


def _has_vector_form(op: Operation) -> bool:
    is_known = op.name.startswith(("arith.", "math.", "linalg.index", "cf.assert", SUM))
    return is_known and len(op.results) <= 1 and all(str(result.type) in _COMPUTABLE for result in op.results)


def _read_body(op: Structured, memrefs: list[int]) -> tuple[Body, list[Value]] | None:
    """With the scalars that it takes from outside."""
    outputs = tuple(n for n, i in enumerate(memrefs) if i >= op.inputs)
    if not op.body:
        return Body((), (0,), outputs), []
    outer = {argument: op.op.operands[i] for i, argument in enumerate(op.arguments) if i not in memrefs}
    local = {*op.arguments, *(result for inner in op.body for result in inner.results)}
    used = dict.fromkeys(outer.get(v, v) for inner in op.body for v in inner.operands if v not in local or v in outer)
    constants = {v: maker for v in used if (maker := defining_op(v)) and maker.name == "arith.constant"}
    scalars, ops = [v for v in used if v not in constants], [*constants.values(), *op.body[:-1]]
    if not all(map(_has_vector_form, ops)) or any(str(v.type) not in _COMPUTABLE for v in scalars):
        return None
    number = {op.arguments[i]: n for n, i in enumerate(memrefs) if i < len(op.arguments)}
    number |= {value: n for n, value in enumerate(scalars, len(memrefs))}
    number |= {value: n for n, inner in enumerate(ops, len(memrefs) + len(scalars)) for value in inner.results}

    def numbered(inner: Operation) -> tuple[int, ...]:
        return tuple(number[outer.get(value, value)] for value in inner.operands)

    types = [inner.result.type if len(inner.results) else None for inner in ops]
    steps = (Step(o.name, numbered(o), type_, tuple(attributes_of(o).items())) for o, type_ in zip(ops, types))
    return Body(tuple(steps), numbered(op.body[-1]), outputs), scalars


def _parallel_loops(op: Structured) -> set[int | None] | None:
    """The loops that move through the outputs. None unless each output has these same ones, each in one subscript."""
    written = [[subscript.loop for subscript in map_ if subscript.terms] for map_ in op.maps[op.inputs :]]
    is_plain = all(None not in own and len(own) == len(set(own)) and set(own) == set(written[0]) for own in written)
    return set(written[0]) if written and is_plain else None


def read_kernel(function: Function, structured: Structured, hazards: Hazards) -> KernelCall | None:
    """None if the op needs plain loops."""
    operands, parallel, sizes = list(structured.op.operands), _parallel_loops(structured), sizes_of(function)
    ids = [function.snapshot.ids[operand] for operand in operands]
    is_used = (i >= structured.inputs or structured.reads(i) for i in range(len(operands)))
    memrefs = [i for i, used in enumerate(is_used) if used and function.snapshot.is_memref[ids[i]]]
    layouts = {i: layout for i in memrefs if (layout := sizes.layout(ids[i]))}
    elements, trips = tuple(operands[i].type.element_type for i in memrefs), sizes.trips(ids, structured)
    if len(layouts) < len(memrefs) or 0 in trips or any(str(element) not in _STORABLE for element in elements):
        return None
    if parallel is None or hazards.certain or (found := _read_body(structured, memrefs)) is None:
        return None
    body, scalars = found
    walks = [structured.over_loops(i, layout, trips) for i, layout in layouts.items()]
    indexed = {dict(step.attributes)["dim"].value for step in body.steps if step.name == "linalg.index"}
    loops = tuple(
        Loop(size, tuple(walk.strides[d] for walk in walks), d in parallel, d if d in indexed else None)
        for d, size in enumerate(trips)
        if size != 1
    )
    suspects = tuple((memrefs.index(output), memrefs.index(other)) for output, other in hazards.suspects)
    kernel = Kernel(loops, elements, tuple(types_of(scalars)), body, suspects)
    return KernelCall(kernel, [KernelArgument(operands[i], walk.offset) for i, walk in zip(layouts, walks)], scalars)
