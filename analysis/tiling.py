"""Runs a chain of tensor ops tile by tile.

One loop of the chain's last op (the *sink*) is cut into pieces. Going backwards, the indexing maps turn
the box that a user needs into the boxes that its producer needs, halos included. Tiles are written out one
after the other, with static shapes, so the later passes treat them like any other ops.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from .tensor_graph import Graph, Node, Shape, Tensor, cycles

Box = tuple[tuple[int, int], ...]
"""A start and a stop for each dimension."""

_REACH = 14
_MAX_CHAIN = 48


class _Need(NamedTuple):
    """What a node does to supply a box."""

    made: Box
    inputs: list[Box | None]
    """None where an input is not needed in part: it is a scalar, or outside the box."""
    loops: Box = ()


def _whole(shape: Shape | None) -> Box:
    return tuple((0, n) for n in shape or ())


def _extent(box: Box) -> Shape:
    return tuple(stop - start for start, stop in box)


def _share(tensor: Tensor, box: Box | None) -> int:
    return tensor.bytes * math.prod(_extent(box)) // math.prod(tensor.shape or ()) if box is not None else 0


def _for_loops(node: Node, loops: Box) -> _Need:
    boxes: list[Box | None] = []
    for map_, tensor in zip(node.detail.op.maps, node.inputs):
        box = [
            whole
            if all(loops[d] == (0, node.sizes[d]) for d, _ in s.terms)
            else (
                sum(c * loops[d][0] for d, c in s.terms),
                s.constant + 1 + sum(c * (loops[d][1] - 1) for d, c in s.terms),
            )
            for s, whole in zip(map_, _whole(tensor.shape))
        ]
        boxes.append(None if tensor.shape is None else tuple(box))
    return _Need(boxes[-1] or (), boxes + [None] * (len(node.inputs) - len(boxes)), loops)


def _regroup(groups: list[list[int]], shape: Shape, box: Box, flat: bool) -> tuple[Box, Box]:
    """The least boxes, in the expanded and the collapsed shape, that hold `box` and the same elements."""
    expanded: list[tuple[int, int]] = [(0, 1)] * len(shape)
    collapsed = []
    for number, group in enumerate(groups):
        steps = [math.prod(shape[e] for e in group if e > d) for d in group]
        first, last = (
            (box[number][0], box[number][1] - 1)
            if flat
            else (sum((box[d][end] - end) * s for d, s in zip(group, steps)) for end in (0, 1))
        )
        spread = False
        for d, step in zip(group, steps):
            expanded[d] = (0, shape[d]) if spread else (first // step % shape[d], last // step % shape[d] + 1)
            spread |= expanded[d][1] - expanded[d][0] > 1
        start = sum(expanded[d][0] * step for d, step in zip(group, steps))
        collapsed.append((start, start + math.prod(expanded[d][1] - expanded[d][0] for d in group)))
    return tuple(expanded), tuple(collapsed)


def _need(node: Node, box: Box) -> _Need | None:
    rest: list[Box | None] = [None] * (len(node.inputs) - 1)
    if node.kind == "empty":
        return _Need(box, [])
    if node.kind == "linalg":
        op = node.detail.op
        if not op.covers(op.inputs):
            return None
        loops = list(_whole(node.sizes))
        for subscript, span in zip(op.maps[-1], box):
            if subscript.loop is not None:
                loops[subscript.loop] = span
        return _for_loops(node, tuple(loops))
    if node.kind == "slice":
        return _Need(box, [tuple((a + at, b + at) for (a, b), at in zip(box, node.offsets))])
    if node.kind in ("expand", "collapse"):
        expands = node.kind == "expand"
        shape = (node.outputs if expands else node.inputs)[0].shape or ()
        expanded, collapsed = _regroup(node.detail, shape, box, not expands)
        return _Need(expanded, [collapsed]) if expands else _Need(collapsed, [expanded])
    if node.kind == "pad":
        inner = tuple(
            (max(a - low, 0), min(b - low, n)) for (a, b), low, n in zip(box, node.offsets, node.inputs[0].shape or ())
        )
        return _Need(box, [inner, *rest]) if all(a < b for a, b in inner) else None
    if node.kind == "concat":
        d, start, parts = node.detail, 0, []
        for tensor in node.inputs:
            size = (tensor.shape or ())[d]
            a, b = max(box[d][0] - start, 0), min(box[d][1] - start, size)
            parts.append((*box[:d], (a, b), *box[d + 1 :]) if a < b else None)
            start += size
        return _Need(box, parts)
    return None


def _is_source(node: Node) -> bool:
    return node.kind == "empty" or (node.kind == "linalg" and node.detail.op.is_fill)


def _walk(graph: Graph, sink: int, loops: Box, chain: Collection[int] | None) -> Iterator[tuple[int, _Need]]:
    """The nodes that one tile runs, last first. Without a `chain`, all whose results only the tiles use."""
    boxes: dict[int, Box] = {}
    queue: list[int] = []
    inside = set()
    position, need = sink, _for_loops(graph.nodes[sink], loops)
    while True:
        inside.add(position)
        yield position, need
        for tensor, box in zip(graph.nodes[position].inputs, need.inputs):
            if box is not None and (source := graph.producer.get(tensor)) is not None:
                if source not in boxes:
                    heapq.heappush(queue, -source)
                boxes[source] = tuple((min(a, c), max(b, d)) for (a, b), (c, d) in zip(box, boxes.get(source, box)))
        found = None
        while queue and not found:
            position = -heapq.heappop(queue)
            node = graph.nodes[position]
            private = position in chain if chain is not None else inside.issuperset(graph.users[node.outputs[0]])
            movable = private and graph.barriers[position] == graph.barriers[sink]
            if (movable or _is_source(node)) and (
                boxes[position] != _whole(node.outputs[0].shape) or (chain and position in chain)
            ):
                found = _need(node, boxes[position])
        if not found:
            return
        need = found


@dataclass(frozen=True)
class Split:
    """One way to tile a chain, with estimates."""

    sink: int
    loop: int
    step: int
    chain: frozenset[int]
    peak: int
    overhead: float
    """The extra time, as a share of the chain's."""
    host: Tensor | None
    """An input of the sink that dies in it, and that the tiles of the result replace one by one."""

    def apply(self, graph: Graph) -> Graph:
        sink = graph.nodes[self.sink]
        output, size = sink.outputs[0], sink.sizes[self.loop]
        dimension = next((d for d, s in enumerate(sink.detail.op.maps[-1]) if s.loop == self.loop), None)
        nodes: list[Node] = []
        pieces: list[Tensor] = []
        for start in range(0, size, self.step):
            loops = _piece(sink, self.loop, start, self.step)
            tiles: dict[Tensor, tuple[Tensor, Box]] = {}
            if self.host and pieces:
                tiles[self.host] = pieces[-1], _whole(output.shape)
            for position, need in reversed(list(_walk(graph, self.sink, loops, self.chain))):
                node = graph.nodes[position]
                inputs = [
                    t if box is None else _part(nodes, *tiles.get(t, (t, _whole(t.shape))), box)
                    for t, box in zip(node.inputs, need.inputs)
                ]
                if node is sink and dimension is None and pieces:  # A reduction goes on from the last piece's result.
                    inputs[sink.detail.op.inputs] = pieces[-1]
                tiles[node.outputs[0]] = _tile(nodes, node, need, inputs), need.made
            tile, box = tiles[output]
            if self.host:
                nodes.append(
                    Node(
                        "insert",
                        None,
                        (tile, pieces[-1] if pieces else self.host),
                        (replace(output),),
                        offsets=tuple(a for a, _ in box),
                    )
                )
            pieces.append(nodes[-1].outputs[0])
        if dimension is None or self.host:
            nodes[-1] = replace(nodes[-1], outputs=(output,))
        else:
            nodes.append(Node("concat", None, tuple(pieces), (output,), dimension))
        return Graph(graph.nodes[: self.sink] + nodes + graph.nodes[self.sink + 1 :])


