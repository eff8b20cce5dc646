"""The ways to place the last node that is still ahead: whole, whole after some nodes are repeated, or in a band."""

from collections.abc import Iterator

import numpy as np

from ..graph.nodes import Node
from .growth import band_choices
from .limits import PATIENCE, SMALL
from .memory import BYTES, Frontier, is_in_place
from .problem import Problem
from .schedule import Choice, Placed


def choices_of(problem: Problem, state: Frontier, tightest: float) -> Iterator[Choice]:
    """`tightest` is the least limit that any path to the state has kept."""
    number = state.last
    node = problem.graph.nodes[number]
    for takes in problem.memory.takes_of(node, state):
        before, size = problem.run_whole(state, number, takes)
        yield _whole(before, state, size, 0, [node])
    is_tiny = problem.touched[number] * SMALL * 4 < tightest
    if is_tiny and size <= tightest:
        return
    yield from _repeats(problem, before, state, size)
    if node.tasks and node.output in state.later - state.parts:
        cuts = [cut for cut in problem.cuts[number].values() if cut.axis is None or not _goes_on(problem, number)]
        yield from band_choices(problem, state, cuts, tightest)


def _whole(before: Frontier, after: Frontier, size: int, cycles: float, nodes: list[Node]) -> Choice:
    """All nodes but the last are repeats."""
    placed = [Placed(node, is_repeat=node is not nodes[-1]) for node in nodes]
    return Choice(before, after, np.array([size]), np.array([cycles]), lambda _: placed)


def _repeats(problem: Problem, state: Frontier, after: Frontier, size: int) -> Iterator[Choice]:
    """Makes inputs that would wait long just before the node, as far back as it then needs less."""
    graph, nodes, cycles = problem.graph, [problem.graph.nodes[after.last]], 0.0
    wanted, least, patience = set(nodes[0].inputs), sum(map(BYTES, state.later)), PATIENCE
    smallest = max(map(BYTES, wanted), default=0) / SMALL
    first_recent = max(state.ahead.bit_length() - PATIENCE, 0)
    recent = state.ahead >> first_recent << first_recent
    while patience and (waiting := [t for t in wanted if t.bytes > smallest and not graph.users[t] & recent]):
        wanted.remove(tensor := max(waiting, key=graph.producer.__getitem__))
        number = graph.producer[tensor]
        if recent >> number & 1 or not problem.may_be_late(number, after.ahead):
            continue
        if graph.nodes[number].reads_a_stream and graph.users[tensor] & state.ahead:
            continue
        nodes.insert(0, graph.nodes[number])
        wanted.update(t for t in nodes[0].inputs if t not in state.later)
        state, own_size = problem.run_whole(state, number)
        size, patience, runs_twice = max(size, own_size), patience - 1, state.ahead >> number & 1
        cycles += problem.price_of_code(number) + runs_twice * problem.cycles[number].whole
        if (needed := sum(map(BYTES, state.later))) < least - smallest:
            least, patience = needed, PATIENCE
            yield _whole(state, after, size, cycles, nodes)


def _goes_on(problem: Problem, number: int) -> bool:
    """Whether the next node only overwrites a node's tensor, so that a band may as well end after it."""
    graph = problem.graph
    tensor, following = graph.nodes[number].output, graph.nodes[number + 1]
    is_alone = sum(map(BYTES, following.inputs)) < 2 * tensor.bytes
    return graph.users[tensor] == 2 << number and is_in_place(following, tensor) and is_alone
