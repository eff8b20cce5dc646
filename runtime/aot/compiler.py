"""Compiles ahead of time, to an object that needs no runtime and a header."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import llvmlite.binding as llvm

from ...analysis.explain.summary import PlanSummary
from ...analysis.flow.leftover_tensors import refuse_leftover_tensors
from ...analysis.flow.program import Program
from ...base.errors import BufplanError, collecting, place_of
from ...base.progress import Progress
from ...base.weights import Chunks, Image
from ...dialect.bindings import collect
from ...dialect.handles import Module, Operation
from ...dialect.plan import PAGED
from ...dialect.types import static_bytes
from ...passes.plan.lower_plan import LowerPlan
from ...pipelines.arguments import Arguments
from ...pipelines.manager import run_pipeline
from ...pipelines.named import Plan
from ..entries import find_entry, prepare_entries
from ..host.buffer_info import BufferInfo, BufferKind, BufferTable
from ..host.signature import RESET, StateBlock
from ..jit.compiler import lower_planned
from ..jit.programs import HostProgram
from ..link.elf import MAGIC
from ..link.objects import Definition, with_data
from ..llvm.codegen import emit_object, optimize
from ..llvm.facts import TELLS_ITS_FRAME
from ..llvm.footprint import Footprint, footprint_of, frame_sizes
from ..llvm.images import Images
from ..llvm.lowering import Linking, lower
from ..llvm.target import Target
from ..llvm.threads import Threads
from ..state import State, drop_new_values
from .c_interface import ARENA_QUERY, RESULT_QUERY, RUN, Interface, add_c_interface, run_arity, symbol_of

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
    """The object without its images."""
    images: Images
    footprint: Footprint
    threads: Threads
    """One, if nothing in the program is worth more."""
    exported: list[str]
    for_python: HostProgram | None
    """The same plan with the JIT's interface, on the same weights."""
    state: StateBlock | None

    @property
    def arena_bytes(self) -> int | None:
        """The entries take turns in one arena."""
        sizes = [entry.interface.arena_bytes for entry in self.entries]
        return None if None in sizes else max(size or 0 for size in sizes)

    @property
    def weights_file(self) -> str:
        """The name of the file of the paged weights."""
        return f"{self.images.stem}.weights"

    @property
    def definitions(self) -> list[Definition]:
        return [Definition(symbol, own, own is self.images.variables) for symbol, own in self.images.by_symbol.items()]

    def emit(self, kind: str) -> Chunks:
        """`kind` is obj, asm or llvm. Only an object in ELF gets its weights other than through LLVM."""
        definitions, machine = self.definitions, self.target.machine()
        if kind == "obj" and (self.code.startswith(MAGIC) or not definitions):
            return with_data(self.code, definitions) if definitions else [self.code]
        module = self.module.clone()
        for definition in definitions:
            module.link_in(_as_llvm(definition, module))
        if kind == "llvm":
            return [str(module).replace(f" {_TELLS_ITS_FRAME}", "").encode()]
        with frame_sizes():
            return [machine.emit_object(module) if kind == "obj" else machine.emit_assembly(module).encode()]


def _as_llvm(definition: Definition, user: llvm.ModuleRef) -> llvm.ModuleRef:
    symbol, image, is_written = definition
    digits = "".join(f"\\{chunk.hex(chr(92))}" for chunk in image.chunks() if len(chunk))
    kind, type_ = "global" if is_written else "constant", f"[{image.size} x i8]"
    text = f'@{symbol} = hidden {kind} {type_} c"{digits}", align {image.alignment}'
    module = llvm.parse_assembly(text, user._context)
    module.triple, module.data_layout = user.triple, user.data_layout
    return module


class _CFunction(NamedTuple):
    """One of `count` pointers, which returns the status of `inner`."""

    inner: str
    count: int  # type: ignore[assignment]
    source: int | None = None
    """Where its first argument has the source of the paged weights."""


