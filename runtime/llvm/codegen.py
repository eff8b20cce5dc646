"""Memref IR to optimized LLVM IR and machine code."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from importlib import resources

import llvmlite.binding as llvm
import numpy as np

from ...base.errors import BufplanError, place_of
from ...dialect.bindings import attribute, children, collect, has_body, ir_of, symbol_name
from ...dialect.builder import Builder
from ...dialect.handles import Operation
from ...pipelines.manager import run_pipeline
from ...pipelines.named import ToLLVM
from ..host.heap import ALLOCATE, FREE
from .constants import move_constants
from .extrema import expand_extrema
from .failures import Failures
from .footprint import TELLS_ITS_FRAME
from .target import Target
from .threads import Parts, Threads
from .x87 import round_each_result

_REFERENCES = {
    **{"func.call": "callee", "func.constant": "value", "memref.get_global": "name"},
    **{"llvm.call": "callee", "llvm.mlir.addressof": "global_name"},
}
"""The ops that name a function or a global, each with its attribute."""
_DECLARATION = re.compile(r"^declare [^@\n]*@([\w.]+)\(.*", re.MULTILINE)
_DEFINITION = re.compile(r"^define [^@\n]*@([\w.]+)\(", re.MULTILINE)


@dataclass
class Lowered:
    text: str
    """LLVM IR. Each entry has one more argument: a pointer to an i32 that is zero, and gets the status."""
    reasons: list[tuple[str, str]]
    externals: dict[str, str]
    """The place where each external function is declared."""
    data: dict[str, np.ndarray]
    is_threaded: bool
    has_ledger: bool
    """Whether it holds `heap.ll`."""


def _rename_definitions(root: Operation, entries: Collection[str]) -> None:
    """A user's function or global may be named like a symbol of the C library, which the code must still reach."""
    names = {}
    for op in children(root):
        is_defined = has_body(op) if op.name.endswith(".func") else "initial_value" in op.attributes
        if is_defined and (name := symbol_name(op)) not in entries:
            names[name] = f"own.{name}"
            op.attributes["sym_name"] = ir_of(op).StringAttr.get(names[name])
    for op in collect(root, *_REFERENCES):
        if (symbol := attribute(op, _REFERENCES[op.name])) is not None and symbol.value in names:
            op.attributes[_REFERENCES[op.name]] = ir_of(op).FlatSymbolRefAttr.get(names[symbol.value])


def _ask_for_frames(root: Operation) -> None:
    ir = ir_of(root)
    wanted = ir.ArrayAttr.get([*map(ir.StringAttr.get, TELLS_ITS_FRAME)])
    for op in (op for op in children(root) if op.name == "llvm.func" and has_body(op)):
        op.attributes["passthrough"] = ir.ArrayAttr.get([*(attribute(op, "passthrough") or ()), wanted])


def _freeze_conversions(root: Operation) -> None:
    """A float that its integer cannot hold gives poison, and LLVM may drop the check of an index that is made of it."""
    for op in collect(root, "llvm.fptosi", "llvm.fptoui"):
        frozen = Builder.after(op).op("llvm.freeze", op.results, [op.result.type])
        op.result.replace_all_uses_except(frozen.result, frozen)


