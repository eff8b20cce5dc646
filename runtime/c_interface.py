"""Rewrites a planned entry function for C, where the caller owns the arguments, the results and the arena."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

from ..analysis.alignment import suffices
from ..analysis.expressions import Expr, estimate
from ..analysis.overlap import base_of
from ..analysis.program import Function, Program
from ..analysis.sizes import SizeExpressions
from ..dialect.bindings import Type, Value, int_attribute
from ..dialect.builder import Builder, Index, replace_op
from ..dialect.errors import BufplanError
from ..dialect.plan import declare_arena_argument
from ..dialect.types import element_alignment, element_bytes, is_identity, is_memref, round_up, static_bytes
from ..kernels.vector_memory import advance
from ..passes.rewrite.signatures import append_argument
from ..passes.rewrite.size_emitter import SizeEmitter
from .boundary import Boundary
from .buffer_info import ALIGNMENT
from .signature import Signature

RUN, ARENA_QUERY, RESULT_QUERY = "__bufplan_run", "__bufplan_arena_bytes", "__bufplan_result_bytes"


@dataclass(frozen=True)
class Interface:
    """A size of None is known only at run time."""

    signature: Signature
    argument_bytes: list[int | None]
    result_bytes: list[int | None]
    arena_bytes: int | None
    alignment: int
    stages_results: bool
    """Whether the arena also holds results that need more alignment than the caller's memory has."""

    @property
    def is_dynamic(self) -> bool:
        parameters = (*self.signature.arguments, *self.signature.results)
        return self.arena_bytes is None or any(None in (p.shape or ()) for p in parameters)


def _in_place_alloc(function: Function, value: int, width: int) -> int | None:
    """The alloc of a result, if the caller's memory can stand in for it."""
    snapshot, points_to = function.snapshot, function.points_to
    base, shift = base_of(snapshot.values[value])
    buffer = snapshot.ids[base]
    if buffer not in function.allocs or shift or buffer in points_to.captured or buffer in points_to.frees:
        return None
    if function.useranges.interferes_with_itself(buffer) or not is_identity(base.type):
        return None
    if base.type.has_static_shape:
        return buffer if static_bytes(base.type, width) == static_bytes(snapshot.types[value], width) else None
    while (op := snapshot.defining_op(value)) and op.name in ("memref.expand_shape", "memref.collapse_shape"):
        value = op.operands[0]
    return buffer if value == buffer else None


