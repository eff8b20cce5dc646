from dataclasses import dataclass

from ...analysis.program import Function, Program
from ...analysis.recomputation import Recomputation, find_recomputations
from ...analysis.tensor_graph import Graph, Tensor, read_graph
from ...analysis.tiling import Split, find_splits
from ...dialect.units import Bytes
from .._base import Pass, option, register_pass
from ..rewrite.graph_writer import write_graph

_TRIED = 4
_ENOUGH_WORK, _MAX_WORK, _WORK_OF_A_STEP = 25_000, 600_000, 1000
"""In nodes, summed over the steps. The first limit holds once the peak has halved, unless there is a target."""


def _lowers(old: Graph, new: Graph, time: int) -> int | None:
    """The most bytes in use where the two graphs differ or the old one had its peak, unless the peak has risen."""
    known = set(old.nodes)
    fresh = [live for node, live in zip(new.nodes, new.live) if node not in known or node is old.nodes[time]]
    has_risen = new.peak > old.peak or new.unborrowed_peak > old.unborrowed_peak
    return None if has_risen else max(fresh, default=old.peak)


def _best_splits(graph: Graph, time: int, slack: float, limit: float) -> list[Split]:
    """The most promising few, no two of which cut the same loop."""

    def score(split: Split) -> float:
        tiles = graph.nodes[split.sink].sizes[split.loop] / split.step
        return split.peak * (1 + max(split.overhead, 0) * 0.25 / slack) * (1 + 0.004 * tiles)

    best: dict[tuple[int, int], Split] = {}
    for split in sorted(find_splits(graph, time, slack), key=score):
        if split.overhead <= slack and split.peak <= limit:
            best.setdefault((split.sink, split.loop), split)
    return list(best.values())[:_TRIED]


def _best_recomputations(graph: Graph, time: int, slack: float) -> list[Recomputation]:
    """Among those that are worth their time: the cheapest for their bytes, and the largest."""
    best: dict[frozenset[Tensor], Recomputation] = {}
    for found in sorted(find_recomputations(graph, time), key=lambda r: r.cycles / r.saved):
        if found.cycles / graph.cycles <= 3 * slack * found.saved / graph.peak:
            best.setdefault(found.dropped, found)
    cheapest = list(best.values())
    return cheapest[: _TRIED // 2] + sorted(cheapest[_TRIED // 2 :], key=lambda r: -r.saved)[: _TRIED // 2]


def improve(graph: Graph, slack: float, budget: float) -> Graph | None:
    """The best rewrite at the peak that takes at most `slack` more time than the ops it replaces."""
    time = max(
        (t for t, live in enumerate(graph.live) if live == graph.peak), key=lambda t: (graph.nodes[t].cycles, -t)
    )
    worthwhile = graph.peak * (1 - min(0.06, 0.01 / slack))
    options = []
    splits, recomputations = _best_splits(graph, time, slack, worthwhile), _best_recomputations(graph, time, slack)
    for rewrites, limit in ((splits, worthwhile), (recomputations, graph.peak - 1)):
        for rewrite in rewrites:
            new = rewrite.apply(graph)
            if new.cycles <= budget and (level := _lowers(graph, new, time)) is not None and level <= limit:
                options.append((level / graph.peak + (new.cycles / graph.cycles - 1) * 0.25 / slack, new))
                if isinstance(rewrite, Split) and level <= 1.05 * rewrite.peak:
                    break  # As good as its estimate, and the others have worse ones.
    return min(options, key=lambda option: option[0])[1] if options else None


@register_pass("split-peak")
@dataclass(frozen=True)
class SplitPeak(Pass):
    """On tensors, run the chain of ops at the peak tile by tile, or compute a waiting value again; and repeat."""

    slack: float = option(0.15, "the share by which a chain, and the whole function, may get slower")
    target: Bytes = option(0, "stop when the estimated peak is no more than this")

    def run(self, program: Program) -> None:
        if program.uses_tensors:
            super().run(program)

    def run_on_function(self, function: Function) -> None:
        if len(function.snapshot.blocks) > 1 or not function.snapshot.named("tensor.empty") or self.slack <= 0:
            return
        graph, tensors = read_graph(function)
        history = [graph]
        budget, most_nodes, work = graph.cycles * (1 + self.slack), 4000 + 4 * len(graph.nodes), 0
        while graph.peak > self.target and len(graph.nodes) < most_nodes:
            content = not self.target and 2 * graph.peak <= history[0].peak
            if work > (_ENOUGH_WORK if content else _MAX_WORK):
                break
            if (better := improve(graph, self.slack, budget)) is None:
                break
            history.append(graph := better)
            work += len(graph.nodes) + _WORK_OF_A_STEP
        # Steps towards a lower peak that was never reached only cost time, and more ops take longer to compile.
        costs = [g.peak * (1 + 0.008 / self.slack * len(g.nodes) / len(history[0].nodes)) for g in history]
        steps = len(history) - 1 if graph.peak <= self.target else costs.index(min(costs))
        function.program.statistics["rewrites"] += steps
        function.program.statistics["estimated peak"] += history[steps].peak
        if steps:
            write_graph(function, history[steps], tensors)
