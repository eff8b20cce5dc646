"""The bounds of the counted loops of `scf`. `analysis/sizes/counters.py` adds those of `affine` and `linalg`."""

from itertools import islice
from typing import NamedTuple, cast

from .bindings import body_of, constant_of, ir_of
from .builder import Index
from .handles import Operation, Value

_FORALL_LISTS = ("staticLowerBound", "staticUpperBound", "staticStep")


class Bounds(NamedTuple):
    """An index goes from `lower` up to `upper`, which it does not reach. What is constant is an int."""

    variable: Value
    lower: Index
    upper: Index
    step: Index

    @property
    def static(self) -> range | None:
        lower, upper, step = self.lower, self.upper, self.step
        is_known = isinstance(lower, int) and isinstance(upper, int) and isinstance(step, int) and step > 0
        return range(cast(int, lower), cast(int, upper), cast(int, step)) if is_known else None


def bounds_of(loop: Operation) -> list[Bounds] | None:
    """For each index. None for any other op, and for a loop that compares its index as unsigned."""
    if loop.name not in ("scf.for", "scf.parallel", "scf.forall") or "unsignedCmp" in loop.attributes:
        return None
    operands = (value if (number := constant_of(value)) is None else int(number) for value in loop.operands)
    if loop.name == "scf.forall":
        dynamic = ir_of(loop).ShapedType.get_dynamic_size()
        lists = [[next(operands) if n == dynamic else n for n in loop.attributes[name]] for name in _FORALL_LISTS]
    else:
        rank = 1 if loop.name == "scf.for" else len(body_of(loop).arguments)
        lists = [[*islice(operands, rank)] for _ in range(3)]
    return [Bounds(*own) for own in zip(body_of(loop).arguments, *lists)]


def for_bounds(loop: Operation) -> Bounds | None:
    """Of an `scf.for` alone."""
    return found[0] if loop.name == "scf.for" and (found := bounds_of(loop)) else None
