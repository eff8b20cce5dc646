"""Ops that join many numbers into one, in the forms that the converter lacks."""

import functools
import math

import numpy as np
from onnx import TensorProto

from ..numbers.unsigned import is_float
from ..rewriting import Site, Value, integers
from .control import Trip, loop

REDUCTIONS = [f"Reduce{kind}" for kind in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split()]


def _product(site: Site, x: Value, axes: list[int]) -> Value:
    """The converter takes no run-time size, so it is a loop along each axis."""

    def along(factors: Value, axis: int) -> Value:
        def body(inner: Site, number: Value, carried: list[Value]) -> Trip:
            return Trip([carried[0] * inner("Gather", factors, number, axis=axis)])

        sizes = site.dims(factors)
        count = sizes.pop(axis)
        return loop(site, count, [site.zeros(site.element(x), *sizes) + 1], body)[0]

    x = functools.reduce(along, reversed(axes), x)
    return site.unsqueeze(x, *axes) if site.attribute("keepdims", 1) else x


def _mean_of_integers(site: Site, x: Value, axes: list[int]) -> Value:
    wide = site.cast(x, TensorProto.INT64)
    total = site("ReduceSum", wide, integers(*axes), keepdims=site.attribute("keepdims", 1))
    return site.cast(total / math.prod(site.dim(x, axis) for axis in axes), site.element(x))


def reduction(site: Site) -> Value | None:
    (x, given), op, shape = site.inputs(2), site.node.op_type, site.scope.facts.shape(site.node.input[0])
    listed = site.constant(given) if given else np.array(site.attribute("axes", ()), np.int64)
    if listed is None or not shape:
        return None
    if not listed.size and site.attribute("noop_with_empty_axes"):  # Each element is still reduced, alone.
        return site(op, site.unsqueeze(x, 0), integers(0), keepdims=0)
    axes = sorted({axis % len(shape) for axis in listed.reshape(-1).tolist()} or range(len(shape)))
    keeps_its_shape = site.attribute("keepdims", 1) and all(shape[axis] == 1 for axis in axes)
    if keeps_its_shape and op in ("ReduceL2", "ReduceLogSum", "ReduceLogSumExp"):  # The converter crashes on those.
        return site.unsqueeze(site.again(x, given, keepdims=0)[0], *axes)
    if op == "ReduceProd" and None in site.shape(x):
        return _product(site, x, axes)
    return _mean_of_integers(site, x, axes) if op == "ReduceMean" and not is_float(site.element(x)) else None


def of_many_operands(site: Site) -> Value | None:
    """`Max`, `Min`, `Sum` and `Mean`. The converter broadcasts only two."""
    op, operands = site.node.op_type, site.inputs(len(site.node.input))
    if len(operands) < 3:
        return None
    joined = functools.reduce(functools.partial(site, op if op in ("Max", "Min") else "Add"), operands)
    return joined / len(operands) if op == "Mean" else joined


def normalize(site: Site) -> str:
    """Zeros stay zeros."""
    (x,), axes = site.inputs(1), [site.attribute("axis", -1)]
    norm, zero = site.reduce("ReduceL1" if site.attribute("p", 2) == 1 else "ReduceL2", x, axes), site.like(x, 0)
    return site("Where", site("Equal", norm, zero), zero, site("Div", x, norm))


def normalize_over_channels(site: Site) -> Value:
    """`LRN`. The converter takes a dynamic size for -1, and puts a window of an even size one too low."""
    (x,), size = site.inputs(1), site.attribute("size")
    real, pads = site.real(x), np.zeros((2, site.rank(x)), np.int64)
    pads[:, 1] = (size - 1) // 2, size // 2
    squares, channels = site("Pad", real * real, pads.reshape(-1)), site.dim(x, 1)
    total = site("Sum", *(site.part(squares, 1, first, channels + first) for first in range(size)))
    base = total * (site.attribute("alpha", 1e-4) / size) + site.attribute("bias", 1.0)
    return site.cast(real / site("Pow", base, site.attribute("beta", 0.75)), site.element(x))
