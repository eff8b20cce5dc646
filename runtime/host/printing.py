"""The functions behind `vector.print`, and the `printMemref` family, with the output that `mlir-runner` gives.

MLIR's own libraries of them come only with its tools, which are too large to depend on.
"""

import ctypes
import math
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import cast

import numpy as np

_ELEMENTS = {"I8": "i1", "I16": "i2", "I32": "i4", "I64": "i8", "Ind": "u8", "F16": "f2", "F32": "f4", "F64": "f8"}
_ELEMENTS |= {"BF16": "V2", "C32": "c8", "C64": "c16"}
_PUNCTUATION = {"Open": "( ", "Close": " )", "Comma": ", ", "Newline": "\n"}
_NUMBERS: dict[str, type] = {
    "I64": ctypes.c_int64,
    "U64": ctypes.c_uint64,
    "F32": ctypes.c_float,
    "F64": ctypes.c_double,
}


def flush_output() -> None:
    """What libraries have printed, so that our own output comes after it."""
    ctypes.CDLL(None).fflush(None)


def _write(text: str) -> None:
    flush_output()
    print(text, end="", file=sys.stdout, flush=True)


def _spelled(number: bytes | complex | float) -> str:
    if isinstance(number, bytes):  # A `bf16` is the high half of an `f32`.
        number = np.frombuffer(bytes(2) + number, "<f4").item()
    if isinstance(number, complex):
        return f"({_spelled(number.real)},{_spelled(number.imag)})"
    if isinstance(number, int):
        return str(number)
    return "-nan" if math.isnan(number) and math.copysign(1, number) < 0 else f"{number:g}"


def _nested(items: list, rank: int, depth: int = 1) -> str:
    if depth > rank:
        return _spelled(cast(float, items))
    separator = ", " + "\n" * (depth < rank) + " " * depth
    return "[" + separator.join(_nested(item, rank, depth + 1) for item in items) + "]"


def _print_memref(dtype: np.dtype, with_data: bool, rank: int, descriptor: int) -> None:
    _, base, offset, *rest = (ctypes.c_ssize_t * (3 + 2 * rank)).from_address(descriptor)
    sizes, strides = rest[:rank], rest[rank:]
    _write(f"Unranked Memref base@ = {base:#x} rank = {rank} offset = {offset} sizes = {sizes} strides = {strides}")
    if with_data:
        places = (
            base + dtype.itemsize * (offset + sum(np.multiply(at, strides).tolist())) for at in np.ndindex(*sizes)
        )
        elements = np.frombuffer(b"".join(ctypes.string_at(int(place), dtype.itemsize) for place in places), dtype)
        _write(f" data = \n{_nested(elements.reshape(sizes or 1).tolist(), max(rank, 1))}")
    _write("\n")


def _by_pointer(printer: Callable[[int, int], None], unranked: int) -> None:
    printer(*(ctypes.c_ssize_t * 2).from_address(unranked))


def _print_half(dtype: np.dtype, bits: int) -> None:
    _write(_spelled(np.frombuffer(bits.to_bytes(2, "little"), dtype).item()))


@cache
def printers() -> dict:
    """C functions, by their symbols."""
    void = partial(ctypes.CFUNCTYPE, None)
    found = {f"print{name}": void()(partial(_write, text)) for name, text in _PUNCTUATION.items()}
    found |= {f"print{name}": void(kind)(lambda number: _write(_spelled(number))) for name, kind in _NUMBERS.items()}
    found["printString"] = void(ctypes.c_char_p)(lambda text: _write(text.decode(errors="replace")))
    for name in ("F16", "BF16"):
        found[f"print{name}"] = void(ctypes.c_uint16)(partial(_print_half, np.dtype(_ELEMENTS[name])))
    for name, dtype in _ELEMENTS.items():
        for symbol, with_data in ((f"printMemref{name}", True), (f"printMemrefShape{name}", False)):
            printer = partial(_print_memref, np.dtype(dtype), with_data)
            found[symbol] = void(ctypes.c_int64, ctypes.c_void_p)(printer)
            found[f"_mlir_ciface_{symbol}"] = void(ctypes.c_void_p)(partial(_by_pointer, printer))
    return found
