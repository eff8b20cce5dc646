"""Rewrites a planned entry function for C, where the caller owns the arguments, the results and the arena."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ...analysis.aliases.alignment import suffices
from ...analysis.aliases.overlap import base_of
from ...analysis.aliases.points_to import points_to_of, summary_of
from ...analysis.flow.ops import ValueId
from ...analysis.flow.program import Function, Program
from ...analysis.sizes.byte_counts import ByteCounts
from ...analysis.sizes.expressions import Expr
from ...analysis.sizes.intervals import largest_value
from ...analysis.sizes.reader import SizeExpressions
from ...analysis.sizes.symbolic import sizes_of
from ...base.accesses import WRITE
from ...base.errors import BufplanError
from ...base.units import round_up
from ...dialect.bindings import int_attribute, signature_of
from ...dialect.builder import Builder, Index
from ...dialect.handles import Type, Value
from ...dialect.plan import declare_arena_argument, has_io_in_arena
from ...dialect.types import element_alignment, element_bytes, is_identity, is_memref
from ...kernels.vectors.memory import advance
from ...passes.rewrite.shapes.size_emitter import SizeEmitter, check_bounds
from ...passes.rewrite.signatures import lift_alloc, returned_alloc
from ..host.signature import Parameter, Signature
from ..llvm.boundary import Boundary
from ..llvm.target import Target
from ..signatures import read_signature
from ..state import State
from .pointer_checks import PointerChecks, Role

RUN, ARENA_QUERY, RESULT_QUERY = "run", "arena_bytes", "result_bytes"


def symbol_of(entry: str, kind: str) -> str:
    """An identifier, whatever the entry's name."""
    return f"__bufplan_{kind}_{entry.encode().hex()}"


def run_arity(state: State) -> int:
    """The arguments, the results and the arena; and the state, if any entry has some."""
    return 4 if state.block else 3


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

    @property
    def source_position(self) -> int:
        """In `args`, that of the source of paged weights."""
        return len(self.signature.arguments) + self.is_dynamic


def _in_place_alloc(function: Function, result: int, width: int) -> ValueId | None:
    """The alloc of a result, if the result is all of it, so that the caller's memory can stand in for it."""
    snapshot, buffer = function.snapshot, returned_alloc(function, result)
    value = snapshot.named("func.return")[0].operands[result]
    if buffer is None or base_of(snapshot.values[value]) != (snapshot.values[buffer], 0):
        return None
    whole, own = (
        (element_bytes(snapshot.types[v].element_type, width) or 0) * sizes_of(function).count(v)
        for v in (buffer, value)
    )
    return buffer if whole == own else None


