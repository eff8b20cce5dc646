"""The part of the JIT that needs LLVM."""

from collections.abc import Collection

from ..host.model import MachineCode
from ..llvm.codegen import emit_object, optimize
from ..llvm.facts import TargetFacts
from ..llvm.target import Target


def host_facts() -> TargetFacts:
    return Target.host().facts


def generate(text: str, exported: Collection[str]) -> MachineCode:
    target = Target.host()
    module = optimize(text, target, exported)
    declared = (value.name for value in (*module.functions, *module.global_variables) if value.is_declaration)
    imported = [name for name in declared if not name.startswith("llvm.")]
    return MachineCode(emit_object(module, target), imported)
