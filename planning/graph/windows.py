"""Which window of each input a window of a node's result needs.

A tensor is cut along one dimension, into *rows*. Its elements are then [outer, rows, row], and a *period* is all the
rows for one outer index. A window is the same run of elements in each period, whichever view reads it.
"""

from dataclasses import replace
from typing import NamedTuple

from ...base.layout import Layout
from ...base.polynomial import Size, exact_quotient, typical, usual
from .nodes import Node, Operand, Task, Tensor

Hosting = tuple[Layout[Size], Layout[Size]]
"""A walk over a tensor, and the same walk over another in whose buffer it lies."""


class Need(NamedTuple):
    """The node's rows a to b need, in each period, the elements `step * a + low` to `step * b + high` of a tensor."""

    tensor: Tensor
    axis: int
    step: Size
    low: Size
    high: Size


class CutTask(NamedTuple):
    """A task's part in a cut: one of its loops runs over the node's rows from `first` on."""

    task: Task
    loop: int
    first: Size


def axis_of(operand: Operand, reach: Size) -> int | None:
    """The outermost dimension of its tensor that a move of `reach` elements usually crosses."""
    dimensions = enumerate(zip(operand.tensor.shape, operand.tensor.strides))
    return next((d for d, (size, stride) in dimensions if size != 1 and usual(stride) <= typical(reach)), None)


def in_window(number: Size, period: Size, length: Size) -> Size:
    """An offset or a stride in a tensor, as one in a buffer that has `length` elements for each period."""
    return number // period * length + number % period


def run_along(
    operand: Operand, sizes: tuple[Size, ...], axis: int, loop: int | None = None
) -> tuple[Size, Size] | None:
    """Where the elements that an operand reaches start and stop in each period. None if it runs into the next one.

    The stop may be too high, but not by way of the dimensions that `loop` moves through.
    """
    view, period = operand.view(sizes), operand.tensor.period(axis)
    if view.static or not operand.room:
        return view.run_in(period, operand.tensor.count * view.count)
    most = tuple(size if isinstance(size, int) else room for size, room in zip(view.sizes, operand.room))
    if (run := replace(view, sizes=most).run_in(period, operand.tensor.count)) is None:
        return None
    dimensions = zip(operand.subscripts, most, view.sizes, view.strides)
    unused = ((room - size) * (stride % period) for terms, room, size, stride in dimensions if loop in dict(terms))
    return run[0], run[1] - sum(unused)


def need_of(own: CutTask, operand: Operand) -> Need | None:
    step, count = operand.step(own.loop), own.task.sizes[own.loop]
    axis = axis_of(operand, step * (count - 1))
    if axis is None or step % operand.tensor.period(axis) != step:
        return None
    if (run := run_along(operand, own.task.sizes, axis, own.loop)) is None:
        return None
    return Need(operand.tensor, axis, step, run[0] - step * own.first, run[1] - step * (own.first + count))


def _cut_task(task: Task, axis: int) -> CutTask | None:
    """None if the sizes do not show at which row the task starts."""
    output, loop = task.output, task.output.subscripts[axis][0][0]
    tensor, view = output.tensor, output.view(task.sizes)
    if not output.offset:
        return CutTask(task, loop, 0)
    outer, inner = (view.run_in(period, tensor.count) for period in (tensor.period(axis), tensor.strides[axis]))
    first = outer and inner and exact_quotient(outer[0] - inner[0], tensor.strides[axis])
    return None if first is None else CutTask(task, loop, first)


class Cut:
    """A way to run a node a few rows at a time: along a dimension of its result, or along a reduction."""

    def __init__(self, node: Node, axis: int | None, tasks: list[CutTask], rows: Size) -> None:
        self.node, self.tasks, self.rows = node, tasks, rows
        self.axis = axis
        """None if it accumulates. The other tasks then run ahead of the loop."""
        self.row = node.output.strides[axis or 0] if node.output.shape else 1
        """Elements of a row in one period."""
        self.row_bytes = 0 if axis is None else node.output.row_bytes(axis)
        self.places: dict[tuple[Tensor, ...], Hosting | None] = {}
        """What bands have found out about hosting this node's tiles."""
        cut = {own.task for own in tasks}
        found = [(operand, need_of(own, operand)) for own in tasks for operand in own.task.inputs]
        self.needs = [need for _, need in found if need]
        ahead = (operand.tensor for task in node.tasks if task not in cut for operand in task.inputs)
        self.wholes = {*node.wholes, *ahead, *(operand.tensor for operand, need in found if not need)}


def cuts_of(node: Node) -> dict[int | None, Cut]:
    """By axis. Only the outermost reduction is cut, so that its terms keep their order."""
    cuts: dict[int | None, Cut] = {}
    for axis, rows in enumerate(node.output.shape if node.tasks else ()):
        tasks = [own for task in node.tasks if rows != 1 and (own := _cut_task(task, axis))]
        if len(tasks) == len(node.tasks):
            cuts[axis] = Cut(node, axis, tasks, rows)
        if node.reads_a_stream and rows != 1:  # Along any later axis, the trips would go back and forth in it.
            break
    if node.tasks and (last := node.tasks[-1]).reductions != last.whole_loops:
        cuts[None] = Cut(node, None, [CutTask(last, last.reductions[0], 0)], last.sizes[last.reductions[0]])
    return cuts


def in_part(operand: Operand, axis: int, start: int, part: Tensor) -> Operand:
    """An operand that stays within some rows from `start` on, as one of the tensor that holds only those."""
    period, length = operand.tensor.period(axis), part.period(axis)
    offset, *strides = (in_window(number, period, length) for number in (operand.offset, *operand.strides))
    return Operand(part, offset - start * part.strides[axis], tuple(strides), operand.subscripts)