def _exported(name: str, function: _CFunction) -> str:
    pointers = ", ".join(f"ptr %p{i}" for i in range(function.count))
    start = "%status = alloca i32"
    if function.source is not None:
        start = f"""%status = alloca %call
  %given = getelementptr ptr, ptr %p0, i32 {function.source}
  %source = load ptr, ptr %given
  %field = getelementptr %call, ptr %status, i32 0, i32 2
  store ptr %source, ptr %field"""
    return f"""
define i32 @{name}({pointers}) {_TELLS_ITS_FRAME} {{
  {start}
  store i32 0, ptr %status
  call void @{function.inner}({pointers}, ptr %status)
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
    kept = (op for op in collect(root, "memref.global") if "constant" in op.attributes and PAGED not in op.attributes)
    constants = [op.attributes["type"].value for op in kept]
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
    progress: Progress,
    for_python: bool = False,
) -> Compiled:
    """`name` is a C identifier."""
    target = target.without_flushing() if strict_fp else target
    root, width = module.operation, target.pointer_width
    progress("optimizing")
    prepare_entries(root, entries, arguments, width)
    run_pipeline(root, replace(target.adapted(planning), share_arena=True, heap=allow_heap, workers=threads.count))
    return compile_plan(root, name, entries, target, allow_heap, strict_fp, threads, progress, for_python)


def compile_plan(
    root: Operation,
    name: str,
    entries: Sequence[str],
    target: Target,
    allow_heap: bool,
    strict_fp: bool,
    threads: Threads,
    progress: Progress,
    for_python: bool = False,
) -> Compiled:
    """The steps after the plan."""
    width = target.pointer_width
    with root.context, root.location:
        refuse_leftover_tensors(root)
        plan = PlanSummary.of(Program(root))
        planned = root.clone(False).operation if for_python else None
        run_pipeline(root, LowerPlan(arena="arg"))
        state = State([find_entry(root, entry) for entry in entries], width)
        for entry in entries:
            drop_new_values(find_entry(root, entry))
        interfaces = [add_c_interface(Program(root), entry, target, state) for entry in entries]
        if not allow_heap:
            _refuse_heap(root, plan)
        stems = [f"{name}_{entry}" for entry in entries] if len(entries) > 1 else [name]
        made = [Entry(stem, interface, _table(root, interface, width)) for stem, interface in zip(stems, interfaces)]
        functions: dict[str, _CFunction] = {}
        if state.block:
            state.add_reset(is_zeroed=False)
            functions[f"{name}_reset"] = _CFunction(RESET, 1)
    for stem, interface, _ in made:
        kinds = {RUN: run_arity(state)} | ({ARENA_QUERY: 2, RESULT_QUERY: 2} if interface.is_dynamic else {})
        functions |= {
            f"{stem}_{kind}": _CFunction(symbol_of(interface.signature.name, kind), n) for kind, n in kinds.items()
        }
    if threads.parallel_for in functions:
        raise BufplanError(f"the parallel-for cannot be named '{threads.parallel_for}', which the object defines")
    progress("emitting kernels")
    runs = {symbol_of(entry.interface.signature.name, RUN): entry.interface.source_position for entry in made}
    inner, images, hosted = [function.inner for function in functions.values()], Images(name), None
    lowered = lower(root, inner, target.facts, strict_fp, threads, Linking(images, False, runs.keys()))
    if planned is not None:
        with collecting():  # It would say the same again.
            same = replace(images, paged=Image())  # They get the same offsets, and no checksum follows them.
            hosted = lower_planned(planned, entries, target.facts, strict_fp, Threads(threads.count), same)
    text = lowered.text
    for exported, function in functions.items():
        if exported in lowered.externals:
            raise BufplanError(f"the name '{exported}' is taken by an external function", lowered.externals[exported])
        text += _exported(exported, function._replace(source=runs.get(function.inner) if images.paged.placed else None))
    progress("generating machine code")
    optimized = optimize(text, target, functions)
    with frame_sizes() as frames:
        code = emit_object(optimized, target)
    footprint = footprint_of(optimized, code, frames, functions, target)
    footprint = footprint._replace(
        stack=None if lowered.is_threaded else footprint.stack,
        constants=footprint.constants + images.constants.size,
        data=footprint.data + images.variables.size,
    )
    team = threads if lowered.is_threaded else Threads()
    return Compiled(
        made, lowered.reasons, target, optimized, code, images, footprint, team, [*functions], hosted, state.block
    )
