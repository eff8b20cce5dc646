"""Runs passes on a copy of a module, to see what they would do."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..analysis.explain.cost import Cost
from ..analysis.explain.frames import Leaf
from ..analysis.flow.program import Program
from ..base.errors import Diagnostic, collecting
from ..dialect.handles import Operation
from .manager import Steps, run_pipeline


class TriedCopy(NamedTuple):
    copy: Program
    statistics: Counter[str]
    """The sum of the passes'."""
    remarks: list[Diagnostic]
    """They are true of the copy alone, so they are not reported."""


@contextlib.contextmanager
def trial(root: Operation, pipeline: Steps) -> Iterator[TriedCopy]:
    with root.context, root.location, collecting() as remarks:
        copy = root.clone(False).operation
        statistics = run_pipeline(copy, pipeline)
        yield TriedCopy(Program(copy), sum((counters for _, counters in statistics), Counter()), remarks)


def unplanned_costs(root: Operation, calls: Mapping[str, Mapping[Leaf, int]], width: int = 64) -> dict[str, Cost]:
    """By entry, if each buffer were allocated on its own, and freed after its last use."""
    with trial(root, "lower-tosa,bufferize") as (program, _, _):
        return {name: Cost.of(program[name], given, width) for name, given in calls.items()}
