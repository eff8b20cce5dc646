"""NumPy arrays and scalars to and from the words that compiled code reads and writes."""

import math
import numbers
import weakref
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from ...base.accesses import CAPTURE, WRITE
from ...base.layout import descriptor_fields
from ...base.units import largest_size
from .heap import release
from .signature import Parameter

REPEATS = "some of its elements are the same memory"
_LARGEST = largest_size(64)


def word_count(parameter: Parameter) -> int:
    return 2 if parameter.shape is None else len(descriptor_fields(len(parameter.shape)))


def _scalar(parameter: Parameter, given: object) -> np.ndarray:
    dtype = parameter.dtype
    value = cast(int, given.item() if isinstance(given, np.ndarray | np.generic) and np.ndim(given) == 0 else given)
    if not issubclass(
        type(value), {"f": numbers.Real, "V": numbers.Real, "c": numbers.Complex}.get(dtype.kind, numbers.Integral)
    ):
        raise ValueError(f"expected a scalar of type {parameter.type}, got {type(value).__name__}")
    if dtype.kind in "biu":
        bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
        if not (-(1 << bits - 1) if dtype.kind == "i" else 0) <= value < 1 << bits:
            raise ValueError(f"{value} does not fit {parameter.type}")
        return np.array(value % (1 << bits), f"u{dtype.itemsize}")
    return np.array(value, dtype)


