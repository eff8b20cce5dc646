"""Lets a band write a result straight to the memref that it would be copied to.

    %y = band(bufferization.to_tensor %argument)
    bufferization.materialize_in_destination %y in (memref.subview %argument)

Coalescing does that for other ops. It cannot give the tiles of a band other strides, nor tell that rows
are read in time.
"""

from typing import NamedTuple

from ....analysis.aliases.apart import separate_arguments
from ....analysis.aliases.points_to import points_to_of
from ....analysis.flow.ops import Op, ValueId
from ....analysis.flow.program import Function
from ....analysis.sizes.symbolic import sizes_of
from ....analysis.tensors.tensor_graph import TensorGraph
from ....analysis.tensors.updates import readers_of
from ....base.accesses import CAPTURE
from ....base.layout import Layout, moved
from ....base.polynomial import Size, is_natural
from ....planning.bands.band import Stage
from ....planning.bands.schedule import Placed
from ....planning.graph.windows import Hosting

_COPY, _TO_TENSOR = "bufferization.materialize_in_destination", "bufferization.to_tensor"


class Home(NamedTuple):
    copy: Op
    buffer: ValueId
    place: Hosting


def _may_lie_at(placed: Placed, stage: Stage, place: Hosting) -> bool:
    """A band with bands inside it copies each tile there."""
    if stage.tensor in placed.overwritten() or (placed.overlay and placed.overlay.result is stage.tensor):
        return False
    if placed.inner:
        return place[0].sizes == stage.tensor.shape
    tasks = (task for node in placed.nodes for task in node.tasks)
    views = (o.view(task.sizes) for task in tasks for o in (*task.inputs, task.output) if o.tensor is stage.tensor)
    return all(moved(view, *place) for view in views)


class Homes:
    def __init__(self, function: Function, read: TensorGraph, schedule: list[Placed]) -> None:
        self._function, self._read = function, read
        self._points_to, self._sizes = points_to_of(function), sizes_of(function)
        self._last_reader = {tensor: placed for placed in schedule for node in placed.nodes for tensor in node.inputs}
        self._order = {id(placed): number for number, placed in enumerate(schedule)}
        self._in_tiles = {node.source for placed in schedule for node in placed.nodes if node.tasks}

    def of(self, placed: Placed, stage: Stage, anchor: Op) -> Home | None:
        """For a result of a band that will stand ahead of `anchor`."""
        copy = self._only_copy(stage)
        buffer = self._points_to.root.get(copy.operands[1]) if copy else None
        if not copy or buffer is None or buffer not in separate_arguments(self._function):
            return None
        source, target = self._read.views[copy.operands[0]].layout, self._sizes.layout(copy.operands[1])
        if not target or target.sizes != source.sizes or not target.is_injective():
            return None
        if not all(is_natural(n) and self._sizes.algebra.known_at_entry(n) for n in (target.offset, *target.strides)):
            return None
        is_for_coalescing = target == source and buffer not in self._points_to.captured
        if is_for_coalescing or not _may_lie_at(placed, stage, (source, target)):
            return None
        home = Home(copy, buffer, (source, target))
        return home if self._is_free(home, placed, stage, anchor) else None

    def _only_copy(self, stage: Stage) -> Op | None:
        """The one use of a stage's tensor, if that copies all of it."""
        read, value = self._read, self._read.roots.get(stage.tensor)
        while value is not None and len(users := self._function.snapshot.users[value]) == 1:
            if users[0].name == _COPY and users[0].block is read.block and value in read.views:
                return users[0]
            value = users[0].results[0] if users[0].traits.reshapes or users[0].name == "tensor.cast" else None
        return None

    def _is_free(self, home: Home, placed: Placed, stage: Stage, anchor: Op) -> bool:
        """Whether nothing would see that the place is written from `anchor` on, and not by the copy."""
        copy, buffer, (_, target) = home
        for op, position, mode in self._points_to.uses[buffer]:
            top, other = op.ancestor_in(self._read.block), self._sizes.layout(op.operands[position])
            if op is copy or op.traits.view or op.traits.measures or (top and top.position > copy.position):
                continue
            if op.name == _TO_TENSOR:
                is_whole = top is op and other == self._sizes.layout(buffer)
                if not is_whole or not self._is_read_in_time(op.results[0], placed, stage, target):
                    return False
            elif op.name == _COPY and other is not None and not other.meets(target):
                continue
            elif mode & CAPTURE or (top and top.position >= anchor.position):
                return False
        return not self._points_to.carriers[buffer]

    def _is_read_in_time(self, old: ValueId, placed: Placed, stage: Stage, target: Layout[Size]) -> bool:
        """Of a tensor that stands for the buffer."""
        band, tensor = placed.band, self._read.tensors.get(old)
        if not self._in_tiles.issuperset(readers_of(self._function, old, self._read.block)):
            return False  # The result of an opaque op may stand for the buffer too.
        if band is None or tensor is None:
            return False
        if (last := self._last_reader.get(tensor)) is not placed:
            return last is None or self._order[id(last)] < self._order[id(placed)]
        part = None if target == Layout.dense(tensor.shape) else target
        return placed.is_in_step and band.trails(stage, tensor, part)
