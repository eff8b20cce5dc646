"""Memref IR to optimized LLVM IR and machine code."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import llvmlite.binding as llvm
import numpy as np

from ..dialect.bindings import Operation, children, collect, ir_of, symbol_name
from ..dialect.errors import BufplanError, place_of
from ..pipelines.manager import run_pipeline
from ..pipelines.named import ToLLVM
from .constants import move_constants
from .failures import Failures
from .target import Target


@dataclass
class Lowered:
    text: str
    """LLVM IR. Each entry has one more argument: a pointer to an i32 that is zero, and gets the status."""
    reasons: list[tuple[str, str]]
    externals: dict[str, str]
    """The place where each external function is declared."""
    data: dict[str, np.ndarray]


def lower(root: Operation, entries: Collection[str], options: ToLLVM, in_process: bool) -> Lowered:
    """Code that runs `in_process` calls our allocator, and finds its large constants in our memory."""
    from mlir.dialects.llvm import translate_module_to_llvmir

    run_pipeline(root, f"symbol-dce,{options.to_loops()}")
    with root.context, root.location:
        failures = Failures(root, entries)
        to_llvm = options.to_llvm("use-generic-functions" if in_process else "")
        run_pipeline(root, to_llvm, verify=False)  # It is verified once, below.
        # Translating anything else would crash.
        foreign = collect(root, lambda name: not name.startswith("llvm."))[:-1]
        for op in sorted(foreign, key=lambda op: op.name.startswith(("builtin.", "func."))):
            raise BufplanError(f"'{op.name}' cannot be lowered to LLVM", op.location)
        failures.thread_status()
        data = move_constants(root, out_of_module=in_process)
    externals = {
        symbol_name(op): place_of(op.location)
        for op in children(root)
        if op.name == "llvm.func" and not len(op.regions[0].blocks)
    }
    try:
        root.verify()
        return Lowered(translate_module_to_llvmir(root), failures.reasons, externals, data)
    except (ir_of(root).MLIRError, ValueError, RuntimeError) as error:
        raise BufplanError(f"cannot translate to LLVM IR: {error}", root.location) from None


def optimize(text: str, target: Target, exported: Collection[str]) -> llvm.ModuleRef:
    machine = target.machine()
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in exported and value.linkage == llvm.Linkage.external:
            value.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    return module
