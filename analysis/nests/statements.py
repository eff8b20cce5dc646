"""A nest as *statements*: stores, each with the loops around it and the term that it stores."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ...base.errors import Location
from ...base.polynomial import Size
from ...dialect.handles import Attribute, Type
from ..flow.ops import Op, ValueId
from ..sizes.expressions import Expr
from .subscripts import Loop, Subscripts

Loops = tuple[Loop, ...]


class Refusal(Exception):
    """Why a nest is not raised, as what follows "since"."""


@dataclass(eq=False)
class Cell:
    """A new buffer, with a place for each trip of some loops: for what an inner loop carries, or a private scalar."""

    element: Type
    loops: Loops
    location: Location


@dataclass(eq=False)
class Access:
    op: Op
    memory: ValueId | Cell
    shape: tuple[Size, ...]
    """That in which it has its subscripts. A flat memref may be seen with more dimensions."""
    subscripts: Subscripts | None
    """None for a gather."""
    loops: Loops
    time: int
    """Its place in the text of the nest."""
    margins: tuple[tuple[int, int], ...] = ()
    """How far it would reach outside on each side of each dimension, but for a condition."""


@dataclass(eq=False)
class Term:
    """A scalar. Without a `name`, it is one of the last three."""

    name: str = ""
    operands: tuple[Term, ...] = ()
    """Those of a gather are its indices."""
    type: Type | None = None
    attributes: Mapping[str, Attribute | int] = field(default_factory=dict)
    location: Location | None = None
    is_dear: bool = False
    """Whether to compute it again costs more than to keep it."""
    given: Expr | None = None
    """It is known ahead of the nest."""
    counter: Loop | None = None
    load: Access | None = None


def under(terms: Iterable[Term]) -> list[Term]:
    """With all that they are made of. Operands come first."""
    order, pending = dict[Term, None](), [*terms][::-1]
    while pending:
        if missing := [operand for operand in pending[-1].operands if operand not in order]:
            pending += reversed(missing)
        else:
            order[pending.pop()] = None
    return [*order]


@dataclass(eq=False)
class Statement:
    """It becomes one linalg op. Several stores are one statement only if they need each other."""

    stores: dict[Access, Term]
    checks: tuple[Term, ...] = ()
    """The assertions that it makes first."""

    @property
    def loops(self) -> Loops:
        return next(iter(self.stores)).loops

    @cached_property
    def terms(self) -> list[Term]:
        return under([*self.checks, *self.stores.values()])

    @cached_property
    def loads(self) -> list[Access]:
        return [term.load for term in self.terms if term.load]


@dataclass
class Nest:
    op: Op
    statements: list[Statement]
    results: list[Cell]
    private: list[Op]
    """The allocs outside it that only it has used, and their frees."""
