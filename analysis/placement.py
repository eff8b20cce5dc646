"""Decides which arena each demand goes into, and where."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace

from ..dialect.bindings import Type, int_attribute, ir_of
from ..dialect.errors import BufplanError, place_of
from ..dialect.types import element_alignment, is_identity, static_bytes
from ..planning.packing.greedy import first_fit
from ..planning.packing.model import Buffer, PackingError, validate
from ..planning.packing.solver import solve
from .alignment import suffices
from .demands import Demand, Demands
from .expressions import Expr
from .stacking import stack

_LISTED = 8


@dataclass
class Placement:
    """The contents of one arena."""

    like: Type
    """A memref type in the arena's memory space."""
    size: int | Expr
    alignment: int
    offsets: dict[Demand, int | Expr] = field(default_factory=dict)
    result: int | None = None
    """The returned alloc whose bytes these are."""


def _movable(demand: Demand) -> bool:
    return demand.pin is None and demand.pool is None and demand.dynamic is None


def lend_results(problem: Demands, demands: list[Demand]) -> list[Placement]:
    """Moves demands, out of the list, into results that are written only after those are dead."""
    function, points_to = problem.function, problem.function.points_to
    types, returns = function.snapshot.types, function.snapshot.named("func.return")
    hosts = [
        (size, buffer)
        for buffer, op in function.allocs.items()
        if buffer in points_to.returned and points_to.is_local(buffer) and buffer not in points_to.frees
        if not points_to.carriers[buffer] and buffer not in points_to.observed and len(returns) == 1
        if op.block.parent is None and op.block in (function.snapshot.blocks[0], returns[0].block)
        if is_identity(types[buffer]) and (size := static_bytes(types[buffer], problem.pointer_width))
    ]
    placements = []
    for size, host in sorted(hosts, key=lambda host: -host[0]):
        # A caller of compiled code may pass a result that is aligned for its own elements and no more.
        promised = element_alignment(types[host].element_type, problem.pointer_width)
        alignment = max(problem.alignment, promised, int_attribute(function.allocs[host].handle, "alignment"))
        spans = [(a, b + 1) for a, b in problem.useranges.of(host).intervals]
        own = Demand([host], types[host], size, alignment, spans, pin=0)
        guests = [
            d
            for d in demands
            if d.size <= size and spans and d.spans[-1][1] <= spans[0][0] and _movable(d) and d.space == own.space
            if d.alignment <= alignment and suffices(function, d.sites[0], promised, problem.pointer_width)
        ]
        guests.sort(key=lambda d: (-d.size, d.spans[0][0] - d.spans[-1][1]))
        buffers = [guest.buffer(1) for guest in guests]
        if offsets := first_fit(buffers, range(len(guests)), size):
            taken: dict[Demand, int | Expr] = {guests[i]: offset for i, offset in offsets.items()}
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
            raise BufplanError(f"this pinned buffer passes the capacity of space {fast}", _location(problem, demand))
        space = fast if i in offsets else slow
        attr = None if space == "0" else ir.Attribute.parse(space)
        demand.type = ir.MemRefType.get(demand.type.shape, demand.type.element_type, memory_space=attr)
    if not offsets:
        return None
    taken = [candidates[i] for i in offsets]
    _validate(problem, taken, [buffers[i] for i in offsets], list(offsets.values()))
    size = max(offset + candidates[i].size for i, offset in offsets.items())
    return Placement(taken[0].type, size, max(d.alignment for d in taken), dict(zip(taken, offsets.values())))


def _location(problem: Demands, demand: Demand) -> object:
    return problem.function.allocs[demand.sites[0]].handle.location


def _failure(problem: Demands, demands: list[Demand], error: PackingError) -> BufplanError:
    culprits = [demands[i] for i in error.culprits]
    lines = [f"{place_of(_location(problem, d))}: note: a buffer of {d.size} bytes" for d in culprits[:_LISTED]]
    lines += [f"note: and {len(culprits) - _LISTED} smaller ones"] * (len(culprits) > _LISTED)
    message = f"cannot pack memory space {demands[0].space} of @{problem.function.name}: {error}"
    return BufplanError("\n".join([message, *lines]), _location(problem, (culprits or demands)[0]))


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
        raise BufplanError(message, _location(problem, dynamic))
    rounded = [demand.buffer(problem.alignment) for demand in demands]
    try:
        solution = solve(rounded, effort="low" if dynamic else effort, tolerance=0 if effort == "high" else 0.01)
        offsets = solution.offsets
        problem.function.program.statistics["lower bound"] += 0 if dynamic else solution.lower_bound
        size = max(offset + demand.size for demand, offset in zip(demands, offsets))
        if capacity is not None and size > capacity:
            solution = solve([demand.buffer(1) for demand in demands], capacity, effort)
            offsets, size = solution.offsets, solution.height
    except PackingError as error:
        raise _failure(problem, demands, error) from None
    if size >= 1 << (problem.pointer_width - 1):
        raise BufplanError(
            f"an arena of {size} bytes overflows {problem.pointer_width}-bit addresses",
            problem.function.handle.location,
        )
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
