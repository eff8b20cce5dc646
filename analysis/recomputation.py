"""Drops a long-lived tensor, and computes it again before its late uses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .tensor_graph import Graph, Node, Storage, Tensor

_MAX_DEPTH = 6


@dataclass(frozen=True)
class Recomputation:
    time: int
    """Uses after this node get the new tensors."""
    dropped: frozenset[Tensor]
    chain: frozenset[int]
    saved: int
    cycles: float

    def apply(self, graph: Graph) -> Graph:
        copies: dict[Tensor, Tensor] = {}
        nodes = graph.nodes[: self.time + 1]

        def again(tensor: Tensor) -> Tensor:
            if tensor not in copies and (position := graph.producer.get(tensor)) in self.chain:
                node = graph.nodes[position or 0]
                inputs = tuple(map(again, node.inputs))
                copies[tensor] = replace(tensor)
                nodes.append(replace(node, inputs=inputs, outputs=(copies[tensor],)))
            return copies.get(tensor, tensor)

        for node in graph.nodes[self.time + 1 :]:
            if not self.dropped.isdisjoint(node.inputs):
                node = replace(node, inputs=tuple(again(t) if t in self.dropped else t for t in node.inputs))
            nodes.append(node)
        return Graph(nodes)


def _repeatable(node: Node) -> bool:
    return node.kind not in ("other", "view", "insert")


def find_recomputations(graph: Graph, time: int) -> Iterator[Recomputation]:
    """For each buffer that only waits at `time`: ever longer chains that make it again from what is kept."""
    storage, nodes = graph.storage, graph.nodes
    busy = {storage.get(tensor) for tensor in (*nodes[time].inputs, *nodes[time].outputs)}
    waiting: dict[Storage, list[Tensor]] = defaultdict(list)
    for tensor, home in storage.items():
        if home.first < time and graph.producer[tensor] < time < max(graph.users[tensor], default=0):
            waiting[home].append(tensor)
    late = {tensor for tensors in waiting.values() for tensor in tensors}
    for home, dropped in waiting.items():
        if home in busy or home.bytes < graph.peak / 200:
            continue
        chain: set[int] = set()
        inputs = set(dropped)
        grow = list(dropped)
        for _ in range(_MAX_DEPTH):
            # Views, and whatever else would keep the same bytes alive, are always made again.
            while grow:
                inputs.discard(tensor := grow.pop())
                if (position := graph.producer[tensor]) not in chain:
                    chain.add(position)
                    for source in (
                        t for t in nodes[position].inputs if t in storage and graph.producer[t] not in chain
                    ):
                        maker = nodes[graph.producer[source]]
                        free = maker.kind == "empty" or (maker.is_view and source not in late)
                        (grow.append if free or storage[source] is home else inputs.add)(source)
            if not all(_repeatable(nodes[p]) and graph.barriers[p] == graph.barriers[home.last] for p in chain):
                break
            extra = {storage[t]: t for t in sorted(inputs, key=graph.producer.__getitem__) if storage[t] not in waiting}
            if (saved := home.bytes - sum(s.bytes for s in extra)) > 0:
                yield Recomputation(
                    time, frozenset(dropped), frozenset(chain), saved, sum(nodes[p].cycles for p in sorted(chain))
                )
            if not extra:
                break
            grow = [extra[max(extra, key=lambda s: s.bytes)]]
