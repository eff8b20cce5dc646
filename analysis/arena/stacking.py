"""Offsets for sizes that are known only at run time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from ...base.units import round_up
from ..sizes.byte_counts import ByteCounts
from ..sizes.expressions import Expr
from .demands import Demand

Height = dict[tuple[int, ...], int]
"""The largest of several sums, each a multiset of dynamic sizes and a constant."""
_MAX_SUMS = 8  # A height of more sums becomes one term, or their number would multiply from one buffer to the next.


def _highest(heights: Iterable[Height]) -> Height:
    merged: Height = defaultdict(int)
    for height in {id(height): height for height in heights}.values():
        for key, constant in height.items():
            merged[key] = max(merged[key], constant)

    def is_below(low: tuple[int, ...], high: tuple[int, ...]) -> bool:
        return low != high and merged[low] <= merged[high] and all(low.count(t) <= high.count(t) for t in low)

    return {key: constant for key, constant in merged.items() if not any(is_below(key, other) for other in merged)}


def stacked_height(order: list[Demand], sizes: Mapping[Demand, int]) -> int:
    """What `stack` comes to at some sizes."""
    skyline = np.zeros(max(upper for demand in order for _, upper in demand.spans), np.float64)
    for demand in order:
        top = max(skyline[lower:upper].max() for lower, upper in demand.spans) + sizes[demand]
        for lower, upper in demand.spans:
            skyline[lower:upper] = top
    return int(skyline.max())


def stack(counts: ByteCounts, order: list[Demand], step: int) -> tuple[dict[Demand, int | Expr], int | Expr]:
    """The offsets, as multiples of `step`, and the height, if each demand rests on the earlier ones that it meets."""
    make = counts.sizes.make
    terms: dict[Expr, int] = {}

    def as_expr(height: Height) -> int | Expr:
        sizes, result = list(terms), None
        for key, constant in height.items():
            total: Expr | int = constant
            for term in key:
                total = counts.add(sizes[term], total)
            result = total if result is None else make("maxsi", result, total)
        return result or 0

    offsets: dict[Demand, int | Expr] = {}
    times = sorted({time for demand in order for span in demand.spans for time in span})
    section = {time: i for i, time in enumerate(times)}
    pinned: Height = {(): max((round_up(d.pin + d.size, step) for d in order if d.pin is not None), default=0)}
    skyline = [pinned] * len(times)
    tops: dict[Demand, Height] = {}
    for demand in (d for d in order if d.pin is None):
        sections = [i for lower, upper in demand.spans for i in range(section[lower], section[upper])]
        if demand.liveness:
            floor = _highest([pinned, *(top for other, top in tops.items() if not demand.excludes(other))])
        else:
            floor = _highest(skyline[i] for i in sections)
        offsets[demand] = offset = as_expr(floor)
        if len(floor) > _MAX_SUMS and isinstance(offset, Expr):
            floor = {(terms.setdefault(offset, len(terms)),): 0}
        if demand.dynamic:
            term = terms.setdefault(make("andi", counts.add(demand.dynamic, step - 1), -step), len(terms))
            top = {tuple(sorted((*key, term))): constant for key, constant in floor.items()}
        else:
            top = {key: constant + round_up(demand.size, step) for key, constant in floor.items()}
        tops[demand] = top
        for i in sections:
            skyline[i] = top
    return offsets, as_expr(_highest([*skyline, *(top for demand, top in tops.items() if demand.liveness)]))
