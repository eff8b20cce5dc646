"""Whether the statements of a nest may each run through all their iterations before the next starts.

They may if two accesses that meet do so only within one trip of each loop around both, and then keep their order.
A statement may read what it writes only at the very place that it writes, which makes its other loops reductions.
"""

from collections import defaultdict
from itertools import takewhile

from ...base.errors import place_of
from ...base.polynomial import at_most
from ..aliases.apart import MARK_THEM, are_apart
from ..flow.ops import ValueId
from ..flow.program import Function
from .statements import Access, Cell, Nest, Refusal, Statement
from .subscripts import Subscript


def _never_meet(a: Subscript, b: Subscript) -> bool:
    steps, gap = {coefficient for _, coefficient in (*a.terms, *b.terms)}, a.offset - b.offset
    are_interleaved = len(steps) == 1 and isinstance(gap, int) and gap % steps.pop() != 0
    return are_interleaved or at_most(a.last + 1, b.first) or at_most(b.last + 1, a.first)


def _pairs(a: Access, b: Access) -> list[tuple[Subscript, Subscript]] | None:
    """None unless both have subscripts in one shape of one memory."""
    if a.subscripts is None or b.subscripts is None or a.memory != b.memory or a.shape[1:] != b.shape[1:]:
        return None
    return [*zip(a.subscripts, b.subscripts)]


def _are_disjoint(function: Function, a: Access, b: Access) -> bool:
    if a.memory == b.memory:
        return not b.margins and any(_never_meet(*pair) for pair in _pairs(a, b) or ())
    return isinstance(a.memory, Cell) or isinstance(b.memory, Cell) or are_apart(function, a.memory, b.memory)


def _meet_in_one_trip(a: Access, b: Access) -> bool:
    if (pairs := _pairs(a, b)) is None:
        return False
    common = (loop for loop, _ in takewhile(lambda loops: loops[0] is loops[1], zip(a.loops, b.loops)))
    told = {own.terms[0][0] for own, other in pairs if own == other and len(own.terms) == 1}
    return all(loop in told or loop.trips == 1 for loop in common)


def _is_in_place(store: Access, load: Access) -> bool:
    return load.loops == store.loops and _pairs(store, load) is not None and load.subscripts == store.subscripts


def _check_store(statement: Statement, store: Access) -> None:
    terms = [own.terms for own in store.subscripts or ()]
    moving = [loop for own in terms for loop, _ in own]
    if any(len(own) > 1 for own in terms) or len({*moving}) < len(moving):
        raise Refusal(f"the store at {place_of(store.op.location)} does not have a dimension for each of its loops")
    repeats = any(loop not in moving and loop.trips != 1 for loop in store.loops)
    if repeats and not any(_is_in_place(store, load) for load in statement.loads):
        raise Refusal(f"each trip overwrites what the last has stored at {place_of(store.op.location)}")


def _refusal(store: Access, other: Access) -> Refusal:
    places = f"the store at {place_of(store.op.location)} and the access at {place_of(other.op.location)}"
    if store.memory != other.memory:
        return Refusal(f"{places} may meet, if two memrefs overlap; {MARK_THEM}")
    return Refusal(f"{places} may meet in different trips")


def _first_conflict(function: Function, statements: list[Statement]) -> tuple[int, int, Refusal] | None:
    """Two statements that would have to run together."""
    by_memory: dict[ValueId | Cell, list[tuple[int, Access]]] = defaultdict(list)
    for number, statement in enumerate(statements):
        for access in (*statement.loads, *statement.stores):
            by_memory[access.memory].append((number, access))
    for own, statement in enumerate(statements):
        for store in statement.stores:
            for theirs, other in (pair for accesses in by_memory.values() for pair in accesses):
                if other is store or _are_disjoint(function, store, other):
                    continue
                if other.margins:  # It reads a copy, which is made ahead of the nest.
                    raise _refusal(store, other)
                if own == theirs and (other in statement.stores or not _is_in_place(store, other)):
                    raise _refusal(store, other)
                keeps_order = (other.time < store.time) == (theirs < own)
                if own != theirs and not (keeps_order and _meet_in_one_trip(store, other)):
                    return min(own, theirs), max(own, theirs), _refusal(store, other)
    return None


def distributed(function: Function, nest: Nest) -> Nest:
    """Statements that need each other are joined, if they have the same loops. Raises a Refusal."""
    statements = [*nest.statements]
    while conflict := _first_conflict(function, statements):
        first, last, refusal = conflict
        joined = statements[first : last + 1]
        if any(statement.loops != joined[0].loops for statement in joined):
            raise refusal
        stores = {store: term for statement in joined for store, term in statement.stores.items()}
        checks = dict.fromkeys(check for statement in joined for check in statement.checks)
        statements[first : last + 1] = [Statement(stores, tuple(checks))]
    for statement in statements:
        for store in statement.stores:
            _check_store(statement, store)
    return Nest(nest.op, statements, nest.results, nest.private)