class _InterfaceWriter:
    def __init__(self, function: Function, target: Target, state: State) -> None:
        self.state = state
        width, alignment = target.pointer_width, target.alignment
        self.function, self.width, self.target, self.modes = function, width, target, summary_of(function).modes
        self.signature = read_signature(function.handle, width)
        self.inputs, self.outputs = signature_of(function.handle)
        for type_ in filter(is_memref, (*self.inputs, *self.outputs)):
            if not is_identity(type_):
                message = f"the C interface takes dense arrays, and {type_} is not one"
                raise BufplanError(message, function.handle.location)
        self.sizes = SizeExpressions(function)
        self.returns = function.snapshot.named("func.return")
        self.staged: dict[ValueId, int | Expr] = {}
        """The size of each returned alloc that lies in the arena, and is copied out."""
        self.alignment = max([alignment, *(arena.alignment for arena in self.signature.arenas)])

    def _bytes(self, value: ValueId) -> int | Expr:
        type_ = self.function.snapshot.types[value]
        if not is_memref(type_):
            return element_bytes(type_, self.width) or 0
        extents = self.sizes.dynamic_extents(value)
        has_one_source = len(self.returns) == 1 or value in self.function.snapshot.arguments
        if not all(has_one_source and extent.known_at_entry for extent in extents):
            message = "the size of a result cannot be computed from the arguments, so its caller cannot allocate it"
            raise BufplanError(message, self.returns[0].location)
        return self.sizes.product([self._row_bytes(value), *extents]) if extents else self._row_bytes(value)

    def _row_bytes(self, memref: ValueId) -> int:
        """Its size where each dynamic dimension is one."""
        type_ = self.function.snapshot.types[memref]
        return (element_bytes(type_.element_type, self.width) or 0) * math.prod(n for n in type_.shape if n >= 0)

    def _bound(self, size: int | Expr) -> int | None:
        largest = size if isinstance(size, int) else largest_value(size, self.sizes.bounds(), self.width)
        return largest and max(largest, 0)

    def rewrite(self) -> Interface:
        function, signature, snapshot = self.function, self.signature, self.function.snapshot
        if not self.returns:
            raise BufplanError(f"@{function.name} never returns", function.handle.location)
        results = [self._bytes(value) for value in self.returns[0].operands]
        lifted, results_in_arena = self._place_results()
        self.staged = {buffer: self._bytes(buffer) for buffer in results_in_arena}
        wanted = (int_attribute(function.allocs[buffer].handle, "alignment") for buffer in self.staged)
        self.alignment = max([self.alignment, *wanted])
        spans = [None if isinstance(a.size, str) else a.size for a in signature.arenas]
        spans += map(self._bound, self.staged.values())
        known = [size for size in spans if size is not None]
        arena = sum(round_up(size, self.alignment) for size in known[:-1]) + sum(known[-1:])
        arguments = [self._bound(self._bytes(value)) for value in snapshot.arguments[: len(signature.arguments)]]
        bounds, total = [*map(self._bound, results)], arena if len(known) == len(spans) else None
        interface = Interface(signature, arguments, bounds, total, self.alignment, bool(self.staged))
        self._add_run(lifted, bounds)
        if interface.is_dynamic:
            self._add_queries()
        allocs = {b: (function.allocs[b].handle, self.sizes.dynamic_extents(b)) for b in (*self.staged, *lifted)}
        for buffer, (alloc, sizes) in allocs.items():
            lift_alloc(function, alloc, sizes, lifted.get(buffer))
            declare_arena_argument(function.handle, 1, self.width)  # Like an arena, it overlaps nothing.
        return interface

    def _place_results(self) -> tuple[dict[ValueId, int], list[ValueId]]:
        """The allocs that are the caller's results, with their positions; and those that go into the arena."""
        function, snapshot = self.function, self.function.snapshot
        lifted: dict[ValueId, int] = {}
        staged: dict[ValueId, None] = {}
        for position, value in enumerate(self.returns[0].operands if len(self.returns) == 1 else ()):
            if (buffer := _in_place_alloc(function, position, self.width)) is not None:
                promised = element_alignment(snapshot.types[value].element_type, self.width)
                if buffer in lifted or (buffer not in staged and suffices(function, buffer, promised, self.width)):
                    lifted.setdefault(buffer, position)
                else:
                    staged[buffer] = None
        return lifted, list(staged)

    def _arguments(self, boundary: Boundary) -> list[Value]:
        """`args` has a pointer for each argument; then, if any shape is dynamic, one to those dimensions.

        The last pointer is to the state. A query has another one there, but does not look at the state.
        """
        b, table, count = boundary.b, boundary.arguments[0], len(self.signature.arguments)
        values, wide, seen = [], b.integer(64), itertools.count()
        for position, type_ in enumerate(self.inputs[:count]):
            if not is_memref(type_):
                values.append(boundary.read(boundary.entry(table, position), type_))
                continue
            dynamic = []
            for _ in (n for n in type_.shape if n < 0):
                size = boundary.read(boundary.at(boundary.entry(table, count), next(seen), wide), wide)
                fits = b.compare("ult", size, b.constant(1 << self.width - 2, wide))
                b.check(fits, "a dimension is negative or too large")
                dynamic.append(b.cast_index(size, b.index))
            values.append(boundary.dense_memref(boundary.entry(table, position), type_, dynamic))
        return values + self.state.arguments(boundary, boundary.arguments[-1], self.function.handle)

    def _checked_bytes(self, emit: SizeEmitter, values: Sequence[ValueId], what: str) -> list[Index]:
        """Those of arguments or results, once they are seen to be sizes."""
        counts, sizes = ByteCounts(self.sizes, self.width), list[Index]()
        for value in values:
            if isinstance(size := self._bytes(value), Expr):
                extents = self.sizes.dynamic_extents(value)
                counts.conditions |= dict.fromkeys(self.sizes.compare("sge", extent, 0) for extent in extents)
                counts.product([self._row_bytes(value), *extents])
            sizes.append(size if isinstance(size, int) else emit(size))
        if counts.conditions:
            emit.builder.check(
                emit(self.sizes.all_of(counts.conditions)), f"the size of {what} is negative or too large"
            )
        return sizes

    def _check_pointers(self, boundary: Boundary, emit: SizeEmitter, arena: Index, results: list[Index]) -> None:
        b, signature, snapshot = boundary.b, self.signature, self.function.snapshot
        (given, wanted, block, *_), count = boundary.arguments, len(signature.arguments)
        checks, start = PointerChecks(b, has_io_in_arena(self.function.handle)), boundary.address(block)
        checks.add(Role.ARENA, start, arena, self.alignment)
        if state := self.state.block:
            alignment = min(state.alignment, self.target.widest_alignment)
            checks.add(Role.STATE, boundary.address(boundary.arguments[-1]), state.size, alignment)

        def add(role: Role, address: Value, size: Index, type_: Type, spared: list[Index]) -> None:
            for place in spared:
                size = b.select(b.compare("eq", address, place), 0, size)
            element = type_.element_type if is_memref(type_) else type_
            checks.add(role, address, size, min(element_alignment(element, self.width), self.target.widest_alignment))

        def in_arena(parameter: Parameter) -> list[Index]:
            return [] if parameter.arena_offset is None else [b.add(start, parameter.arena_offset)]

        arguments = [boundary.address(boundary.entry(given, position)) for position in range(count)]
        for position, size in enumerate(self._checked_bytes(emit, snapshot.arguments[:count], "an argument")):
            if signature.arguments[position].is_streamed:
                checks.add(Role.VALUE, arguments[position], 2 * self.width // 8, self.width // 8)  # Its source.
            elif is_memref(type_ := self.inputs[position]):
                add(self._role(position), arguments[position], size, type_, in_arena(signature.arguments[position]))
        for position, (size, parameter) in enumerate(zip(results, signature.results)):
            spared = in_arena(parameter) + [arguments[i] for r, i in signature.aliases.items() if r == position]
            address = boundary.address(boundary.entry(wanted, position))
            add(Role.OWN, address, size, self.outputs[position], [0, *spared] if spared else [])
        checks.emit()

    def _role(self, position: int) -> Role:
        if position in self.signature.donations:
            return Role.OWN
        if self.modes[position] & WRITE:
            return Role.WRITTEN
        return Role.VALUE if self.signature.arguments[position].is_value else Role.READ

    def _arena_spans(self, b: Builder, arguments: list[Value]) -> list[tuple[Index, Index]]:
        """The arenas of all memory spaces, then the staged results, lie one after the other in the caller's block."""
        arenas = (arena.size for arena in self.signature.arenas)
        sizes = [size if isinstance(size, int) else b.call(size, arguments, [b.index]).result for size in arenas]
        sizes += [size if isinstance(size, int) else SizeEmitter(b, arguments)(size) for size in self.staged.values()]
        spans: list[tuple[Index, Index]] = []
        for size in sizes:
            past = b.add(b.add(*spans[-1]) if spans else 0, self.alignment - 1)
            start = past & -self.alignment if isinstance(past, int) else b.binary("andi", past, -self.alignment)
            spans.append((start, size))
        return spans

    def _add_run(self, lifted: dict[ValueId, int], bounds: list[int | None]) -> None:
        function, snapshot = self.function, self.function.snapshot
        boundary = Boundary(function.handle, symbol_of(function.name, RUN), run_arity(self.state), self.width)
        b, (_, results, block, *_) = boundary.b, boundary.arguments
        arguments = self._arguments(boundary)
        operands, emit = list(arguments), SizeEmitter(b, arguments)
        check_bounds(self.sizes.bounds(), emit)
        result_bytes = self._checked_bytes(emit, self.returns[0].operands, "a result")
        for size, bound in zip(result_bytes, bounds):
            if bound is not None and not isinstance(size, int):
                b.check(b.compare("ule", size, bound), f"a result outgrows the {bound} bytes that the bounds gave it")
        places = self._arena_spans(b, arguments)
        self._check_pointers(boundary, emit, b.add(*places[-1]) if places else 0, result_bytes)
        spans = [(advance(b, block, start, b.integer(8)), size) for start, size in places]
        for type_, (pointer, size) in zip(self.inputs[len(arguments) :], spans):
            operands.append(boundary.dense_memref(pointer, type_, [size]))
        pointers = [pointer for pointer, _ in spans[len(self.signature.arenas) :]]
        pointers += [boundary.entry(results, position) for position in lifted.values()]
        for buffer, pointer in zip((*self.staged, *lifted), pointers):
            sizes = [*map(emit, self.sizes.dynamic_extents(buffer))]
            operands.append(boundary.dense_memref(pointer, snapshot.types[buffer], sizes))
        values = boundary.call(function.name, operands, self.outputs)
        wide, seen = b.integer(64), itertools.count()
        for position, value in enumerate(values):
            target = boundary.entry(results, position)
            if not is_memref(value.type):
                boundary.write(value, target)
                continue
            sizes = b.dynamic_sizes(value)
            for size in sizes:
                reported = boundary.at(boundary.entry(results, len(values)), next(seen), wide)
                boundary.write(b.cast_index(size, wide), reported)
            if position in self.signature.aliases and self.signature.results[position].arena_offset is not None:
                self._copy_if_elsewhere(b, value, arguments[self.signature.aliases[position]])
            if position in self.signature.aliases or self.signature.results[position].arena_offset is not None:
                self._copy_if_elsewhere(b, value, boundary.dense_memref(target, value.type, sizes))
            elif position not in lifted.values():
                b.op("memref.copy", [value, boundary.dense_memref(target, value.type, sizes)])
        self._free_heap_results(b, values, {*lifted, *self.staged})

    @staticmethod
    def _copy_if_elsewhere(b: Builder, value: Value, target: Value) -> None:
        """A caller may ask for a copy of a result that lies in its argument, or in the arena."""
        wanted = (b.compare("ne", b.address(target), address) for address in (0, b.address(value)))
        b.when(b.binary("andi", *wanted), lambda inner: inner.op("memref.copy", [value, target]))

    def _free_heap_results(self, b: Builder, values: list[Value], lifted: Collection[ValueId]) -> None:
        """Frees, once each, the results that are surely heap blocks."""
        heap = self.function.allocs.keys() - points_to_of(self.function).captured.keys() - set(lifted)
        freed: list[Value] = []
        for position, value in enumerate(values):
            buffers = {x for end in self.returns for x in points_to_of(self.function).buffers(end.operands[position])}
            if buffers and buffers <= heap:
                base = b.metadata(value)[0]
                fresh = b.constant(1, b.integer(1))
                for other in freed:
                    fresh = b.binary("andi", fresh, b.compare("ne", b.address(base), b.address(other)))
                b.when(fresh, lambda inner, base=base: inner.op("memref.dealloc", [base]))  # type: ignore[misc]
                freed.append(base)

    def _add_queries(self) -> None:
        """Functions that write the arena's size, and the results' sizes, to an array of size_t."""
        for name in (ARENA_QUERY, RESULT_QUERY):
            boundary = Boundary(self.function.handle, symbol_of(self.function.name, name), 2, self.width)
            b, arguments = boundary.b, self._arguments(boundary)
            if name == ARENA_QUERY:
                sizes = [b.add(*span) for span in self._arena_spans(b, arguments)[-1:]] or [0]
            else:
                sizes = self._checked_bytes(SizeEmitter(b, arguments), self.returns[0].operands, "a result")
            for position, size in enumerate(sizes):
                boundary.write(b.materialize(size), boundary.at(boundary.arguments[1], position, boundary.word))


def add_c_interface(program: Program, entry: str, target: Target, state: State) -> Interface:
    interface = _InterfaceWriter(program[entry], target, state).rewrite()
    program.changed()
    return interface
