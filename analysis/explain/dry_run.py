"""What one call takes from the heap, found by following its control flow on sizes and counters alone.

Where the data decides a branch, each way is taken once, and the way that needs the most counts.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, count
from typing import NamedTuple

from ...base.errors import place_of
from ...dialect.bindings import int_attribute
from ...dialect.plan import ARENA, SHARE, SLOT, Arena
from ...dialect.semantics import POINTER
from ...dialect.types import element_bytes
from ..aliases.points_to import points_to_of
from ..flow.ops import Flows, Op, Point, ValueId
from ..flow.program import Function
from .frames import Frame, Leaf, Numbers, frames_from

_MOST_STEPS = 300_000  # Ops: about a second. Loops are then left at once, and at twice as many the run stops.
_COPIES = ("memref.realloc", "bufferization.clone")
_TAKES = ("memref.alloc", ARENA, *_COPIES)
_MATTERS = (*_TAKES, "memref.dealloc", "func.call")
_TWO_WAYS = ("scf.if", "scf.condition", "cf.cond_br")
"""They take the first if their first operand is true."""


class HeapUse(NamedTuple):
    """As the allocator of JIT code counts it: without the results, and with what aligns each block."""

    allocations: int
    peak: int
    results: int
    """The bytes of the results that it allocates."""
    doubt: str | None
    """Why a real call may differ."""
    padding: int = 0
    """The bytes of the peak that only align its blocks."""


class _Instance(NamedTuple):
    address: int
    """A number that no other has."""
    block: int | None
    """The address of the allocation that it lies in, if it is on the heap."""


class _Passed(NamedTuple):
    numbers: Numbers
    buffer: _Instance | None


class _Way(NamedTuple):
    point: Point
    flows: Flows


class _Ways:
    """The ways through a function."""

    def __init__(self, function: Function) -> None:
        self.snapshot = function.snapshot
        self.ways: dict[Point, list[_Way]] = {}
        for source, target, flows in self.snapshot.edges:
            self.ways.setdefault(source, []).append(_Way(target, flows))

    @cached_property
    def _mattering(self) -> list[int]:
        return [0, *accumulate(op.name in _MATTERS for op in self.snapshot.ops)]

    def may_skip(self, op: Op) -> bool:
        """Whether its regions leave the heap alone, and it gives no result that a size or a free could rest on."""
        is_idle = self._mattering[op.end + 1] == self._mattering[op.point]
        types = self.snapshot.types
        return is_idle and not any(self.snapshot.is_memref[v] or str(types[v]) in ("index", "i1") for v in op.results)


@dataclass
class _Activation:
    frame: Frame
    point: Point = Point(0)
    buffers: dict[ValueId, _Instance | None] = field(default_factory=dict)
    """By root. None where we have lost track."""
    arenas: tuple[int, ...] = ()
    """The blocks that it frees as it returns."""

    def copy(self) -> _Activation:
        return _Activation(self.frame.copy(), self.point, dict(self.buffers), self.arenas)

    @property
    def op(self) -> Op:
        return self.frame.function.snapshot.ops[self.point]

    def buffer(self, value: ValueId) -> _Instance | None:
        return self.buffers.get(points_to_of(self.frame.function).root.get(value, value))

    def read(self, value: ValueId) -> _Passed:
        return _Passed(self.frame.numbers(value), self.buffer(value))

    def write(self, value: ValueId, passed: _Passed) -> None:
        self.frame.bind(value, passed.numbers)
        self.buffers[value] = passed.buffer


@dataclass
class _Path:
    calls: list[_Activation]
    events: list[tuple[int, int]] = field(default_factory=list)
    """A block and its bytes, negative as it is freed."""
    held: dict[int, int] = field(default_factory=dict)
    results: dict[int, int] = field(default_factory=dict)

    def fork(self) -> _Path:
        return _Path([call.copy() for call in self.calls], list(self.events), dict(self.held))

    def free(self, block: int | None) -> None:
        if block is not None and block in self.held:
            self.events.append((block, -self.held.pop(block)))

    def use(self, doubt: str | None, paddings: Mapping[int, int]) -> HeapUse:
        events = [(block, size) for block, size in self.events if block not in self.results]
        levels = [0, *accumulate(size for _, size in events)]
        until_the_peak = events[: levels.index(peak := max(levels))]
        padding = sum(paddings[block] if size > 0 else -paddings[block] for block, size in until_the_peak)
        return HeapUse(sum(size > 0 for _, size in events), peak, sum(self.results.values()), doubt, padding)


def padding_of(alloc: Op, pointer_width: int) -> int:
    """What upstream's lowering asks `malloc` for beyond the size, to align the block."""
    element = alloc.handle.result.type.element_type
    is_scalar = not hasattr(element, "element_type")
    return int_attribute(alloc.handle, "alignment", 0 if is_scalar else element_bytes(element, pointer_width) or 0)