class _Rewriter:
    def __init__(self, function: Function, width: int) -> None:
        self.function, self.width = function, width
        self.signature = Signature.of(function.handle, width)
        type_ = function.handle.attributes["function_type"].value
        self.inputs, self.outputs = list(type_.inputs), list(type_.results)
        for type_ in filter(is_memref, (*self.inputs, *self.outputs)):
            if not is_identity(type_):
                raise BufplanError(
                    f"the C interface takes dense arrays, and {type_} is not one", function.handle.location
                )
        self.sizes = SizeExpressions(function)
        self.returns = function.snapshot.named("func.return")
        self.staged: dict[int, int | Expr] = {}
        """The size of each returned alloc that lies in the arena, and is copied out."""
        self.alignment = max([ALIGNMENT, *(arena.alignment for arena in self.signature.arenas)])

    def _bytes(self, value: int) -> int | Expr:
        type_ = self.function.snapshot.types[value]
        if not is_memref(type_):
            return element_bytes(type_, self.width) or 0
        size: int | Expr = (element_bytes(type_.element_type, self.width) or 0) * math.prod(
            n for n in type_.shape if n >= 0
        )
        for d in (d for d, n in enumerate(type_.shape) if n < 0):
            if (extent := self.sizes.dimension(value, d)) is None or (
                len(self.returns) != 1 and value not in self.function.snapshot.arguments
            ):
                message = "the size of a result cannot be computed from the arguments, so its caller cannot allocate it"
                raise BufplanError(message, self.returns[0].handle.location)
            size = self.sizes.make("muli", extent, size)
        return size

    def _bound(self, size: int | Expr) -> int | None:
        largest, bounded = (size, True) if isinstance(size, int) else estimate(size, self.sizes.bounds())
        return largest if bounded else None

    def rewrite(self) -> Interface:
        function, signature, snapshot = self.function, self.signature, self.function.snapshot
        if not self.returns:
            raise BufplanError(f"@{function.name} never returns", function.handle.location)
        results = [self._bytes(value) for value in self.returns[0].operands]
        lifted, results_in_arena = self._place_results()
        self.staged = {buffer: self._bytes(buffer) for buffer in results_in_arena}
        self.alignment = max(
            [self.alignment, *(int_attribute(function.allocs[b].handle, "alignment") for b in self.staged)]
        )
        spans = [None if isinstance(a.size, str) else a.size for a in signature.arenas]
        spans += map(self._bound, self.staged.values())
        known = [size for size in spans if size is not None]
        arena = sum(round_up(size, self.alignment) for size in known[:-1]) + sum(known[-1:])
        interface = Interface(
            signature,
            [self._bound(self._bytes(value)) for value in snapshot.arguments[: len(signature.arguments)]],
            [self._bound(size) for size in results],
            arena if len(known) == len(spans) else None,
            self.alignment,
            bool(self.staged),
        )
        self._add_run(lifted)
        if interface.is_dynamic:
            self._add_queries(results)
        for buffer in (*self.staged, *lifted):
            replace_op(function.allocs[buffer].handle, [append_argument(function.handle, snapshot.types[buffer])])
            declare_arena_argument(function.handle, 1, self.width)  # Like an arena, it overlaps nothing.
        return interface

    def _place_results(self) -> tuple[dict[int, int], list[int]]:
        """The allocs that are the caller's results, with their positions; and those that go into the arena."""
        function, snapshot = self.function, self.function.snapshot
        lifted: dict[int, int] = {}
        staged: dict[int, None] = {}
        for position, value in enumerate(self.returns[0].operands if len(self.returns) == 1 else ()):
            if snapshot.is_memref[value] and (buffer := _in_place_alloc(function, value, self.width)) is not None:
                promised = element_alignment(snapshot.types[value].element_type, self.width)
                if buffer in lifted or (buffer not in staged and suffices(function, buffer, promised, self.width)):
                    lifted.setdefault(buffer, position)
                else:
                    staged[buffer] = None
        return lifted, list(staged)

    def _view(self, boundary: Boundary, pointer: Value, type_: Type, dynamic: list[Value]) -> Value:
        """A dense memref at `pointer`."""
        b, rest = boundary.b, iter(dynamic)
        sizes: list[Index] = [n if n >= 0 else next(rest) for n in type_.shape]
        strides: list[Index] = [1] * len(sizes)
        for d in reversed(range(len(sizes) - 1)):
            strides[d] = b.mul(strides[d + 1], sizes[d + 1])
        descriptor = b.value("llvm.mlir.poison", [], boundary.lowered(type_))
        if type_.memory_space is not None:
            pointer = b.value(
                "llvm.addrspacecast", [pointer], b.ir.Type.parse(f"!llvm.ptr<{type_.memory_space.value}>")
            )
        words = [([2], 0), *(([3, d], n) for d, n in enumerate(sizes)), *(([4, d], n) for d, n in enumerate(strides))]
        fields = [
            ([0], pointer),
            ([1], pointer),
            *(
                (at, b.constant(n, boundary.word) if isinstance(n, int) else b.cast_index(n, boundary.word))
                for at, n in words
            ),
        ]
        for at, field in fields:
            descriptor = b.value("llvm.insertvalue", [descriptor, field], descriptor.type, position=at)
        return boundary.cast(descriptor, type_)

    def _entry(self, boundary: Boundary, table: Value, index: int) -> Value:
        return boundary.read(boundary.at(table, index, boundary.pointer), boundary.pointer)

    def _arguments(self, boundary: Boundary) -> list[Value]:
        """`args` has a pointer for each argument; then, if any shape is dynamic, one to those dimensions."""
        b, table, count = boundary.b, boundary.arguments[0], len(self.signature.arguments)
        values, seen = [], 0
        for position, type_ in enumerate(self.inputs[:count]):
            if not is_memref(type_):
                values.append(boundary.read(self._entry(boundary, table, position), type_))
                continue
            dynamic = []
            for _ in (n for n in type_.shape if n < 0):
                size = boundary.read(
                    boundary.at(self._entry(boundary, table, count), seen, b.integer(64)), b.integer(64)
                )
                b.check(
                    b.compare("ult", size, b.constant(1 << self.width - 2, size.type)),
                    "a dimension is negative or too large",
                )
                dynamic.append(b.cast_index(size, b.index))
                seen += 1
            values.append(self._view(boundary, self._entry(boundary, table, position), type_, dynamic))
        return values

    def _arena_spans(self, b: Builder, arguments: list[Value]) -> list[tuple[Index, Index]]:
        """The arenas of all memory spaces, then the staged results, lie one after the other in the caller's block."""
        arenas = (arena.size for arena in self.signature.arenas)
        sizes = [size if isinstance(size, int) else b.call(size, arguments, [b.index]).result for size in arenas]
        sizes += [size if isinstance(size, int) else SizeEmitter(b, arguments)(size) for size in self.staged.values()]
        spans: list[tuple[Index, Index]] = []
        for size in sizes:
            end = b.add(*spans[-1]) if spans else 0
            start = (
                round_up(end, self.alignment)
                if isinstance(end, int)
                else b.binary("andi", b.add(end, self.alignment - 1), -self.alignment)
            )
            spans.append((start, size))
        return spans

    def _add_run(self, lifted: dict[int, int]) -> None:
        function, snapshot = self.function, self.function.snapshot
        boundary = Boundary(function.handle, RUN, 3, self.width)
        b, (_, results, block) = boundary.b, boundary.arguments
        arguments = self._arguments(boundary)
        operands, emit = list(arguments), SizeEmitter(b, arguments)
        spans = [(advance(b, block, start, b.integer(8)), size) for start, size in self._arena_spans(b, arguments)]
        for type_, (pointer, size) in zip(self.inputs[len(arguments) :], spans):
            operands.append(self._view(boundary, pointer, type_, [size]))
        pointers = [pointer for pointer, _ in spans[len(self.signature.arenas) :]]
        pointers += [self._entry(boundary, results, position) for position in lifted.values()]
        for buffer, pointer in zip((*self.staged, *lifted), pointers):
            type_ = snapshot.types[buffer]
            sizes = [emit(size) for size, n in zip(self.sizes.extents(buffer), type_.shape) if n < 0]
            operands.append(self._view(boundary, pointer, type_, sizes))
        values = list(b.call(function.name, operands, self.outputs).results)
        seen = 0
        for position, value in enumerate(values):
            target = self._entry(boundary, results, position)
            if not is_memref(value.type):
                boundary.write(value, target)
                continue
            sizes = b.dynamic_sizes(value)
            for size in sizes:
                boundary.write(
                    b.cast_index(size, b.integer(64)),
                    boundary.at(self._entry(boundary, results, len(values)), seen, b.integer(64)),
                )
                seen += 1
            if position not in lifted.values():
                b.op("memref.copy", [value, self._view(boundary, target, value.type, sizes)])
        self._free_heap_results(b, values, {*lifted, *self.staged})

    def _free_heap_results(self, b: Builder, values: list[Value], lifted: Collection[int]) -> None:
        """Frees, once each, the results that are surely heap blocks."""
        freed: list[Value] = []
        for position, value in enumerate(values):
            buffers = {x for end in self.returns for x in self.function.points_to.buffers(end.operands[position])}
            if buffers and all(
                x in self.function.allocs and x not in lifted and x not in self.function.points_to.captured
                for x in buffers
            ):
                base = b.metadata(value)[0]
                fresh = b.constant(1, b.integer(1))
                for other in freed:
                    fresh = b.binary("andi", fresh, b.compare("ne", b.address(base), b.address(other)))
                b.when(fresh, lambda inner, base=base: inner.op("memref.dealloc", [base]))  # type: ignore[misc]
                freed.append(base)

    def _add_queries(self, results: list[int | Expr]) -> None:
        """Functions that write the arena's size, and the results' sizes, to an array of size_t."""
        for name in (ARENA_QUERY, RESULT_QUERY):
            boundary = Boundary(self.function.handle, name, 2, self.width)
            b, arguments = boundary.b, self._arguments(boundary)
            if name == ARENA_QUERY:
                sizes = [b.add(*span) for span in self._arena_spans(b, arguments)[-1:]] or [0]
            else:
                sizes = [size if isinstance(size, int) else SizeEmitter(b, arguments)(size) for size in results]
            for position, size in enumerate(sizes):
                boundary.write(b.materialize(size), boundary.at(boundary.arguments[1], position, boundary.word))


def add_c_interface(program: Program, entry: str, pointer_width: int) -> Interface:
    interface = _Rewriter(program[entry], pointer_width).rewrite()
    program.changed()
    return interface