def _piece(sink: Node, loop: int, start: int, step: int) -> Box:
    return tuple((start, min(start + step, n)) if d == loop else (0, n) for d, n in enumerate(sink.sizes))


def _part(nodes: list[Node], tensor: Tensor, held: Box, box: Box) -> Tensor:
    if box != held:
        offsets = tuple(a - b for (a, _), (b, _) in zip(box, held))
        nodes.append(Node("slice", None, (tensor,), (tensor.resized(_extent(box)),), offsets=offsets))
        return nodes[-1].outputs[0]
    return tensor


def _tile(nodes: list[Node], node: Node, need: _Need, inputs: list[Tensor]) -> Tensor:
    output = node.outputs[0].resized(_extent(need.made))
    offsets, sizes = node.offsets, node.sizes
    if node.kind == "concat":
        inputs = [tensor for tensor, box in zip(inputs, need.inputs) if box is not None]
    elif node.kind == "pad":
        offsets = tuple(max(low - start, 0) for low, (start, _) in zip(offsets, need.made))
    elif node.kind == "linalg":
        offsets, sizes = tuple(at + start for at, (start, _) in zip(offsets, need.loops)), _extent(need.loops)
    if node.kind in ("slice", "pad", "concat") and inputs[0].shape == output.shape:
        return inputs[0]
    nodes.append(replace(node, inputs=tuple(inputs), outputs=(output,), offsets=offsets, sizes=sizes))
    return output


