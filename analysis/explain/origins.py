"""Which op of the user's program a buffer stands for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ...base.accesses import WRITE
from ...base.errors import place_of
from ...dialect.bindings import argument_name, children, collect
from ...dialect.handles import Operation
from ...dialect.locations import add_note, layer_of, notes_of
from ...dialect.plan import MOVE
from ...dialect.traits import traits_of
from ..aliases.points_to import points_to_of
from ..flow.ops import Op, ValueId
from ..flow.program import Function

_NAMED_STEPS = 3
_ROUTINE = ("yield", "constant", "index", "index_cast")


def _label(op: Operation) -> str:
    """Its name, and what the name leaves open: a callee, or the rarest steps of a body."""
    if op.name == "func.call":
        return f"func.call @{op.attributes['callee'].value}"
    traits = traits_of(op.name)
    if not traits.structured or traits.fixed_body:
        return op.name
    names = sorted((inner.name for inner in children(op)), key=lambda name: name.startswith("arith."))
    steps = [step for step in dict.fromkeys(name.partition(".")[2] for name in names) if step not in _ROUTINE]
    return f"{op.name} ({', '.join(steps[:_NAMED_STEPS]) or 'copy'})"


def note_names(root: Operation) -> None:
    """Lowering and tiling make the same few ops of many. This keeps what each was."""
    for op in collect(root, lambda name: name.startswith(("linalg.", "tosa.", "tensor.")) and "yield" not in name):
        if "op" not in notes_of(op.location):
            add_note(op, "op", _label(op))


@dataclass(frozen=True)
class Origin:
    op: str
    layer: str | None
    place: str

    @classmethod
    def of(cls, op: Operation) -> Origin:
        location = op.location
        return cls(notes_of(location).get("op") or _label(op), layer_of(location), place_of(location))

    @property
    def name(self) -> str:
        return self.op if self.layer is None else f"{self.layer}: {self.op}"

    def __str__(self) -> str:
        return f"'{self.op}' at {self.place}" if self.layer is None else f"'{self.op}' of {self.layer}"


def writers_of(function: Function, buffer: ValueId) -> list[Op]:
    """In program order."""
    writers = {op for op, _, mode in points_to_of(function).uses_of(buffer) if mode & WRITE}
    return sorted(writers, key=lambda op: op.point)


def computing_op(function: Function, writers: Iterable[Op]) -> Op | None:
    """The first that does more than to start a buffer off, with a constant or a copy."""

    def triviality(op: Op) -> int:
        is_copy = op.structured and not op.regions and len(op.structured.body) <= 1
        return 2 if function.is_fill(op) else 1 if is_copy or op.name == MOVE else 0

    return min(writers, key=triviality, default=None)


def input_in(function: Function, buffer: ValueId) -> str | None:
    """The name of the argument that the caller leaves in a buffer of the arena."""
    first = next(iter(writers_of(function, buffer)), None)
    source = points_to_of(function).root.get(first.operands[0]) if first and first.name == MOVE else None
    if source not in function.snapshot.arguments:
        return None
    name = argument_name(function.handle, position := function.snapshot.arguments.index(source))
    return f"argument {position}" if name is None else f"argument {position}, '{name}'"


def origin_of(function: Function, definition: Op) -> Origin:
    """Of an alloc or a slot. One that is returned goes by what it holds last."""
    writers = writers_of(function, buffer := definition.results[0])
    order = reversed(writers) if buffer in points_to_of(function).returned else writers
    return Origin.of((computing_op(function, order) or definition).handle)
