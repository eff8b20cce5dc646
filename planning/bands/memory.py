"""Which tensors are live between two nodes, and what they take of the arena. It looks from the end to the start."""

from collections.abc import Collection, Iterable, Mapping
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ...base.polynomial import Size
from ..graph.nodes import Graph, Node, Tensor

BYTES = attrgetter("bytes")
_RANK = attrgetter("bytes", "serial")
_MOST_LOANS = 16  # The smaller results are lent too, but following each would slow the search.

Takes = Mapping[Tensor, Collection[Tensor]]
"""For some outputs, the dying inputs that lie in their buffers."""


class Loan(NamedTuple):
    """The buffer of a result, which is lent as scratch until it is first written."""

    bytes: int
    unit: Size
    """It holds only what grows as it does."""
    owners: frozenset[Tensor] = frozenset()
    """The result, or what becomes it in place. Before there are any, the buffer is free."""
    barred: frozenset[Tensor] = frozenset()
    """What lives on until it has owners, and so cannot borrow it."""


class Frontier(NamedTuple):
    ahead: int
    """The bitset of the nodes that are still to be placed."""
    later: frozenset[Tensor]
    """What those that are placed need of them."""
    loans: tuple[Loan, ...]
    parts: frozenset[Tensor] = frozenset()
    """What lies in a part of another tensor's buffer. The passes on memrefs cannot put it there if a band uses it."""

    @property
    def last(self) -> int:
        """The number of the last node that is ahead."""
        return self.ahead.bit_length() - 1


class Tiles(NamedTuple):
    """The bytes of a band's own buffers, for each of its steps."""

    total: np.ndarray
    largest: np.ndarray


NO_TILES = Tiles(np.zeros(1), np.ones(1))


def is_in_place(node: Node, tensor: Tensor) -> bool:
    """Whether a node puts what it makes of each element of an input at that element's own offset."""
    if tensor not in node.hosts or tensor.count != node.output.count:
        return False
    task, operand = node.hosts[tensor]
    return operand.walk(task.sizes) == task.output.walk(task.sizes)


class Memory:
    def __init__(self, graph: Graph, lends: bool) -> None:
        """The results are not in the arena. Unless it `lends` them, nothing else lies in their buffers."""
        results = sorted(filter(BYTES, graph.nodes[-1].inputs), key=BYTES)
        lent = [result for result in results if lends and result.is_lent][-_MOST_LOANS:]
        self._results = frozenset(results)
        self._given = graph.nodes[0].outputs if graph.nodes[0].source is None else ()
        """The arguments, which are in their places already."""
        self.reserved = frozenset() if lends else self._results
        loans = tuple(Loan(result.bytes, result.unit, frozenset([result])) for result in lent)
        self.end = Frontier((1 << len(graph.nodes) - 1) - 1, self._results, loans)
        self.start = Frontier(0, frozenset(), tuple(Loan(result.bytes, result.unit) for result in lent))

    def takes_of(self, node: Node, state: Frontier) -> list[Takes]:
        """What the passes on memrefs may make of a whole node: an update in place, or copies that are not needed."""
        if not node.tasks:
            dying = [tensor for tensor in node.overwrites if tensor.bytes and tensor not in state.later]
            alike = ((output, next((t for t in dying if t.shape == output.shape), None)) for output in node.outputs)
            return [{output: [tensor] for output, tensor in alike if tensor and output not in self.reserved}]
        dying = [tensor for tensor in node.hosts if tensor.bytes and tensor not in state.later]
        if not dying or node.output in self.reserved:
            return [{}]
        if in_place := [tensor for tensor in dying if is_in_place(node, tensor)]:
            return [{node.output: in_place[:1]}]
        is_returned = any(node.output in loan.owners for loan in state.loans)
        copied = [tensor for tensor in dying if node.hosts[tensor][0].body is None and tensor not in self._given]
        moved = [tensor for tensor in copied if is_returned or 2 * tensor.bytes >= node.output.bytes]
        return [{node.output: moved}, {}] if moved else [{}]

    def size(self, state: Frontier, inputs: Iterable[Tensor], takes: Takes, tiles: Tiles) -> np.ndarray:
        """While something runs that leads to `state`, for each of some sizes of its tiles."""
        elsewhere = (*takes.values(), self._results, *(loan.owners for loan in state.loans))
        live, most_room = state.later.union(inputs).difference(*elsewhere), 0
        waiting: Collection[Tensor] = live
        for loan in (loan for loan in state.loans if not loan.owners):
            waiting, room = _lodge(sorted(waiting, key=_RANK, reverse=True), loan)
            most_room = max(most_room, room if loan.unit == 1 else 0)
        total, largest = tiles
        if most_room:
            total = np.where(total <= most_room, 0, total - most_room // largest * largest)
        return sum(map(BYTES, waiting)) + total

    def before(
        self, state: Frontier, ahead: int, inputs: list[Tensor], outputs: Collection[Tensor], takes: Takes
    ) -> Frontier:
        """Ahead of something that leads to `state`."""
        later = state.later.difference(outputs).union(inputs)

        def inherited(tensors: frozenset[Tensor]) -> frozenset[Tensor]:
            return tensors.intersection(later).union(*(takes[output] for output in takes if output in tensors))

        def earlier(loan: Loan) -> Loan:
            if loan.owners.isdisjoint(outputs) and loan.barred.isdisjoint(outputs):
                return loan
            owners = inherited(loan.owners)
            return Loan(loan.bytes, loan.unit, owners, later if loan.owners and not owners else inherited(loan.barred))

        smaller = (tensor for output in takes for tensor in takes[output] if tensor.bytes < output.bytes)
        return Frontier(ahead, later, tuple(map(earlier, state.loans)), inherited(state.parts).union(smaller))


def _lodge(tensors: list[Tensor], loan: Loan) -> tuple[list[Tensor], int]:
    """Puts tensors into a free buffer, the largest first. Returns the others, and the room that is left."""
    others, room = list[Tensor](), loan.bytes
    for position, tensor in enumerate(tensors):
        if room < tensors[-1].bytes:
            return others + tensors[position:], room
        if tensor.bytes <= room and tensor not in loan.barred and tensor.unit == loan.unit:
            room -= tensor.bytes
        else:
            others.append(tensor)
    return others, room
