"""Which buffers may share memory, under a choice of ordering. The planner asks this too.

liveness = BufferLiveness(function, ordering="dependency")
liveness.may_interfere(a, b)
liveness.maybe_live_out(a)
"""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import NamedTuple

from ...base.accesses import READ, WRITE
from ...base.errors import BufplanError
from ...base.extensions import note_extension
from ...dialect.handles import Value
from ...dialect.plan import SLOT, Ordering
from ...dialect.semantics import POINTER
from ...dialect.types import space_name
from ..aliases.points_to import points_to_of
from ..aliases.precedence import Precedence
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from .contents import contents_of
from .guards import contradict, guards_of
from .userange import Userange, useranges_of

Colorer = Callable[[Value], Hashable]

BY_MEMORY_SPACE = "memory-space"


def color_by_memory_space(buffer: Value) -> Hashable:
    return space_name(buffer.type)


_COLORERS: dict[str, Colorer] = {BY_MEMORY_SPACE: color_by_memory_space}


def register_colorer(name: str) -> Callable[[Colorer], Colorer]:
    """A decorator that makes a colorer available to the `colorer` option of passes."""

    def register(colorer: Colorer) -> Colorer:
        _COLORERS[name] = colorer
        note_extension(f"colorer {name}")
        return colorer

    return register


def colorer_named(name: str) -> Colorer:
    if name not in _COLORERS:
        raise BufplanError(f"unknown colorer '{name}'; there are {', '.join(_COLORERS)}")
    return _COLORERS[name]


class _Accesses(NamedTuple):
    """Bitsets of points."""

    own: int
    unfinished: int
    """The earlier ones that may still be running then."""


class BufferLiveness:
    """Under the "dependency" ordering, ops that do not depend on each other may run at once: see `precedence.py`."""

    def __init__(
        self, function: Function, ordering: Ordering = "sequential", colorer: Colorer = color_by_memory_space
    ) -> None:
        self._function = function
        self.ordering = ordering
        self._colorer = colorer
        self._colors: dict[ValueId, Hashable] = {}
        self._accesses: dict[ValueId, _Accesses] = {}

    def color(self, buffer: ValueId) -> Hashable:
        if buffer not in self._colors:
            self._colors[buffer] = self._colorer(self._function.snapshot.values[buffer])
        return self._colors[buffer]

    def lifetime(self, buffer: ValueId) -> Userange:
        """Where its contents matter, in program order."""
        return contents_of(self._function).of(buffer)

    @cached_property
    def live_out_buffers(self) -> frozenset[ValueId]:
        """The buffers that may outlive the call: returned, or captured."""
        points_to = points_to_of(self._function)
        return frozenset(points_to.returned) | frozenset(points_to.captured)

    def maybe_live_out(self, buffer: ValueId) -> bool:
        return buffer in self.live_out_buffers

    def may_interfere(self, a: ValueId, b: ValueId) -> bool:
        """Whether the two cannot share memory. Buffers of different colours never can."""
        if a == b:
            return useranges_of(self._function).interferes_with_itself(a)
        makers = self._maker(a), self._maker(b)
        if not (makers[0] and makers[1]) or makers[0].block.concurrent is not makers[1].block.concurrent:
            return True
        if self.color(a) != self.color(b):
            return True
        meet = (self.ordering == "dependency" and self._may_run_at_once(a, b)) or self._lives_meet(a, b)
        return meet and not contradict(guards_of(self._function).of(a), guards_of(self._function).of(b))

    def _maker(self, buffer: ValueId) -> Op | None:
        """Of a buffer that is made here, and whose uses we all see."""
        op = self._function.snapshot.defining_op(buffer)
        is_ours = op and (op.traits.fresh or op.name == SLOT) and buffer not in points_to_of(self._function).captured
        return op if is_ours else None

    def _lives_meet(self, a: ValueId, b: ValueId) -> bool:
        return self.lifetime(a).interferes(self.lifetime(b))

    def _may_run_at_once(self, a: ValueId, b: ValueId) -> bool:
        first, second = self._accesses_of(a), self._accesses_of(b)
        return bool(first.own & second.unfinished or second.own & first.unfinished)

    @cached_property
    def _precedence(self) -> Precedence:
        return Precedence(points_to_of(self._function))

    def _accesses_of(self, buffer: ValueId) -> _Accesses:
        if buffer not in self._accesses:
            uses = points_to_of(self._function).uses_of(buffer)
            ops = {
                op for op, _, mode in uses if mode & (READ | WRITE) or op.name in (POINTER, "func.call", "func.return")
            }
            self._accesses[buffer] = _Accesses(sum(1 << op.point for op in ops), self._precedence.unfinished_at(ops))
        return self._accesses[buffer]
