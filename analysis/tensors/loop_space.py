"""The loops of a fused op, and the subscripts that they give to a tensor through reshapes."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from ...base.polynomial import Size, constant, exact_quotient
from ...dialect.structured import Linear

Sweep: TypeAlias = tuple[int, ...]
"""Loops, major first, that together visit each index of a dimension once. A dimension of size one needs none."""
Subscript: TypeAlias = Sweep | Linear
Subscripts: TypeAlias = tuple[Subscript, ...]


class LoopSpace:
    """A loop can be split, so that a dimension that it sweeps can be seen as several. Old subscripts stay valid."""

    def __init__(self, sizes: Sequence[Size]) -> None:
        self.sizes = list(sizes)
        self.original: list[Sweep] = [() if size == 1 else (loop,) for loop, size in enumerate(sizes)]
        """What the loops of the unfused op have become."""
        self._parts: dict[int, Sweep] = {}
        self._in_sums: set[int] = set()

    @property
    def loops(self) -> Sweep:
        return self.flat(loop for sweep in self.original for loop in sweep)

    def add(self, size: Size) -> Sweep:
        """A new innermost loop."""
        self.sizes.append(size)
        self.original.append(() if size == 1 else (len(self.sizes) - 1,))
        return self.original[-1]

    def flat(self, loops: Iterable[int]) -> Sweep:
        sweeps = (self.flat(self._parts[loop]) if loop in self._parts else [loop] for loop in loops)
        return tuple(part for sweep in sweeps for part in sweep)

    def current(self, subscripts: Subscripts) -> Subscripts:
        return tuple(s if isinstance(s, Linear) else self.flat(s) for s in subscripts)

    def spans(self, subscripts: Subscripts) -> bool:
        """Whether each iteration has its own element, and each element its own iteration."""
        sweeps = [s for s in subscripts if not isinstance(s, Linear)]
        used = self.flat(loop for sweep in sweeps for loop in sweep)
        return len(sweeps) == len(subscripts) and sorted(used) == sorted(self.loops)

    def substitute(self, map_: Sequence[Linear], shape: Sequence[int], loops: Sequence[Subscript]) -> Subscripts | None:
        """An operand's subscripts, given those that its op's loops stand for. None if there are none so simple."""
        subscripts: list[Subscript] = []
        for linear, size in zip(map_, shape):
            subscript = () if size == 1 else self._sum(linear, loops) if linear.loop is None else loops[linear.loop]
            if subscript is None:
                return None
            subscripts.append(subscript)
        return tuple(subscripts)

    def _sum(self, linear: Linear, loops: Sequence[Subscript]) -> Linear | None:
        constant, terms = linear.constant, []
        for loop, coefficient in linear.terms:
            part = loops[loop]
            if not isinstance(part, Linear):
                if len(sweep := self.flat(part)) > 1:
                    return None
                part = Linear(0, tuple((own, 1) for own in sweep))
            constant += coefficient * part.constant
            terms += [(own, coefficient * weight) for own, weight in part.terms]
        self._in_sums.update(own for own, _ in terms)
        return Linear(constant, tuple(terms))

    def join(self, subscripts: Subscripts) -> Subscript | None:
        """The subscript of the one dimension that these dimensions were expanded from."""
        moving = [s for s in subscripts if s != ()]
        if len(moving) == 1:
            return moving[0]
        sweeps = [s for s in moving if not isinstance(s, Linear)]
        return tuple(loop for sweep in sweeps for loop in sweep) if len(sweeps) == len(moving) else None

    def divide(self, subscript: Subscript, extents: Sequence[Size]) -> Subscripts | None:
        """The subscripts of the dimensions that one dimension was collapsed from."""
        result: list[Subscript] = [()] * len(extents)
        moving = [d for d, extent in enumerate(extents) if extent != 1]
        if len(moving) > 1:
            if isinstance(subscript, Linear):
                return None
            loops = list(self.flat(subscript))
            while len(moving) > 1:
                minor = moving.pop()
                others = math.prod(extents[d] for d in moving)
                if (taken := self._take(loops, extents[minor], others)) is None:
                    return None
                result[minor] = taken
            subscript = tuple(loops)
        if moving:
            result[moving[0]] = subscript
        return tuple(result)

    def _take(self, loops: list[int], wanted: Size, others: Size) -> Sweep | None:
        """Removes from the minor end of `loops` those that count to `wanted`. The rest count to `others`."""
        taken: Sweep = ()
        while loops and wanted != 1:
            loop = loops.pop()
            if (left := exact_quotient(wanted, self.sizes[loop])) is not None:
                taken, wanted = (loop, *taken), left
                continue
            major = exact_quotient(self.sizes[loop], wanted) if loops else others
            if major is None or loop in self._in_sums:
                return None
            self._parts[loop] = (len(self.sizes), len(self.sizes) + 1)
            self.sizes += [major, wanted]
            loops.append(self._parts[loop][0])
            return (self._parts[loop][1], *taken)
        return taken if wanted == 1 else None

    def static_size(self, sweep: Sweep) -> int | None:
        return constant(math.prod(self.sizes[loop] for loop in sweep))

    def fits(self, subscript: Subscript, size: int) -> bool:
        """False if the static trip counts show that the subscript is not one for a dimension of this size."""
        if not isinstance(subscript, Linear):
            return self.static_size(subscript) in (None, size)
        reach = sum(((constant(self.sizes[loop]) or 1) - 1) * weight for loop, weight in subscript.terms)
        return 0 <= subscript.constant < size - reach
