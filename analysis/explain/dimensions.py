"""The numbers that a call's sizes rest on, each with a name and the value to explain a plan at."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass
from itertools import chain, count
from keyword import iskeyword
from typing import Literal

from ...base.polynomial import Size, Symbol, product_of, substituted, symbols_of, typical
from ...dialect.bindings import argument_attribute, argument_name
from ...dialect.plan import DIMENSIONS
from ..flow.program import Function
from ..sizes.expressions import Expr, in_order
from ..sizes.symbolic import sizes_of, typical_length
from .formula import FUNCTIONS
from .frames import Leaf


@dataclass(frozen=True)
class Dimension:
    name: str
    argument: int
    axis: int | None
    """None for the value of an integer."""
    value: int
    basis: Literal["given", "bound", "assumed"]


@dataclass(frozen=True)
class Dimensions:
    free: list[Dimension]
    sizes: dict[Leaf, Size]
    """Also of those that the function asserts to follow from others. A symbol's typical value is its dimension's."""

    @property
    def given(self) -> dict[Leaf, int]:
        return {leaf: typical(size) for leaf, size in self.sizes.items()}

    @classmethod
    def of(cls, function: Function, by_name: Mapping[str, int], by_leaf: Mapping[Leaf, int]) -> Dimensions:
        algebra, free, symbols = sizes_of(function).algebra, dict[str, Dimension](), dict[Symbol, Size]()
        found = {leaf: algebra.size(algebra.expressions.as_index(leaf)) for leaf in _leaves(function)}
        own_names = {leaf: _declared_name(function, leaf.detail) for leaf in found}
        letters = (name for name in _letters() if name not in own_names.values())

        def named(leaf: Expr) -> Size:
            twins = [other for other in found if found[other] == found[leaf]]
            name = next(filter(None, map(own_names.get, twins)), None) or next(letters)
            position, axis = leaf.detail
            wished = by_name.get(name, by_leaf.get(leaf.detail))
            bound = min((algebra.bounds[twin] for twin in twins if twin in algebra.bounds), default=None)
            if wished is not None:
                dimension = Dimension(name, position, axis, wished, "given")
            elif bound is not None:
                dimension = Dimension(name, position, axis, bound, "bound")
            else:
                dimension = Dimension(name, position, axis, typical_length(function.snapshot), "assumed")
            least = None if axis is None else 0
            return product_of([Symbol(name, least, free.setdefault(name, dimension).value)])

        for leaf, size in found.items():
            if len(own := symbols_of(size)) == 1 and size == product_of(own) and own[0] not in symbols:
                symbols[own[0]] = named(leaf)
        follows = {leaf for leaf, size in found.items() if symbols.keys() >= set(symbols_of(size))}
        sizes = {leaf.detail: substituted(found[leaf], symbols) if leaf in follows else named(leaf) for leaf in found}
        return cls([*free.values()], sizes)


def _leaves(function: Function) -> list[Expr]:
    """The dynamic dimensions of the arguments, and the integers among those that some size is computed from."""
    expressions, snapshot = sizes_of(function).algebra.expressions, function.snapshot
    dynamic = [size for value in sizes_of(function).dynamic_values for size in expressions.dynamic_extents(value)]
    leaves = (expr for expr in in_order(dynamic) if expr.name == "argument" and str(expr.type) != "i1")
    own = (size for argument in snapshot.arguments for size in expressions.dynamic_extents(argument))
    return sorted({*own, *leaves}, key=lambda leaf: (leaf.detail[0], leaf.detail[1] or 0))


def _declared_name(function: Function, leaf: Leaf) -> str | None:
    """If it can stand in a formula."""
    position, axis = leaf
    if axis is None:
        name = argument_name(function.handle, position)
    else:
        names = argument_attribute(function.handle, position, DIMENSIONS)
        name = getattr(names[axis], "value", None) if isinstance(names, Sized) and axis < len(names) else None
    is_usable = isinstance(name, str) and name.isidentifier() and not iskeyword(name) and name not in FUNCTIONS
    return name if is_usable else None


def _letters() -> Iterator[str]:
    return chain("nmkpq", (f"n{number}" for number in count(6)))
