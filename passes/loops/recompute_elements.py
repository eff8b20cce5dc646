"""A table whose elements follow from their indices is computed where it is read.

    scf.for %i { %tape[%i] = arith.index_cast %i }
    use(%tape[%k])

becomes

    use(arith.index_cast %k)
"""

import math
from typing import NamedTuple

from ...analysis.flow.ops import Op, ValueId
from ...analysis.flow.program import Function
from ...analysis.nests.subscripts import LOADS, LOOPS, STORES, indices_of
from ...analysis.nests.windows import is_private, loops_around, uses_of
from ...analysis.sizes.reader import SizeExpressions
from ...base.polynomial import usual
from ...dialect.builder import Builder
from .._base import Pass, register_pass
from ..rewrite.erasing import erase_unused
from ..rewrite.shapes.size_emitter import SizeEmitter

_AS_CHEAP_AS_A_LOAD = 2  # Integer ops.


class _Table(NamedTuple):
    store: Op
    variables: list[ValueId]
    """Those of loops, for each dimension."""
    ops: list[Op]
    """What computes an element from those, and from values that are known ahead of the loops."""
    loads: list[Op]


def _recipe(function: Function, value: ValueId, variables: list[ValueId], nest: Op) -> list[Op] | None:
    snapshot, ops, pending = function.snapshot, set[Op](), [value]
    while pending:
        maker = snapshot.maker(value := pending.pop())
        if value in variables or maker is None or maker in ops or not (maker is nest or nest.encloses(maker)):
            continue
        is_plain = maker.traits.pure and not maker.traits.may_trap and not maker.regions
        if not is_plain or any(snapshot.shape(own) != () for own in maker.operands):
            return None
        ops.add(maker)
        pending += maker.operands
    return sorted(ops, key=lambda op: op.point)


def _runs(function: Function, op: Op, top: Op) -> float:
    """About how often in one run of `top`."""
    loops = loops_around(function, op, top)
    around, inner = 0, op
    while inner is not top and (parent := inner.block.parent):
        around, inner = around + (not parent.traits.chooses), parent
    return math.prod(usual(loop.trips) for loop in loops) if around == len(loops) else math.inf


def _table(function: Function, buffer: ValueId, plain: SizeExpressions) -> _Table | None:
    """An element that is not stored is undefined, so it may be computed as well."""
    uses, snapshot, block = uses_of(function, buffer), function.snapshot, function.allocs[buffer].block
    tops = [top for use in uses if (top := use.ancestor_in(block))]
    if len(tops) != len(uses) or len(uses) < 2 or uses[0].name not in STORES or not is_private(function, buffer):
        return None
    (store, *loads), (nest, *readers) = uses, tops
    if nest in readers or not all(load.name in LOADS for load in loads):
        return None
    variables = [
        index.detail[0] for index in indices_of(store, plain) if index.name == "value" and not index.is_dimension
    ]
    loops = [snapshot.maker(variable) for variable in variables if snapshot.defining_op(variable) is None]
    is_counted = all(loop and loop.name in LOOPS and (loop is nest or nest.encloses(loop)) for loop in loops)
    if not is_counted or len({*loops}) != len(snapshot.shape(buffer) or ()):
        return None
    if (ops := _recipe(function, store.operands[0], variables, nest)) is None:
        return None
    work = [op for op in ops if op.name != "arith.constant"]
    is_cheap = len(work) <= _AS_CHEAP_AS_A_LOAD and all(op.name.endswith(("i", "index_cast", "tofp")) for op in work)
    is_no_more_often = (
        len(loads) == 1 and _runs(function, loads[0], readers[0]) <= _runs(function, store, nest) < math.inf
    )
    return _Table(store, variables, ops, loads) if is_cheap or is_no_more_often else None


@register_pass("recompute-elements")
class RecomputeElements(Pass):
    """Compute the elements of a table where they are loaded, if they follow from their indices at little cost."""

    def run_on_function(self, function: Function) -> None:
        if not function.holds(*STORES) or not function.holds("memref.alloc"):
            return
        snapshot, plain, gone = function.snapshot, SizeExpressions(function, through_arithmetic=False), list[Op]()
        for buffer, alloc in function.allocs.items():
            if (table := _table(function, buffer, plain)) is None:
                continue
            for load in table.loads:
                b = Builder.before(load.handle)
                indices = map(SizeEmitter.inside(snapshot, b), indices_of(load, plain))
                mapping = dict(zip((snapshot.values[variable] for variable in table.variables), indices))
                for op in table.ops:
                    b.clone(op.handle, mapping)
                element = mapping.get(stored := table.store.handle.operands[0], stored)
                load.handle.result.replace_all_uses_with(element)
                snapshot.values[load.results[0]] = element
            gone += [alloc, *snapshot.users[buffer], *table.ops]
            function.program.statistics["tables removed"] += 1
        if erase_unused(gone):
            function.changed()
