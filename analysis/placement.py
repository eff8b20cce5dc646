"""Decides which arena each demand goes into, and where."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..dialect.bindings import int_attribute, ir_of
from ..dialect.errors import BufplanError, place_of
from ..dialect.handles import Type
from ..dialect.types import element_alignment, is_identity, static_bytes
from ..planning.packing.greedy import first_fit
from ..planning.packing.model import Buffer, PackingError, peak, validate
from ..planning.packing.solver import solve
from .alignment import suffices
from .demands import Demand, Demands
from .expressions import Expr
from .plannable import is_simple
from .program import Function
from .snapshot import ValueId
from .stacking import stack

_GUEST_ORDERS: list[Callable[[Demand], tuple[int, int]]] = [
    lambda d: (-d.size, d.spans[0][0] - d.spans[-1][1]),
    lambda d: (-d.size, -d.spans[-1][1]),
    lambda d: (-d.size, d.spans[0][0]),
]
"""Among guests of one size: the longest lives first, the last to die, or the first to be born."""
_LISTED = 8
_CLOSE_ENOUGH = 0.01  # Above the lower bound. The last percent takes an exact search, and seconds.


@dataclass
class Placement:
    """The contents of one arena."""

    like: Type
    """A memref type in the arena's memory space."""
    size: int | Expr
    alignment: int
    offsets: dict[Demand, int | Expr] = field(default_factory=dict)
    result: ValueId | None = None
    """The returned alloc whose bytes these are."""


def _movable(demand: Demand) -> bool:
    return demand.pin is None and demand.pool is None and demand.dynamic is None


def _may_lend(function: Function, buffer: ValueId) -> bool:
    """Whether a buffer is a plain result, which each call allocates once."""
    points_to, returns = function.points_to, function.snapshot.named("func.return")
    if buffer not in points_to.returned or len(returns) != 1 or not is_simple(function, buffer):
        return False
    is_certain = function.allocs[buffer].block in (function.snapshot.blocks[0], returns[0].block)
    return is_certain and is_identity(function.snapshot.types[buffer])


def _lodge(guests: list[Demand], size: int) -> dict[Demand, int | Expr]:
    offsets = first_fit([guest.buffer(1) for guest in guests], range(len(guests)), size)
    return {guests[i]: offset for i, offset in offsets.items()}


def lend_results(problem: Demands, demands: list[Demand]) -> list[Placement]:
    """Moves demands, out of the list, into results that are written only after those are dead."""
    function, types, width = problem.function, problem.function.snapshot.types, problem.pointer_width
    hosts = {b: size for b in function.allocs if _may_lend(function, b) and (size := static_bytes(types[b], width))}
    placements = []
    for host, size in sorted(hosts.items(), key=lambda item: -item[1]):
        # A caller of compiled code may pass a result that is aligned for its own elements and no more.
        promised = element_alignment(types[host].element_type, width)
        alignment = max(problem.alignment, promised, int_attribute(function.allocs[host].handle, "alignment"))
        spans = [(a, b + 1) for a, b in problem.useranges.of(host).intervals]
        own = Demand([host], function.allocs[host].location, types[host], size, alignment, spans, pin=0)
        early = (d for d in demands if spans and d.spans[-1][1] <= spans[0][0] and _movable(d) and d.space == own.space)
        fitting = (d for d in early if d.size <= size and d.alignment <= alignment)
        guests = [d for d in fitting if suffices(function, d.sites[0], promised, width)]
        choices = [_lodge(sorted(guests, key=order), size) for order in _GUEST_ORDERS]
        if taken := min(choices, key=lambda chosen: peak([d.buffer(1) for d in demands if d not in chosen])[0]):
            demands[:] = [demand for demand in demands if demand not in taken]
            placements.append(Placement(types[host], size, alignment, {own: 0, **taken}, host))
    return placements