class _DryRun:
    def __init__(self, entry: Function, given: Mapping[Leaf, int | None], pointer_width: int) -> None:
        self._frames, self._width = frames_from(entry, given), pointer_width
        self._code = {name: _Ways(frame.function) for name, frame in self._frames.items()}
        self._addresses, self._steps = count(1), 0
        self._taken: Counter[tuple[Op, int]] = Counter()
        self._doubt: str | None = None
        self._is_sized = True
        self._paddings: dict[int, int] = {}
        first = _Activation(self._frames[entry.name].copy())
        first.buffers.update((argument, self._outside()) for argument in entry.snapshot.arguments)
        self._paths = [_Path([first])]

    def result(self) -> HeapUse:
        finished: list[_Path] = []
        while self._paths and (not finished or self._steps < _MOST_STEPS):
            finished.append(path := self._paths.pop())
            while path.calls and self._steps < 2 * _MOST_STEPS:
                self._steps += 1
                self._step(path, path.calls[-1])
        uses = [path.use(self._doubt, self._paddings) for path in finished]
        worst = max(uses, key=lambda use: use.peak)._replace(results=max(use.results for use in uses))
        is_moot = self._steps < _MOST_STEPS and not any(use.allocations for use in uses) and self._is_sized
        return worst._replace(doubt=None) if is_moot else worst

    def _suspect(self, op: Op, problem: str) -> None:
        self._doubt = self._doubt or f"'{op.name}' at {place_of(op.location)} {problem}"

    def _outside(self) -> _Instance:
        return _Instance(next(self._addresses), None)

    def _step(self, path: _Path, call: _Activation) -> None:
        op, code = call.op, self._code[call.frame.function.name]
        if op.name == "func.call" and op.callee in self._frames:
            self._enter(path, call, op)
        elif op.name == "func.return":
            self._return(path, op)
        elif op.regions and code.may_skip(op) and op is not op.block.ops[-1]:
            call.point = Point(op.end + 1)
        elif ways := code.ways.get(op.point):
            self._branch(path, op, ways)
        elif op is op.block.ops[-1]:  # It has no way on: the program stops here.
            path.calls.clear()
        else:
            self._execute(path, call, op)
            call.point = Point(op.point + 1)

    def _execute(self, path: _Path, call: _Activation, op: Op) -> None:
        snapshot = call.frame.function.snapshot
        if op.name in _TAKES:
            self._allocate(path, call, op)
        elif op.name == "memref.dealloc":
            if buffer := call.buffer(op.operands[0]):
                path.free(buffer.block)
            else:
                self._suspect(op, "frees a buffer that cannot be followed")
        elif op.name in (SLOT, SHARE):
            arena = call.buffer(op.operands[0])
            call.buffers[op.results[0]] = _Instance(next(self._addresses), arena and arena.block)
        elif op.name in ("memref.alloca", "memref.get_global"):
            call.buffers[op.results[0]] = self._outside()
        elif op.name == POINTER:
            call.frame.bind(op.results[0], {None: (buffer := call.buffer(op.operands[0])) and buffer.address})
        elif op.name == "arith.select" and snapshot.is_memref[op.results[0]]:
            if (truth := call.frame.number(op.operands[0])) is None:
                self._suspect(op, "depends on the data")
                call.frame.assume(op.operands[0], truth := 1)
            call.write(op.results[0], call.read(op.operands[1 if truth else 2]))

    def _allocate(self, path: _Path, call: _Activation, op: Op) -> None:
        value, is_scratch = op.results[0], op.name == ARENA and not Arena.read(op.handle).is_result
        if is_scratch and call.frame.function.program.is_entry(call.frame.function):
            call.buffers[value] = self._outside()
            return
        old = call.read(op.operands[0]) if op.name in _COPIES else None
        if old:
            call.frame.bind(value, {0: call.frame.number(op.operands[1])} if op.operands[1:] else old.numbers)
        if (size := call.frame.bytes(value, self._width)) is None:
            self._is_sized = False
            self._suspect(op, "takes a size that depends on the data")
        if old and op.name == "memref.realloc" and (size or 0) <= (call.frame.bytes(op.operands[0], self._width) or -1):
            call.buffers[value] = old.buffer
            return
        block = next(self._addresses)
        self._paddings[block] = padding_of(op, self._width)
        path.held[block] = max((size or 0) + self._paddings[block], 1)
        path.events.append((block, path.held[block]))
        call.buffers[value] = _Instance(block, block)
        call.arenas += (block,) * is_scratch
        if old and old.buffer and op.name == "memref.realloc":
            path.free(old.buffer.block)

    def _enter(self, path: _Path, caller: _Activation, op: Op) -> None:
        known = self._frames[op.callee]
        frame = Frame(known.function, caller.frame.passed_by(op), known.sizes)
        arguments = zip(known.function.snapshot.arguments, map(caller.buffer, op.operands))
        path.calls.append(_Activation(frame, buffers=dict(arguments)))

    def _return(self, path: _Path, op: Op) -> None:
        call = path.calls.pop()
        for block in call.arenas:
            path.free(block)
        if path.calls:
            caller = path.calls[-1]
            for result, value in zip(caller.op.results, op.operands):
                caller.write(result, call.read(value))
            caller.point = Point(caller.point + 1)
            return
        for value in op.operands:
            if (buffer := call.buffer(value)) and buffer.block is not None:
                path.results[buffer.block] = call.frame.bytes(value, self._width) or 0

    def _branch(self, path: _Path, op: Op, ways: list[_Way]) -> None:
        is_hurried = self._steps >= _MOST_STEPS and len(ways) > 1
        if not is_hurried and (chosen := _decided_way(path.calls[-1], op, ways)) is not None:
            return _follow(path.calls[-1], op, ways, chosen)
        problem = "runs too often to be followed" if is_hurried else "depends on the data"
        self._suspect(op.block.parent or op if op is op.block.ops[-1] else op, problem)
        first, *others = sorted(range(len(ways)), key=lambda way: self._taken[op, way])
        for way in (way for way in others if not self._taken[op, way]):
            self._paths.append(fork := path.fork())
            self._guess(fork, op, ways, way)
        self._guess(path, op, ways, first)

    def _guess(self, path: _Path, op: Op, ways: list[_Way], way: int) -> None:
        self._taken[op, way] += 1
        if op.name in _TWO_WAYS:
            path.calls[-1].frame.assume(op.operands[0], 1 - way)
        _follow(path.calls[-1], op, ways, way)


