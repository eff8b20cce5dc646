"""Lets a band's result take over the bytes of a dying input of another shape, as the band gets through them.

While the band runs, both lie in one buffer: the result at its start, and the input far enough in that the rows written
never reach those still to be read. Before and after, each has a buffer of its own size, and is moved.
"""

import math
from fractions import Fraction
from typing import NamedTuple

from ...dialect.polynomial import constant
from .band import Band, Stage
from .graph import Tensor, usual
from .windows import Need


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


def _lead(writer: Stage, reader: Stage, need: Need) -> int | None:
    """The most elements by which the writes are ahead of the reads at the end of a trip, whatever the step."""
    numbers = (writer.span, writer.cut.row, writer.tensor.count, reader.span, need.step, need.low, need.tensor.count)
    if None in map(constant, numbers) or need.tensor.period(need.axis) != need.tensor.count:
        return None
    span, row, results, reader_span, step, low, inputs = (constant(number) or 0 for number in numbers)
    # Each is a line, in the share of the band that is done.
    written, writing = writer.first * row, span * row
    read, reading = step * reader.first + low, step * reader_span
    last = Fraction(inputs - read, reading)
    corners = (last, min(Fraction(-read, reading), last), min(Fraction(results - written, writing), last))
    fronts = ((written + writing * share, read + reading * share) for share in corners)
    return math.ceil(max(min(writes, Fraction(results)) - max(reads, Fraction(0)) for writes, reads in fronts))


def _overlay(band: Band, writer: Stage, old: Tensor) -> Overlay | None:
    axis, readers = writer.cut.axis, band.needs[old]
    if axis is None or writer.tensor.period(axis) != writer.tensor.count or old.element != writer.tensor.element:
        return None
    if old in band.wholes or old.is_contested or any(reader.time <= writer.time for reader, _ in readers):
        return None
    leads = [_lead(writer, reader, need) for reader, need in readers]
    return None if None in leads else Overlay(writer.tensor, old, max(0, *(lead or 0 for lead in leads)))


def overlay_of(band: Band, taken: dict[Tensor, Tensor]) -> Overlay | None:
    """The one that saves most, beside the inputs that results have simply `taken`."""
    writers = [stage for stage in band.results if stage.tensor not in taken and stage.tensor not in band.reserved]
    dying = [t for t in band.inputs if t.bytes and t not in band.later and t not in taken.values()] if writers else []
    overlays = filter(None, (_overlay(band, writer, old) for writer in writers for old in dying))
    return max(overlays, key=lambda overlay: overlay.saved, default=None)
