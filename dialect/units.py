"""Byte counts as users write them."""

import re
from decimal import Decimal

_UNITS = {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9} | {
    prefix + suffix: 1 << shift for prefix, shift in (("k", 10), ("m", 20), ("g", 30)) for suffix in ("", "ib")
}


def parse_bytes(text: str) -> int:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", text.lower())
    if not match or match[2] not in _UNITS:
        raise ValueError(f"'{text}' is not a size such as 4096, 64KiB or 2MiB")
    return int(Decimal(match[1]) * _UNITS[match[2]])
