"""Byte counts as users write them."""

import re
from decimal import Decimal
from typing import NewType

Bytes = NewType("Bytes", int)
"""As the type of a pass's option, it lets users write a unit, as in `2MiB`."""

_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9} | {
    prefix + suffix: 1 << shift for prefix, shift in (("k", 10), ("m", 20), ("g", 30)) for suffix in ("", "ib")
}


def parse_bytes(text: str) -> Bytes:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", text.lower())
    if not match or match[2] not in _UNITS:
        raise ValueError(f"'{text}' is not a size such as 4096, 64KiB or 2MiB")
    return Bytes(int(Decimal(match[1]) * _UNITS[match[2]]))


def describe_allocations(count: int, size: int) -> str:
    return f"{count} {'allocation' if count == 1 else 'allocations'}, {size:,} bytes"


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def largest_size(pointer_width: int) -> int:
    """Of a dimension, and of a buffer in bytes. The sum of two still fits an index."""
    return (1 << pointer_width - 2) - 1
