"""First-fit packing. Its time is proportional to the number of pairs of buffers that meet."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from .model import Buffer


def first_fit(
    buffers: Sequence[Buffer],
    order: Iterable[int],
    capacity: int | None = None,
    may_share: Callable[[int, int], bool] | None = None,
) -> dict[int, int]:
    """Gives each buffer in turn the lowest offset that is free. One that would pass `capacity` gets none.

    `may_share` tells the pairs that need not keep apart, even where they are live at once.
    """
    lengths = [piece.upper - piece.lower for buffer in buffers for piece in buffer.pieces]
    width = max(1, sum(lengths) // max(1, len(lengths)))
    placed: dict[int, list[tuple[int, int, int, int, int]]] = defaultdict(list)  # By stretch of time.
    offsets = {}
    for index in order:
        buffer = buffers[index]
        pieces = [(p, range(p.lower // width, (p.upper - 1) // width + 1)) for p in buffer.pieces if p.start < p.stop]
        offset = buffer.pin
        if offset is None:
            offset = 0
            barred = {
                (low - stop, high - start)
                for (lower, upper, start, stop), stretches in pieces
                for stretch in stretches
                for begin, end, low, high, other in placed[stretch]
                if begin < upper and lower < end and not (may_share and may_share(index, other))
            }
            for low, high in sorted(barred):
                if offset <= low:
                    break
                if offset < high:
                    offset = high + -high % buffer.alignment
        if capacity is None or offset + buffer.size <= capacity:
            offsets[index] = offset
            for (lower, upper, start, stop), stretches in pieces:
                for stretch in stretches:
                    placed[stretch].append((lower, upper, offset + start, offset + stop, index))
    return offsets


def by_size_class(buffers: Sequence[Buffer]) -> list[int]:
    """In the order of time, each takes the place of a dead one of its size, or else a new one. Pins are ignored.

    That is the lowest packing where all have one size, and takes linear time however many meet.
    """
    offsets, top = [0] * len(buffers), 0
    taken: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)  # Heaps of (end, offset).
    for _, index in sorted((buffer.pieces[0].lower, i) for i, buffer in enumerate(buffers) if buffer.pieces):
        buffer = buffers[index]
        places = taken[buffer.size, buffer.alignment]
        if places and places[0][0] <= buffer.pieces[0].lower:
            offsets[index] = heapq.heappop(places)[1]
        else:
            offsets[index] = top + -top % buffer.alignment
            top = offsets[index] + buffer.size
        heapq.heappush(places, (buffer.pieces[-1].upper, offsets[index]))
    return offsets


def _length(buffer: Buffer) -> int:
    return sum(piece.upper - piece.lower for piece in buffer.pieces)


_PRIORITIES: list[Callable[[Buffer], tuple[int, ...]]] = [
    lambda b: (-b.size, -_length(b)),
    lambda b: (-_length(b), -b.size),
    lambda b: (-b.size * _length(b),),
    lambda b: (b.pieces[0].lower if b.pieces else 0, -b.size),
]


def orders(buffers: Sequence[Buffer]) -> Iterable[list[int]]:
    """Orders that often pack well, pinned buffers first."""
    for priority in _PRIORITIES:
        keys = [(buffer.pin is None, *priority(buffer)) for buffer in buffers]
        yield sorted(range(len(buffers)), key=keys.__getitem__)
