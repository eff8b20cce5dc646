"""What a case can come to, and when two results are the same."""

from typing import NamedTuple

import numpy as np

FAULTS = ("wrong", "traceback", "crash", "timeout")
VERDICTS = ("right", "refused", *FAULTS)
TOLERANCES = {
    "float64": 1e-7,
    "complex128": 1e-7,
    "float32": 2e-4,
    "complex64": 2e-4,
    "float16": 4e-3,
    "bfloat16": 3e-2,
}


class Row(NamedTuple):
    variant: str
    verdict: str
    message: str = ""


def first_line(said):
    return str(said).strip().partition("\n")[0][:240]


def as_tuple(results):
    return results if isinstance(results, tuple) else () if results is None else (results,)


def mismatches(got, expected, rtol, atol):
    """Which elements differ. Integers must be equal, and so must infinities and the places of NaNs."""
    if expected.dtype.kind in "biu":
        return got != expected
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        return ~np.isclose(got.astype(wide), expected.astype(wide), rtol, atol, equal_nan=True)


def difference(got, expected, rtol=None, atol=None, also=None):
    """In words, or None. An element may be near the one in `also` instead, which is a more exact reference."""
    got, expected = np.asarray(got), np.asarray(expected)
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"{got.dtype}{list(got.shape)} for {expected.dtype}{list(expected.shape)}"
    rtol = TOLERANCES.get(expected.dtype.name, 0) if rtol is None else rtol
    atol = rtol if atol is None else atol
    off = mismatches(got, expected, rtol, atol)
    if also is not None and also.shape == expected.shape:
        off &= mismatches(got, also, rtol, atol)
    if not off.any():
        return None
    where = tuple(np.argwhere(off)[0].tolist())
    return f"{off.sum()} of {off.size} differ, as {got[where]} for {expected[where]} at {list(where)}"


def joint_tolerance(expected, rtol):
    """The absolute one of an op that joins many elements."""
    sizes = np.abs(expected.astype(np.complex128))
    return rtol * max(sizes[np.isfinite(sizes)].max(initial=0) / 4, 1)


def as_infinite(got, expected, are_pairs=False):
    """Of an op that joins many elements. Whether an infinity survives it, or becomes a NaN, depends on their order.

    A complex one has no sign. `are_pairs` says that the floats are the parts of complex numbers.
    """
    got = np.asarray(got)
    if got.dtype.kind in "biu" or (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return got
    has_no_sign = np.isnan(got) | np.isnan(expected) | (got.dtype.kind == "c" or are_pairs)
    return np.where(~np.isfinite(got) & ~np.isfinite(expected) & has_no_sign, expected, got)


def edge_values(dtype, kind):
    """`kind` is "small", "large" or "not finite". Only ops on single elements can be asked about large ones."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        small = [0, 1, 2, 7, *([-1, -2, -7] if dtype.kind == "i" else [])]
        large = [limits.max, limits.max - 1, limits.max // 2 + 1, limits.min + 1, limits.max // 3, 100]
        return np.array(small + large * (kind != "small"), dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    values = [0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 2, 3, -3]
    if kind == "large":
        values = [*values, 1e-4, -1e-4, 20, -20, 100, -100, 300, -300, 6e4, -6e4]
        values += [] if dtype.name == "float16" else [1e-20, -1e-20, 1e10, -1e10, 1e30, -1e30]
    if kind == "not finite":
        values = [np.nan, np.inf, -np.inf, np.nan, np.inf, -np.inf, 0.0, 1, -1]
    return np.array(values).astype(dtype)


def with_edges(array, kind, rng, share):
    """A copy, in which about that share of the elements are edge values."""
    edges = rng.choice(edge_values(array.dtype, kind), array.shape)
    return np.where(rng.random(array.shape) < share, edges, array).astype(array.dtype)
