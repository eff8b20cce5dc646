"""Compiles ahead of time, to an object that needs no runtime and a header."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import llvmlite.binding as llvm

from ...analysis.explain.summary import PlanSummary
from ...analysis.flow.leftover_tensors import refuse_leftover_tensors
from ...analysis.flow.program import Program
from ...base.errors import BufplanError, place_of
from ...dialect.bindings import collect
from ...dialect.handles import Module, Operation
from ...dialect.types import static_bytes
from ...passes.plan.lower_plan import LowerPlan
from ...pipelines.arguments import Arguments
from ...pipelines.manager import run_pipeline
from ...pipelines.named import Plan
from ..entries import prepare_entries
from ..host.buffer_info import BufferInfo, BufferKind, BufferTable
from ..llvm.codegen import emit_object, lower, optimize
from ..llvm.footprint import TELLS_ITS_FRAME, Footprint, footprint_of, frame_sizes
from ..llvm.target import Target
from ..llvm.threads import Threads
from .c_interface import ARENA_QUERY, RESULT_QUERY, RUN, Interface, add_c_interface, symbol_of

_TELLS_ITS_FRAME = '"{}"="{}"'.format(*TELLS_ITS_FRAME)


class Entry(NamedTuple):
    name: str
    """The stem of its C names."""
    interface: Interface
    table: BufferTable


@dataclass
class Compiled:
    entries: list[Entry]
    reasons: list[tuple[str, str]]
    """The place and message of each status from 1 up."""
    target: Target
    module: llvm.ModuleRef
    code: bytes
    footprint: Footprint
    threads: Threads
    """One, if nothing in the program is worth more."""

    @property
    def arena_bytes(self) -> int | None:
        """The entries take turns in one arena."""
        sizes = [entry.interface.arena_bytes for entry in self.entries]
        return None if None in sizes else max(size or 0 for size in sizes)

    def emit(self, kind: str) -> bytes:
        """`kind` is obj, asm or llvm."""
        if kind == "obj":
            return self.code
        if kind == "llvm":
            return str(self.module).replace(f" {_TELLS_ITS_FRAME}", "").encode()
        with frame_sizes():
            return self.target.machine().emit_assembly(self.module.clone()).encode()


def _exported(name: str, inner: str, count: int) -> str:
    """A C function of `count` pointers that returns the status of `inner`."""
    pointers = ", ".join(f"ptr %p{i}" for i in range(count))
    return f"""
define i32 @{name}({pointers}) {_TELLS_ITS_FRAME} {{
  %status = alloca i32
  store i32 0, ptr %status
  call void @{inner}({pointers}, ptr %status)
  %code = load i32, ptr %status
  ret i32 %code
}}
"""


def _refuse_heap(root: Operation, plan: PlanSummary) -> None:
    reasons = {left.location: left.reason for left in plan.left_out}
    for op in collect(root, "memref.alloc", "memref.realloc", "bufferization.clone"):
        reason = reasons.get(place_of(op.location), "its function is recursive, or called indirectly")
        message = f"this {op.result.type} needs the heap, because {reason}; --allow-heap accepts that"
        raise BufplanError(message, op.location)


def _table(root: Operation, interface: Interface, width: int) -> BufferTable:
    """A size that is not bounded is entered as 0."""
    constants = [op.attributes["type"].value for op in collect(root, "memref.global") if "constant" in op.attributes]
    stack = [op.result.type for op in collect(root, "memref.alloca")]
    buffers = [BufferInfo(BufferKind.ENTRY_PARAMETER, size or 0, i) for i, size in enumerate(interface.argument_bytes)]
    results = []
    for position, size in enumerate(interface.result_bytes):
        results.append(interface.signature.aliases.get(position, len(buffers)))
        if position not in interface.signature.aliases:
            buffers.append(BufferInfo(BufferKind.TEMP, size or 0))
    buffers.append(BufferInfo(BufferKind.TEMP, interface.arena_bytes or 0))
    for kind, types in ((BufferKind.CONSTANT, constants), (BufferKind.ON_STACK, stack)):
        buffers += [BufferInfo(kind, static_bytes(type_, width) or 0) for type_ in types]
    return BufferTable(buffers, results)


def compile_module(
    module: Module,
    name: str,
    entries: Sequence[str],
    arguments: Arguments,
    target: Target,
    planning: Plan,
    allow_heap: bool,
    strict_fp: bool,
    threads: Threads,
    progress: Callable[[str], object],
) -> Compiled:
    """`name` is a C identifier."""
    target = target.without_flushing() if strict_fp else target
    root, width = module.operation, target.pointer_width
    progress("optimizing")
    prepare_entries(root, entries, arguments, width)
    run_pipeline(root, replace(target.adapted(planning), share_arena=True, heap=allow_heap, workers=threads.count))
    with root.context, root.location:
        refuse_leftover_tensors(root)
        plan = PlanSummary.of(Program(root))
        run_pipeline(root, LowerPlan(arena="arg"))
        interfaces = [add_c_interface(Program(root), entry, target) for entry in entries]
        if not allow_heap:
            _refuse_heap(root, plan)
        stems = [f"{name}_{entry}" for entry in entries] if len(entries) > 1 else [name]
        made = [Entry(stem, interface, _table(root, interface, width)) for stem, interface in zip(stems, interfaces)]
    functions: dict[str, tuple[str, int]] = {}
    for stem, interface, _ in made:
        kinds = {RUN: 3} | ({ARENA_QUERY: 2, RESULT_QUERY: 2} if interface.is_dynamic else {})
        functions |= {f"{stem}_{kind}": (symbol_of(interface.signature.name, kind), n) for kind, n in kinds.items()}
    if threads.parallel_for in functions:
        raise BufplanError(f"the parallel-for cannot be named '{threads.parallel_for}', which the object defines")
    progress("emitting kernels")
    lowered = lower(root, [inner for inner, _ in functions.values()], target, strict_fp, threads, in_process=False)
    text = lowered.text
    for exported, (inner, count) in functions.items():
        if exported in lowered.externals:
            raise BufplanError(f"the name '{exported}' is taken by an external function", lowered.externals[exported])
        text += _exported(exported, inner, count)
    progress("generating machine code")
    optimized = optimize(text, target, functions)
    with frame_sizes() as frames:
        code = emit_object(optimized, target)
    footprint = footprint_of(optimized, code, frames, functions, target)
    if not lowered.is_threaded:
        return Compiled(made, lowered.reasons, target, optimized, code, footprint, Threads())
    return Compiled(made, lowered.reasons, target, optimized, code, footprint._replace(stack=None), threads)
