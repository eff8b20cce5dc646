"""Pipeline text as a tree, and option text as typed values."""

from __future__ import annotations

import re
import typing
from typing import Literal, NamedTuple

from ..base.errors import BufplanError
from ..base.units import Bytes, parse_bytes
from ..passes._base import options_of

_MAX_DEPTH = 32  # Far more than modules ever nest.


class Element(NamedTuple):
    """`name{options}`, or `name(nested)`."""

    name: str
    options: str = ""
    nested: list[Element] | None = None


def _split(text: str, separators: str) -> list[str]:
    """Splits at the separators that are outside all brackets and quotes."""
    parts = [""]
    closers: list[str] = []
    for token in re.findall(r"\"[^\"]*\"|'[^']*'|.", text, re.DOTALL):
        if token in separators and not closers:
            parts.append("")
            continue
        parts[-1] += token
        if token in "({":
            closers.append(")" if token == "(" else "}")
        elif token in ")}" and (not closers or closers.pop() != token):
            raise BufplanError(f"unbalanced '{token}' in pipeline '{text}'")
        if len(closers) > _MAX_DEPTH:
            raise BufplanError(f"the pipeline nests more than {_MAX_DEPTH} deep")
    if closers:
        raise BufplanError(f"missing '{closers[-1]}' in pipeline '{text}'")
    return [part.strip() for part in parts if part.strip()]


def parse_pipeline(text: str) -> list[Element]:
    elements = []
    for part in _split(text, ","):
        match = re.fullmatch(r"([\w.$-]+)\s*(?:\{(.*)\}|\((.*)\))?", part, re.DOTALL)
        if not match:
            raise BufplanError(f"cannot parse '{part}' as a pass")
        elements.append(Element(match[1], match[2] or "", None if match[3] is None else parse_pipeline(match[3])))
    return elements


def _convert(text: str, type_: type) -> object:
    origin, arguments = typing.get_origin(type_), typing.get_args(type_)
    if type_ is bool:
        if text.lower() not in ("", "true", "1", "false", "0"):
            raise ValueError(f"'{text}' is neither true nor false")
        return text.lower() not in ("false", "0")
    if origin is Literal:
        if text not in map(str, arguments):
            raise ValueError(f"'{text}' is not one of {', '.join(map(str, arguments))}")
        return arguments[[str(a) for a in arguments].index(text)]
    if origin is dict:
        pairs = (entry.rpartition(":") for entry in text.split(",") if entry)
        return {key or "0": _convert(value, arguments[1]) for key, _, value in pairs}
    if str in arguments:
        return text
    if type(None) in arguments:
        return _convert(text, arguments[0])
    if type_ is int and not re.fullmatch(r"-?\d+", text):
        raise ValueError(f"'{text}' is not an integer")
    return parse_bytes(text) if type_ is Bytes else type_(text)


def parse_options(name: str, cls: type, options: str) -> dict[str, object]:
    """The fields of a pass or a pipeline, from MLIR's `key=value` syntax. The last mention wins."""
    hints, values = typing.get_type_hints(cls), {}
    fields = {key: field.name for key, field in options_of(cls).items()}
    for entry in _split(options, " \t\n"):
        key, _, text = entry.partition("=")
        if key not in fields:
            raise BufplanError(f"'{name}' has no option '{key}'; it has {', '.join(fields) or 'none'}")
        try:
            values[fields[key]] = _convert(text[1:-1] if text[:1] in ("'", '"', "{") else text, hints[fields[key]])
        except ValueError as error:
            raise BufplanError(f"option '{key}' of '{name}': {error}") from None
    return values
