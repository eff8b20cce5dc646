"""The carriers that only ever forward one value: results of calls, selects and regions, and arguments of blocks."""

from __future__ import annotations

import heapq

from ..flow.ops import ValueId
from ..flow.program import Function, analysis
from .points_to import points_to_of

_UNKNOWN = [ValueId(-1), ValueId(-2)]
"""As the sources of a carrier that may be a view, or something new: two values that are no others."""


@analysis
def forwarded_values(function: Function) -> dict[ValueId, ValueId]:
    """Each with that value. A carrier is taken to forward one until two are seen to reach it, so cycles do no harm."""
    sources = {root: _exact_sources(function, root) for root in points_to_of(function).sources}
    origins: dict[ValueId, ValueId] = {}
    pending = sorted(sources)
    while pending:
        if origins.get(carrier := heapq.heappop(pending)) == carrier:
            continue
        reaching = {origins.get(value) if value in sources else value for value in sources[carrier]}
        known = [value for value in reaching if value is not None]
        if known and (origin := known[0] if len(known) == 1 else carrier) != origins.get(carrier):
            origins[carrier] = origin
            for taker in points_to_of(function).takers.get(carrier, ()):
                heapq.heappush(pending, taker)
    return {carrier: origin for carrier, origin in origins.items() if origin != carrier}


def _exact_sources(function: Function, carrier: ValueId) -> list[ValueId]:
    """The values one of which it is."""
    snapshot, points_to = function.snapshot, points_to_of(function)
    op, sources = snapshot.defining_op(carrier), points_to.sources[carrier]
    if not snapshot.is_memref[carrier] or carrier in points_to.buffers(carrier):
        return _UNKNOWN
    if op and op.name == "func.call":
        callee, result = function.program[op.callee], op.results.index(carrier)
        values = (end.operands[result] for end in callee.snapshot.named("func.return"))
        returned = {forwarded_values(callee).get(value, value) for value in values}
        handed = [i for i in range(len(op.operands)) if points_to.operand_forwarded(op, i)]
        given = {callee.snapshot.arguments[i]: op.operands[i] for i in handed}
        return [given[value] for value in returned] if returned <= given.keys() else _UNKNOWN
    is_plain = op is None or op.regions or op.name == "arith.select"
    return sources if is_plain and all(snapshot.types[v] == snapshot.types[carrier] for v in sources) else _UNKNOWN
