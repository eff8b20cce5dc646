"""Whether a band could run through one layer into the next, so that the tensor between them is never whole."""

from collections.abc import Iterator

from ..graph.nodes import Graph, Tensor
from ..graph.windows import cuts_of
from .band import Band


def bands_through(graph: Graph, taken: Tensor, given: Tensor) -> Iterator[Band]:
    """Those from the node that makes `taken` to the one that makes `given`. They repeat no node."""
    first, last = graph.producer[taken], graph.producer[given]
    later = frozenset(tensor for tensor, users in graph.users.items() if users >> last + 1)
    for cut in cuts_of(graph.nodes[last]).values():
        band = Band.of(graph, (2 << last) - 1, later, cut, frozenset())
        while (number := band.next_producer()) is not None and number >= first:
            stage = band.stage_for(number, cuts_of(graph.nodes[number]))
            if stage and not stage.is_repeated:
                band.add(stage)
        if taken in band.stages and not band.stages[taken].is_result:
            yield band
