"""Another order of the same ops may need fewer buffers at once.

    %a = make(); %b = make(); use(%a); use(%b)

becomes

    %a = make(); use(%a); %b = make(); use(%b)
"""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass

from ...analysis.aliases.dependences import effects_of
from ...analysis.aliases.points_to import points_to_of
from ...analysis.flow.ops import Block, Op, Position, ValueId
from ...analysis.flow.program import Function, Program
from ...analysis.sizes.symbolic import sizes_of
from ...analysis.tensors.updates import readers_of, updates_in
from ...dialect.plan import SLOT
from ...planning.ordering import DependenceGraph, better_order, with_wishes
from .._base import option, register_pass
from ..rewrite.frees.heap import BufferRewrite


def _shares_with(function: Function, op: Op, result: int, known: Container[ValueId]) -> ValueId | None:
    """The tensor whose buffer a result is expected to get: that of a view, or of an update that is its only user."""
    if op.traits.view:
        return op.operands[0]
    init = op.destination(result) if op in function.structured else None
    return init if init is not None and init in known and len(function.snapshot.users[init]) == 1 else None


def _steps(function: Function, block: Block) -> DependenceGraph:
    """Buffers are the block's own allocs, and its tensors."""
    snapshot, points_to = function.snapshot, points_to_of(function)
    storage: dict[ValueId, int] = {}
    sizes: dict[int, int] = defaultdict(int)
    touches: list[set[int]] = []
    lazy = set()
    for op in block.ops:
        for i, result in enumerate(op.results):
            if op.traits.blank or snapshot.is_tensor[result]:
                source = _shares_with(function, op, i, storage)
                storage[result] = result if source is None else storage.get(source, source)
                if source is None and op.name != "arith.constant":
                    sizes[result] = sizes_of(function).typical_bytes(result)
        is_view = op.traits.view or (op.semantics.aliases and not any(op.modes))
        is_idle = is_view or op.traits.blank or op.name == "arith.constant"
        used = () if is_idle else [*op.results, *snapshot.inputs_of(op)]
        touches.append({storage[b] for value in used for b in points_to.buffers(value) or (value,) if b in storage})
        if is_idle or function.is_fill(op):
            lazy.add(op.position)
    if block.ops[-1].name == "func.return":  # Results are not temporary.
        sizes.update(dict.fromkeys(touches[-1], 0))
    needs = effects_of(function).dependences(block)
    for update, readers in _other_readers(function, block).items():
        needs[update].update(reader for reader in readers if reader < update)
    return DependenceGraph(needs, touches, sizes, lazy)


def _other_readers(function: Function, block: Block) -> dict[int, list[Position]]:
    """For each update of a tensor, the ops that must run first if it is to be in place."""
    updates = updates_in(function, block) if function.snapshot.has_tensors else {}
    found = {
        op: {r for tensor in tensors for r in readers_of(function, tensor, block)} for op, tensors in updates.items()
    }
    return {op.position: sorted(reader.position for reader in readers - {op}) for op, readers in found.items()}


def _reads_first(function: Function, block: Block) -> list[int] | None:
    """An order in which no update comes before a read of the old value, unless the read needs it."""
    wishes = _other_readers(function, block)
    if not any(reader > update for update, readers in wishes.items() for reader in readers):
        return None
    order = with_wishes(effects_of(function).dependences(block), wishes)
    return None if order == sorted(order) else order


def _lower_peak(function: Function, block: Block) -> list[int] | None:
    """On tensors even the same peak is worth shorter lives, since `split-peak` comes next."""
    has_several = sum(op.traits.blank for op in block.ops) > 1
    return better_order(_steps(function, block), ties=not function.allocs) if has_several else None


def _may_reorder(function: Function, block: Block) -> bool:
    """Ops stay in place where buffers share bytes in ways that dependences do not show."""
    makers = [op for op in block.ops if op.traits.blank]
    unknown = block.parent is not None and block.parent.side_effects
    return not unknown and not any(op.results[0] in points_to_of(function).pinned for op in makers)


@register_pass("reorder")
@dataclass(frozen=True)
class Reorder(BufferRewrite):
    """Reorder independent ops, on tensors or memrefs, to lower the peak. Side effects keep their order."""

    memrefs: bool = option(True, "if false, leave the functions without tensors alone")

    def run(self, program: Program) -> None:
        if self.memrefs or program.uses_tensors:
            super().run(program)

    def run_on_function(self, function: Function) -> None:
        if function.allocs:
            super().run_on_function(function)
        else:
            self.rewrite(function)

    def rewrite(self, function: Function) -> None:
        if function.snapshot.named(SLOT) or points_to_of(function).addresses:
            return
        for find_order in (_reads_first, _lower_peak):
            blocks = (block for block in function.snapshot.all_blocks() if _may_reorder(function, block))
            orders = {block: order for block in blocks if (order := find_order(function, block))}
            for block, order in orders.items():
                for position in order[:-1]:
                    block.ops[position].handle.move_before(block.ops[-1].handle)
            if orders:
                function.program.statistics["blocks reordered"] += len(orders)
                function.changed()
