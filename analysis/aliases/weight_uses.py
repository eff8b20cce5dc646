"""Which ops use each weight of a program on memrefs. Such a weight is a large constant global.

A streamed argument is read in the same way.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from ...dialect.bindings import attribute, children, symbol_name
from ...dialect.constants import is_weight
from ...dialect.handles import Operation
from ...dialect.plan import PAGED, STREAMED, WEIGHTS_READ, marked_positions
from ...dialect.types import is_identity, layout_of
from ..flow.ops import Op, ValueId
from ..flow.program import Function, Program


class ViewUse(NamedTuple):
    """An op that does more than take a view of a constant, or measure it."""

    function: Function
    op: Op
    value: ValueId
    """The constant, or the view of it."""
    maker: Op | None
    """The constant's own op. An argument has none."""

    @property
    def is_plain_copy(self) -> bool:
        """Whether it copies the view as it is, to a buffer whose address a reader could be given."""
        op, types = self.op, self.function.snapshot.types
        is_copy = op.structured and op.structured.is_plain_copy and not op.results
        if not (is_copy or op.name == WEIGHTS_READ) or op.operands[0] != self.value:
            return False
        source, target = (types[value] for value in op.operands[:2])
        return bool(layout_of(source) and layout_of(target)) and target.memory_space is None

    @property
    def is_lookup(self) -> bool:
        """Whether it picks single elements, by indices that it computes."""
        is_in_a_body = self.op.structured and self.value not in self.op.operands[: len(self.op.structured.maps)]
        return bool(is_in_a_body) or self.op.name in ("memref.load", "tensor.extract")


def uses_through_views(function: Function, maker: Op | None, value: ValueId) -> Iterator[ViewUse]:
    for user in dict.fromkeys(function.snapshot.users[value]):
        if user.traits.view and user.operands[0] == value:
            yield from uses_through_views(function, maker, user.results[0])
        elif not user.traits.measures:
            yield ViewUse(function, user, value, maker)


@dataclass
class GlobalWeight:
    op: Operation
    uses: list[ViewUse] = field(default_factory=list)

    @property
    def is_paged(self) -> bool:
        """A later pass may have used a marked one in another way."""
        return attribute(self.op, PAGED) is not None and all(use.is_plain_copy for use in self.uses)


def _holds_a_weight(op: Operation) -> bool:
    if op.name != "memref.global" or "constant" not in op.attributes or not is_weight(attribute(op, "initial_value")):
        return False
    type_ = op.attributes["type"].value
    return is_identity(type_) and type_.memory_space is None


def global_weights(program: Program) -> dict[str, GlobalWeight]:
    """Those that are used, by symbol, in the order of their first uses."""
    known = {symbol_name(op): op for op in children(program.root) if _holds_a_weight(op)}
    found: dict[str, GlobalWeight] = {}
    for function in (function for function in program.functions if known and function.holds("memref.get_global")):
        names = {op: op.handle.attributes["name"].value for op in function.snapshot.named("memref.get_global")}
        uses = (use for op in names if names[op] in known for use in uses_through_views(function, op, op.results[0]))
        for use in sorted(uses, key=lambda use: use.op.point):
            name = names[cast(Op, use.maker)]
            found.setdefault(name, GlobalWeight(known[name])).uses.append(use)
    return found


def streamed_arguments(function: Function) -> dict[int, list[ViewUse]]:
    """Their uses, by position."""
    positions = marked_positions(function.handle, STREAMED)
    return {i: [*uses_through_views(function, None, function.snapshot.arguments[i])] for i in positions}
