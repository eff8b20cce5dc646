"""Allocs to a plan.

    %a = memref.alloc()
    %b = memref.alloc()

becomes

    %arena = "bufplan.arena"()
    %a = "bufplan.slot"(%arena) {offset = 0}
    %b = "bufplan.slot"(%arena) {offset = 64}
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ...analysis.aliases.points_to import points_to_of
from ...analysis.arena.demands import Demand, Demands
from ...analysis.arena.idle_arena import why_no_arena
from ...analysis.arena.placement import Placement, by_space, fill_fast_space, lend_results, pack, pack_for_workers
from ...analysis.flow.ops import Op, ValueId
from ...analysis.flow.parallel_loops import MOST_WORKERS
from ...analysis.flow.program import Function
from ...analysis.lifetimes.liveness import BY_MEMORY_SPACE, BufferLiveness, colorer_named
from ...analysis.sizes.expressions import Expr
from ...analysis.sizes.reader import SizeExpressions
from ...base.errors import BufplanError
from ...base.units import Bytes
from ...dialect.builder import Builder, replace_op
from ...dialect.handles import Value
from ...dialect.plan import (
    ORDERING,
    SKIPPED,
    SLOT,
    WAS_FREED,
    Ordering,
    Slot,
    create_arena,
    declare_arena_argument,
    foreign_attributes,
    has_io_in_arena,
)
from ...dialect.types import byte_buffer_type, in_space_of, static_bytes
from ...planning.packing.solver import EffortLevel
from .._base import Pass, option, register_pass
from ..rewrite.arena.arena_io import take_into_arena
from ..rewrite.arena.worker_arenas import block_size, limit_workers, make_share, scopes_by_depth
from ..rewrite.frees.heap import normalize_frees, place_frees, tighten_heap
from ..rewrite.shapes.folds import keep_symbols_valid
from ..rewrite.shapes.size_emitter import SizeEmitter, check_bounds
from ..rewrite.signatures import lift_alloc, take_from_callers


def _make_arena(problem: Demands, placement: Placement, entry: Builder, emit: SizeEmitter) -> Value:
    if placement.scope:
        return make_share(problem, placement, placement.scope, emit)
    function, size = problem.function, placement.size
    type_ = byte_buffer_type(placement.like, size if isinstance(size, int) else None)
    sizes = [size] if isinstance(size, Expr) else []
    if placement.result is None and function.program.is_internal(function):
        arena = take_from_callers(function, type_, sizes, {"alignment": placement.alignment})
        declare_arena_argument(function.handle, placement.alignment, problem.pointer_width)
        return arena
    is_result = placement.result is not None
    attributes = {"alignment": placement.alignment, "pointer_width": problem.pointer_width}
    return create_arena(entry, type_, [emit(size) for size in sizes], is_result, **attributes)


def _hand_pins_to_callers(function: Function, pointer_width: int) -> None:
    """A pin counts from the start of the outermost arena, and this function's will lie anywhere in its callers'."""
    problem = Demands(function, BufferLiveness(function), 1, pointer_width)
    pinned = [(demand, function.allocs[demand.sites[0]].handle) for demand in problem.demands if demand.pin is not None]
    for demand, alloc in pinned:
        if len(alloc.operands):
            raise BufplanError("in a private function, only a buffer of static shape can be pinned", alloc.location)
        alloc.attributes["alignment"] = Builder.before(alloc).attr(demand.alignment)
        lift_alloc(function, alloc, [])
    function.changed()


def _without_idle(problem: Demands, demands: list[Demand], lent: list[Placement]) -> list[Demand]:
    """Leaves the default memory space to the heap, if that lowers the peak and no pin asks for an arena."""
    own = by_space(demands)["0"]
    is_pinned = any(demand.pin is not None for demand in own)
    if is_pinned or not (reason := why_no_arena(problem, own, {placement.result for placement in lent})):
        return demands
    problem.skipped |= {site: reason for demand in own for site in demand.sites}
    return [demand for demand in demands if demand.space != "0"]


def rewrite(problem: Demands, placements: list[Placement], with_colors: bool) -> None:
    function, snapshot = problem.function, problem.function.snapshot
    entry = Builder.at_start(function.handle)
    emit = SizeEmitter.inside(snapshot, entry)
    check_bounds({} if problem.scopes else problem.bounds, emit)
    for placement in placements:
        if placement.scope:
            block_size(problem, placement, placement.scope)  # That adds the condition that it does not overflow.
    if problem.bytes.conditions:
        fits = emit(problem.sizes.all_of(problem.bytes.conditions))
        entry.check(fits, "out of memory: the temporaries for these arguments outgrow the address space")
    for expr, limit in problem.limits.items():
        within = entry.compare("ule", emit(expr), limit)
        entry.check(within, f"a buffer outgrows the {limit} bytes that the bounds gave it")

    slots = {}
    for placement in placements:
        arena = _make_arena(problem, placement, entry, emit)
        members: dict[ValueId, list[Demand]] = defaultdict(list)
        for demand in placement.offsets:
            for site in demand.sites:
                members[site].append(demand)
        for site, demands in members.items():
            alloc, first, wanted = function.allocs[site].handle, demands[0], snapshot.types[site]
            builder = Builder.before(alloc)
            offsets = [placement.offsets[demand] for demand in demands]
            shifted = first.dynamic is not None or any(isinstance(offset, Expr) for offset in offsets)
            exact = first.dynamic is not None or first.size == static_bytes(wanted, problem.pointer_width)
            fixed = [offset if isinstance(offset, int) else 0 for offset in offsets]
            shifts = [entry.constant(0) if isinstance(at, int) else emit(at) for at in offsets if shifted]
            held = [builder.address(snapshot.values[root]) for root in problem.held.get(site, ())]
            reserved = None if exact else first.size
            color = str(problem.liveness.color(site)) if with_colors else None
            place = Slot(arena, fixed, first.alignment, list(alloc.operands), shifts, held, first.pool, reserved, color)
            slot = replace(place, foreign=foreign_attributes(alloc)).create(
                builder, in_space_of(placement.like, wanted)
            )
            slots[alloc] = slot if slot.type == wanted else builder.value("memref.memory_space_cast", [slot], wanted)
    for alloc, slot in slots.items():
        replace_op(alloc, [slot])


@dataclass(frozen=True)
class Placing:
    """The options that the pipelines hand on as they are."""

    alignment: int = option(64, "the least alignment of a slot, in bytes")
    pointer_width: int = option(64, "bits in a pointer and an index on the target")
    effort: EffortLevel = option("default", "how long to search for a tight packing")
    workers: int = option(0, "share parallel loops among this many, each with its own scratch; 0 leaves it on the heap")
    ordering: Ordering = option("sequential", "under dependency order, independent ops may run at once")
    colorer: str = option(BY_MEMORY_SPACE, "a registered colorer: buffers of different colours share no bytes")


@register_pass("plan-memory")
@dataclass(frozen=True)
class PlanMemory(Pass, Placing):
    """Turn temporary allocs into slots of one arena per memory space."""

    capacity: dict[str, Bytes] = field(
        default_factory=dict, metadata={"help": "size limits, as in `1:64KiB,0:8MiB`; a bare size is for space 0"}
    )
    fast_space: str = option("", "fill this space to its capacity with the buffers that are accessed most")
    slow_space: str = option("0", "where the others go, given `fast-space`")
    borrow_results: bool = option(False, "use results as scratch before their first write")
    heap: bool = option(False, "use no arena where it would lie idle beside buffers that must stay on the heap")
    guard: int = option(0, "spare bytes after each slot, for `lower-plan{sanitize}`")

    def __post_init__(self) -> None:
        if self.alignment < 1 or self.alignment & (self.alignment - 1):
            raise BufplanError(f"alignment must be a power of two, not {self.alignment}")
        if self.pointer_width not in (16, 32, 64) or self.guard < 0:
            raise BufplanError("pointer-width must be 16, 32 or 64, and guard at least 0")
        if not 0 <= self.workers <= MOST_WORKERS:
            raise BufplanError(f"workers must be from 0 to {MOST_WORKERS}, not {self.workers}")
        colorer_named(self.colorer)
        if self.fast_space and (self.fast_space not in self.capacity or self.fast_space == self.slow_space):
            raise BufplanError("fast-space needs a capacity, and must differ from slow-space")

    def run_on_function(self, function: Function) -> None:
        keep_symbols_valid(function)
        if has_io_in_arena(function.handle) and not function.snapshot.named(SLOT):
            take_into_arena(function)
        self._plan_workers(function)
        normalize_frees(function, on_heap_too=self.heap)
        if points_to_of(function).pinned and function.program.is_internal(function):
            _hand_pins_to_callers(function, self.pointer_width)
        if function.allocs:
            problem = self._demands(function)
            placements = self._place(problem)
            lenders = {placement.result for placement in placements}
            for buffer, reason in problem.skipped.items():
                if buffer not in lenders:
                    alloc = function.allocs[buffer].handle
                    alloc.attributes[SKIPPED] = Builder.before(alloc).attr(reason)
            statistics = function.program.statistics
            statistics["buffers planned"] += len(function.allocs) - len(problem.skipped)
            statistics["buffers skipped"] += len(problem.skipped)
            statistics["arena bytes"] += sum(p.size for p in placements if isinstance(p.size, int) and p.result is None)
            if placements or problem.bounds:
                self._rewrite(problem, placements)
        elif bounds := SizeExpressions(function).bounds():
            check_bounds(bounds, SizeEmitter.inside(function.snapshot, Builder.at_start(function.handle)))
            function.changed()
        if self.heap:
            tighten_heap(function)
        else:
            place_frees(function)

    def _demands(self, function: Function, scopes: Collection[Op] = ()) -> Demands:
        liveness = BufferLiveness(function, self.ordering, colorer_named(self.colorer))
        return Demands(function, liveness, self.alignment, self.pointer_width, self.guard, scopes)

    def _rewrite(self, problem: Demands, placements: list[Placement]) -> None:
        rewrite(problem, placements, with_colors=self.colorer != BY_MEMORY_SPACE)
        handle = problem.function.handle
        if self.ordering != "sequential":
            handle.attributes[ORDERING] = Builder.before(handle).attr(self.ordering)
        problem.function.changed()

    def _plan_workers(self, function: Function) -> None:
        """Turns the allocs in each parallel loop and task into slots of one block, which is an alloc outside it."""
        if self.workers:
            limit_workers(function, self.workers)
        if any(scopes_by_depth(function, self.workers)):
            normalize_frees(function, on_heap_too=True)
        for scopes in scopes_by_depth(function, self.workers):
            problem = self._demands(function, scopes)
            if placements := pack_for_workers(problem, self.effort):
                function.program.statistics["buffers planned"] += len(function.allocs) - len(problem.skipped)
                self._rewrite(problem, placements)

    def _place(self, problem: Demands) -> list[Placement]:
        placements, demands = [], list(problem.demands)
        if self.fast_space:
            fast = fill_fast_space(problem, self.fast_space, self.slow_space, self.capacity[self.fast_space])
            if fast:
                placements.append(fast)
                demands = [demand for demand in demands if demand not in fast.offsets]
        function = problem.function
        # A lender is held for the whole call, and what a callee returns may be its caller's temporary.
        would_grow = self.heap and WAS_FREED in function.handle.attributes and not function.program.is_entry(function)
        if self.borrow_results and not would_grow and not has_io_in_arena(function.handle):
            placements += lend_results(problem, demands)
        if self.heap and not self.capacity and not has_io_in_arena(function.handle):
            demands = _without_idle(problem, demands, placements)
        for space, own in by_space(demands).items():
            placements.append(pack(problem, own, self.capacity.get(space), self.effort))
        return placements
