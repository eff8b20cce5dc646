from dataclasses import dataclass

from ..analysis.program import Function, Program
from ..analysis.recomputation import find_recomputations
from ..analysis.tensor_graph import Graph, read_graph
from ..analysis.tiling import Split, find_splits
from ._base import Bytes, Pass, option, register_pass
from ._graph_writer import write_graph

_TRIED = 4
_WORK, _WORK_OF_A_STEP = 100_000, 1000
"""The search ends after this many nodes, summed over its steps."""
_MAX_NEW_NODES = 4000


def _lowers(old: Graph, new: Graph, time: int) -> int | None:
    """The most bytes in use where the two graphs differ or the old one had its peak, unless the peak has risen."""
    known = set(old.nodes)
    fresh = [live for node, live in zip(new.nodes, new.live) if node not in known or node is old.nodes[time]]
    return max(fresh, default=old.peak) if new.peak <= old.peak else None


def improve(graph: Graph, slack: float, budget: float) -> Graph | None:
    """The best rewrite at the peak that takes at most `slack` more time than the ops it replaces."""
    time = max(
        (t for t, live in enumerate(graph.live) if live == graph.peak), key=lambda t: (graph.nodes[t].cycles, -t)
    )
    worthwhile = graph.peak * (1 - min(0.06, 0.01 / slack))
    splits = [s for s in find_splits(graph, time, slack) if s.overhead <= slack and s.peak <= worthwhile]
    splits.sort(
        key=lambda s: (
            s.peak * (1 + max(s.overhead, 0) * 0.25 / slack) * (1 + 0.004 * graph.nodes[s.sink].sizes[s.loop] / s.step)
        )
    )
    distinct = list({(s.sink, s.loop): s for s in reversed(splits)}.values())
    distinct.sort(key=splits.index)
    again = [r for r in find_recomputations(graph, time) if r.cycles / graph.cycles <= 3 * slack * r.saved / graph.peak]
    again.sort(key=lambda r: r.cycles / r.saved)
    again = list({r.dropped: r for r in again[::-1]}.values())
    again = (
        sorted(again, key=lambda r: r.cycles / r.saved)[: _TRIED // 2]
        + sorted(again, key=lambda r: -r.saved)[: _TRIED // 2]
    )
    options = []
    for rewrites, limit in ((distinct[:_TRIED], worthwhile), (again, graph.peak - 1)):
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
        budget, most_nodes, work = graph.cycles * (1 + self.slack), len(graph.nodes) + _MAX_NEW_NODES, 0
        while graph.peak > self.target and len(graph.nodes) < most_nodes and work < _WORK:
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
