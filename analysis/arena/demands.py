"""What a function's temporaries ask of an arena: bytes over time, as a packing problem."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import product, starmap

from ...base.accesses import READ, WRITE
from ...base.errors import BufplanError, Location
from ...base.polynomial import TYPICAL_SIZE, Size, substituted, symbols_of, typical
from ...base.units import Bytes, round_up
from ...dialect.bindings import int_attribute
from ...dialect.handles import Type
from ...dialect.loops import for_bounds
from ...dialect.plan import MOVE, PINNED
from ...dialect.types import element_bytes, space_name, typical_count
from ...planning.packing.model import Buffer
from ..aliases.plannable import obstacles
from ..aliases.points_to import PointsTo, points_to_of
from ..flow.ops import Op, ValueId
from ..flow.program import Function
from ..lifetimes.guards import guards_of
from ..lifetimes.liveness import BufferLiveness
from ..lifetimes.userange import Userange
from ..sizes.byte_counts import ByteCounts
from ..sizes.expressions import Expr
from ..sizes.intervals import largest_value
from ..sizes.symbolic import sizes_of
from .alternatives import Presence, pair_alternatives
from .pools import Holders, Pools

_HEADROOM = 8  # Bits. A guess at a size leaves room for hundreds like it in the address space.
_Lifetimes = Callable[[ValueId], Userange]


def occupied(points_to: PointsTo, buffer: ValueId, intervals: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Half-open. What a move brings to life takes its bytes only after that, so it may lie on top of its source."""
    moves = {op.point for op, _, mode in points_to.uses[buffer] if op.name == MOVE and mode & WRITE}
    return [(a + (a < b and a in moves), b + 1) for a, b in intervals]


@dataclass(eq=False)
class Demand:
    """One place in an arena: a buffer, or a member of a pool."""

    sites: list[ValueId]
    """The allocs that may be put here."""
    location: Location
    type: Type
    size: Bytes
    """In bytes: exact, an upper bound, or (if `dynamic` is set) typical."""
    alignment: int
    spans: list[tuple[int, int]]
    pin: int | None = None
    dynamic: Expr | None = None
    """The size in bytes, where only the arguments tell."""
    pool: int | None = None
    presence: Presence | None = None
    """Only if it may have alternatives."""
    liveness: BufferLiveness | None = None
    """Only if time does not tell which demands interfere. Its spans are then the whole call."""

    def excludes(self, other: "Demand") -> bool:
        """Whether the two may share bytes even where their spans meet."""
        if self.liveness:
            are_members = self.pool is not None and self.pool == other.pool
            return not are_members and not any(starmap(self.liveness.may_interfere, product(self.sites, other.sites)))
        return bool(self.presence and other.presence and self.presence.excludes(other.presence))

    @property
    def space(self) -> str:
        return space_name(self.type)

    def buffer(self, granule: int) -> Buffer:
        size = self.size if self.pin is not None else round_up(self.size, granule)
        return Buffer.live(size, *self.spans, alignment=self.alignment, pin=self.pin)


