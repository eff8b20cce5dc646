"""Arguments and results on the command line and in files."""

import io
import json
import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..base.errors import BufplanError
from ..runtime.host.signature import Parameter
from ._common import read_input

_DYNAMIC_SIZE = 8  # Of a random input: small, so that the run is quick and its results can be read.


def _arrays_in(path: str) -> list[np.ndarray]:
    """In this machine's byte order, whichever the file has."""
    data = read_input(path).read()
    try:
        loaded = np.load(io.BytesIO(data))
        arrays = [loaded] if isinstance(loaded, np.ndarray) else [np.asarray(array) for array in loaded.values()]
    except Exception as error:  # Damage shows as errors of many types.
        raise BufplanError(f"not a NumPy file of numbers: {error}", path) from None
    return [array.astype(array.dtype.newbyteorder("="), copy=False) for array in arrays]


def read_values(texts: Sequence[str]) -> list[ArrayLike]:
    """A literal or an .npy file is one value. An .npz file is its arrays, in the order in which they were saved."""
    values: list[ArrayLike] = []
    for text in texts:
        if text.lower().endswith((".npy", ".npz")):
            values += _arrays_in(text)
        else:
            spelled = re.sub(r"(?i)\b(true|false)\b", lambda m: m[1].lower(), text)
            try:
                values.append(json.loads(re.sub(r"\bnan\b", "NaN", re.sub(r"\binf\b", "Infinity", spelled))))
            except (ValueError, RecursionError):
                kinds = "a number, true, false, a list such as [1, 2], or an .npy or .npz file"
                raise BufplanError(f"'{text}' is not {kinds}") from None
    return values


def as_argument(parameter: Parameter, value: ArrayLike, position: int) -> ArrayLike:
    """A literal takes the parameter's type, and one number fills a static shape."""
    if parameter.shape is None or isinstance(value, np.ndarray):
        return value
    try:
        exact, array = np.array(value), np.array(value, parameter.dtype)
        if exact.dtype.kind not in "biuf" or (array.dtype.kind in "biu" and not np.array_equal(exact, array)):
            raise ValueError("the values are not of that type")
    except (ValueError, OverflowError, TypeError) as error:
        raise BufplanError(f"argument {position} cannot be a {parameter.type}: {error}") from None
    fills = array.ndim == 0 and None not in parameter.shape
    return np.full([n or 0 for n in parameter.shape], array) if fills else array


def random_argument(parameter: Parameter, position: int) -> np.ndarray:
    """Small and positive, so that it can be an index, a divisor or a variance, and deep sums stay finite."""
    rng = np.random.default_rng(position)
    shape = [_DYNAMIC_SIZE if n is None else n for n in parameter.shape or ()]
    if parameter.dtype.kind in "biu":
        numbers = rng.integers(0, 2, shape) if shape or parameter.dtype.kind == "b" else rng.integers(1, 5)
        return np.asarray(numbers).astype(parameter.dtype)
    return np.asarray(rng.uniform(0.1, 1, shape) / max(1, math.prod(shape[1:]))).astype(parameter.dtype)


def describe(value: ArrayLike) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)} {np.array2string(value, threshold=24, edgeitems=2, precision=6)}"
    return str(value).lower()


def difference(got: ArrayLike, expected: ArrayLike, tolerance: float) -> str | None:
    """Integers must be equal. Floats may differ by `tolerance` times the largest expected magnitude."""
    got, expected = np.asarray(got), np.asarray(expected)
    if got.shape != expected.shape or expected.dtype.kind not in "biufc":
        return f"it is {got.dtype}{list(got.shape)}, and {expected.dtype}{list(expected.shape)} was expected"
    if got.dtype.name == "bfloat16":
        got = got.astype(np.float32)
    wrong = got != expected
    if got.dtype.kind in "fc":
        limit = tolerance * np.abs(expected[np.isfinite(expected)].astype(complex)).max(initial=0)
        wrong = ~np.isclose(got, expected, 0, limit, equal_nan=True)
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0].tolist())
    example = f"at {list(at)} it is {got[at]}, and {expected[at]} was expected"
    return f"{wrong.sum()} of {wrong.size} elements differ; {example}"


def encode_results(results: Sequence[ArrayLike], name: str) -> bytes:
    stream = io.BytesIO()
    if not name.lower().endswith(".npy"):
        named: dict = {f"out{i}": value for i, value in enumerate(results)}
        np.savez(stream, **named)
    elif len(results) == 1:
        np.save(stream, results[0])
    else:
        raise BufplanError(f"an .npy file holds one result, and there are {len(results)}; use .npz", name)
    return stream.getvalue()
