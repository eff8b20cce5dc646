from ...analysis.flow.ops import Block
from ...analysis.flow.program import Function, Program
from ...dialect.bindings import children, collect, is_private, symbol_name
from ...dialect.plan import is_fallback
from .._base import Pass, register_pass
from ..rewrite.erasing import erase_unused
from ..rewrite.frees.heap import lower_deallocs
from ..rewrite.raising.buffers import raise_buffers


def _is_open(block: Block) -> bool:
    """Whether it may hold tensors, and runs once at a time."""
    parent = block.parent
    is_inside_open_ops = parent is None or (parent.traits.open_regions and _is_open(parent.block))
    return is_inside_open_ops and len(block.region) == 1 and not block.concurrent


def _erase_unused_constants(program: Program) -> None:
    """Those that have become constants on tensors."""
    used = {op.attributes["name"].value for op in collect(program.root, "memref.get_global")}
    constants = (op for op in children(program.root) if op.name == "memref.global" and "constant" in op.attributes)
    for op in [op for op in constants if is_private(op) and not program.is_named_elsewhere(symbol_name(op))]:
        if symbol_name(op) not in used:
            op.erase()


@register_pass("raise-buffers")
class RaiseBuffers(Pass):
    """Turn the temporaries of linalg ops on memrefs into tensors. Other ops stay as they are, between conversions."""

    def run(self, program: Program) -> None:
        lower_deallocs(program)
        super().run(program)
        if program.statistics["buffers raised"]:
            _erase_unused_constants(program)
            program.changed()

    def run_on_function(self, function: Function) -> None:
        if not function.holds("memref.alloc") or is_fallback(function.handle):
            return
        gone = []
        for block in reversed([*filter(_is_open, function.snapshot.all_blocks())]):
            count, ops = raise_buffers(function, block)
            function.program.statistics["buffers raised"] += count
            gone += ops
        if erase_unused(gone):
            function.changed()