def _counter(call: _Activation, op: Op) -> tuple[Op, int | None] | None:
    """Where an op starts or ends a trip of an `scf.for`: that loop, and its index in the next trip."""
    number, loop = call.frame.number, op.block.parent
    if op.name == "scf.for":
        return op, number(op.operands[0])
    if not loop or loop.name != "scf.for" or op is not op.block.ops[-1]:
        return None
    index, step = number(op.block.arguments[0]), number(loop.operands[2])
    return loop, None if index is None or step is None else index + step


def _decided_way(call: _Activation, op: Op, ways: list[_Way]) -> int | None:
    if len(ways) == 1:
        return 0
    if op.name in _TWO_WAYS:
        others = (own.callee for region in op.regions[1:] for b in region for own in b.ops if own.name == "func.call")
        is_usual = any(map(call.frame.function.program.is_fallback, others))
        truth = 1 if is_usual else call.frame.number(op.operands[0])
        return None if truth is None else int(not truth)
    if counter := _counter(call, op):
        index, stop = counter[1], call.frame.number(counter[0].operands[1])
        return None if index is None or stop is None else int(index >= stop)
    if op.name == "scf.index_switch" and (case := call.frame.number(op.operands[0])) is not None:
        cases = list(op.handle.attributes["cases"])
        return 1 + cases.index(case) if case in cases else 0
    return None


def _follow(call: _Activation, op: Op, ways: list[_Way], way: int) -> None:
    point, flows = ways[way]
    passed = [(target, call.read(source)) for source, target in flows]
    if counter := _counter(call, op):
        passed.append((counter[0].regions[0][0].arguments[0], _Passed({None: counter[1]}, None)))
    if point <= op.point:
        call.frame.forget()
    for target, value in passed:
        call.write(target, value)
    call.point = point


def heap_use(entry: Function, given: Mapping[Leaf, int | None], pointer_width: int = 64) -> HeapUse:
    """The arenas of `entry` are not in it, unless the program calls that function too."""
    return _DryRun(entry, given, pointer_width).result()
