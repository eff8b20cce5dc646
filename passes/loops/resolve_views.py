"""What `resolve-sizes` does for tensors, as far as raising needs it for memrefs.

    memref.store %n, %shape[0]; memref.store %c8, %shape[1]
    %b = memref.reshape %a(%shape)

becomes

    %b = memref.reinterpret_cast %a to sizes: [%n, 8], strides: [8, 1]
"""

from ...analysis.flow.program import Function
from ...analysis.sizes.symbolic import sizes_of
from ...base.layout import Layout
from ...dialect.builder import Builder, replace_op
from ...dialect.types import is_identity
from .._base import Pass, register_pass
from ..rewrite.shapes.prologue import assert_on_entry
from ..rewrite.shapes.size_emitter import PolynomialEmitter, SizeEmitter


@register_pass("resolve-views")
class ResolveViews(Pass):
    """Assert on entry what the ops on memrefs need of their sizes, and make a view of each `memref.reshape`."""

    def run_on_function(self, function: Function) -> None:
        if len(function.snapshot.blocks) > 1 or not any(map(sizes_of(function).is_dynamic, function.allocs)):
            return
        assert_on_entry(function, of_allocs=True)
        snapshot, sizes, found = function.snapshot, sizes_of(function), []
        for op in snapshot.named("memref.reshape"):
            source, result = op.operands[0], op.results[0]
            if all(snapshot.shape(own) is not None and is_identity(snapshot.types[own]) for own in (source, result)):
                shape = sizes.shape(result)
                if sizes.count(source) == sizes.count(result) and all(map(sizes.algebra.known_at_entry, shape)):
                    emit = PolynomialEmitter(function, Builder.before(op.handle))
                    found.append((op, emit.view(op.handle.operands[0], Layout.dense(shape), snapshot.types[result])))
        for op in snapshot.named("memref.load"):  # From the table of a reshape.
            if (size := sizes.algebra.expressions.number(op.results[0])).known_at_entry:
                found.append((op, SizeEmitter.inside(snapshot, Builder.before(op.handle))(size)))
        for op, value in reversed(found):
            replace_op(op.handle, [value])
        if found:
            function.changed()
