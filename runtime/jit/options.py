"""All that a caller of `jit` asks for."""

from __future__ import annotations

import operator
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...pipelines.arguments import Key, Shapes
    from ...pipelines.manager import Steps


class _NotPlain(Exception):
    """Something is an object of this process."""


def _plain(value: object) -> object:
    if value is None or type(value) in (bool, str):
        return value
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    try:
        if isinstance(value, Collection) and not isinstance(value, str | bytes):
            return tuple(map(_plain, value))
        return operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        raise _NotPlain from None


@dataclass(frozen=True)
class JitOptions:
    entry: str | Sequence[str]
    pipeline: Steps
    strict_fp: bool
    shapes: Shapes
    max_shapes: Shapes
    donate: bool | Collection[Key]
    threads: int
    page_weights: bool

    def plain(self) -> JitOptions | None:
        """The same in Python's own types, which another process can take. None if there is no such form."""
        try:
            return replace(self, **{field.name: _plain(getattr(self, field.name)) for field in fields(self)})  # type: ignore[arg-type]
        except _NotPlain:
            return None
