"""Which tensors are live between two nodes, and what they take of the arena. It looks from the end to the start."""

from collections.abc import Collection, Iterable, Mapping
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from .graph import Graph, Node, Tensor

BYTES = attrgetter("bytes")
Takes = Mapping[Tensor, Collection[Tensor]]
"""For some outputs, the dying inputs that lie in their buffers."""


class State(NamedTuple):
    ahead: int
    """The bitset of the nodes that are still to be placed."""
    later: frozenset[Tensor]
    """What those that are placed need of them."""
    owners: frozenset[Tensor] = frozenset()
    """The tensors in the buffer of the largest result. Before there are any, that buffer is lent as scratch."""
    barred: frozenset[Tensor] = frozenset()
    """What lives on until it has owners, and so cannot borrow it."""
    parts: frozenset[Tensor] = frozenset()
    """What lies in a part of another tensor's buffer. The passes on memrefs cannot put it there if a band uses it."""


def is_in_place(node: Node, tensor: Tensor) -> bool:
    """Whether a node puts what it makes of each element of an input at that element's own offset."""
    task, operand = node.hosts.get(tensor, (None, None))
    return bool(
        task
        and operand
        and tensor.count == node.output.count
        and operand.walk(task.sizes) == task.output.walk(task.sizes)
    )


class Memory:
    def __init__(self, graph: Graph) -> None:
        results = [*filter(BYTES, graph.nodes[-1].inputs)]
        largest = sorted(results, key=BYTES)[-1:]
        self._results, self._lent = frozenset(results), sum(map(BYTES, largest))
        self.end = State((1 << len(graph.nodes) - 1) - 1, self._results, frozenset(largest))

    def takes_of(self, node: Node, state: State) -> list[Takes]:
        """What the passes on memrefs may make of a whole node: an update in place, or copies that are not needed."""
        dying = [tensor for tensor in node.hosts if tensor.bytes and tensor not in state.later]
        if in_place := [tensor for tensor in dying if is_in_place(node, tensor)]:
            return [{node.output: in_place[:1]}]
        copied = [tensor for tensor in dying if node.hosts[tensor][0].body is None]
        moved = [tensor for tensor in copied if node.output in state.owners or 2 * tensor.bytes >= node.output.bytes]
        return [{node.output: moved}, {}] if moved else [{}]

    def size(self, state: State, inputs: Iterable[Tensor], takes: Takes, tiles: np.ndarray) -> np.ndarray:
        """While something runs that leads to `state`, for each of some sizes of its tiles."""
        live = state.later.union(inputs).difference(*takes.values(), self._results, state.owners)
        total = sum(map(BYTES, live))
        if state.owners:
            return total + tiles
        room = self._lent
        for size in sorted(map(BYTES, live - state.barred), reverse=True):
            room -= size if size <= room else 0
        return total - (self._lent - room) + np.where(tiles <= room, 0, tiles)

    def before(
        self, state: State, ahead: int, inputs: list[Tensor], outputs: Collection[Tensor], takes: Takes
    ) -> State:
        later = state.later.difference(outputs).union(inputs)

        def inherited(tensors: frozenset[Tensor]) -> frozenset[Tensor]:
            return tensors.intersection(later).union(*(takes[output] for output in takes if output in tensors))

        smaller = (tensor for output in takes for tensor in takes[output] if tensor.bytes < output.bytes)
        owners = inherited(state.owners)
        barred = later if state.owners and not owners else inherited(state.barred)
        return State(ahead, later, owners, barred, inherited(state.parts).union(smaller))
