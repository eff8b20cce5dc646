"""Parts a tensor that is only ever read in separate pieces, such as the product that gives Q, K and V at once."""

from collections import defaultdict
from dataclasses import replace
from itertools import accumulate

from ...base.polynomial import constant, floor_quotient, usual
from .nodes import Graph, Node, Operand, Task, Tensor
from .windows import Cut, cuts_of, in_part, run_along


def part_columns(graph: Graph) -> Graph:
    """Each piece gets a node of its own, and what nothing reads is not computed. Users come first, so chains part."""
    pieces = [[node] for node in graph.nodes]
    parted: set[Tensor] = set()
    for number, node in reversed(list(enumerate(graph.nodes))):
        if not node.tasks or node.asserts:
            continue
        places = graph.users_of(node.output)
        users = [user for place in places for user in pieces[place]]
        if any(node.output in user.wholes for user in users):
            continue
        if _is_read_in_part(node.output, users):
            for cut in cuts_of(node).values():
                if cut.axis is not None and _is_static(cut) and (runs := _runs(cut, cut.axis, users)):
                    pieces[number] = [_piece(cut, cut.axis, rows) for rows in runs]
                    parts = {rows: piece.output for rows, piece in zip(runs, pieces[number])}
                    parted.update(parts.values())
                    for place in places:
                        pieces[place] = [_reading(user, node.output, cut.axis, parts) for user in pieces[place]]
                    break
    return Graph(_interleaved([node for nodes in pieces for node in nodes], parted))


def _interleaved(nodes: list[Node], pieces: set[Tensor]) -> list[Node]:
    """Runs a piece just ahead of the one piece that reads it, so that a chain is finished before the next begins."""
    graph, order = Graph(nodes), []
    barriers = list(accumulate(node.is_barrier for node in nodes))
    waiting: dict[int, list[Node]] = defaultdict(list)
    for number, node in enumerate(nodes):
        chain, user = waiting.pop(number, []), number
        if not pieces.isdisjoint(node.outputs) and graph.users[node.output].bit_count() == 1:
            user = graph.users[node.output].bit_length() - 1
        if user > number and not pieces.isdisjoint(nodes[user].outputs) and barriers[user] == barriers[number]:
            waiting[user] += [*chain, replace(node, is_moved=True)]
        else:
            order += [*chain, node]
    return order


def _reads(tensor: Tensor, users: list[Node]) -> list[tuple[Task, Operand]]:
    return [
        (task, operand) for user in users for task in user.tasks for operand in task.inputs if operand.tensor is tensor
    ]


def _is_read_in_part(tensor: Tensor, users: list[Node]) -> bool:
    return bool(users) and all(
        operand.view(task.sizes).count != tensor.count for task, operand in _reads(tensor, users)
    )


def _is_static(cut: Cut) -> bool:
    numbers = (number for task, loop, first in cut.tasks for number in (task.sizes[loop], first))
    return None not in map(constant, (cut.rows, *numbers))


def _rows(task: Task, operand: Operand, axis: int) -> range:
    row, run = operand.tensor.strides[axis], run_along(operand, task.sizes, axis)
    start, stop = (floor_quotient(run[0], row), floor_quotient(-run[1], row)) if run else (None, None)
    return range(usual(operand.tensor.shape[axis])) if start is None or stop is None else range(start, -stop)


def _runs(cut: Cut, axis: int, users: list[Node]) -> list[range]:
    """The separate runs of rows that are read. Nothing, if one of them is most of the tensor."""
    runs: list[range] = []
    for rows in sorted((_rows(*read, axis) for read in _reads(cut.node.output, users)), key=lambda rows: rows.start):
        joins = runs and rows.start < runs[-1].stop
        runs.append(range(runs[-1].start, max(runs.pop().stop, rows.stop)) if joins else rows)
    return runs if all(2 * len(rows) <= usual(cut.rows) for rows in runs) else []


def _piece(cut: Cut, axis: int, rows: range) -> Node:
    part, tasks = cut.node.output.part(axis, len(rows)), []
    for task, loop, first in cut.tasks:
        start, stop = max(rows.start, usual(first)), min(rows.stop, usual(first + task.sizes[loop]))
        if start < stop:
            task = task.part(loop, start - first, stop - start)
            tasks.append(replace(task, output=in_part(task.output, axis, rows.start, part)))
    return replace(cut.node, outputs=(part,), tasks=tuple(tasks), is_new=True)


def _reading(user: Node, whole: Tensor, axis: int, parts: dict[range, Tensor]) -> Node:
    def read(task: Task, operand: Operand) -> Operand:
        if operand.tensor is not whole:
            return operand
        rows = next(rows for rows in parts if _rows(task, operand, axis).start in rows)
        return in_part(operand, axis, rows.start, parts[rows])

    tasks = (replace(task, inputs=tuple(read(task, operand) for operand in task.inputs)) for task in user.tasks)
    return replace(user, tasks=tuple(tasks), is_new=True)
