"""How many bytes are in use at each time."""

from collections.abc import Iterable
from itertools import accumulate

Span = tuple[int, int, int]
"""From a time up to another, which is not in it: so many bytes."""


def profile(spans: Iterable[Span], times: range) -> list[int]:
    """For each of these times, the sum over the spans that hold it."""
    changes, first, count = [0] * (len(times) + 1), times.start, len(times)
    for start, stop, size in spans:
        changes[min(max(start - first, 0), count)] += size
        changes[min(max(stop - first, 0), count)] -= size
    return [*accumulate(changes[:-1])]
