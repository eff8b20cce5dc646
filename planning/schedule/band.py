"""A band: a loop that runs a connected group of nodes, its *stages*, a few rows at a time.

It grows backwards from its last node, the *sink*, so a stage's window is known once all its users are in. A stage is
tiled, or *slides* (it keeps the rows that the next trip needs), or as the sink accumulates. No bound depends on
how many rows the sink makes in a trip, which is the band's *step*.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

from ...dialect.layout import moved
from .graph import Graph, Operand, Task, Tensor
from .memory import is_in_place
from .windows import Cut, Hosting, Need


@dataclass(eq=False, slots=True)
class Stage:
    """In trip t it makes its rows from `first + t * rows`, where `rows` is its share of the step."""

    number: int
    cut: Cut
    tensor: Tensor
    span: int
    """The rows that it makes while the sink makes all of its own."""
    first: int
    kept: int
    """The rows before the new ones that its users still need."""
    is_result: bool
    """Whether its tensor is whole, for nodes after the band."""
    is_repeated: bool
    """Whether the node also runs ahead of the band."""
    time: int
    """How many stages follow it."""
    last_use: int
    """The time of its last user."""
    host: Stage | None = None
    """The stage in whose buffer its tensor lies."""
    place: Hosting | None = None
    is_taken: bool = False
    """Whether it overwrites an input."""


@dataclass(eq=False)
class Band:
    graph: Graph
    ahead: int
    """The bitset of the nodes that run before it."""
    later: frozenset[Tensor]
    """What is needed after it."""
    reserved: frozenset[Tensor]
    """What has a place already, and so overwrites nothing."""
    stages: dict[Tensor, Stage] = field(default_factory=dict)
    """Last first."""
    results: list[Stage] = field(default_factory=list)
    granule: int = 1
    """The step is a multiple of it, so that each stage makes whole rows."""
    needs: dict[Tensor, list[tuple[Stage, Need]]] = field(default_factory=lambda: defaultdict(list))
    wholes: set[Tensor] = field(default_factory=set)
    inputs: dict[Tensor, None] = field(default_factory=dict)
    """What it takes from outside."""
    needed: int = 0
    """The bytes of those that nothing after it needs."""
    _dying: dict[int, dict[Tensor, None]] = field(default_factory=lambda: defaultdict(dict))
    """The same inputs, by their number of elements."""
    _untried: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, graph: Graph, ahead: int, later: frozenset[Tensor], cut: Cut, reserved: frozenset[Tensor]) -> Band:
        """The band of the last node among `ahead`."""
        band = cls(graph, ahead, later, reserved)
        band.add(Stage(ahead.bit_length() - 1, cut, cut.node.output, cut.rows, 0, 0, True, False, 0, 0))
        return band

    @property
    def sink(self) -> Stage:
        return self.results[0]

    def rows(self, stage: Stage, step: int) -> int:
        return stage.span * step // self.sink.span

    def trips(self, step: int) -> range:
        """From the one that makes some stage's first row, to the one that ends all results and assertions."""
        start = min(-stage.first // self.rows(stage, step) for stage in self.stages.values())
        complete = (stage for stage in self.stages.values() if stage.is_result or stage.cut.node.asserts)
        return range(start, max(-((stage.first - stage.cut.rows) // self.rows(stage, step)) for stage in complete))

    def next_producer(self) -> int | None:
        """The latest node that makes an input, and has not been offered yet."""
        return -heapq.heappop(self._untried) if self._untried else None

    def stage_for(self, number: int, cuts: dict[int | None, Cut]) -> Stage | None:
        """A producer as a stage. None unless all its users here move through it along one axis, at one speed."""
        if not cuts or (tensor := self.graph.nodes[number].output) in self.wholes:
            return None
        needs = self.needs[tensor]
        axis, speed = needs[0][1].axis, needs[0][0].span * needs[0][1].step
        row = tensor.strides[axis]
        if speed % row or any(need.axis != axis or user.span * need.step != speed for user, need in needs):
            return None
        oldest = min((need.step * user.first + need.low) // row for user, need in needs)
        first = max(oldest, *(-(-(need.step * user.first + need.high) // row) for user, need in needs))
        is_repeated = bool(self.graph.users[tensor] & self.ahead)
        is_result = tensor in self.later and not is_repeated
        kept, time = 0 if is_result else first - oldest, len(self.stages)
        return Stage(
            number, cuts[axis], tensor, speed // row, first, kept, is_result, is_repeated, time, needs[0][0].time
        )

    def add(self, stage: Stage) -> None:
        self.stages[stage.tensor] = stage
        self.inputs.pop(stage.tensor, None)
        if stage.tensor in self._dying[stage.tensor.count]:
            del self._dying[stage.tensor.count][stage.tensor]
            self.needed -= stage.tensor.bytes
        if not stage.is_repeated:
            self.ahead ^= 1 << stage.number
        whole = self.results[0].span if self.results else stage.span
        self.granule = math.lcm(self.granule, whole // math.gcd(stage.span, whole))
        if stage.is_result:
            self.results.append(stage)
        elif not stage.kept:
            self._find_host(stage)
        self.wholes |= stage.cut.wholes
        for need in stage.cut.needs:
            self.needs[need.tensor].append((stage, need))
        for tensor in stage.cut.node.inputs:
            if tensor not in self.inputs and tensor in self.graph.producer:
                heapq.heappush(self._untried, -self.graph.producer[tensor])
                if tensor.bytes and tensor not in self.later:
                    self._dying[tensor.count][tensor] = None
                    self.needed += tensor.bytes
            self.inputs[tensor] = None

    def _find_host(self, stage: Stage) -> None:
        """Lets a tile lie where its last user would copy it to, or would put what it computes from it.

        That user reads every element, and no rows are kept, so in each trip it reads just the new ones.
        """
        users = [user for user, _ in self.needs[stage.tensor]]
        last = users[0]
        if last.is_result or last.is_taken or stage.tensor not in last.cut.node.hosts:
            return
        host = last.host or last
        key = host.tensor, last.tensor, *(user.tensor for user in users)
        known = stage.cut.places
        if key not in known:
            known[key] = self._place_in_host(stage, last, users)
        if known[key]:
            stage.host, stage.place = host, known[key]
            last.is_taken = last.cut.node.tasks[-1].body is not None and bool(last.cut.node.tasks[-1].inputs)

    def _place_in_host(self, stage: Stage, last: Stage, users: list[Stage]) -> Hosting | None:
        """None unless each view of the tile is still strided there."""
        task, operand = last.cut.node.hosts[stage.tensor]
        if (target := self.located(task, task.output)[1]) is None:
            return None
        place = operand.walk(task.sizes), target.walk(task.sizes)
        tasks = [task for user in (stage, *users) for task in user.cut.node.tasks]
        views = (o.view(t.sizes) for t in tasks for o in (*t.inputs, t.output) if o.tensor is stage.tensor)
        return place if all(moved(view, *place) for view in views) else None

    def located(self, task: Task, operand: Operand) -> tuple[Stage | None, Operand | None]:
        """The stage whose buffer an operand lies in, and the operand as a view of that stage's tensor."""
        stage = self.stages.get(operand.tensor)
        if stage is None or stage.host is None or stage.place is None:
            return stage, operand
        view = moved(operand.view(task.sizes), *stage.place)
        if view is None:
            return stage.host, None
        return stage.host, replace(operand, tensor=stage.host.tensor, offset=view.offset, strides=view.strides)

    def overwritten(self) -> dict[Tensor, Tensor]:
        """For some results, a dying input whose buffer they take."""
        found: dict[Tensor, Tensor] = {}
        for stage in (stage for stage in self.results if stage.tensor not in self.reserved):
            dying = (tensor for tensor in self._dying[stage.tensor.count] if tensor not in found.values())
            if tensor := next((tensor for tensor in dying if self.trails(stage, tensor)), None):
                found[stage.tensor] = tensor
        return found

    def trails(self, writer: Stage, tensor: Tensor) -> bool:
        """Whether a stage may write in the place of an input: all its readers are done with each row by then."""
        if writer.cut.axis is None or tensor in self.wholes or tensor.element != writer.tensor.element:
            return False
        for reader, need in self.needs[tensor]:
            same_period = tensor.shape[need.axis] * tensor.strides[need.axis] == writer.cut.rows * writer.cut.row
            same_speed = reader.span * need.step == writer.span * writer.cut.row
            is_behind = need.step * reader.first + need.low < writer.first * writer.cut.row
            is_first = reader.time > writer.time or (reader is writer and is_in_place(writer.cut.node, tensor))
            if not (same_period and same_speed and is_first) or is_behind:
                return False
        return True
