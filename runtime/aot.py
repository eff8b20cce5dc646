"""Compiles ahead of time, to an object that needs no runtime and a header."""

from collections.abc import Callable
from dataclasses import dataclass

import llvmlite.binding as llvm

from ..analysis.leftover_tensors import refuse_leftover_tensors
from ..analysis.plan.summary import PlanSummary
from ..analysis.program import Program
from ..dialect.bindings import collect
from ..dialect.errors import BufplanError, place_of
from ..dialect.handles import Module, Operation
from ..dialect.types import static_bytes
from ..pipelines.manager import run_pipeline
from .buffer_info import BufferInfo, BufferKind, BufferTable
from .c_interface import ARENA_QUERY, RESULT_QUERY, RUN, Interface, add_c_interface
from .codegen import emit_object, lower, optimize
from .signature import export_only
from .target import Target


@dataclass
class Compiled:
    interface: Interface
    table: BufferTable
    reasons: list[tuple[str, str]]
    """The place and message of each status from 1 up."""
    target: Target
    module: llvm.ModuleRef
    code: bytes

    def emit(self, kind: str) -> bytes:
        """`kind` is obj, asm or llvm."""
        if kind == "obj":
            return self.code
        text = str(self.module) if kind == "llvm" else self.target.machine().emit_assembly(self.module.clone())
        return text.encode()


def _exported(name: str, inner: str, count: int) -> str:
    """A C function of `count` pointers that returns the status of `inner`."""
    pointers = ", ".join(f"ptr %p{i}" for i in range(count))
    return f"""
define i32 @{name}({pointers}) {{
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
    results = range(len(buffers), len(buffers) + len(interface.result_bytes))
    buffers += [BufferInfo(BufferKind.TEMP, size or 0) for size in (*interface.result_bytes, interface.arena_bytes)]
    for kind, types in ((BufferKind.CONSTANT, constants), (BufferKind.ON_STACK, stack)):
        buffers += [BufferInfo(kind, static_bytes(type_, width) or 0) for type_ in types]
    return BufferTable(buffers, results)


def compile_module(
    module: Module,
    name: str,
    entry: str,
    target: Target,
    planning: str,
    allow_heap: bool,
    strict_fp: bool,
    progress: Callable[[str], object],
) -> Compiled:
    """`name` is a C identifier. `planning` holds options of `bufplan-plan`."""
    target = target.without_flushing() if strict_fp else target
    root, width = module.operation, target.pointer_width
    progress("optimizing")
    export_only(root, entry)
    machine = f"pointer-width={width} vector-bits={target.vector_bits}"
    run_pipeline(root, f"symbol-dce,check-shapes,bufplan-plan{{{planning} {machine}}}")
    with root.context, root.location:
        refuse_leftover_tensors(root)
        plan = PlanSummary.of(Program(root))
        run_pipeline(root, "lower-plan{arena=arg}")
        interface = add_c_interface(Program(root), entry, width)
        if not allow_heap:
            _refuse_heap(root, plan)
        table = _table(root, interface, width)
    functions = {f"{name}_run": (RUN, 3)}
    if interface.is_dynamic:
        functions |= {f"{name}_arena_bytes": (ARENA_QUERY, 2), f"{name}_result_bytes": (RESULT_QUERY, 2)}
    progress("emitting kernels")
    lowered = lower(root, [inner for inner, _ in functions.values()], target, strict_fp, in_process=False)
    text = lowered.text
    for exported, (inner, count) in functions.items():
        if exported in lowered.externals:
            raise BufplanError(f"the name '{exported}' is taken by an external function", lowered.externals[exported])
        text += _exported(exported, inner, count)
    progress("generating machine code")
    optimized = optimize(text, target, functions)
    return Compiled(interface, table, lowered.reasons, target, optimized, emit_object(optimized, target))
