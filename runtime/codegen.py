"""Memref IR to optimized LLVM IR and machine code."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import llvmlite.binding as llvm
import numpy as np

from ..dialect.bindings import Operation, attribute, children, collect, ir_of, symbol_name
from ..dialect.errors import BufplanError, place_of
from ..pipelines.manager import run_pipeline
from ..pipelines.named import ToLLVM
from .failures import Failures
from .target import Target

_LARGE_CONSTANT = 1024


@dataclass
class Lowered:
    text: str
    """LLVM IR. Each entry has one more argument: a pointer to an i32 that is zero, and gets the status."""
    reasons: list[tuple[str, str]]
    externals: dict[str, str]
    """The place where each external function is declared."""


def lower(root: Operation, entries: Collection[str], options: ToLLVM, memref_options: str = "") -> Lowered:
    from mlir.dialects.llvm import translate_module_to_llvmir

    run_pipeline(root, f"symbol-dce,{options.to_loops()}")
    with root.context, root.location:
        failures = Failures(root, entries)
        run_pipeline(root, options.to_llvm(memref_options))
        # Translating anything else would crash.
        foreign = collect(root, lambda name: not name.startswith("llvm."))[:-1]
        for op in sorted(foreign, key=lambda op: op.name.startswith(("builtin.", "func."))):
            raise BufplanError(f"'{op.name}' cannot be lowered to LLVM", op.location)
        failures.thread_status()
        for op in collect(root, "llvm.mlir.global".__eq__):
            _store_as_bytes(op)
    externals = {
        symbol_name(op): place_of(op.location)
        for op in children(root)
        if op.name == "llvm.func" and not len(op.regions[0].blocks)
    }
    try:
        root.verify()
        return Lowered(translate_module_to_llvmir(root), failures.reasons, externals)
    except (ir_of(root).MLIRError, ValueError, RuntimeError) as error:
        raise BufplanError(f"cannot translate to LLVM IR: {error}", root.location) from None


def _store_as_bytes(op: Operation) -> None:
    """LLVM IR travels as text, where a string is far quicker than a list of floats."""
    ir, value = ir_of(op), attribute(op, "value")
    if isinstance(value, ir.DenseResourceElementsAttr):
        holder = ir.Module.create()
        holder.operation.attributes["bufplan.data"] = value
        blob = holder.operation.get_asm(binary=True).partition(b': "0x')[2].partition(b'"')[0]
        if not blob:
            raise BufplanError("the data of this dense resource is missing", op.location)
        data = bytes.fromhex(blob[8:].decode())  # The first four bytes are its alignment.
    elif isinstance(value, ir.DenseElementsAttr) and len(value) > _LARGE_CONSTANT and not value.is_splat:
        if str(value.type.element_type) not in ("f16", "f32", "f64", "i8", "i16", "i32", "i64"):
            return
        data = np.asarray(value).tobytes()
    else:
        return
    if attribute(op, "alignment") is None:
        op.attributes["alignment"] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), 16)
    op.attributes["value"] = ir.StringAttr.get(data)
    op.attributes["global_type"] = ir.TypeAttr.get(ir.Type.parse(f"!llvm.array<{len(data)} x i8>"))


def optimize(text: str, target: Target, exported: Collection[str], level: int = 2) -> llvm.ModuleRef:
    machine = target.machine()
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in exported and value.linkage == llvm.Linkage.external:
            value.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    return module
