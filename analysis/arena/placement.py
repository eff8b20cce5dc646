"""Decides which arena each demand goes into, and where."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import combinations

from ...base.errors import BufplanError, place_of
from ...base.polynomial import Size, typical, unit_of
from ...base.units import Bytes, round_up
from ...dialect.bindings import int_attribute, ir_of
from ...dialect.handles import Type
from ...dialect.types import element_alignment, is_identity
from ...planning.packing.greedy import first_fit, orders
from ...planning.packing.model import Buffer, PackingError, Solution, height_of, peak, validate
from ...planning.packing.solver import solve
from ..aliases.alignment import suffices
from ..aliases.plannable import is_simple
from ..aliases.points_to import points_to_of
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from ..lifetimes.contents import contents_of
from ..sizes.expressions import Expr
from ..sizes.symbolic import sizes_of
from .demands import Demand, Demands
from .stacking import stack, stacked_height

_GUEST_ORDERS: list[Callable[[Demand], tuple[int, int]]] = [
    lambda d: (-d.size, d.spans[0][0] - d.spans[-1][1]),
    lambda d: (-d.size, -d.spans[-1][1]),
    lambda d: (-d.size, d.spans[0][0]),
]
"""Among guests of one size: the longest lives first, the last to die, or the first to be born."""
_LENGTHS = (0, 1 / 64, 1 / 16, 1 / 4, 1, 4)
"""At which stackings are compared, as shares of the typical one."""
_LISTED = 8
_MOST_WITH_ALTERNATIVES = 1000  # Demands. First fit may compare each pair.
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
    scope: Op | None = None
    """The concurrent op whose workers each have such an arena."""


def _movable(demand: Demand) -> bool:
    return demand.pin is None and demand.pool is None and demand.dynamic is None


def _may_lend(function: Function, buffer: ValueId) -> bool:
    """Whether a buffer is a plain result, which each call allocates once."""
    points_to, returns = points_to_of(function), function.snapshot.named("func.return")
    if buffer not in points_to.returned or len(returns) != 1 or not is_simple(function, buffer):
        return False
    is_certain = function.allocs[buffer].block in (function.snapshot.blocks[0], returns[0].block)
    return is_certain and is_identity(function.snapshot.types[buffer])


def _in_units(problem: Demands, demand: Demand, unit: Size) -> Demand | None:
    """The demand with its size as a multiple of a result's unit. None if it does not grow as that does."""
    if demand.pin is not None or demand.pool is not None or (unit == 1 and demand.dynamic):
        return None
    if unit == 1:
        return demand
    size = problem.exact_bytes(demand.sites[0])
    is_plain = not problem.guard and demand.sites[0] not in points_to_of(problem.function).observed
    is_plain = is_plain and all(problem.exact_bytes(site) == size for site in demand.sites)
    return replace(demand, size=Bytes(typical(size // unit))) if is_plain and unit_of(size) == unit else None


def _lies_between(demand: Demand, spans: list[tuple[int, int]]) -> bool:
    """Whether it lives before a result is first written, or while that waits to be written anew."""
    return all(stop <= first or last <= start for start, stop in demand.spans for first, last in spans)


def _lodge(guests: list[Demand], size: int) -> dict[Demand, int]:
    offsets = first_fit([guest.buffer(1) for guest in guests], range(len(guests)), size)
    return {guests[i]: offset for i, offset in offsets.items()}


def _lend(problem: Demands, host: ValueId, demands: list[Demand]) -> Placement | None:
    """Takes the guests out of `demands`. A dynamic result is a static one whose offsets all count in its unit."""
    function, width, type_ = problem.function, problem.pointer_width, problem.function.snapshot.types[host]
    # A caller of compiled code may pass a result that is aligned for its own elements and no more.
    promised, unit = element_alignment(type_.element_type, width), unit_of(problem.exact_bytes(host))
    alignment = max(problem.alignment, promised, int_attribute(function.allocs[host].handle, "alignment"))
    spans, size = (
        [(a, b + 1) for a, b in contents_of(function).of(host).intervals],
        typical(problem.exact_bytes(host) // unit),
    )
    own = Demand([host], function.allocs[host].location, type_, Bytes(size), alignment, spans, pin=0)
    idle = (d for d in demands if spans and d.space == own.space and _lies_between(d, spans))
    scaled = {guest: d for d in idle if d.alignment <= alignment and (guest := _in_units(problem, d, unit))}
    guests = [d for d in scaled if d.size <= size and all(suffices(function, s, promised, width) for s in d.sites)]

    def left(chosen: dict[Demand, int]) -> list[Demand]:
        gone = {scaled[guest] for guest in chosen}
        return [demand for demand in demands if demand not in gone]

    choices = [_lodge(sorted(guests, key=order), size) for order in _GUEST_ORDERS]
    if not (taken := min(choices, key=lambda chosen: peak([demand.buffer(1) for demand in left(chosen)])[0])):
        return None
    demands[:] = left(taken)
    if unit == 1:
        return Placement(type_, size, alignment, {own: 0, **taken}, host)
    count = problem.sizes.make("maxsi", sizes_of(problem.function).algebra.expression(unit), 0)
    for demand in (own, *taken):
        demand.dynamic = problem.bytes.product([count, demand.size])
    offsets = {guest: problem.bytes.product([count, offset]) if offset else 0 for guest, offset in taken.items()}
    return Placement(type_, own.dynamic or 0, alignment, {own: 0, **offsets}, host)


def lend_results(problem: Demands, demands: list[Demand]) -> list[Placement]:
    """Moves demands, out of the list, into results that hold nothing while those live."""
    function, sizes = problem.function, sizes_of(problem.function)
    hosts = {buffer: problem.exact_bytes(buffer) for buffer in function.allocs if _may_lend(function, buffer)}
    known = (b for b, size in hosts.items() if isinstance(size, int) or sizes.algebra.known_at_entry(size))
    largest_first = sorted((buffer for buffer in known if hosts[buffer] != 0), key=lambda b: -typical(hosts[b]))
    return [placement for host in largest_first if (placement := _lend(problem, host, demands))]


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


def _first_fits(demands: list[Demand], buffers: list[Buffer]) -> Iterator[Solution]:
    """Packings in which the demands that exclude each other may share bytes."""
    excludes = cache(lambda i, j: demands[i].excludes(demands[j]))
    for order in orders(buffers):
        placed = first_fit(buffers, order, may_share=lambda i, j: excludes(min(i, j), max(i, j)))
        offsets = [placed[i] for i in range(len(buffers))]
        yield Solution(offsets, height_of(buffers, offsets), max(buffer.size for buffer in buffers))


def _solve_by_pairs(problem: Demands, demands: list[Demand], capacity: int | None) -> Solution:
    """Where time does not tell which demands interfere."""
    for pair in combinations((demand for demand in demands if demand.pin is not None), 2):
        if not pair[0].excludes(pair[1]):
            _validate(problem, [*pair], [d.buffer(1) for d in pair], [d.pin or 0 for d in pair])
    best = min(_first_fits(demands, [demand.buffer(1) for demand in demands]), key=lambda found: found.height)
    if capacity is not None and best.height > capacity:
        largest = sorted(range(len(demands)), key=lambda i: -demands[i].size)
        raise PackingError(f"found no packing within {capacity} bytes: the best takes {best.height}", False, largest)
    return best


def _solve(demands: list[Demand], granule: int, effort: str) -> Solution:
    """The solver keeps apart whatever meets in time. First fit can let alternatives of different sizes share bytes."""
    buffers = [demand.buffer(granule) for demand in demands]
    solution = solve(buffers, effort=effort, tolerance=0 if effort == "high" else _CLOSE_ENOUGH)
    optional = [demand for demand in demands if demand.presence]
    has_several_sizes = len({demand.size for demand in optional}) > 1
    if has_several_sizes and len(demands) <= _MOST_WITH_ALTERNATIVES:
        for found in _first_fits(demands, buffers):
            if found.height < solution.height:
                solution = replace(found, lower_bound=min(found.height, solution.lower_bound))
    return solution


def _bottom_to_top(demands: list[Demand], offsets: list[int]) -> list[Demand]:
    return [demands[i] for i in sorted(range(len(demands)), key=offsets.__getitem__)]


def _stacking_order(problem: Demands, demands: list[Demand], offsets: list[int]) -> list[Demand]:
    """That of the typical packing; or of one for the shortest call, if that is lower there and higher at no length."""
    usual = _bottom_to_top(demands, offsets)
    if all(demand.dynamic for demand in demands) or any(d.liveness or d.pin is not None for d in demands):
        return usual
    sizes = [{demand: problem.bytes_at(demand, scale) for demand in demands} for scale in _LENGTHS]
    shortest = [replace(demand, size=sizes[0][demand]).buffer(problem.alignment) for demand in demands]
    others = (
        _bottom_to_top(demands, solve(shortest, effort="low").offsets),
        sorted(usual, key=lambda d: bool(d.dynamic)),
    )
    heights = [[stacked_height(order, own) for own in sizes] for order in (usual, *others)]
    no_higher = (pair for pair in zip(heights, (usual, *others)) if all(map(operator.le, pair[0], heights[0])))
    return min(no_higher, key=lambda pair: pair[0])[1]


def pack(problem: Demands, demands: list[Demand], capacity: int | None, effort: str) -> Placement:
    """One arena for demands of one memory space."""
    dynamic = next((demand for demand in demands if demand.dynamic), None)
    if dynamic and capacity is not None:
        message = "this size has no declared bound, so no capacity can be promised; see 'bufplan.max_shape'"
        raise BufplanError(message, dynamic.location)
    try:
        if demands[0].liveness:
            solution = _solve_by_pairs(problem, demands, capacity)
        else:
            solution = _solve(demands, problem.alignment, "low" if dynamic else effort)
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
        order = _stacking_order(problem, demands, offsets)
        stacked, placement.size = stack(problem.bytes, order, alignment)
        placement.offsets.update(stacked)
    return placement


def pack_for_workers(problem: Demands, effort: str) -> list[Placement]:
    """An arena for each scope and memory space. Its size keeps the next worker's aligned."""
    placements = []
    for scope in problem.scopes:
        for own in by_space([demand for demand in problem.demands if problem.scope_of(demand) is scope]).values():
            placement = pack(problem, own, None, effort)
            size = round_up(placement.size, placement.alignment) if isinstance(placement.size, int) else placement.size
            placements.append(replace(placement, size=size, scope=scope))
    return placements


def by_space(demands: list[Demand]) -> dict[str, list[Demand]]:
    spaces: dict[str, list[Demand]] = defaultdict(list)
    for demand in demands:
        spaces[demand.space].append(demand)
    return spaces
