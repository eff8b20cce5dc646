"""Which window of each input a window of a node's result needs.

A tensor is cut along one dimension, into *rows*. Its elements are then [outer, rows, row], and a *period* is all the
rows for one outer index. A window is the same run of elements in each period, whichever view reads it.
"""

from typing import NamedTuple

from ...dialect.layout import Layout
from .graph import Node, Operand, Task, Tensor

Hosting = tuple[Layout[int], Layout[int]]
"""A walk over a tensor, and the same walk over another in whose buffer it lies."""


class Need(NamedTuple):
    """The node's rows a to b need, in each period, the elements `step * a + low` to `step * b + high` of a tensor."""

    tensor: Tensor
    axis: int
    step: int
    low: int
    high: int


class Share(NamedTuple):
    """A task's part in a cut: one of its loops runs over the node's rows from `first` on."""

    task: Task
    loop: int
    first: int


def axis_of(operand: Operand, reach: int) -> int | None:
    """The outermost dimension of its tensor that a move of `reach` elements crosses."""
    tensor = operand.tensor
    return next((d for d, stride in enumerate(tensor.strides) if tensor.shape[d] > 1 and stride <= reach), None)


def run_in_period(operand: Operand, sizes: tuple[int, ...], period: int) -> range | None:
    """The elements that an operand reaches in each period. None if it runs from one period into the next."""
    start = operand.offset % period
    inner = ((stride, size) for stride, size in operand.view(sizes).axes if stride % period)
    stop = start + 1 + sum(stride * (size - 1) for stride, size in inner)
    return range(start, stop) if stop <= period else None


def in_window(number: int, period: int, length: int) -> int:
    """An offset or a stride in a tensor, as one in a buffer that has `length` elements for each period."""
    return number // period * length + number % period


def _need(share: Share, operand: Operand) -> Need | None:
    tensor, sizes = operand.tensor, share.task.sizes
    step, count = operand.step(share.loop), sizes[share.loop]
    if (axis := axis_of(operand, step * (count - 1))) is None:
        return None
    period = tensor.shape[axis] * tensor.strides[axis]
    if (run := run_in_period(operand, sizes, period)) is None:
        return None
    return Need(tensor, axis, step, run.start - step * share.first, run.stop - step * (share.first + count))


class Cut:
    """A way to run a node a few rows at a time: along a dimension of its result, or along a reduction."""

    def __init__(self, node: Node, axis: int | None, shares: list[Share], rows: int) -> None:
        self.node, self.shares, self.rows = node, shares, rows
        self.axis = axis
        """None if it accumulates. The tasks without a share then run ahead of the loop."""
        self.row = node.output.strides[axis or 0] if node.output.shape else 1
        """Elements of a row in one period."""
        self.row_bytes = node.output.count // rows * node.output.width
        """In all periods."""
        self.places: dict[tuple[Tensor, ...], Hosting | None] = {}
        """What bands have found out about hosting this node's tiles."""
        cut = {share.task for share in shares}
        found = [(operand, _need(share, operand)) for share in shares for operand in share.task.inputs]
        self.needs = [need for _, need in found if need]
        ahead = (operand.tensor for task in node.tasks if task not in cut for operand in task.inputs)
        self.wholes = {*node.wholes, *ahead, *(operand.tensor for operand, need in found if not need)}


def cuts_of(node: Node) -> dict[int | None, Cut]:
    """By axis. Only the outermost reduction is cut, so that its terms keep their order."""
    cuts: dict[int | None, Cut] = {}
    for axis, rows in enumerate(node.output.shape if node.tasks else ()):
        stride = node.output.strides[axis]
        shares = [
            Share(t, t.output.subscripts[axis][0][0], t.output.offset // stride % rows) for t in node.tasks if rows > 1
        ]
        if shares:
            cuts[axis] = Cut(node, axis, shares, rows)
    if node.tasks and (last := node.tasks[-1]).reductions:
        cuts[None] = Cut(node, None, [Share(last, last.reductions[0], 0)], last.sizes[last.reductions[0]])
    return cuts


def in_part(operand: Operand, axis: int, rows: range, part: Tensor) -> Operand:
    """An operand that stays within some rows, as one of the tensor that holds only those."""
    row = operand.tensor.strides[axis]
    period, length = operand.tensor.shape[axis] * row, len(rows) * row
    strides = tuple(in_window(stride, period, length) for stride in operand.strides)
    return Operand(part, in_window(operand.offset, period, length) - rows.start * row, strides, operand.subscripts)