def lower(
    root: Operation, entries: Collection[str], target: Target, strict_fp: bool, threads: Threads, in_process: bool
) -> Lowered:
    """Code that runs `in_process` calls our allocator, and finds its large constants in our memory."""
    from mlir.dialects.llvm import translate_module_to_llvmir

    options = ToLLVM(target.vector_bits, target.core, strict_fp=strict_fp, pointer_width=target.pointer_width)
    with root.context, root.location:
        _rename_definitions(root, entries)
        run_pipeline(root, ["symbol-dce", options.to_parallel_loops(threads.count)])
        parts = Parts(root, threads.count)
        run_pipeline(root, options.to_loops())
        failures = Failures(root, entries, in_process)
        to_llvm = options.to_llvm("use-generic-functions" if in_process else "")
        run_pipeline(root, to_llvm, verify=False)  # It is verified once, below.
        # Translating anything else would crash.
        foreign = collect(root, lambda name: not name.startswith("llvm."))[:-1]
        for op in sorted(foreign, key=lambda op: op.name.startswith(("builtin.", "func."))):
            raise BufplanError(f"'{op.name}' cannot be lowered to LLVM", op.location)
        failures.thread_status()
        parts.spread()
        _freeze_conversions(root)
        if not target.has_ieee_extrema:
            expand_extrema(root)
        if target.uses_x87:
            round_each_result(root)
        if not in_process:
            _ask_for_frames(root)
        data = move_constants(root, target.pointer_width, out_of_module=in_process)
    declarations = (op for op in children(root) if op.name == "llvm.func" and not has_body(op))
    externals = {symbol_name(op): place_of(op.location) for op in declarations}
    try:
        root.verify()
        text = translate_module_to_llvmir(root)
        text = _with_threads(text, threads) if parts.names else text
        uses_heap = in_process and not externals.keys().isdisjoint((ALLOCATE, FREE))
        text = _joined(text, _library("heap.ll")) if uses_heap else text
        return Lowered(text, failures.reasons, externals, data, bool(parts.names), uses_heap)
    except (ir_of(root).MLIRError, ValueError, RuntimeError) as error:
        raise BufplanError(f"cannot translate to LLVM IR: {error}", root.location) from None


def _library(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text()


def _with_threads(text: str, threads: Threads) -> str:
    """Defines the function that spreads the parts of a loop."""
    own, on_openmp = _library("threads.ll").split("; A parallel-for on OpenMP's runtime.")
    if threads.parallel_for:
        own = own.replace("@bufplan.parallel_for", f"@{threads.parallel_for}")
    else:
        own = _DECLARATION.sub("", own) + on_openmp.replace("THREADS", str(threads.count))
    return _joined(text, own)


def _joined(text: str, library: str) -> str:
    """Each function is declared or defined once."""
    declared, defined = set(_DECLARATION.findall(text)), set(_DEFINITION.findall(library))
    text = _DECLARATION.sub(lambda line: "" if line[1] in defined else line[0], text)
    return text + _DECLARATION.sub(lambda line: "" if line[1] in declared else line[0], library)


def _internalize(module: llvm.ModuleRef, chosen: Callable[[str], bool]) -> None:
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and chosen(value.name) and value.linkage == llvm.Linkage.external:
            value.linkage = "internal"


def optimize(
    text: str, target: Target, exported: Collection[str], context: llvm.ContextRef | None = None
) -> llvm.ModuleRef:
    machine, context = target.machine(), context or llvm.create_context()
    module = llvm.parse_assembly(text, context)
    if "@bufplan.x87." in text:
        module.link_in(llvm.parse_assembly(_library("x87.ll"), context))
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    _internalize(module, lambda name: name not in exported)
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = False
    inliner = llvm.create_new_module_pass_manager()
    inliner.add_always_inliner_pass()
    inliner.add_global_dead_code_eliminate_pass()
    inliner.run(module, llvm.create_pass_builder(machine, tuning))
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    return module


def emit_object(module: llvm.ModuleRef, target: Target) -> bytes:
    """Only code generation shows which helpers a module calls. If there are any, they are added to it."""
    machine, helpers = target.machine(), _library("helpers.ll")
    code = machine.emit_object(module.clone())
    declared = {function.name for function in module.functions}
    names = re.findall(r"define \w+ @(\w+)", helpers)
    if not (called := [name for name in names if name not in declared and f"{name}\0".encode() in code]):
        return code
    module.link_in(optimize(helpers, target, called, module._context))
    _internalize(module, called.__contains__)
    return machine.emit_object(module.clone())
