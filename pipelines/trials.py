"""Runs passes on a copy of a module, to see what they would do."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping

from ..analysis.explain.cost import Cost
from ..analysis.explain.frames import Leaf
from ..analysis.flow.program import Program
from ..base.errors import collecting
from ..dialect.handles import Operation
from .manager import Steps, run_pipeline


@contextlib.contextmanager
def trial(root: Operation, pipeline: Steps) -> Iterator[tuple[Program, Counter[str]]]:
    """The copy after `pipeline`, and the sum of the passes' statistics."""
    with root.context, root.location:
        copy = root.clone(False).operation
        statistics = run_pipeline(copy, pipeline)
        yield Program(copy), sum((counters for _, counters in statistics), Counter())


def unplanned_costs(root: Operation, calls: Mapping[str, Mapping[Leaf, int]], width: int = 64) -> dict[str, Cost]:
    """By entry, if each buffer were allocated on its own, and freed after its last use."""
    with collecting(), trial(root, "lower-tosa,bufferize") as (program, _):
        return {name: Cost.of(program[name], given, width) for name, given in calls.items()}
