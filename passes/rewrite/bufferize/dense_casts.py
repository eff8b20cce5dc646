"""Upstream's bufferization casts a slice to the identity layout wherever both types leave the same strides open.

    %cast = memref.cast %slice : memref<2x?xf32, strided<[?, 1]>> to memref<2x?xf32>

That is right only if the slice spans whole rows. Otherwise it becomes

    %copy = memref.alloc(%columns) : memref<2x?xf32>
    memref.copy %slice, %copy
"""

from collections.abc import Iterator
from contextlib import contextmanager

from ....analysis.flow.ops import Op
from ....analysis.flow.program import Function, Program
from ....analysis.sizes.symbolic import sizes_of
from ....base.layout import Layout
from ....dialect.bindings import attribute, collect
from ....dialect.builder import Builder, replace_op
from ....dialect.types import is_identity
from ..frees.heap import mark

_USERS = "bufplan.users_cast"


def _may_be_wrong(function: Function, cast: Op) -> bool:
    source, target = (function.snapshot.types[value] for value in (cast.operands[0], cast.results[0]))
    if not (source.has_rank and target.has_rank) or is_identity(source) or not is_identity(target):
        return False
    layout = sizes_of(function).layout(cast.operands[0])
    return layout is None or layout != Layout.dense(layout.sizes)


@contextmanager
def copying_where_not_dense(program: Program, aligned: bool) -> Iterator[None]:
    """Repairs the casts that are made meanwhile. A user's own cast is a promise."""
    for handle in collect(program.root, "memref.cast"):
        mark(handle, marker=_USERS)
    yield
    for function in (function for function in program.functions if function.holds("memref.cast")):
        casts = function.snapshot.named("memref.cast")
        theirs = {cast for cast in casts if attribute(cast.handle, _USERS) is not None}
        wrong = [cast.handle for cast in casts if cast not in theirs and _may_be_wrong(function, cast)]
        for cast in theirs:
            del cast.handle.attributes[_USERS]
        for handle in wrong:
            replace_op(handle, [Builder.before(handle).copy_of(handle.operands[0], aligned, handle.result.type)])
        if wrong:
            function.changed()
