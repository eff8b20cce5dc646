"""Runs passes on a copy of a module, to see what they would do."""

import contextlib
from collections import Counter
from collections.abc import Iterator

from ..analysis.plan.summary import Temporaries
from ..analysis.program import Program
from ..dialect.handles import Operation
from .manager import run_pipeline


@contextlib.contextmanager
def trial(root: Operation, pipeline: str) -> Iterator[tuple[Program, Counter[str]]]:
    """The copy after `pipeline`, and the sum of the passes' statistics."""
    with root.context, root.location:
        copy = root.clone(False).operation
        statistics = run_pipeline(copy, pipeline)
        yield Program(copy), sum((counters for _, counters in statistics), Counter())


def unoptimized_temporaries(root: Operation) -> Temporaries:
    with trial(root, "lower-tosa,bufferize{frees=false}") as (program, _):
        return Temporaries.of(program)
