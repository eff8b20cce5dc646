"""Fourier transforms, as products with a table of sines and cosines. A complex number is a last dimension of two."""

import math

from onnx import TensorProto

from ..rewriting import Count, Refusal, Site, Value

DOUBLE = TensorProto.DOUBLE


def _count(site: Site, value: Value) -> Count:
    return (
        site.cast(site.reshape(value), TensorProto.INT64) if (known := site.constant(value)) is None else known.item()
    )


def _least(site: Site, a: Count, b: Count) -> Count:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else site("Min", site.value(a), site.value(b))


def _transform(site: Site, x: Value, length: Count, is_inverse: bool, is_onesided: bool) -> Value:
    """Along the last dimension but one. What lies past `length` is cut off, and what is missing is zero."""
    *batch, given, _ = site.dims(x)
    parts, half, gives_reals = site.static(x, -1), length // 2 + 1, is_inverse and is_onesided
    terms = _least(site, given, half if gives_reals else length)
    results = half if is_onesided and not is_inverse else length
    rows, whole = site.unsqueeze(site.numbers(terms), 1), site.cast(site.value(length), DOUBLE)
    turns = site.cast(rows * site.numbers(results) % site.value(length), DOUBLE) / whole
    cosines, sines = (site(name, turns * (math.tau if is_inverse else -math.tau)) for name in ("Cos", "Sin"))
    factors = [[cosines, sines], [-sines, cosines]][:parts]  # By the part of a term, and by that of a result.
    pairs = [
        site("Concat", *(site.unsqueeze(f, 1, 3) for f in row[: 1 if gives_reals else 2]), axis=3) for row in factors
    ]
    table = site("Concat", *pairs, axis=1)
    if gives_reals:  # Each term stands for its conjugate too, unless it is its own.
        is_single = site("Equal", rows * 2 % site.value(length), 0)
        table = table * site.unsqueeze(2.0 - site.cast(is_single, DOUBLE), 2, 3)
    real, width = site.real(site.part(x, -2, 0, terms)), 1 if gives_reals else 2
    table = site.reshape(
        site.cast(table / whole if is_inverse else table, site.element(real)), terms * parts, results * width
    )
    product = site("MatMul", site.reshape(real, math.prod(batch), terms * parts), table)
    return site.cast(site.reshape(product, *batch, results, width), site.element(x))


def fourier(site: Site) -> str:
    x, given_length, given_axis = site.inputs(3)
    if given_axis and site.constant(given_axis) is None:
        raise Refusal("its axis must be a constant")
    default = site.attribute("axis", 1 if site.opset < 20 else -2)
    rank, is_inverse, is_onesided = site.rank(x), site.attribute("inverse", 0), site.attribute("onesided", 0)
    axis = (site.constant(given_axis).item() if given_axis else default) % rank  # type: ignore[union-attr]
    if axis == rank - 1:
        raise Refusal("its axis is that of the real and imaginary parts")
    size, order = site.dim(x, axis), [*range(rank)]
    length = _count(site, given_length) if given_length else 2 * (size - 1) if is_inverse and is_onesided else size
    order[axis], order[-2] = order[-2], order[axis]
    result = _transform(site, site("Transpose", x, perm=order), length, is_inverse, is_onesided)
    return site("Transpose", result, perm=order)


def short_time_fourier(site: Site) -> str:
    x, given_step, window, given_length = site.inputs(4)
    x, step = site.unsqueeze(x, 2) if site.rank(x) == 2 else x, _count(site, given_step)
    size = site.dim(x, 1)
    length = _count(site, given_length) if given_length else site.dim(window, 0) if window else size
    site.check(site.value(size) >= site.value(length), "its signal is shorter than a frame")
    starts = site.numbers((size - length) // step + 1) * site.value(step)
    frames = site("Gather", x, site.unsqueeze(starts, 1) + site.numbers(length), axis=1)
    windowed = frames * site.reshape(window, length, 1) if window else frames
    return _transform(site, windowed, length, False, site.attribute("onesided", 1))
