"""Brings a function's assertions ahead of its updates of donated arguments, so that few of those need a backup.

    %keys = scf.for ... { cf.assert %in_range; tensor.insert ... }
    cf.assert %other_in_range

becomes a loop that only asserts, the other assertion, and then a loop that only inserts.
"""

from ...analysis.aliases.dependences import is_tensor_barrier
from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.ops import Op, ValueId
from ...analysis.flow.program import Function
from ...analysis.tensors.updates import donated_chains
from ...dialect.builder import Builder
from ...dialect.handles import Value
from ...dialect.loops import for_bounds
from ...dialect.plan import donations
from .._base import Pass, register_pass
from ..rewrite.linalg.assertions import hoist_assertions


def _needed_for_assertions(function: Function, loop: Op) -> set[Op] | None:
    """The ops of a nest that its assertions need, loops included. None unless those only compute and read scalars."""
    snapshot = function.snapshot
    pending, needed = [op for op in snapshot.within(loop) if op.side_effects], set[Op]()
    while pending:
        if (op := pending.pop()) in needed or not (op is loop or loop.encloses(op)):
            continue
        needed.add(op)
        is_plain = (op.traits.pure or op.traits.reads_only) and not any(snapshot.is_tensor[v] for v in op.results)
        if not (for_bounds(op.handle) or op.name == "cf.assert" or (is_plain and not op.regions)):
            return None
        for value in op.operands[:3] if op.regions else op.operands:
            maker = snapshot.maker(value)
            is_nested = maker is not None and bool(maker.regions) and (maker is loop or loop.encloses(maker))
            if maker and is_nested and [value] != maker.regions[0][0].arguments[:1]:  # It is carried.
                return None
            pending += filter(None, [maker])
        pending += filter(None, [op.block.parent])
    return needed


def _copy_nest(b: Builder, loop: Op, needed: set[Op], mapping: dict[Value, Value]) -> None:
    """Without what it carries."""
    bounds = [mapping.get(value, value) for value in list(loop.handle.operands)[:3]]
    block = b.block(b.op("scf.for", bounds, regions=1), [bounds[0].type])
    inner, mapping = b.inside(block), {**mapping, loop.handle.regions[0].blocks[0].arguments[0]: block.arguments[0]}
    for op in (op for op in loop.regions[0][0].ops if op in needed):
        if op.regions:
            _copy_nest(inner, op, needed, mapping)
        else:
            inner.clone(op.handle, mapping)
    inner.op("scf.yield")


def _split_off_assertions(function: Function) -> None:
    snapshot, moved = function.snapshot, list[Op]()
    for loop in (op for op in snapshot.blocks[0].ops if op.name == "scf.for" and op.results):
        is_on_tensors = not any(snapshot.is_memref[value] for value in snapshot.inputs_of(loop))
        if is_on_tensors and (needed := _needed_for_assertions(function, loop)):
            _copy_nest(Builder.before(loop.handle), loop, needed, {})
            moved += (op for op in needed if op.traits.asserts)
    for op in moved:
        op.handle.erase()
    if moved:
        function.changed()


def _with_what_it_needs(function: Function, check: Op, start: Op, placed: set[Op]) -> list[Op]:
    """Of the ops from `start` on, in order."""
    snapshot, found, pending = function.snapshot, set[Op](), [check]
    while pending:
        if (op := pending.pop()) not in found and op not in placed and op.position >= start.position:
            found.add(op)
            pending += filter(None, map(snapshot.defining_op, snapshot.inputs_of(op)))
    return sorted(found, key=lambda op: op.position)


def _hoist(function: Function, states: set[ValueId]) -> None:
    """They keep their order, so each op that may trap stays behind its guard."""
    snapshot, block = function.snapshot, function.snapshot.blocks[0]
    updates = {op for chain in donated_chains(function).values() for op, _ in chain if not op.traits.view}
    may_update = (
        op for op in block.ops if not states.isdisjoint(op.operands) and any(snapshot.is_tensor[v] for v in op.results)
    )
    start, placed = next(may_update, block.ops[-1]), set[Op]()
    for op in block.ops[start.position : -1]:
        inside = snapshot.within(op)
        if any(
            is_tensor_barrier(points_to_of(function), inner) or any(snapshot.is_memref[v] for v in inner.operands)
            for inner in inside
        ):
            break
        if any(inner.side_effects for inner in inside):
            needed = _with_what_it_needs(function, op, start, placed)
            if start in needed or not updates.isdisjoint(needed):
                break
            for moving in needed:
                moving.handle.move_before(start.handle)
            placed.update(needed)
    if placed:
        function.changed()


@register_pass("check-before-updates")
class CheckBeforeUpdates(Pass):
    """On tensors, move assertions ahead of the updates of donated arguments that they do not depend on."""

    def run_on_function(self, function: Function) -> None:
        has_state = any(result is not None for result in donations(function.handle).values())
        if has_state and function.holds("cf.assert") and len(function.snapshot.blocks) == 1:
            hoist_assertions(function)
            _split_off_assertions(function)
            _hoist(function, {function.snapshot.arguments[position] for position in donations(function.handle)})
