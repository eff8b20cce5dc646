"""LLVM IR to machine code. That takes LLVM, but no longer MLIR."""

import re
from collections.abc import Callable, Collection

import llvmlite.binding as llvm

from .library import library_text
from .target import Target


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
        module.link_in(llvm.parse_assembly(library_text("x87.ll"), context))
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
    machine, helpers = target.machine(), library_text("helpers.ll")
    code = machine.emit_object(module.clone())
    declared = {function.name for function in module.functions}
    names = re.findall(r"define \w+ @(\w+)", helpers)
    if not (called := [name for name in names if name not in declared and f"{name}\0".encode() in code]):
        return code
    module.link_in(optimize(helpers, target, called, module._context))
    _internalize(module, called.__contains__)
    return machine.emit_object(module.clone())
