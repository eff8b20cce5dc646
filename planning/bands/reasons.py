"""Why a schedule keeps a tensor whole. A band stops where its inputs and its results are whole."""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from ..graph.nodes import Node, Tensor
from .band import Band
from .problem import Problem
from .schedule import Placed


class Cause(Enum):
    """Each with its words, in which a node stands for the braces."""

    MADE_AT_ONCE = "{} cannot run in tiles, so it makes all of it at once"
    SUMMED = "each trip of the band that holds {} adds to all of it"
    HANDED_ON = "{} hands it on"
    USED_AT_ONCE = "{} cannot run in tiles, and needs all of it"
    READ_FOR_EACH_TILE = "{} reads all of it for each tile that it makes"
    WAITS = "it waits for {}, which reads it after other ops have"
    FIXED = "{} cannot move into the band that reads it: an op with side effects lies between"
    OTHER_AXIS = "the band that ends in {} reads it in another order than it can be made in"
    COSTS = "tiles of it for {} would not lower the peak, or would cost more time than is allowed"


class Reason(NamedTuple):
    cause: Cause
    node: Node


class Reasons:
    def __init__(self, problem: Problem, schedule: list[Placed]) -> None:
        self._problem, self._graph = problem, problem.graph
        self._makers: dict[Tensor, Placed] = {}
        self._readers: dict[Tensor, list[Placed]] = defaultdict(list)
        for placed in schedule:
            band = placed.band
            for tensor in band.inputs if band else placed.node.inputs:
                self._readers[tensor].append(placed)
            for tensor in [stage.tensor for stage in band.results] if band else placed.node.outputs:
                self._makers[tensor] = placed

    def of_nodes(self) -> Iterator[tuple[Node, Reason]]:
        """For each that makes a whole temporary, the reason of its largest."""
        for node in self._graph.nodes:
            made = [tensor for tensor in node.outputs if tensor.bytes and tensor in self._makers]
            if made and (reason := self.of(max(made, key=lambda tensor: tensor.bytes))):
                yield node, reason

    def before(self, band: Band) -> Reason | None:
        """What keeps the maker of its largest input out of a band. None if it takes in no temporary beyond a row."""
        tensor = max(band.inputs, key=lambda tensor: tensor.bytes, default=None)
        row = max(stage.cut.row_bytes for stage in band.stages.values())
        return self.of(tensor) if tensor and tensor.bytes > row else None

    def of(self, tensor: Tensor) -> Reason | None:
        """The firmest. None for an argument, and for what nothing reads."""
        graph = self._graph
        maker = graph.nodes[graph.producer[tensor]] if tensor in graph.producer else None
        if maker is None or maker.source is None:
            return None
        found = [*self._of_maker(maker), *self._of_users(tensor), *self._of_readers(tensor, maker)]
        found = [reason for reason in found if reason.node.source is not None]
        return min(found, key=lambda reason: list(Cause).index(reason.cause), default=None)

    def _of_maker(self, maker: Node) -> Iterator[Reason]:
        band = getattr(self._makers.get(maker.output), "band", None)
        if not maker.tasks:
            yield Reason(Cause.MADE_AT_ONCE, maker)
        elif band and band.stages[maker.output].cut.axis is None:
            yield Reason(Cause.SUMMED, maker)

    def _of_users(self, tensor: Tensor) -> Iterator[Reason]:
        """What holds in any schedule."""
        for number in self._graph.users_of(tensor):
            user = self._graph.nodes[number]
            if not user.tasks:
                yield Reason(Cause.USED_AT_ONCE if user.outputs else Cause.HANDED_ON, user)
            elif all(tensor in cut.wholes for cut in self._problem.cuts[number].values()):
                yield Reason(Cause.READ_FOR_EACH_TILE, user)

    def _of_readers(self, tensor: Tensor, maker: Node) -> Iterator[Reason]:
        """What holds in this one."""
        readers, number = self._readers[tensor], self._graph.producer[tensor]
        if len(readers) > 1:
            yield Reason(Cause.WAITS, next(node for node in readers[-1].nodes if tensor in node.inputs))
        for placed in readers:
            yield Reason(Cause.COSTS, next(node for node in reversed(placed.nodes) if tensor in node.inputs))
            if (band := placed.band) is None:
                continue
            if stage := next((stage for stage in band.stages.values() if tensor in stage.cut.wholes), None):
                yield Reason(Cause.READ_FOR_EACH_TILE, stage.cut.node)
            elif not self._problem.may_be_late(number, band.ahead | 1 << band.sink.number):
                yield Reason(Cause.FIXED, maker)
            elif not band.stage_for(number, self._problem.cuts[number]):
                yield Reason(Cause.OTHER_AXIS, placed.node)
