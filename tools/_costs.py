"""The cost of a call in words, which `bufplan-run` and `bufplan-report` share."""

from collections.abc import Iterator

from ..analysis.explain.cost import Cost

_PARTS = ("arena", "heap", "stack", "results", "arguments", "constants")


def cost_parts(cost: Cost) -> dict[str, int]:
    return {part: getattr(cost, part) for part in _PARTS} | ({"globals": cost.globals} if cost.globals else {})


def cost_notes(cost: Cost) -> Iterator[str]:
    if cost.io_in_arena:
        yield "the arguments and the results lie in the arena"
    if count := cost.scratch_buffers:
        yield f"results serve as scratch for {count} {'buffer' if count == 1 else 'buffers'}, before they are written"
    if cost.doubt:
        yield f"the heap is an estimate: {cost.doubt}"


def cost_lines(cost: Cost) -> list[str]:
    parts = ", ".join(f"{part} {size:,}" for part, size in cost_parts(cost).items())
    return [f"a call needs {cost.total:,} bytes: {parts}", *cost_notes(cost)]
