"""The part of the JIT that needs LLVM."""

from collections.abc import Collection

from ..host.cpu import Cpu
from ..host.model import MachineCode
from ..link.linker import link
from ..llvm.codegen import emit_object, optimize
from ..llvm.facts import TargetFacts
from ..llvm.target import Target


def host_facts() -> TargetFacts:
    return Target.in_process().facts


def generate(text: str, exported: Collection[str], target: Target | None = None) -> tuple[Cpu, MachineCode]:
    """By default for this machine."""
    target = target or Target.in_process()
    return target.needs, link(emit_object(optimize(text, target, exported), target), exported).code
