"""Where StableHLO's converter leaves open what XLA defines, or computes something else."""

from functools import partial

from ...dialect.bindings import collect
from ...dialect.builder import Builder, wrap
from ...dialect.handles import Operation, Value
from .dilation import skip_zeros_of_dilated_kernels
from .loops import count_loops


def _saturated(cast: Operation, result: Value) -> Value:
    """A float that its integer cannot hold gives the nearest one that it can, and a NaN gives zero."""
    b, x, type_ = Builder.after(cast), cast.operands[0], cast.result.type
    half = 1 << type_.width - 1
    low, high = (-half, half) if cast.name == "arith.fptosi" else (0, 2 * half)
    ends = [("ole", b.constant(low, x.type), low), ("oge", b.constant(high, x.type), high - 1), ("uno", x, 0)]
    for predicate, limit, number in ends:
        is_beyond = b.compare_floats(predicate, x, limit)
        result = b.select(is_beyond, b.constant((number + half) % (2 * half) - half, type_), result)
    return result


def repair(root: Operation) -> None:
    for cast in collect(root, "arith.fptosi", "arith.fptoui"):
        wrap(cast.result, partial(_saturated, cast))
    skip_zeros_of_dilated_kernels(root)
    count_loops(root)
