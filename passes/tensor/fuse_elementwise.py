from ...analysis.flow.program import Function, Program
from ...analysis.tensors.fusion import Fusion
from ...dialect.bindings import collect
from ...dialect.builder import Builder
from .._base import Pass, register_pass, run_upstream
from ..rewrite.cloning import unshare_fills
from ..rewrite.linalg.decompose import decompose
from ..rewrite.linalg.group_writer import write_groups
from ..rewrite.linalg.inits import detach_inits
from ..rewrite.linalg.selections import reduce_selections
from ..rewrite.shapes.folds import simplify

_TO_BUFFER, _DISTINCT = "bufferization.to_buffer", "bufplan.distinct"


def _prepare(function: Function) -> None:
    reduce_selections(function)
    detach_inits(function)


def _fuse(function: Function) -> None:
    write_groups(function, Fusion(function))


def _share_equal_ops(program: Program) -> None:
    """But no `to_buffer`. A tensor may be overwritten after its last use, so an earlier buffer of it will not do."""
    conversions = collect(program.root, _TO_BUFFER)
    for number, op in enumerate(conversions):
        op.attributes[_DISTINCT] = Builder.before(op).attr(number)
    run_upstream(program, "cse")
    for op in collect(program.root, _TO_BUFFER) if conversions else []:
        del op.attributes[_DISTINCT]


@register_pass("fuse-elementwise")
class FuseElementwise(Pass):
    """Fuse elementwise ops on tensors, and fold transposes into indexing maps, without repeating real work."""

    def run(self, program: Program) -> None:
        if not program.uses_tensors:
            return
        decompose(program)
        for step in (_prepare, _fuse):
            for function in program.functions:
                step(function)
            simplify(program)
            _share_equal_ops(program)
        for function in program.functions:
            unshare_fills(function)