def _cuts(node: Node, counts: Collection[int]) -> Iterator[tuple[int, int]]:
    """Loops with tile sizes. Only the outermost reduction can be cut without changing the order of its sum."""
    op = node.detail.op
    if not op.covers(op.inputs):
        return
    parallel = [s.loop for s in op.maps[-1] if s.loop is not None]
    reductions = [d for d, size in enumerate(node.sizes) if size > 1 and d not in parallel]
    for loop in parallel + reductions[:1]:
        size = node.sizes[loop]
        grain = 16 if size >= 128 else 1
        steps = {-(-size // (count * grain)) * grain for count in counts}
        yield from ((loop, step) for step in sorted(steps) if step < size)


def _host(graph: Graph, sink: int, chain: Collection[int], frontier: Collection[Tensor]) -> Tensor | None:
    node, storage = graph.nodes[sink], graph.storage
    maps = node.detail.op.maps
    for i in node.detail.spanned:
        tensor = node.inputs[i]
        if tensor not in frontier or tensor.element != node.outputs[0].element or not storage[node.outputs[0]].bytes:
            continue
        alike = all(
            maps[at] == maps[-1] and at < len(maps) - 1
            for at, other in enumerate(node.inputs[: len(maps)])
            if other is tensor
        )
        alone = not any(other is not tensor and storage[other] is storage[tensor] for other in frontier)
        if (
            alike
            and alone
            and all(
                user == sink or (user < sink and user not in chain and not graph.nodes[user].is_view)
                for user in graph.users[tensor]
            )
        ):
            return None if graph.nodes[graph.producer[tensor]].is_view else tensor
    return None


def find_splits(graph: Graph, time: int, slack: float) -> Iterator[Split]:
    """Ways to lower the bytes in use at `time`, judged by one tile from the middle."""
    nodes, storage = graph.nodes, graph.storage
    counts = (2, 4, 8) if slack < 0.5 else (2, 4, 8, 16)
    sinks = [
        i
        for i in range(time, min(len(nodes), time + 20 * _REACH))
        if nodes[i].kind == "linalg" and not _is_source(nodes[i])
    ]
    for sink in sinks[:_REACH]:
        out = storage[nodes[sink].outputs[0]]
        for loop, step in _cuts(nodes[sink], counts):
            size = nodes[sink].sizes[loop]
            count = -(-size // step)
            chain: list[int] = []
            before = after = 0.0
            working = 0
            made: set[Tensor] = set()
            frontier: dict[Tensor, int] = {}
            for position, need in _walk(graph, sink, _piece(nodes[sink], loop, (count - 1) // 2 * step, step), None):
                node = nodes[position]
                chain.append(position)
                parts = [_share(tensor, box) for tensor, box in zip(node.inputs, need.inputs)]
                before += node.cycles
                after += size / step * cycles(node, _extent(need.loops), parts, _extent(need.made))
                made.add(node.outputs[0])
                frontier.pop(node.outputs[0], None)
                frontier.update(
                    (t, part)
                    for t, part in zip(node.inputs, parts)
                    if t in storage and not _is_source(nodes[graph.producer[t]])
                )
                if position != sink and not node.is_view:
                    inner = (
                        sum(part for t, part in frontier.items() if t in node.inputs)
                        if node.kind == "linalg" and not node.detail.spanned
                        else 0
                    )
                    working = max(working, _share(node.outputs[0], need.made) + inner // 2)
                if position != sink and not node.is_view and not _is_source(node):
                    kept = {storage[t] for t in frontier}
                    gone = {storage[t] for t in made if t in storage} - kept - {out}
                    if relief := sum(s.bytes for s in gone if s.first <= time <= s.last):
                        peak = (
                            graph.live[sink]
                            - sum(s.bytes for s in gone if s.last >= sink)
                            + sum(s.bytes for s in kept if s.last < sink)
                        )
                        host = _host(graph, sink, chain, frontier)
                        peak += out.bytes * ((out in kept and bool(nodes[sink].detail.spanned)) - (host is not None))
                        peak = max(peak + working, 0 if time in chain else graph.peak - relief)
                        yield Split(sink, loop, step, frozenset(chain), peak, after / max(before, 1) - 1, host)
                if len(chain) > _MAX_CHAIN or after > (1.25 + slack) * before + 5000:
                    break
