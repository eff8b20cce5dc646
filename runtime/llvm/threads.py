"""Runs parallel loops on threads, by OpenMP's runtime or by a function of the caller's.

Before lowering, each loop is shared among workers, and the work of one becomes a function: a *part*. One call of it,
which passes the number of workers in the place of a worker's number, stands for the loop. After lowering, that call
packs its arguments, and hands them to `bufplan.spread` in `threads.ll`.
"""

import math
from dataclasses import dataclass

from ...analysis.flow.call_graph import reach
from ...analysis.flow.ops import Op
from ...analysis.flow.parallel_loops import MOST_WORKERS, PARALLEL_LOOPS, is_parallel_loop
from ...analysis.flow.program import Function, Program
from ...base.errors import BufplanError, remark
from ...dialect.bindings import attribute, body_of, collect, defining_op, listed, ops_in, types_of
from ...dialect.builder import Builder
from ...dialect.handles import Operation, Type, Value
from ...passes._base import run_upstream
from ...passes.rewrite.arena.workers import share_among
from ...planning.machine import Machine
from .ops import call_of, declare
from .reads import READ

SPREAD = "bufplan.spread"
_ON_THE_HEAP = ("memref.alloc", "memref.dealloc", "func.call_indirect")


@dataclass(frozen=True)
class Threads:
    count: int = 1
    parallel_for: str | None = None
    """The C function that runs the parts, if OpenMP does not."""

    def __post_init__(self) -> None:
        if type(self.count) is not int or not 1 <= self.count <= MOST_WORKERS:
            raise BufplanError(f"the number of threads must be from 1 to {MOST_WORKERS}, not {self.count!r}")

    @property
    def need_openmp(self) -> bool:
        return self.count > 1 and self.parallel_for is None


def _why_on_one_thread(function: Function, loop: Op) -> str | None:
    program, inside = function.program, function.snapshot.within(loop)
    if loop.results:
        return "its reduction keeps its order"
    callees = {op.callee for op in inside if op.name == "func.call"}
    defined = {other.name: other for other in program.functions}
    callees.update(*(reach(name, lambda own: defined[own].calls if own in defined else ()) for name in [*callees]))
    if any(op.name in _ON_THE_HEAP for op in inside) or any(
        defined[name].holds(*_ON_THE_HEAP) for name in callees & defined.keys()
    ):
        return "it may use the heap"
    if READ in callees:
        return "it reads paged weights"
    return None


def _outermost_loops(function: Function) -> list[Op]:
    loops: list[Op] = []
    for op in filter(is_parallel_loop, function.snapshot.ops):
        if loops and loops[-1].encloses(op):
            continue
        if reason := _why_on_one_thread(function, op):
            remark(f"this loop runs on one thread, since {reason}", op.location)
        else:
            loops.append(op)
    return loops


def _least_trips(function: Function, loop: Op) -> int:
    """The iterations that repay a worker. One with loops or calls of its own is taken to do so alone."""
    body = function.snapshot.within(loop)[1:]
    is_flat = not any(op.regions or op.name == "func.call" for op in body)
    return math.ceil(Machine().least_share / len(body)) if is_flat else 1


def _outer_values(loop: Operation) -> list[Value]:
    inside = collect(loop, bool)
    blocks = (block for op in inside for region in op.regions for block in region.blocks)
    own = {*(value for op in inside for value in op.results), *(value for block in blocks for value in block.arguments)}
    return [*dict.fromkeys(value for op in inside[:-1] for value in op.operands if value not in own)]


def _outline(function: Function, loop: Operation) -> str:
    outer, name = _outer_values(loop), function.program.fresh_name(f"{function.name}_part")
    constants = {value: op for value in outer if (op := defining_op(value)) and op.name == "arith.constant"}
    passed = [value for value in outer if value not in constants]
    worker, outside = body_of(loop).arguments[0], Builder.before(function.handle, loop.location)
    _, inside, arguments = outside.define(name, types_of([*passed, worker]))
    mapping = dict(zip([*passed, worker], arguments))
    for op in (*constants.values(), *ops_in(body_of(loop))[:-1]):
        inside.clone(op, mapping)
    inside.op("func.return")
    Builder.before(loop).call(name, [*passed, loop.operands[1]])
    loop.erase()
    return name


class Parts:
    def __init__(self, root: Operation, threads: int) -> None:
        self._root, self.names = root, set[str]()
        if threads == 1:
            return
        program = Program(root)
        if program.holds("affine.parallel"):
            run_upstream(program, "lower-affine")
        functions = [function for function in program.functions if function.holds(*PARALLEL_LOOPS)]
        loops = [(f, op.handle, _least_trips(f, op)) for f in functions for op in _outermost_loops(f)]
        for function, loop, least_trips in loops:
            self.names.add(_outline(function, share_among(loop, threads, least_trips)))

    def spread(self) -> None:
        """The second half, on the LLVM dialect. A part that may fail has got a last argument for its status."""
        if not self.names:
            return
        start = Builder.at_start(self._root)
        pointer = start.ir.Type.parse("!llvm.ptr")
        declare(start, SPREAD, [pointer, pointer, start.integer(32), pointer])
        for call in collect(self._root, "llvm.call"):
            if (callee := attribute(call, "callee")) is not None and callee.value in self.names:
                _spread(call, callee.value, pointer)


def _resized(b: Builder, number: Value, type_: Type) -> Value:
    name = "llvm.zext" if number.type.width < type_.width else "llvm.trunc"
    return number if number.type == type_ else b.value(name, [number], type_)


def _spread(call: Operation, name: str, pointer: Type) -> None:
    caller, b, operands = call.parent, Builder.before(call), listed(call.operands)
    assert caller is not None
    status = [operands.pop()] if operands[-1].type == pointer else []
    *passed, count = operands
    record, word = b.ir.Type.parse(f"!llvm.struct<({', '.join(map(str, types_of(passed)))})>"), b.integer(32)

    outside, types = Builder.before(caller), [pointer, word, pointer]
    block = outside.block(declare(outside, f"{name}.unpacked", types, linkage="internal"), types)
    inside, (context, part, own_status) = outside.inside(block), block.arguments
    loaded = inside.value("llvm.load", [context], record)
    values = [inside.value("llvm.extractvalue", [loaded], value.type, position=[i]) for i, value in enumerate(passed)]
    call_of(inside, name, [*values, _resized(inside, part, count.type), *[own_status] * len(status)])
    inside.op("llvm.return")

    entry = Builder.at_start(caller)
    one = entry.value("llvm.mlir.constant", [], word, value=b.ir.IntegerAttr.get(word, 1))
    context = entry.value("llvm.alloca", [one], pointer, elem_type=record)
    packed = b.value("llvm.mlir.poison", [], record)
    for position, value in enumerate(passed):
        packed = b.value("llvm.insertvalue", [packed, value], record, position=[position])
    b.op("llvm.store", [packed, context])
    unpacked = b.value("llvm.mlir.addressof", [], pointer, global_name=b.ir.FlatSymbolRefAttr.get(f"{name}.unpacked"))
    status = status or [b.value("llvm.mlir.zero", [], pointer)]
    call_of(b, SPREAD, [unpacked, context, _resized(b, count, word), *status])
    call.erase()
