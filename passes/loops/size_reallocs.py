"""A buffer that grows gets at once the size that its accesses reach. What was handed on is then only its capacity.

    %a = memref.alloc(%c16)
    scf.for %i = 0 to %n iter_args(%now = %a) { %grown = memref.realloc %now(%more); %grown[%i] = ... }

becomes

    %a = memref.alloc(%n)
    scf.for %i = 0 to %n iter_args(%capacity = %c16) { %a[%i] = ... }
"""

from collections import defaultdict
from typing import NamedTuple

from ...analysis.flow.call_graph import reach
from ...analysis.flow.ops import Op, ValueId
from ...analysis.flow.program import Function
from ...analysis.nests.extents import rows_reached
from ...analysis.nests.subscripts import LOADS, STORES
from ...analysis.sizes.symbolic import sizes_of
from ...base.polynomial import Size, is_natural, usual
from ...dialect.bindings import int_attribute, listed
from ...dialect.builder import Builder
from ...dialect.plan import foreign_attributes
from .._base import Pass, register_pass
from ..rewrite.frees.heap import mark, place_frees
from ..rewrite.shapes.size_emitter import PolynomialEmitter

_REALLOC = "memref.realloc"
_HANDS_ON = ("scf.for", "scf.yield", "scf.while", "scf.condition")
_ACCESSES = ("memref.load", "memref.store")
_GROWN = "bufplan.grown"


class _Growing(NamedTuple):
    alloc: Op
    values: list[ValueId]
    """The buffer at each of its sizes."""
    users: list[Op]
    size: Size


def _family(function: Function, buffer: ValueId) -> list[ValueId]:
    snapshot, joined = function.snapshot, defaultdict[ValueId, list[ValueId]](list)
    flows = [flow for _, _, own in snapshot.edges for flow in own]
    for source, target in (*flows, *((op.operands[0], op.results[0]) for op in snapshot.named(_REALLOC))):
        joined[source].append(target)
        joined[target].append(source)
    return sorted({buffer, *reach(buffer, joined.__getitem__)})


def _growing(function: Function, alloc: Op) -> _Growing | None:
    snapshot, values = function.snapshot, _family(function, alloc.results[0])
    makers = [snapshot.maker(value) for value in values]
    names = {maker.name if maker else "" for maker in makers if maker is not alloc}
    if _REALLOC not in names or not names <= {_REALLOC, "scf.for", "scf.if", "scf.while"}:
        return None
    users = [*dict.fromkeys(user for value in values for user in snapshot.users[value])]
    known = (*_HANDS_ON, *_ACCESSES, _REALLOC, "memref.subview", "memref.dim", "memref.dealloc")
    is_stored = any(user.name in STORES and user.operands[0] in values for user in users)
    if is_stored or foreign_attributes(alloc.handle) or not all(user.name in known for user in users):
        return None
    views = (user.results[0] for user in users if user.name == "memref.subview")
    if not all(other in function.structured for view in views for other in snapshot.users[view]):
        return None
    size = rows_reached(function, [user for user in users if user.name in (*LOADS, *STORES, "memref.subview")])
    if size is None:
        return None
    if not is_natural(size):
        algebra = sizes_of(function).algebra
        size = algebra.natural(algebra.expression(size), usual(size))
    return _Growing(alloc, values, users, size)


def _make_once(function: Function, growing: _Growing) -> None:
    snapshot, alloc, b = function.snapshot, growing.alloc.handle, Builder.before(growing.alloc.handle)
    old, unknown = alloc.result.type, b.ir.ShapedType.get_dynamic_size()
    type_ = b.ir.MemRefType.get([unknown], old.element_type, memory_space=old.memory_space)
    makers = [growing.alloc, *(user for user in growing.users if user.name == _REALLOC)]
    alignment = max(int_attribute(op.handle, "alignment") for op in makers)
    size = PolynomialEmitter(function, b).value(growing.size)
    buffer = b.alloc(type_, [size], **({"alignment": alignment} if alignment else {}))
    mark(buffer.owner, marker=_GROWN)
    for user in growing.users:
        if user.name in (*_ACCESSES, "memref.subview"):
            user.handle.operands[user.traits.indexed or 0] = buffer
    for op in makers:
        (static,), operands = op.handle.result.type.shape, listed(op.handle.operands)
        op.handle.result.replace_all_uses_with(
            Builder.before(op.handle).constant(static) if static >= 0 else operands[-1]
        )
    for value in growing.values:
        snapshot.values[value].set_type(b.index)
    asking = [user for user in growing.users if user.name in ("memref.dim", "memref.dealloc")]
    for op in (op for op in asking if op.results):
        op.handle.result.replace_all_uses_with(op.handle.operands[0])
    for op in (*asking, *makers):
        op.handle.erase()


@register_pass("size-reallocs")
class SizeReallocs(Pass):
    """Give a buffer that grows by `memref.realloc` its last size at once, if the arguments tell how far it is used."""

    def run_on_function(self, function: Function) -> None:
        while function.holds(_REALLOC) and len(function.snapshot.blocks) == 1:
            allocs = (op for op in function.allocs.values() if op.block.parent is None)
            if (growing := next(filter(None, (_growing(function, op) for op in allocs)), None)) is None:
                return
            _make_once(function, growing)
            function.program.statistics["buffers sized"] += 1
            function.changed()
            place_frees(function, _GROWN)
