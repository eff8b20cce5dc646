"""The part of the JIT that needs LLVM."""

from collections.abc import Collection
from functools import cache

from ..host.cpu import Cpu
from ..host.model import MachineCode
from ..link.linker import link
from ..llvm.codegen import emit_object, optimize
from ..llvm.facts import TargetFacts
from ..llvm.target import Target

_host = cache(Target.in_process)  # It takes a run of LLVM to learn what that needs.


def host_facts() -> TargetFacts:
    return _host().facts


def generate(text: str, exported: Collection[str], target: Target | None = None) -> tuple[Cpu, MachineCode]:
    """By default for this machine."""
    target = target or _host()
    return target.needs, link(emit_object(optimize(text, target, exported), target), exported).code
