"""Sets of small numbers, as the bits of an int."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import or_


def bits(mask: int) -> Iterator[int]:
    while mask:
        top = mask.bit_length() - 1
        yield top
        mask ^= 1 << top


def with_bit(mask: int, bit: int, value: bool) -> int:
    return mask ^ (1 << bit) if (mask >> bit & 1) != value else mask


class Ranks:
    """The bitset of the positions whose key is below a limit."""

    def __init__(self, keys: Sequence[int]) -> None:
        order = sorted(range(len(keys)), key=keys.__getitem__)
        self._keys = [keys[i] for i in order]
        self._masks = [0, *accumulate((1 << i for i in order), or_)]

    def below(self, limit: int) -> int:
        return self._masks[bisect_left(self._keys, limit)]
