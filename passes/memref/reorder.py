from dataclasses import dataclass

from ...analysis.dependences import dependences
from ...analysis.program import Function, Program
from ...analysis.snapshot import Block
from ...analysis.tensor_graph import VIEWS, typical_bytes
from ...dialect.plan import SLOT
from ...planning.schedule.ordering import Steps, better_order
from .._base import option, register_pass
from ..rewrite.frees import BufferRewrite


def _steps(function: Function, block: Block) -> Steps:
    """Buffers are the block's own allocs, and its tensors, where a view or an update shares with its source."""
    snapshot, points_to = function.snapshot, function.points_to
    storage: dict[int, int] = {}
    sizes: dict[int, int] = {}
    touches: list[set[int]] = []
    lazy = set()
    for op in block.ops:
        structured = function.structured.get(op)
        for i, result in enumerate(op.results):
            if op.name == "memref.alloc" or snapshot.is_tensor[result]:
                source = (
                    op.operands[0] if op.name in VIEWS else op.operands[structured.inputs + i] if structured else None
                )
                shared = source is not None and (
                    op.name in VIEWS or (source in storage and len(snapshot.users[source]) == 1)
                )
                storage[result] = storage.get(source, source) if shared and source is not None else result
                sizes.setdefault(
                    storage[result],
                    0 if shared or op.name == "arith.constant" else typical_bytes(snapshot.types[result]),
                )
        idle = op.name in ("memref.alloc", "tensor.empty", "arith.constant", *VIEWS) or bool(
            op.semantics.aliases and not any(op.modes)
        )
        used = (
            [] if idle else [*op.results, *(v for inner in snapshot.ops[op.point : op.end + 1] for v in inner.operands)]
        )
        touches.append({storage[b] for value in used for b in points_to.buffers(value) or (value,) if b in storage})
        if idle or (structured and structured.is_fill):
            lazy.add(op.position)
    if block.ops[-1].name == "func.return":  # Results are not temporary.
        sizes.update(dict.fromkeys(touches[-1], 0))
    return Steps(dependences(points_to, block), touches, sizes, lazy)


def _may_reorder(function: Function, block: Block) -> bool:
    """Ops stay in place where buffers share bytes in ways that dependences do not show."""
    makers = [op for op in block.ops if op.name in ("memref.alloc", "tensor.empty")]
    unknown = block.parent is not None and block.parent.side_effects
    return len(makers) > 1 and not unknown and not any(op.results[0] in function.points_to.pinned for op in makers)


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
        if function.snapshot.named(SLOT) or function.points_to.addresses:
            return
        orders = {}
        for block in function.snapshot.all_blocks():
            if _may_reorder(function, block):
                steps = _steps(function, block)
                # On tensors even the same peak is worth shorter lives, since `split-peak` comes next.
                if order := better_order(steps, ties=not function.allocs):
                    orders[block] = order
        for block, order in orders.items():
            for position in order[:-1]:
                block.ops[position].handle.move_before(block.ops[-1].handle)
        if orders:
            function.program.statistics["blocks reordered"] += len(orders)
            function.changed()
