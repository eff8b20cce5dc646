"""Lets a band's result take over the bytes of a dying input of another shape, as the band gets through them.

While the band runs, both lie in one buffer: the result at its start, and the input far enough in that the rows written
never reach those still to be read. Before and after, each has a buffer of its own size, and is moved.
"""

import math
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from ...base.polynomial import usual
from ..graph.nodes import Tensor
from ..graph.windows import Need
from .band import Band, Stage

_REMEMBERED = 1024  # Pairs of fronts. Each longer band has those of the one before.


class Overlay(NamedTuple):
    result: Tensor
    old: Tensor
    gap: int
    """The element of the common buffer at which the input starts."""

    @property
    def length(self) -> int:
        """The elements of the common buffer."""
        return max(self.gap + usual(self.old.count), usual(self.result.count))

    @property
    def bytes(self) -> int:
        return self.length * self.result.width * self.result.weight

    @property
    def saved(self) -> int:
        return self.old.bytes + self.result.bytes - self.bytes

    @property
    def moved(self) -> int:
        """The bytes that are copied into and out of the common buffer."""
        return sum(tensor.bytes for tensor in (self.old, self.result) if tensor.count != self.length)


class _Front(NamedTuple):
    """How far through a tensor a band has come: at `start + share * length` when a share of it is done."""

    start: int
    length: int
    end: int


@lru_cache(_REMEMBERED)
def _most_ahead(writes: _Front, reads: _Front) -> int:
    """While there is more to read. Each front is a line until it meets an end of its tensor, so the most is at one."""
    last = Fraction(reads.end - reads.start, reads.length)
    corners = last, Fraction(-reads.start, reads.length), Fraction(writes.end - writes.start, writes.length)
    shares = [min(corner, last) for corner in corners]
    written = (min(writes.start + share * writes.length, Fraction(writes.end)) for share in shares)
    read = (max(reads.start + share * reads.length, Fraction(0)) for share in shares)
    return math.ceil(max(a - b for a, b in zip(written, read)))


def _lead(writer: Stage, reader: Stage, need: Need) -> int | None:
    """The most elements by which the writes are ahead of the reads at the end of a trip, whatever the step.

    Of an input with several periods, the first is met first.
    """
    writes = writer.first * writer.cut.row, writer.span * writer.cut.row, writer.tensor.count
    reads = need.step * reader.first + need.low, need.step * reader.span, need.tensor.count
    numbers = [number for number in (*writes, *reads) if isinstance(number, int)]
    if len(numbers) < len(writes + reads):
        return None
    return _most_ahead(_Front(*numbers[:3]), _Front(*numbers[3:]))


def _overlay(band: Band, writer: Stage, old: Tensor) -> Overlay | None:
    axis, readers = writer.cut.axis, band.needs[old]
    if axis is None or writer.tensor.period(axis) != writer.tensor.count or old.element != writer.tensor.element:
        return None
    if old in band.wholes or old.is_contested or any(reader.time <= writer.time for reader, _ in readers):
        return None
    leads = [_lead(writer, reader, need) for reader, need in readers]
    return None if None in leads else Overlay(writer.tensor, old, max(0, *(lead or 0 for lead in leads)))


def overlay_of(band: Band, taken: dict[Tensor, Tensor], least: float) -> Overlay | None:
    """The one that saves most, if that is more than `least` bytes. Some results have simply `taken` an input."""
    free = (stage for stage in band.results if stage.tensor not in taken and stage.tensor not in band.reserved)
    if not (writers := [stage for stage in free if stage.tensor.bytes > least]):
        return None
    dying = [t for t in band.inputs if t.bytes > least and t not in band.later and t not in taken.values()]
    overlays = (_overlay(band, writer, old) for writer in writers for old in dying)
    return max((o for o in overlays if o and o.saved > least), key=lambda overlay: overlay.saved, default=None)
