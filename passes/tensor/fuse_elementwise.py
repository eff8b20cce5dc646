from ...analysis.fusion import Fusion
from ...analysis.program import Function, Program
from ...analysis.sizes import SizeExpressions
from ...dialect.builder import Builder
from .._base import Pass, register_pass, run_upstream
from ..rewrite.cloning import unshare_fills
from ..rewrite.decompose import decompose
from ..rewrite.folds import simplify
from ..rewrite.group_writer import write_groups
from ..rewrite.size_emitter import SizeEmitter


def _detach_inits(function: Function) -> None:
    """Gives an op that overwrites its whole init, unread, an empty one: it depends on the old one's shape alone."""
    snapshot, sizes = function.snapshot, SizeExpressions(function, through_arithmetic=False)
    # There an init may be the buffer in which the user expects the result.
    has_buffers = bool(snapshot.named("bufferization.to_tensor"))
    for op, structured in function.structured.items():
        for position in range(structured.inputs, len(structured.maps)) if op.results else ():
            init = op.operands[position]
            maker, type_ = snapshot.defining_op(init), snapshot.types[init]
            if structured.reads(position) or not structured.spans(position) or (maker and maker.traits.blank):
                continue
            if type_.encoding is None and (not has_buffers or init in op.operands[: structured.inputs]):
                b = Builder.before(op.handle)
                dynamic = [*map(SizeEmitter.inside(snapshot, b), sizes.dynamic_extents(init))]
                op.handle.operands[position] = b.value("tensor.empty", dynamic, type_)
    function.changed()


def _fuse(function: Function) -> None:
    write_groups(function, Fusion(function))


@register_pass("fuse-elementwise")
class FuseElementwise(Pass):
    """Fuse elementwise ops on tensors, and fold transposes into indexing maps, without repeating real work."""

    def run(self, program: Program) -> None:
        if not program.uses_tensors:
            return
        decompose(program)
        for step in (_detach_inits, _fuse):
            for function in program.functions:
                step(function)
            simplify(program)
            run_upstream(program, "cse")
        for function in program.functions:
            unshare_fills(function)
