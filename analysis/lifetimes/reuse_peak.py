"""Merged buffers are held between their uses too. This keeps the merges for which there is room under the peak."""

import numpy as np

from ...base.profile import profile
from ..aliases.points_to import points_to_of
from ..flow.ops import ValueId
from ..flow.program import Function
from ..sizes.symbolic import sizes_of
from .reuse_candidates import may_replace
from .userange import useranges_of

Reuses = list[tuple[ValueId, list[ValueId]]]
"""Each keeper with the buffers that it replaces."""


class _Heap:
    """The bytes in use at each point, if each buffer is made at its first use and freed after its last."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._spans: dict[ValueId, slice] = {}
        for buffer, alloc in function.allocs.items():
            intervals = useranges_of(function).of(buffer).intervals or [(alloc.point, alloc.point)]
            self._spans[buffer] = self._in_block_of(buffer, slice(intervals[0][0], intervals[-1][1] + 1))
        spans = ((span.start, span.stop, self._bytes(buffer)) for buffer, span in self._spans.items())
        self._live = np.array(profile(spans, range(len(function.snapshot.ops))), float)
        self._peak = self._live.max()

    def _bytes(self, buffer: ValueId) -> int:
        """A result is no temporary."""
        return 0 if buffer in points_to_of(self._function).returned else sizes_of(self._function).typical_bytes(buffer)

    def _in_block_of(self, buffer: ValueId, span: slice) -> slice:
        """A span, grown to whole ops of the block of an alloc."""
        ops, block = self._function.snapshot.ops, self._function.allocs[buffer].block
        first, last = (ops[point].ancestor_in(block) or ops[point] for point in (span.start, span.stop - 1))
        return slice(first.point, last.end + 1)

    def merge(self, keeper: ValueId, buffer: ValueId) -> bool:
        """False, and no change, if that would raise the peak."""
        old, own = self._spans[keeper], self._spans[buffer]
        reach, size = self._in_block_of(keeper, own), self._bytes(keeper) if self._bytes(buffer) else 0
        gaps = slice(min(reach.start, old.start), old.start), slice(old.stop, max(reach.stop, old.stop))
        self._live[own] -= size
        if any(self._live[gap].max(initial=0) + size > self._peak for gap in gaps):
            self._live[own] += size
            return False
        for gap in gaps:
            self._live[gap] += size
        self._spans[keeper] = slice(gaps[0].start, gaps[1].stop)
        return True


def within_peak(function: Function, reuses: Reuses) -> Reuses:
    """Cuts each group into runs, the largest buffers first. The first buffer of a run is its keeper."""
    heap, runs = _Heap(function), Reuses()
    for keeper, replaced in sorted(reuses, key=lambda reuse: -sizes_of(function).typical_bytes(reuse[0])):
        runs.append((keeper, []))
        for buffer in sorted(replaced, key=lambda buffer: function.allocs[buffer].point):
            if may_replace(function, runs[-1][0], buffer) and heap.merge(runs[-1][0], buffer):
                runs[-1][1].append(buffer)
            else:
                runs.append((buffer, []))
    return [run for run in runs if run[1]]
