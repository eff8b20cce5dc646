"""Works out the small tensors that a graph computes from constants and shapes. An element may be a polynomial in sizes.

ONNX's own inference stops at such arithmetic, and the converter needs each rank, and does better with each size.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from onnx import helper

from ...base.polynomial import Size, at_most, exact_quotient, is_natural

MOST_ELEMENTS = 64
_ENDLESS = 1 << 31
Attributes = Mapping[str, Any]
Shape = Sequence[Size | None]
"""None is a size of which nothing is known."""


class Unknown(Exception):
    """It depends on what the sizes are in a call."""


def is_symbolic(array: np.ndarray) -> bool:
    return array.dtype == object


def plainest(array: object) -> np.ndarray:
    """Of `int64` again if no symbol is left."""
    found = np.asarray(array)
    has_only_numbers = is_symbolic(found) and all(isinstance(item, int | np.integer) for item in found.flat)
    return found.astype(np.int64) if has_only_numbers else found


def _numbers(array: np.ndarray) -> Any:
    if is_symbolic(array):
        raise Unknown
    return array.tolist()


def _is_below(a: Size, b: Size) -> bool:
    if not at_most(a + 1, b) and not at_most(b, a):
        raise Unknown
    return at_most(a + 1, b)


def _in_order(a: Size, b: Size) -> tuple[Size, Size]:
    return (a, b) if at_most(a, b) or _is_below(a, b) else (b, a)


def _are_equal(a: Size, b: Size) -> bool:
    if a != b and not at_most(a + 1, b) and not at_most(b + 1, a):
        raise Unknown
    return a == b


def _quotient(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int) and b:
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    if b == 0 or (found := exact_quotient(a, b)) is None:
        raise Unknown
    return found


def _elementwise(on_numbers: Callable | None, on_sizes: Callable, gives_flags: bool = False) -> Callable:
    def fold(_: Attributes, *operands: np.ndarray) -> np.ndarray:
        if on_numbers and not any(map(is_symbolic, operands)):
            return reduce(on_numbers, operands)
        found = reduce(np.frompyfunc(on_sizes, 2, 1), (operand.astype(object) for operand in operands))
        return np.asarray(found, bool if gives_flags else object)

    return fold


def _divide(attributes: Attributes, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a / b if a.dtype.kind == "f" else _elementwise(None, _quotient)(attributes, a, b)


def _modulus(attributes: Attributes, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if is_symbolic(a) or is_symbolic(b) or not b.all():
        raise Unknown
    return (np.fmod if attributes.get("fmod") else np.mod)(a, b)


def _on_numbers(function: Callable) -> Callable:
    def fold(_: Attributes, *operands: np.ndarray) -> np.ndarray:
        if any(map(is_symbolic, operands)):
            raise Unknown
        return function(*operands)

    return fold


def _cast(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if is_symbolic(x) and dtype != np.int64:
        raise Unknown
    return x if is_symbolic(x) else x.astype(dtype)


def _slices(starts: np.ndarray, ends: np.ndarray, axes: np.ndarray | None, steps: np.ndarray | None) -> Any:
    """Each axis with its start, its end and its step."""
    steps = np.ones(len(starts), int) if steps is None else steps
    return zip(range(len(starts)) if axes is None else _numbers(axes), starts.tolist(), ends.tolist(), _numbers(steps))


def _slice(
    _: Attributes, x: np.ndarray, starts: np.ndarray, ends: np.ndarray, axes: Any = None, steps: Any = None
) -> Any:
    parts = [slice(None)] * x.ndim
    for axis, start, end, step in _slices(starts, ends, axes, steps):
        if not isinstance(start, int) or not isinstance(end, int) or (step < 0 and start < -x.shape[axis]):
            raise Unknown
        parts[axis] = slice(start, end, step)
    return x[(*parts,)]


def _product(attributes: Attributes, x: np.ndarray, axes: np.ndarray | None = None) -> np.ndarray:
    if x.ndim != 1 or attributes.get("noop_with_empty_axes"):
        raise Unknown
    return np.array(math.prod(x.tolist()), x.dtype).reshape([1] * attributes.get("keepdims", 1))


def _small(shape: Sequence[int]) -> Sequence[int]:
    if math.prod(shape) > MOST_ELEMENTS:
        raise Unknown
    return shape


def _range(_: Attributes, *operands: np.ndarray) -> np.ndarray:
    start, limit, step = map(_numbers, operands)
    if not step or operands[0].dtype.kind != "i":
        raise Unknown
    _small([len(range(start, limit, step))])
    return np.arange(start, limit, step)


def _reshape(attributes: Attributes, x: np.ndarray, shape: np.ndarray) -> np.ndarray:
    return x.reshape(
        [x.shape[d] if not n and not attributes.get("allowzero") else n for d, n in enumerate(_numbers(shape))]
    )


_FOLDS: dict[str, Callable[..., object]] = {
    "Add": _elementwise(np.add, operator.add),
    "Sub": _elementwise(np.subtract, operator.sub),
    "Mul": _elementwise(np.multiply, operator.mul),
    "Div": _divide,
    "Mod": _modulus,
    "Neg": lambda _, x: -x,
    "Max": _elementwise(np.maximum, lambda a, b: _in_order(a, b)[1]),
    "Min": _elementwise(np.minimum, lambda a, b: _in_order(a, b)[0]),
    "Equal": _elementwise(np.equal, _are_equal, True),
    "Less": _elementwise(np.less, _is_below, True),
    "Greater": _elementwise(np.greater, lambda a, b: _is_below(b, a), True),
    "LessOrEqual": _elementwise(np.less_equal, lambda a, b: not _is_below(b, a), True),
    "GreaterOrEqual": _elementwise(np.greater_equal, lambda a, b: not _is_below(a, b), True),
    **{name: _on_numbers(getattr(np, f"logical_{name.lower()}")) for name in ("And", "Or", "Not")},
    **{
        name: _on_numbers(getattr(np, name.lower())) for name in ("Abs", "Ceil", "Floor", "Reciprocal", "Round", "Sqrt")
    },
    "Where": lambda _, flags, a, b: np.where(flags, a, b),
    "Cast": lambda attributes, x: _cast(x, helper.tensor_dtype_to_np_dtype(attributes["to"])),
    "Identity": lambda _, x: x,
    "Concat": lambda attributes, *parts: np.concatenate(parts, attributes["axis"]),
    "Gather": lambda attributes, x, indices: np.take(x, np.array(_numbers(indices), int), attributes.get("axis", 0)),
    "Slice": _slice,
    "Squeeze": lambda _, x, axes=None: np.squeeze(x, None if axes is None else (*_numbers(axes.reshape(-1)),)),
    "Unsqueeze": lambda _, x, axes: np.expand_dims(x, _numbers(axes)),
    "Reshape": _reshape,
    "Transpose": lambda attributes, x: x.transpose(attributes.get("perm")),
    "Expand": lambda _, x, shape: np.broadcast_to(x, _small(np.broadcast_shapes(x.shape, _numbers(shape)))),
    "ConstantOfShape": lambda attributes, shape: np.full(
        _small(_numbers(shape)), attributes.get("value", np.zeros(1)).item()
    ),
    "Range": _range,
    "ReduceProd": _product,
}


def folded(op: str, attributes: Attributes, operands: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """An operand that is left out is None. What is invalid is left for the call to fail on."""
    try:
        with np.errstate(all="raise", under="ignore"):
            found = plainest(_FOLDS[op](attributes, *operands)) if op in _FOLDS else None
    except (Unknown, ValueError, IndexError, TypeError, ArithmeticError):
        return None
    return found if found is not None and found.size <= MOST_ELEMENTS else None


def _reshaped(attributes: Attributes, shape: Sequence[Size], wanted: np.ndarray) -> Shape:
    sizes = [shape[d] if n == 0 and not attributes.get("allowzero") else n for d, n in enumerate(wanted.tolist())]
    rest = math.prod(size for size in sizes if size != -1)
    missing = exact_quotient(math.prod(shape), rest) if rest != 0 and is_natural(rest) else None
    return [missing if size == -1 else size if is_natural(size) else None for size in sizes]


def _broadcast(a: Size | None, b: Size | None) -> Size | None:
    if a == 1 or b == 1 or a == b:
        return b if a == 1 else a
    return next((size for size in (a, b) if isinstance(size, int)), None)


def _expanded(_: Attributes, shape: Sequence[Size], wanted: np.ndarray) -> Shape:
    rank = max(len(shape), len(wanted))
    return [*map(_broadcast, *([*[1] * (rank - len(sizes)), *sizes] for sizes in (shape, wanted.tolist())))]


def _position(index: Size, size: Size) -> Size | None:
    """Of the start or the end of a slice that runs forwards."""
    if isinstance(index, int) and index >= _ENDLESS:
        return size
    counted = index + size if isinstance(index, int) and index < 0 else index
    return counted if is_natural(counted) and at_most(counted, size) else None


def _sliced(_: Attributes, shape: Sequence[Size], starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Shape:
    sizes: list[Size | None] = [*shape]
    for axis, start, end, step in _slices(starts, ends, axes, steps):
        first, last = (_position(index, shape[axis]) for index in (start, end))
        is_known = first is not None and last is not None and step == 1 and at_most(first, last)
        sizes[axis] = last - first if is_known else None  # type: ignore[operator]
    return sizes


def _tiled(_: Attributes, shape: Sequence[Size], repeats: np.ndarray) -> Shape:
    return [size * count for size, count in zip(shape, repeats.tolist())]


def _padded(_: Attributes, shape: Sequence[Size], pads: np.ndarray, value: object = None, axes: Any = None) -> Shape:
    sizes, (before, after) = [*shape], pads.reshape(2, -1).tolist()
    for axis, low, high in zip(range(len(shape)) if axes is None else _numbers(axes), before, after):
        sizes[axis] += low + high
    return sizes


SHAPES: dict[str, Callable[..., Shape]] = {
    "Reshape": _reshaped,
    "Expand": _expanded,
    "Slice": _sliced,
    "Tile": _tiled,
    "Pad": _padded,
}
"""From the shape of the first operand, and the values of the others."""