@dataclass
class Demands:
    """`alignment` is the least for any buffer; `guard` bytes are added after each."""

    function: Function
    liveness: BufferLiveness
    alignment: int
    pointer_width: int
    guard: int = 0
    scopes: Collection[Op] = ()
    """If there are any, the demands are those of one worker of each of these concurrent ops, and no others."""
    demands: list[Demand] = field(default_factory=list)
    held: Holders = field(default_factory=dict)
    limits: dict[Expr, int] = field(default_factory=dict)
    """Byte counts that rest on declared bounds. They are checked at run time, since an argument may be negative."""

    def __post_init__(self) -> None:
        function, points_to = self.function, points_to_of(self.function)
        self.sizes = sizes_of(function).algebra.expressions
        self.bytes = ByteCounts(self.sizes, self.pointer_width)
        self.bounds = self.sizes.bounds()
        self._largest: dict[Expr, int | None] = {}
        self.skipped = obstacles(function, points_to, self.sizes, self.scopes)
        if self.scopes:
            self.skipped |= {b: "it is outside" for b, op in function.allocs.items() if not op.block.concurrent}
        pools = Pools(function, self.liveness, self.skipped)
        for number, pool in enumerate(pools.find()):
            self._add_pool(number, pool, pools.useranges.of)
        single = (buffer for buffer in function.allocs if buffer not in self.skipped and buffer not in self.held)
        demands = [self._demand([buffer], [buffer], self.liveness.lifetime) for buffer in single]
        if self._is_told_by_time([*self.demands, *demands]):
            self.demands += self._join_alternatives(demands)
        else:
            always = [(0, len(function.snapshot.ops))]
            self.demands = [replace(d, spans=always, liveness=self.liveness) for d in (*self.demands, *demands)]

    def _is_told_by_time(self, demands: list[Demand]) -> bool:
        """Whether only those of a memory space interfere whose lifetimes meet."""
        colors = {(demand.space, self.liveness.color(demand.sites[0])) for demand in demands}
        return self.liveness.ordering == "sequential" and len(colors) == len(dict(colors))

    def scope_of(self, demand: Demand) -> Op | None:
        return self.function.allocs[demand.sites[0]].block.concurrent

    def _join_alternatives(self, demands: list[Demand]) -> list[Demand]:
        """Makes one demand of those of one size."""
        for demand in demands:
            demand.presence = self._presence(demand.sites[0])
        presences = {i: ((d.size, d.dynamic, d.space), d.presence) for i, d in enumerate(demands) if d.presence}
        joined = pair_alternatives(presences)
        for guest, host in joined.items():
            demands[host].sites += demands[guest].sites
            demands[host].alignment = max(demands[host].alignment, demands[guest].alignment)
        for host in set(joined.values()):
            demands[host].spans = [(first, last + 1) for first, last in presences[host][1].userange.intervals]
        return [demand for i, demand in enumerate(demands) if i not in joined]

    def _presence(self, buffer: ValueId) -> Presence | None:
        function, points_to = self.function, points_to_of(self.function)
        guard, userange = guards_of(function).of(buffer), self.liveness.lifetime(buffer)
        is_optional = guard or points_to.has_rivals(buffer)
        if not is_optional or not userange.pieces or buffer in points_to.pinned:
            return None
        return Presence(userange, [(userange, guard)])

    def _add_pool(self, number: int, pool: Holders, lifetime: _Lifetimes) -> None:
        """An alloc that runs while k values hold members takes one of the first k + 1."""
        self.held |= pool
        for member in range(1 + max(map(len, pool.values()))):
            self.demands.append(self._demand([site for site in pool if len(pool[site]) >= member], [*pool], lifetime))
            self.demands[-1].pool = number

    def _demand(self, sites: list[ValueId], sized_like: list[ValueId], lifetime: _Lifetimes) -> Demand:
        allocs, type_ = self.function.allocs, self.function.snapshot.types[sites[0]]
        first = allocs[sites[0]]
        element = element_bytes(type_.element_type, self.pointer_width) or 1
        pin = self._pin(first) if sites[0] in points_to_of(self.function).pinned else None
        wanted = [int_attribute(allocs[site].handle, "alignment", 1) for site in sized_like]
        alignment = max(element & -element, *wanted, self.alignment if pin is None else 1)
        # Distinct buffers have distinct addresses, even if they are empty.
        is_told_by_address = sites[0] in self.held or sites[0] in points_to_of(self.function).observed
        extra = self.guard or int(is_told_by_address)
        if type_.has_static_shape:
            size, dynamic = element * math.prod(type_.shape), None
            size = size + self.guard or extra
        else:
            size, dynamic = self._dynamic_size([allocs[site] for site in sized_like], element, extra)
        if size >= 1 << (self.pointer_width - 2):
            raise BufplanError(f"a buffer of {size} bytes overflows {self.pointer_width}-bit addresses", first.location)
        if pin is not None and (pin % alignment or dynamic):
            problem = "its size is not known" if dynamic else f"it needs an alignment of {alignment}"
            raise BufplanError(f"cannot pin this buffer at offset {pin}: {problem}", first.location)
        ranges = list(dict.fromkeys(map(lifetime, sites)))
        userange = ranges[0] if len(ranges) == 1 else Userange(piece for r in ranges for piece in r.pieces)
        spans = occupied(points_to_of(self.function), sites[0], userange.intervals or [(first.point, first.point)])
        return Demand(sites, first.location, type_, Bytes(size), alignment, spans, pin, dynamic)

    def exact_bytes(self, buffer: ValueId) -> Size:
        """0 if the size of its elements is unknown."""
        element = element_bytes(self.function.snapshot.types[buffer].element_type, self.pointer_width) or 0
        return element * sizes_of(self.function).count(buffer)

    def bytes_at(self, demand: Demand, scale: float) -> Bytes:
        """Rounded up, where each run-time number is that share of its typical value, and at least one."""
        exact = self.exact_bytes(demand.sites[0]) if demand.dynamic else demand.size
        size = typical(substituted(exact, {s: max(int(s.typical * scale), 1) for s in symbols_of(exact)}))
        return Bytes(round_up(min(max(size, 1), 1 << (self.pointer_width - _HEADROOM)), self.alignment))

    def _pin(self, alloc: Op) -> int:
        pin = getattr(alloc.handle.attributes[PINNED], "value", None)
        if not isinstance(pin, int) or not 0 <= pin < 1 << (self.pointer_width - 2):
            raise BufplanError(f"'{PINNED}' must be a byte offset", alloc.location)
        return pin

    def _dynamic_size(self, allocs: list[Op], element: int, extra: int) -> tuple[int, Expr | None]:
        first, *others = (self.bytes.product([*(self.sizes.factors(alloc) or ()), element]) for alloc in allocs)
        expr = self.bytes.add(reduce(partial(self.sizes.make, "maxsi"), others, first), extra)
        if expr not in self._largest:
            self._largest[expr] = largest_value(expr, self.bounds, self.pointer_width)
        if (size := self._largest[expr]) is not None:
            self.limits[expr] = max(size, 0)
            return max(size, 0), None
        usual = max(sizes_of(self.function).typical_bytes(alloc.results[0]) for alloc in allocs)
        return min(max(usual, 1), 1 << (self.pointer_width - _HEADROOM)), expr

    def traffic(self, demand: Demand) -> float:
        """About how often each byte of a demand is accessed."""
        points_to, types = points_to_of(self.function), self.function.snapshot.types
        total = 0
        for op, position, mode in (use for site in demand.sites for use in points_to.uses_of(site)):
            whole = op.traits.structured or op.name == "func.call"
            shape = getattr(types[op.operands[position]], "shape", []) if whole else []
            total += self._trips(op) * typical_count(shape) if mode & (READ | WRITE) else 0
        return total * (element_bytes(demand.type.element_type) or 1) / max(1, demand.size)

    def _trips(self, op: Op) -> int:
        trips = 1
        while parent := op.block.parent:
            if (bounds := for_bounds(parent.handle)) and bounds.static is not None:
                trips *= len(bounds.static)
            elif parent.semantics.regions != "once":
                trips *= TYPICAL_SIZE
            op = parent
        return trips
