"""Lets the users of a concatenation read its pieces, where it would only be a second copy of what is there anyway.

A decoder joins the filled part of its cache with a new row in this way.
"""

from dataclasses import replace
from itertools import accumulate

from ...base.layout import Layout, moved
from ...base.polynomial import at_most, usual
from .nodes import Graph, Node, Operand, Task, Tensor
from .windows import Cut, CutTask, cuts_of, in_part, need_of

_MOSTLY = 0.75  # Of the rows. Below this share, the other pieces are worth writing straight into the concatenation.


def read_through_joins(graph: Graph) -> Graph:
    nodes: list[Node | None] = [*graph.nodes]
    barriers = list(accumulate(node.is_barrier for node in graph.nodes))
    for number, node in reversed(list(enumerate(graph.nodes))):
        if nodes[number] is not node or (cut := _second_copy(graph, node)) is None:
            continue
        places = graph.users_of(node.output)
        users = [_reading_pieces(user, cut) for place in places if (user := nodes[place])]
        if places and barriers[places[-1]] == barriers[number] and None not in users and len(users) == len(places):
            nodes[number] = None
            for place, user in zip(places, users):
                nodes[place] = user
    return Graph([node for node in nodes if node])


def _second_copy(graph: Graph, node: Node) -> Cut | None:
    """The cut along a concatenation that is mostly an argument, or a slice of a tensor which outlives it."""
    if len(node.tasks) < 2 or any(task.body is not None for task in node.tasks):
        return None
    largest = max(node.tasks, key=lambda task: usual(task.output.view(task.sizes).count))
    source, count = largest.inputs[0].tensor, largest.output.view(largest.sizes).count
    outlives = graph.users[source].bit_length() > graph.users[node.output].bit_length() and count != source.count
    if usual(count) < _MOSTLY * usual(node.output.count) or (source.bytes and not outlives):
        return None
    return next((cut for cut in cuts_of(node).values() if any(own.first for own in cut.tasks)), None)


def _reading_pieces(user: Node, join: Cut) -> Node | None:
    """None if some task does not go through the rows one by one."""
    tasks = [_parts(task, join) for task in user.tasks]
    if join.node.output in user.wholes or not all(tasks):
        return None
    return replace(user, tasks=tuple(part for parts in tasks for part in parts), is_new=True)


def _parts(task: Task, join: Cut) -> list[Task]:
    reads = [operand for operand in task.inputs if operand.tensor is join.node.output]
    if not reads:
        return [task]
    loops = (loop for loop, size in enumerate(task.sizes) if size == join.rows and loop not in task.whole_loops)
    loop = next((loop for loop in loops if all(_takes_a_row(task, loop, read, join) for read in reads)), None)
    if loop is None:
        return []
    parts = []
    for copy, along, first in join.tasks:
        part = task.part(loop, first, copy.sizes[along])
        inputs = [_in_source(o, part, join, CutTask(copy, along, first)) for o in part.inputs]
        if None in inputs:
            return []
        parts.append(replace(part, inputs=tuple(filter(None, inputs))))
    return parts


def _takes_a_row(task: Task, loop: int, read: Operand, join: Cut) -> bool:
    need = need_of(CutTask(task, loop, 0), read)
    is_along = need is not None and need.axis == join.axis and need.step == join.row
    return need is not None and is_along and at_most(0, need.low) and at_most(need.high, 0)


def _in_source(operand: Operand, task: Task, join: Cut, piece: CutTask) -> Operand | None:
    whole, (copy, along, first) = join.node.output, piece
    if operand.tensor is not whole:
        return operand
    part: Tensor = whole.part(join.axis or 0, copy.sizes[along])
    from_zero = replace(operand, offset=operand.offset - first * join.row)
    view = in_part(from_zero, join.axis or 0, 0, part).view(task.sizes)
    found = moved(view, Layout.dense(part.shape), copy.inputs[0].walk(copy.sizes))
    return Operand(copy.inputs[0].tensor, found.offset, found.strides, operand.subscripts) if found else None
