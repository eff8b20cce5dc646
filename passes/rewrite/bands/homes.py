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
from ....base.accesses import CAPTURE
from ....base.layout import Layout, moved
from ....base.polynomial import Size, is_natural
from ....planning.bands.band import Band, Stage
from ....planning.bands.schedule import Placed
from ....planning.graph.windows import Hosting

_COPY, _TO_TENSOR = "bufferization.materialize_in_destination", "bufferization.to_tensor"


class Home(NamedTuple):
    copy: Op
    buffer: ValueId
    place: Hosting


def _only_copy(function: Function, read: TensorGraph, stage: Stage) -> Op | None:
    """The one use of a stage's tensor, if that copies all of it."""
    value = read.roots.get(stage.tensor)
    while value is not None and len(users := function.snapshot.users[value]) == 1 and users[0].block is read.block:
        if users[0].name == _COPY and value in read.views:
            return users[0]
        value = users[0].results[0] if users[0].traits.reshapes or users[0].name == "tensor.cast" else None
    return None


def _is_read_in_time(read: TensorGraph, placed: Placed, stage: Stage, old: ValueId, target: Layout[Size]) -> bool:
    """Of a tensor that stands for the buffer. No other may stand for that one, as the result of an opaque op can."""
    band, graph, tensor = placed.band, read.graph, read.tensors.get(old)
    if band is None or tensor is None or tensor in band.later:
        return False
    users = [graph.nodes[number] for number in graph.users_of(tensor)] if tensor in graph.users else []
    if any(tensor in node.wholes for node in users):
        return False
    part = None if target == Layout.dense(tensor.shape) else target
    return tensor not in band.inputs or (placed.is_in_step and band.trails(stage, tensor, part))


def _has_strides(band: Band, stage: Stage, place: Hosting) -> bool:
    tasks = (task for own in band.stages.values() for task in own.cut.node.tasks)
    views = (o.view(task.sizes) for task in tasks for o in (*task.inputs, task.output) if o.tensor is stage.tensor)
    return all(moved(view, *place) for view in views)


def _is_free(function: Function, read: TensorGraph, placed: Placed, stage: Stage, anchor: Op, copy: Op) -> bool:
    """Whether nothing would see that the place is written from `anchor` on, and not by the copy."""
    points_to, sizes = points_to_of(function), sizes_of(function)
    buffer, target = points_to.root[copy.operands[1]], sizes.layout(copy.operands[1])
    assert target is not None
    for op, position, mode in points_to.uses[buffer]:
        top, other = op.ancestor_in(read.block), sizes.layout(op.operands[position])
        if op is copy or op.traits.view or op.traits.measures or (top and top.position > copy.position):
            continue
        if op.name == _TO_TENSOR:
            is_whole = top is op and other == sizes.layout(buffer)
            if not is_whole or not _is_read_in_time(read, placed, stage, op.results[0], target):
                return False
        elif op.name == _COPY and other is not None and not other.meets(target):
            continue
        elif mode & CAPTURE or (top and top.position >= anchor.position):
            return False
    return not points_to.carriers[buffer]


def home_of(function: Function, read: TensorGraph, placed: Placed, stage: Stage, anchor: Op) -> Home | None:
    """For a result of a band that will stand ahead of `anchor`."""
    sizes, copy = sizes_of(function), _only_copy(function, read, stage)
    buffer = points_to_of(function).root.get(copy.operands[1]) if copy else None
    if not copy or not placed.band or buffer is None or buffer not in separate_arguments(function):
        return None
    source, target = read.views[copy.operands[0]].layout, sizes.layout(copy.operands[1])
    if not target or target.sizes != source.sizes or not target.is_injective():
        return None
    if not all(is_natural(n) and sizes.algebra.known_at_entry(n) for n in (target.offset, *target.strides)):
        return None
    if target == source and buffer not in points_to_of(function).captured:
        return None  # Coalescing can do that.
    has_a_place = stage.tensor in placed.overwritten() or (placed.overlay and placed.overlay.result is stage.tensor)
    has_plain_tiles = stage.cut.axis is not None and source.sizes == stage.tensor.shape
    if has_a_place or not _has_strides(placed.band, stage, (source, target)) or (placed.inner and not has_plain_tiles):
        return None
    return Home(copy, buffer, (source, target)) if _is_free(function, read, placed, stage, anchor, copy) else None
