"""Kernels whose operands may overlap: their addresses choose between the vector code and the written order."""

from collections.abc import Sequence
from functools import partial, reduce

from ..dialect.builder import Builder, Index
from ..dialect.handles import Value
from .kernel import Kernel


def _signed_parts(b: Builder, number: Index) -> tuple[Index, Index]:
    """Its minimum and its maximum with zero."""
    if isinstance(number, int):
        return min(number, 0), max(number, 0)
    return b.binary("minsi", number, 0), b.binary("maxsi", number, 0)


def operands_are_apart(b: Builder, kernel: Kernel, arguments: Sequence[Value]) -> Value:
    """Whether each suspect pair lies in separate byte ranges, or is walked in step, element on element."""
    sizes, strides, _ = kernel.numbers(arguments)
    starts, lows, highs = {}, {}, {}
    for memref in sorted({memref for pair in kernel.suspects for memref in pair}):
        start = starts[memref] = b.cast_index(b.value("llvm.ptrtoint", [arguments[memref]], b.integer(64)), b.index)
        width = kernel.element_size(memref)
        low: Index = start
        high = b.add(start, width)
        for size, row in zip(sizes, strides):
            below, above = _signed_parts(b, b.mul(b.mul(b.add(size, -1), row[memref]), width))
            low, high = b.add(low, below), b.add(high, above)
        lows[memref], highs[memref] = low, high

    both = partial(reduce, partial(b.binary, "andi"))
    verdicts = []
    for x, y in kernel.suspects:
        apart = b.binary("ori", b.compare("ule", highs[x], lows[y]), b.compare("ule", highs[y], lows[x]))
        if not kernel.reductions and kernel.element_size(x) == kernel.element_size(y):
            equal = [b.compare("eq", starts[x], starts[y]), *(b.compare("eq", row[x], row[y]) for row in strides)]
            apart = b.binary("ori", apart, both(equal))
        verdicts.append(apart)
    return both(verdicts)
