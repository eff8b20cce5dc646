"""The weights of a transposed convolution, phase by phase: worked out now if they are constants, or by the call."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ....analysis.tensors.spreads import Phases, Spread, reversal_of
from ....base.weights import Weight
from ....dialect.bindings import constant_of
from ....dialect.builder import Builder, Index
from ....dialect.constants import numbers_of, weight_constant
from ....dialect.handles import Type, Value
from ....dialect.structured import Structured


def _constant(b: Builder, array: np.ndarray, element: Type) -> Value:
    type_ = b.ir.RankedTensorType.get(array.shape, element)
    return weight_constant(b, Weight.of(np.ascontiguousarray(array)), type_, "phases")


class PhaseWeights:
    """Tap j of phase p is the convolution's tap `taps - 1 - p - step * (own_taps - 1 - j)`."""

    def __init__(self, spread: Spread, op: Structured) -> None:
        self._spread, self._op, self._loops = spread, op, [subscript.loop for subscript in op.maps[1]]
        self._source, self._dimensions = reversal_of(op.op.operands[1])
        self._element, self._shape = self._source.type.element_type, op.shapes[1]
        self._taps = [self._loops.index(axis.tap) for axis in spread.axes]
        self._columns = self._loops.index(spread.columns)
        self.kept = [d for d, loop in enumerate(self._loops) if any(s.loop == loop for s in op.maps[2])]
        """The dimensions that are not summed over."""
        self._array = numbers_of(self._source)
        if self._array is not None:
            flipped = [d for d, (_, is_flipped) in enumerate(self._dimensions) if is_flipped]
            self._array = np.flip(self._array.transpose([d for d, _ in self._dimensions]), (*flipped,))

    def of(self, b: Builder, group: Sequence[Phases]) -> Value:
        """Like the convolution's own, but with fewer taps, and with a column for each phase of each."""
        shape, counts, after = [*self._shape], [phases.count for phases in group], self._columns + 1
        for d, phases in zip(self._taps, group):
            shape[d] = phases.taps
        sizes = [*shape[:after], *counts, *shape[after:]]
        shape[self._columns] *= math.prod(counts)

        def place(indices: Sequence, add: Callable, times: Callable) -> list:
            own, numbers = [*indices[:after], *indices[after + len(group) :]], indices[after : after + len(group)]
            for d, axis, phases, number in zip(self._taps, self._spread.axes, group, numbers):
                first = axis.taps - 1 - phases.first - axis.step * (phases.taps - 1)
                own[d] = add(add(times(own[d], axis.step), times(number, -1)), first)
            return own

        if self._array is not None:
            places = place(np.indices(sizes, sparse=True), np.add, np.multiply)
            return _constant(b, self._array[(*places,)].reshape(shape), self._element)
        op, body, _ = b.generic([], [b.empty(sizes, self._element)], [range(len(sizes))], len(sizes))
        indices = [body.value("linalg.index", [], b.index, dim=d) for d in range(len(sizes))]
        body.op("linalg.yield", [self._element_at(body, place(indices, body.add, body.mul))])
        return b.collapse_shape(op.result, [1 + len(group) * (d == self._columns) for d in range(len(shape))])

    def _element_at(self, b: Builder, indices: Sequence[Index]) -> Value:
        at: dict[int, Index] = {}
        for index, size, (d, is_flipped) in zip(indices, self._shape, self._dimensions):
            at[d] = b.binary("subi", size - 1, index) if is_flipped else index
        return b.value("tensor.extract", [self._source, *(b.materialize(at[d]) for d in sorted(at))], self._element)

    def skipped(self, b: Builder, element: Type) -> Value | None:
        """For the kept dimensions and each phase: what the taps add that meet the filler. None if that is zero.

        A weight that is not finite makes it a NaN.
        """
        if self._array is None:
            return self._skipped_in_the_call(b, element)
        is_float, filler = self._array.dtype.kind == "f", constant_of(self._spread.filler) or 0
        with np.errstate(invalid="ignore"):
            terms = self._array * 0 if is_float else self._array.astype(np.int64) * filler
        summed = [d for d in range(terms.ndim) if d not in (*self.kept, *self._taps)]
        by_tap = terms.transpose([*self.kept, *self._taps, *summed]).sum(tuple(range(-len(summed), 0)))
        steps = [axis.step for axis in self._spread.axes]
        sums = np.zeros((*by_tap.shape[: len(self.kept)], *steps), by_tap.dtype)
        for phases in np.ndindex(*steps):
            others = by_tap.copy()
            own = (
                (axis.taps - 1 - np.arange(axis.taps)) % axis.step == p for axis, p in zip(self._spread.axes, phases)
            )
            others[(..., *np.ix_(*own))] = 0
            sums[(..., *phases)] = others.sum(tuple(range(-len(steps), 0)))
        return (
            _constant(b, sums.astype(f"{'f' if is_float else 'i'}{element.width // 8}"), element)
            if sums.any()
            else None
        )

    def _skipped_in_the_call(self, b: Builder, element: Type) -> Value:
        """First for each tap of the source, by the convolution's own body; then for each phase."""
        axes, rank, kept = self._spread.axes, len(self._shape), len(self.kept)
        sources, by_tap = [d for d, _ in self._dimensions], [*self.kept, *self._taps]
        operands = [self._spread.filler, self._source, b.filled([self._shape[d] for d in by_tap], b.zero(element))]
        terms = self._op.rebuilt(b, operands, [[], range(rank), [sources[d] for d in by_tap]], rank).result
        sizes = [*(self._shape[d] for d in self.kept), *(axis.step for axis in axes)]
        rows = [[*range(kept), *range(len(sizes), len(sizes) + len(axes))], range(len(sizes))]
        op, body, (term, total) = b.generic([terms], [b.filled(sizes, b.zero(element))], rows, len(sizes) + len(axes))
        meets = body.constant(1, b.integer(1))
        for number, (axis, d) in enumerate(zip(axes, self._taps)):
            phase, tap = (body.value("linalg.index", [], b.index, dim=start + number) for start in (kept, len(sizes)))
            from_the_end = tap if self._dimensions[d][1] else body.binary("subi", axis.taps - 1, tap)
            meets = body.binary("andi", meets, body.compare("eq", body.binary("remui", from_the_end, axis.step), phase))
        body.op("linalg.yield", [body.select(meets, total, body.sum(total, term))])
        return op.result