def fill_fast_space(problem: Demands, fast: str, slow: str, capacity: int) -> Placement | None:
    """Puts the most accessed demands of the two spaces into the fast one, and the rest into the slow one."""
    ir = ir_of(problem.function.handle)
    candidates = [d for d in problem.demands if d.space == fast or (d.space == slow and d.pin is None)]
    order = [i for i, d in enumerate(candidates) if d.pin is not None or _movable(d)]
    order.sort(key=lambda i: (candidates[i].pin is None, -problem.traffic(candidates[i])))
    buffers = [demand.buffer(1) for demand in candidates]
    offsets = first_fit(buffers, order, capacity)
    for i, demand in enumerate(candidates):
        if demand.pin is not None and i not in offsets:
            raise BufplanError(f"this pinned buffer passes the capacity of space {fast}", demand.location)
        space = fast if i in offsets else slow
        attr = None if space == "0" else ir.Attribute.parse(space)
        demand.type = ir.MemRefType.get(demand.type.shape, demand.type.element_type, memory_space=attr)
    if not offsets:
        return None
    taken = [candidates[i] for i in offsets]
    _validate(problem, taken, [buffers[i] for i in offsets], list(offsets.values()))
    size = max(offset + candidates[i].size for i, offset in offsets.items())
    return Placement(taken[0].type, size, max(d.alignment for d in taken), dict(zip(taken, offsets.values())))


def _failure(problem: Demands, demands: list[Demand], error: PackingError) -> BufplanError:
    culprits = [demands[i] for i in error.culprits]
    lines = [f"{place_of(d.location)}: note: a buffer of {d.size} bytes" for d in culprits[:_LISTED]]
    if len(culprits) > _LISTED:
        lines.append(f"note: and {len(culprits) - _LISTED} smaller ones")
    message = f"cannot pack memory space {demands[0].space} of @{problem.function.name}: {error}"
    return BufplanError("\n".join([message, *lines]), (culprits or demands)[0].location)


def _validate(problem: Demands, demands: list[Demand], buffers: list[Buffer], offsets: list[int]) -> None:
    try:
        validate([replace(buffer, name="a pinned buffer") for buffer in buffers], offsets)
    except PackingError as error:
        raise _failure(problem, demands, error) from None


def pack(problem: Demands, demands: list[Demand], capacity: int | None, effort: str) -> Placement:
    """One arena for demands of one memory space."""
    dynamic = next((demand for demand in demands if demand.dynamic), None)
    if dynamic and capacity is not None:
        message = "this size has no declared bound, so no capacity can be promised; see 'bufplan.max_shape'"
        raise BufplanError(message, dynamic.location)
    rounded = [demand.buffer(problem.alignment) for demand in demands]
    try:
        solution = solve(
            rounded, effort="low" if dynamic else effort, tolerance=0 if effort == "high" else _CLOSE_ENOUGH
        )
        offsets = solution.offsets
        problem.function.program.statistics["lower bound"] += 0 if dynamic else solution.lower_bound
        size = max(offset + demand.size for demand, offset in zip(demands, offsets))
        if capacity is not None and size > capacity:
            solution = solve([demand.buffer(1) for demand in demands], capacity, effort)
            offsets, size = solution.offsets, solution.height
    except PackingError as error:
        raise _failure(problem, demands, error) from None
    if size >= 1 << (problem.pointer_width - 1):
        message = f"an arena of {size} bytes overflows {problem.pointer_width}-bit addresses"
        raise BufplanError(message, problem.function.handle.location)
    alignment = max(problem.alignment, *(demand.alignment for demand in demands))
    placement = Placement(demands[0].type, size, alignment, dict(zip(demands, offsets)))
    if dynamic:
        order = [demands[i] for i in sorted(range(len(demands)), key=offsets.__getitem__)]
        stacked, placement.size = stack(problem.bytes, order, alignment)
        placement.offsets.update(stacked)
    return placement


def by_space(demands: list[Demand]) -> dict[str, list[Demand]]:
    spaces: dict[str, list[Demand]] = defaultdict(list)
    for demand in demands:
        spaces[demand.space].append(demand)
    return spaces
