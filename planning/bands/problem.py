"""A graph, with what all choices ask about its nodes."""

import math
from collections import defaultdict
from typing import NamedTuple

from ..graph.cost import Costs
from ..graph.nodes import Graph, Tensor
from ..graph.windows import Cut, cuts_of
from ..machine import Machine
from .limits import MOST_SLOWDOWN, STAGE_PRICE, Effort
from .memory import BYTES, NO_TILES, Frontier, Memory, Takes


class Stretch(NamedTuple):
    """Nodes that a band has run through, with room to go on. Bands that end among them would be much the same."""

    nodes: range
    tightest: float
    """The least limit that a path to that band has kept."""

    def covers(self, number: int, tightest: float) -> bool:
        return number in self.nodes and tightest >= self.tightest


class Problem:
    def __init__(
        self,
        graph: Graph,
        machine: Machine,
        slack: float = MOST_SLOWDOWN,
        lends: bool = True,
        effort: Effort | None = None,
    ) -> None:
        self.graph, self.memory, self.costs = graph, Memory(graph, lends), Costs(machine)
        nodes = graph.nodes
        self.cuts = [cuts_of(node) for node in nodes]
        self.cycles = [self.costs.of_node(node) for node in nodes]
        self.total_cycles = max(sum(node.trips * own.whole for node, own in zip(nodes, self.cycles)), 1)
        self.spare_cycles = min(slack, MOST_SLOWDOWN) * self.total_cycles
        """What a schedule may add."""
        self.touched = [max(map(BYTES, (*node.outputs, *node.inputs)), default=0) for node in nodes]
        """The bytes of each node's largest tensor."""
        self._barriers = sum(1 << number for number, node in enumerate(nodes) if node.is_barrier)
        self._trapping = sum(1 << number for number, node in enumerate(nodes) if node.may_trap)
        self._updaters: dict[Tensor, int] = defaultdict(int)
        for number, node in enumerate(nodes):
            for tensor in node.overwrites:
                self._updaters[tensor] |= 1 << number
        self.effort = effort or Effort()
        self.stretches: dict[int | None, Stretch] = {}
        """The latest, for each axis."""
        self.least_shared = math.inf
        """The bytes of a tensor for whose sake a band takes in its other users."""
        self.passed_over: dict[tuple[Frontier, Cut], int] = {}
        """The bands that have not, each with the bytes of the largest such tensor."""
        self.peak = 0
        """With no bands."""
        state = self.memory.end
        while state.ahead:
            state, size = self.run_whole(state, state.last)
            self.peak = max(self.peak, size)

    def price_of_code(self, number: int) -> float:
        """In cycles, for each time that a node runs. The code of a loop over layers is there only once."""
        return STAGE_PRICE * self.total_cycles / self.graph.nodes[number].trips

    def run_whole(self, state: Frontier, number: int, takes: Takes | None = None) -> tuple[Frontier, int]:
        """The state before a node, and the bytes while it runs. It stays ahead if a node there needs it."""
        node, memory = self.graph.nodes[number], self.memory
        inputs, takes = [*filter(BYTES, node.inputs)], memory.takes_of(node, state)[0] if takes is None else takes
        stays = any(self.graph.users[tensor] & state.ahead for tensor in node.outputs)
        before = memory.before(state, state.ahead if stays else state.ahead ^ 1 << number, inputs, node.outputs, takes)
        return before, int(memory.size(state, [*inputs, *node.outputs], takes, NO_TILES)[0]) + node.scratch

    def may_be_late(self, number: int, ahead: int) -> bool:
        """Whether a node may run after the others that are ahead. What it asserts may guard them."""
        node = self.graph.nodes[number]
        fixed = self._barriers | (self._trapping if node.asserts else 0)
        if self._updaters:
            for tensor in node.inputs:
                fixed |= self._updaters.get(tensor, 0)
        return bool(node.tasks) and not (fixed & ahead) >> number + 1
