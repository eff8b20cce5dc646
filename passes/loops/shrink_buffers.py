"""A buffer keeps only the indices that are live.

    scf.for %i { %t[%i, %j] = ...; use(%t[%i - 1, %j], %t[%i, %j]) }

becomes, with two rows,

    scf.for %i { %t[%i mod 2, %j] = ...; use(%t[(%i - 1) mod 2, %j], %t[%i mod 2, %j]) }
"""

from collections.abc import Sequence
from functools import partial, reduce

from ...analysis.flow.ops import Op, ValueId
from ...analysis.flow.program import Function
from ...analysis.nests.subscripts import LOADS, indices_of
from ...analysis.nests.windows import Window, uses_of, windows_of
from ...analysis.sizes.reader import SizeExpressions
from ...analysis.sizes.symbolic import sizes_of
from ...base.polynomial import product_of
from ...dialect.bindings import attributes_of
from ...dialect.builder import Builder
from ...dialect.handles import Value
from .._base import Pass, register_pass
from ..rewrite.shapes.size_emitter import PolynomialEmitter, SizeEmitter


def _in_window(emit: PolynomialEmitter, index: Value, window: Window) -> Value:
    b, start = emit.builder, emit(window.start)
    if window.loop and window.size == 1:
        return b.constant(0)
    if window.wraps:
        return b.binary("remui", index, window.size)
    if loop := window.loop:
        passed = emit.value(product_of([loop.variable]) - loop.lower)
        start = b.add(start, b.mul(b.binary("divui", passed, loop.step) if loop.step > 1 else passed, window.pace))
    return b.binary("subi", index, start)


def _move_access(function: Function, use: Op, memref: Value, windows: Sequence[Window], plain: SizeExpressions) -> None:
    """A store outside the part that is read is skipped."""
    snapshot, b = function.snapshot, Builder.before(use.handle)
    emit, indices = PolynomialEmitter(function, b), [*map(SizeEmitter.inside(snapshot, b), indices_of(use, plain))]
    for window in windows:
        indices[window.dimension] = _in_window(emit, indices[window.dimension], window)
    if use.name in LOADS:
        loaded = b.load(memref, indices)
        use.handle.result.replace_all_uses_with(loaded)
        snapshot.values[use.results[0]] = loaded
    elif guards := [b.compare("ult", indices[own.dimension], own.size) for own in windows if not own.loop]:
        b.when(
            reduce(partial(b.binary, "andi"), guards),
            lambda inner: inner.store(use.handle.operands[0], memref, indices),
        )
    else:
        b.store(use.handle.operands[0], memref, indices)


def _shrink(function: Function, buffer: ValueId, windows: Sequence[Window], plain: SizeExpressions) -> list[Op]:
    """Returns the ops to erase."""
    alloc, shape, gone = function.allocs[buffer], [*sizes_of(function).shape(buffer)], []
    for window in windows:
        shape[window.dimension] = window.size
    b, old = Builder.before(alloc.handle), alloc.handle.result
    static, dynamic = b.static_and_dynamic([*map(PolynomialEmitter(function, b), shape)])
    kept = {name: value for name, value in attributes_of(alloc.handle).items() if name != "operandSegmentSizes"}
    new = b.alloc(
        b.ir.MemRefType.get(static, old.type.element_type, memory_space=old.type.memory_space), dynamic, **kept
    )
    for use in uses_of(function, buffer):
        if use.name == "memref.subview":
            emit = PolynomialEmitter(function, Builder.before(use.handle))
            use.handle.operands[1] = _in_window(emit, use.handle.operands[1], windows[0])
        else:
            _move_access(function, use, new, windows, plain)
            gone.append(use)
    old.replace_all_uses_with(new)
    return [*gone, alloc]


@register_pass("shrink-buffers")
class ShrinkBuffers(Pass):
    """Keep only the rows of a buffer that are live in fused loops, or only the part of it that is ever read."""

    def run_on_function(self, function: Function) -> None:
        if not function.holds(*LOADS, "memref.subview") or not function.holds("memref.alloc"):
            return
        found = {buffer: windows for buffer in function.allocs if (windows := windows_of(function, buffer))}
        plain = SizeExpressions(function, through_arithmetic=False)
        for op in [op for buffer, windows in found.items() for op in _shrink(function, buffer, windows, plain)]:
            op.handle.erase()
        if found:
            function.program.statistics["buffers shrunk"] += len(found)
            function.changed()
