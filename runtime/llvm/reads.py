"""Turns the copies of paged weights and of streamed arguments into calls of a reader, one for each run of bytes.

    memref.copy %panel, %window

becomes

    scf.for %row { cf.assert (func.call @bufplan.read_weights(%offset_of_row, %bytes, %address_in_window) == 0) }
"""

import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import numpy as np

from ...analysis.aliases.weight_uses import GlobalWeight, streamed_arguments
from ...analysis.flow.program import Program
from ...base.errors import BufplanError
from ...base.weights import Image, Weight
from ...dialect.builder import Builder, Index
from ...dialect.handles import Operation, Value
from ...dialect.types import element_bytes, layout_of
from .constants import stored_weight

READ = "bufplan.read_weights"
"""`reads.ll` defines it. Like a function that may fail, it gets the pointer to the call's status."""
READ_SOURCE = "bufplan.read_source"
"""It takes the address of a source first."""
_ALIGNMENT = 64  # Of a weight in the file. A reader that copies by words may count on it.


_Read = Callable[[Builder, Index, Index, Index, Index], None]
"""It takes the pointer of what is read, an offset from that, a size, and the address to read to."""


def _call(b: Builder, reader: str, numbers: Sequence[Index], problem: str) -> None:
    status = b.call(reader, [*map(b.materialize, numbers)], [b.integer(32)]).result
    b.check(b.compare("eq", status, b.constant(0, status.type)), problem)


def _read_weights(b: Builder, pointer: Index, offset: Index, size: Index, address: Index) -> None:
    """A paged weight's pointer is its offset in the file."""
    _call(b, READ, [b.add(pointer, offset), size, address], "the paged weights cannot be read")


def _read_stream(position: int, b: Builder, *numbers: Index) -> None:
    """The pointer of a streamed argument is that to its source."""
    _call(b, READ_SOURCE, numbers, f"the streamed argument {position} cannot be read")


def _joined(source: Value, target: Value) -> int:
    """How many of the last dimensions are one run in both, as far as their types tell."""
    layouts = [layout for view in (source, target) if (layout := layout_of(view.type))]
    length, rank = 1, source.type.rank
    for d in reversed(range(rank)):
        size = source.type.shape[d]
        if size != 1 and any(layout.strides[d] != length for layout in layouts):
            return rank - 1 - d
        if size < 0:
            return rank - d
        length *= size
    return rank


def _lower_copy(op: Operation, pointer_width: int, read: _Read) -> None:
    outside, (source, target) = Builder.before(op), op.operands
    width = element_bytes(source.type.element_type, pointer_width) or 1
    sizes = [outside.dim(source, d) for d in range(source.type.rank)]
    loops = len(sizes) - _joined(source, target)
    length: Index = width
    for size in sizes[loops:]:
        length = outside.mul(length, size)
    pointer, base = outside.address(source), outside.address(target)
    sides = [outside.metadata(view)[1:] for view in (source, target)]

    def nest(b: Builder, indices: Sequence[Value]) -> None:
        if len(indices) < loops:
            b.loop(0, sizes[len(indices)], 1, lambda inner, index, _: nest(inner, [*indices, index]))
            return
        offset, shift = (b.mul(b.dot(indices, strides, start), width) for start, *strides in sides)
        numbers = pointer, offset, length, b.add(base, shift)
        if isinstance(length, int) and length:
            read(b, *numbers)
        else:
            b.when(b.compare("sgt", length, 0), lambda inner: read(inner, *numbers))

    nest(outside, [])
    op.erase()


def _check_the_file(program: Program, entries: Collection[str], image: Image) -> None:
    """It ends in its checksum, which each call reads first. So a stale file, or half of one, fails the call."""
    checksum = 0
    for chunk in image.chunks():
        checksum = zlib.crc32(chunk, checksum)
    stamp = np.array([checksum], "<u4")
    offset = image.add(Weight.of(stamp), stamp.itemsize)
    for b in (Builder.at_start(program[entry].handle) for entry in entries):
        found = b.stack_array(1, word := b.integer(32))
        _read_weights(b, 0, offset, stamp.nbytes, b.address(found))
        is_ours = b.compare("eq", b.load(found, [b.constant(0)]), b.constant(stamp.view("<i4").item(), word))
        b.check(is_ours, "the paged weights are not those that were compiled with this code")


def lower_reads(
    program: Program, weights: Mapping[str, GlobalWeight], image: Image, checking: Collection[str], pointer_width: int
) -> dict[str, int]:
    """Puts the paged weights into the image, and returns their offsets. Users bring it to the `checking` entries."""
    paged, offsets = {name: weight for name, weight in weights.items() if weight.is_paged}, {}
    if not paged:
        return {}
    for name, weight in paged.items():
        stored = stored_weight(weight.op.attributes["initial_value"], weight.op.location, pointer_width)
        offsets[name] = image.add(stored, _ALIGNMENT)
    if image.size + _ALIGNMENT >= 1 << pointer_width:
        message = f"{image.size:,} bytes of paged weights are too many for offsets of {pointer_width} bits"
        raise BufplanError(message, program.root.location)
    if checking:
        _check_the_file(program, checking, image)
    for use in (use for weight in paged.values() for use in weight.uses):
        _lower_copy(use.op.handle, pointer_width, _read_weights)
    start = Builder.at_start(program.root)
    start.function(READ, [start.index] * 3, [start.integer(32)])
    program.changed()
    return offsets


def lower_streams(program: Program, pointer_width: int) -> bool:
    """Whether there are any. Their only uses are copies."""
    streams = (pair for function in program.functions for pair in streamed_arguments(function).items())
    copies = [(position, use.op.handle) for position, uses in streams for use in uses]
    for position, copy in copies:
        _lower_copy(copy, pointer_width, partial(_read_stream, position))
    if copies:
        start = Builder.at_start(program.root)
        start.function(READ_SOURCE, [start.index] * 4, [start.integer(32)])
        program.changed()
    return bool(copies)
