"""The cost of a call in words, which `bufplan-run` and `bufplan-report` share."""

from collections.abc import Iterator

from ..analysis.explain.cost import Cost

_PARTS = ("arena", "heap", "stack", "results", "arguments")


def cost_parts(cost: Cost) -> dict[str, int]:
    parts = {part: getattr(cost, part) for part in _PARTS} | {"constants": cost.constants - cost.mapped}
    rarer = {"mapped weights": cost.mapped, "globals": cost.globals, "state": cost.state}
    return parts | {part: size for part, size in rarer.items() if size}


def cost_notes(cost: Cost) -> Iterator[str]:
    if cost.io_in_arena:
        yield "the arguments and the results lie in the arena"
    if count := cost.scratch_buffers:
        yield f"results serve as scratch for {count} {'buffer' if count == 1 else 'buffers'}, before they are written"
    if cost.looked_up:
        loaded = f"only the rows that calls look up are loaded, on top of {cost.total - cost.looked_up:,} bytes"
        yield f"{cost.looked_up:,} bytes of the mapped weights are tables: {loaded}"
    if cost.paged:
        yield f"{cost.paged:,} bytes of paged weights pass through the arena, and take no memory of their own"
    if cost.streamed:
        yield f"{cost.streamed:,} bytes of streamed arguments pass through the arena, and take no memory of their own"
    if cost.doubt:
        yield f"the heap is an estimate: {cost.doubt}"


def cost_lines(cost: Cost) -> list[str]:
    parts = ", ".join(f"{part} {size:,}" for part, size in cost_parts(cost).items())
    return [f"a call needs {cost.total:,} bytes: {parts}", *cost_notes(cost)]
