"""A band: a loop that runs a connected group of nodes, its *stages*, a few rows at a time.

It grows backwards from its last node, the *sink*, so a stage's window is known once all its users are in. A stage is
tiled, or *slides* (it keeps the rows that the next trip needs), or, if no stage uses it, accumulates. No bound depends
on how many rows the sink makes in a trip, which is the band's *step*.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from dataclasses import dataclass, field, replace

from ...base.layout import Layout, moved
from ...base.polynomial import Size, at_most, common_factor, floor_quotient, usual
from ..graph.nodes import Graph, Operand, Task, Tensor
from ..graph.windows import Cut, Hosting, Need
from .memory import is_in_place


@dataclass(eq=False, slots=True)
class Stage:
    """In trip t it makes its rows from `first + t * rows`, where `rows` is its share of the step."""

    number: int
    cut: Cut
    tensor: Tensor
    span: Size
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

    @property
    def is_level(self) -> bool:
        """Whether it starts and ends with the sink."""
        return not self.first and not self.kept and self.span == self.cut.rows


def _window(needs: list[tuple[Stage, Need]], row: Size) -> tuple[int, int] | None:
    """The oldest row of a tensor that its users need in trip 0, and the first that they did not need before that."""
    oldest, firsts = [], []
    for user, need in needs:
        start = need.step * user.first
        low, high = floor_quotient(start + need.low, row), floor_quotient(-start - need.high, row)
        if low is None or high is None:
            return None
        oldest.append(low)
        firsts.append(-high)
    return min(oldest), max(min(oldest), *firsts)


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
    granule: Size = 1
    """The step is a multiple of it, so that each stage makes whole rows."""
    is_level: bool = True
    """Whether all its stages are. If not, its step is a number, and so is each stage's that is not level."""
    needs: dict[Tensor, list[tuple[Stage, Need]]] = field(default_factory=lambda: defaultdict(list))
    wholes: set[Tensor] = field(default_factory=set)
    inputs: dict[Tensor, None] = field(default_factory=dict)
    """What it takes from outside."""
    needed: int = 0
    """The bytes of those that nothing after it needs."""
    _dying: dict[Size, dict[Tensor, None]] = field(default_factory=lambda: defaultdict(dict))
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

    def rows(self, stage: Stage, step: Size) -> Size:
        return stage.span * step // self.sink.span

    def first_trip(self, step: Size) -> int:
        """The one that makes some stage's first row."""
        return min(-stage.first // usual(self.rows(stage, step)) for stage in self.stages.values())

    def ends(self, step: Size) -> list[tuple[Size, Size]]:
        """For each result and assertion, which the trips must finish: its rows from trip 0 on, and in one trip."""
        complete = (stage for stage in self.stages.values() if stage.is_result or stage.cut.node.asserts)
        return [*dict.fromkeys((stage.cut.rows - stage.first, self.rows(stage, step)) for stage in complete)]

    def tasks_ahead(self) -> list[Task]:
        """Those that start its sums, before the first trip."""
        cuts = [stage.cut for stage in self.results]
        in_the_loop = {own.task for cut in cuts for own in cut.tasks}
        return [task for cut in cuts for task in cut.node.tasks if task not in in_the_loop]

    def offer_again(self, number: int) -> None:
        heapq.heappush(self._untried, -number)

    def next_producer(self) -> int | None:
        """The latest node that makes an input, and has not been offered yet."""
        return -heapq.heappop(self._untried) if self._untried else None

    def stage_for(self, number: int, cuts: dict[int | None, Cut]) -> Stage | None:
        """A producer as a stage. None unless all its users here go through it along one axis, at one speed."""
        if not cuts or (tensor := self.graph.nodes[number].output) in self.wholes or self.feeds(number):
            return None
        needs = self.needs[tensor]
        axis, speed = needs[0][1].axis, needs[0][0].span * needs[0][1].step
        row = tensor.strides[axis]
        if speed % row or any(need.axis != axis or user.span * need.step != speed for user, need in needs):
            return None
        if axis not in cuts or (window := _window(needs, row)) is None:
            return None
        oldest, first = window
        is_repeated = bool(self.graph.users[tensor] & self.ahead)
        is_result = tensor in self.later and not is_repeated
        kept, time = 0 if is_result else first - oldest, len(self.stages)
        span, last_use = speed // row, needs[0][0].time
        stage = Stage(number, cuts[axis], tensor, span, first, kept, is_result, is_repeated, time, last_use)
        return stage if stage.is_level or isinstance(span // common_factor(span, self.sink.span), int) else None

    def feeds(self, number: int) -> bool:
        """Whether a stage makes an input of a node. That can then no longer come in, since it would run first."""
        return any(tensor in self.stages for tensor in self.graph.nodes[number].inputs)

    def sibling(self, number: int, cut: Cut) -> Stage:
        """A node that no stage needs, as one that goes through its rows while the sink does."""
        time = len(self.stages)
        return Stage(number, cut, cut.node.output, cut.rows, 0, 0, True, False, time, time)

    def add(self, stage: Stage) -> None:
        self.stages[stage.tensor] = stage
        self.inputs.pop(stage.tensor, None)
        if stage.tensor in self._dying[stage.tensor.count]:
            del self._dying[stage.tensor.count][stage.tensor]
            self.needed -= stage.tensor.bytes
        if not stage.is_repeated:
            self.ahead ^= 1 << stage.number
        whole = self.results[0].span if self.results else stage.span
        if stage.span != whole:
            own = whole // common_factor(stage.span, whole)
            self.granule *= own // common_factor(own, self.granule)
        self.is_level &= stage.is_level
        if stage.is_result:
            self.results.append(stage)
        elif not stage.kept and not stage.cut.node.tasks[0].is_a_read:  # In a host, it might be read bit by bit.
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
        period, count = target.tensor.period((last.host or last).cut.axis or 0), target.tensor.count
        return place if all((new := moved(view, *place)) and new.run_in(period, count) for view in views) else None

    def located(self, task: Task, operand: Operand) -> tuple[Stage | None, Operand | None]:
        """The stage whose buffer an operand lies in, and the operand as a view of that stage's tensor."""
        stage = self.stages.get(operand.tensor)
        if stage is None or stage.host is None or stage.place is None:
            return stage, operand
        view = moved(operand.view(task.sizes), *stage.place)
        if view is None:
            return stage.host, None
        return stage.host, replace(operand, tensor=stage.host.tensor, offset=view.offset, strides=view.strides, room=())

    def overwritten(self) -> dict[Tensor, Tensor]:
        """For some results, a dying input whose buffer they take."""
        found: dict[Tensor, Tensor] = {}
        for stage in (stage for stage in self.results if stage.tensor not in self.reserved):
            dying = (tensor for tensor in self._dying[stage.tensor.count] if tensor not in found.values())
            if tensor := next((tensor for tensor in dying if self.trails(stage, tensor)), None):
                found[stage.tensor] = tensor
        return found

    def trails(self, writer: Stage, tensor: Tensor, part: Layout[Size] | None = None) -> bool:
        """Whether a stage may write over an input, or over a part of that: its readers are done with each row."""
        cut, own = writer.cut, writer.tensor
        if cut.axis is None or tensor in self.wholes or tensor.is_contested or tensor.element != own.element:
            return False
        row, period = cut.row, cut.rows * cut.row
        start: Size = 0
        if part:
            if cut.axis or part.sizes != own.shape:
                return False
            row, period = part.strides[0], tensor.count
            start = replace(part, sizes=(1, *part.sizes[1:])).end - row  # As if each row ended with its last element.
        for reader, need in self.needs[tensor]:
            same_period = tensor.period(need.axis) == period
            same_speed = reader.span * need.step == writer.span * row
            is_behind = not at_most(start + writer.first * row, need.step * reader.first + need.low)
            is_in_step = reader is writer and not part and is_in_place(cut.node, tensor)
            if not (same_period and same_speed and (reader.time > writer.time or is_in_step)) or is_behind:
                return False
        return True