def _fits(parameter: Parameter, array: np.ndarray) -> bool:
    if parameter.strides is None:
        return (flags := array.flags).c_contiguous and flags.aligned
    steps = zip(parameter.strides, array.strides, array.shape)
    agree = (n <= 1 or got == (got // array.itemsize if s is None else s) * array.itemsize for s, got, n in steps)
    return array.flags.aligned and all(agree)


def _rearranged(parameter: Parameter, array: np.ndarray) -> np.ndarray:
    """A copy in the layout of the parameter."""
    if parameter.strides is None:
        return np.array(array, order="C")
    strides = list(parameter.strides)
    reach = 1 + sum(abs(s) * max(n - 1, 0) for s, n in zip(strides, array.shape) if s is not None)
    for d in reversed(range(array.ndim)):
        if strides[d] is None:
            strides[d], reach = reach, reach * max(1, array.shape[d])
    steps = [(s or 0) * array.itemsize for s in strides]
    start = sum(-s * max(n - 1, 0) for s, n in zip(steps, array.shape) if s < 0)
    copy = np.ndarray(array.shape, array.dtype, np.empty(reach, array.dtype), start, steps)
    copy[...] = array
    return copy


@dataclass(slots=True)
class PackedArgument:
    words: list[int]
    used: np.ndarray | None = None
    """What the words point into."""
    given: np.ndarray | None = None
    """The caller's array, if the function may write to `used`, and that is a copy of it."""
    refusal: str | None = None
    """Why the caller cannot get such writes."""

    def write_back(self) -> None:
        """Raises ValueError if writes would be lost."""
        if self.given is None or self.used is None:
            return
        if self.refusal is None:
            self.given[...] = self.used
        elif self.given.tobytes() != self.used.tobytes():
            raise ValueError(f"the function wrote to it, but {self.refusal}")


def why_not_writable(value: ArrayLike, array: np.ndarray) -> str | None:
    if not array.flags.writeable:
        return "the array is read-only"
    if array.size and not np.may_share_memory(array, np.asarray(value)):
        return f"a {type(value).__name__} can only be copied; pass an array"
    return None


def repeats_elements(array: np.ndarray) -> bool:
    """Whether two indices may lead to the same bytes, as in a broadcast."""
    reach = array.itemsize
    for stride, size in sorted((abs(stride), size) for stride, size in zip(array.strides, array.shape) if size > 1):
        if stride < reach:
            return bool(array.size)
        reach += stride * (size - 1)
    return False


def overlapping_pairs(arrays: Mapping[int, np.ndarray], written: Collection[int]) -> Iterator[tuple[int, int]]:
    """Each written argument with each other one that shares memory with it."""
    spans = sorted((*np.lib.array_utils.byte_bounds(array), i) for i, array in arrays.items() if array.size)
    reaching: list[tuple[int, int]] = []
    for start, stop, position in spans:
        reaching = [(end, other) for end, other in reaching if end > start]
        for _, other in reaching:
            if (position in written or other in written) and np.shares_memory(arrays[position], arrays[other]):
                yield from (pair for pair in ((position, other), (other, position)) if pair[0] in written)
        reaching.append((stop, position))


@lru_cache(4096)
def _dense_words(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The offset, the sizes and the strides."""
    return 0, *shape, *(math.prod(shape[d + 1 :]) for d in range(len(shape)))


def pack(parameter: Parameter, value: ArrayLike, mode: int) -> PackedArgument:
    """Raises ValueError if the value does not fit."""
    is_dense_input = parameter.strides is None and not mode & WRITE
    is_exact = is_dense_input and type(value) is np.ndarray and value.dtype is parameter.dtype
    if is_exact and isinstance(value, np.ndarray) and value.shape == parameter.shape and _fits(parameter, value):
        address = value.ctypes.data  # A model may have hundreds of weights, so they get a short way.
        return PackedArgument([address, address, *_dense_words(value.shape)], value)
    return _pack_any(parameter, value, mode)


def _pack_any(parameter: Parameter, value: ArrayLike, mode: int) -> PackedArgument:
    if parameter.shape is None:
        return PackedArgument(np.frombuffer(_scalar(parameter, value).tobytes().ljust(16, b"\0"), np.int64).tolist())
    if not parameter.shape and type(value) in (bool, int, float, complex) and not mode & WRITE:
        value = _scalar(parameter, value).view(parameter.dtype)
    try:
        array = np.asarray(value)
    except (TypeError, RuntimeError) as error:
        raise ValueError(f"expected an array: {error}") from None
    signless = array.dtype.kind == "u" and parameter.dtype == f"i{array.itemsize}" and array.dtype.isnative
    if array.dtype != parameter.dtype and not signless:
        raise ValueError(f"expected dtype {parameter.dtype} for {parameter.type}, got {array.dtype}")
    if array.ndim != len(parameter.shape) or any(n not in (None, got) for n, got in zip(parameter.shape, array.shape)):
        raise ValueError(f"expected the shape of {parameter.type}, got {array.shape}")
    given, refusal = array, why_not_writable(value, array) if mode & WRITE else None
    if max(array.shape, default=0) > _LARGEST:
        raise ValueError(f"a dimension of {array.shape} is too large")
    if refusal or not _fits(parameter, array):
        refusal = refusal or (REPEATS if mode & WRITE and repeats_elements(array) else None)
        if refusal and not mode & CAPTURE:  # Of a captured one we only know that it may be written.
            raise ValueError(f"the function writes to it, but {refusal}")
        array = _rearranged(parameter, array)
    offset = parameter.offset or 0
    base = array.ctypes.data - offset * array.itemsize
    if parameter.strides is None:
        words = [base, base, *_dense_words(array.shape)]
    else:
        strides = [got // array.itemsize if s is None else s for s, got in zip(parameter.strides, array.strides)]
        words = [base, base, offset, *array.shape, *strides]
    return PackedArgument(words, array, given if mode & WRITE and array is not given else None, refusal)


class OwnedMemory:
    """Heap memory that a call returned. It is freed with the last array that uses it."""

    def __init__(self, address: int) -> None:
        weakref.finalize(self, release, address).atexit = False


class _ArrayInterface:
    def __init__(self, interface: dict[str, object], owner: object) -> None:
        self.__array_interface__, self.owner = interface, owner


def array_at(address: int, dtype: np.dtype, shape: tuple, strides: tuple | None, owner: object) -> np.ndarray:
    """It keeps the owner of its memory alive."""
    layout = {"typestr": f"|V{dtype.itemsize}", "shape": shape, "strides": strides}
    return np.asarray(_ArrayInterface({"version": 3, "data": (address, False), **layout}, owner)).view(dtype)


def unpack(parameter: Parameter, words: np.ndarray, blocks: dict[int, OwnedMemory]) -> ArrayLike:
    """A result. One that lies in memory that we do not own, such as an argument or a constant, is copied."""
    dtype = parameter.dtype
    if parameter.shape is None:
        return words.view(dtype)[0].item()
    allocated, aligned, offset, *rest = words.tolist()
    rank = len(parameter.shape)
    shape, strides = tuple(rest[:rank]), tuple(stride * dtype.itemsize for stride in rest[rank:])
    if 0 in shape:
        return np.empty(shape, dtype)
    array = array_at(aligned + offset * dtype.itemsize, dtype, shape, strides, blocks.get(allocated))
    return array if allocated in blocks else array.copy()
