"""The nests on memrefs that have stayed as they were, and why."""

from typing import NamedTuple

from ...base.errors import place_of
from ...dialect.locations import notes_of
from ...dialect.plan import NOT_RAISED
from ..flow.program import Program
from ..nests.subscripts import ANY_LOOP


class Unraised(NamedTuple):
    place: str
    reason: str

    def __str__(self) -> str:
        return f"this nest does not run in tiles, since {self.reason}"


def unraised_in(program: Program) -> list[Unraised]:
    """In the order of the text."""
    functions = (function for function in program.functions if not program.is_fallback(function.name))
    ops = (op for f in functions for op in f.snapshot.ops if op.name in ANY_LOOP or (op.structured and not op.results))
    reasons = ((op.location, notes_of(op.location).get(NOT_RAISED)) for op in ops)
    return [*dict.fromkeys(Unraised(place_of(location), reason) for location, reason in reasons if reason)]
