"""The order of the functions in a program."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

_Vertex = TypeVar("_Vertex")


def reach(start: _Vertex, following: Callable[[_Vertex], Iterable[_Vertex]]) -> dict[_Vertex, None]:
    """What lies one or more steps on."""
    reached: dict[_Vertex, None] = {}
    pending = [start]
    while pending:
        fresh = [name for name in following(pending.pop()) if name not in reached]
        reached.update(dict.fromkeys(fresh))
        pending += fresh
    return reached


def _cycles(callees: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """The strongly connected components, callees first, by Tarjan's algorithm."""
    number: dict[str, int] = {}
    low: dict[str, int] = {}
    open_names: list[str] = []
    found = []
    for root in callees:
        path = [] if root in number else [(root, iter(callees[root]), len(open_names))]
        while path:
            name, rest, start = path[-1]
            if name not in number:
                number[name] = low[name] = len(number)
                open_names.append(name)
            if (callee := next((callee for callee in rest if callee not in number), None)) is not None:
                path.append((callee, iter(callees[callee]), len(open_names)))
                continue
            path.pop()
            low[name] = min([low[name], *(low[callee] for callee in callees[name] if callee in low)])
            if low[name] == number[name]:
                found.append(open_names[start:])
                del open_names[start:]
                for member in found[-1]:
                    del low[member]
    return found


def call_depths(callees: Mapping[str, Sequence[str]]) -> dict[str, int | None]:
    """The length of the longest chain of calls below each function, callees first. None if it is recursive."""
    depths: dict[str, int | None] = {}
    for cycle in _cycles(callees):
        for name in cycle:
            deepest = max((depths.get(callee) or 0 for callee in callees[name]), default=-1)
            depths[name] = None if len(cycle) > 1 or name in callees[name] else deepest + 1
    return depths
