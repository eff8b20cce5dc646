"""Frees for the heap buffers that are ours to free.

    %a = memref.alloc() {bufplan.owned}; use(%a); other()

becomes

    %a = memref.alloc(); use(%a); memref.dealloc %a; other()
"""

from collections.abc import Sequence

from ....analysis.aliases.needed import needed_points
from ....analysis.aliases.plannable import frees_of, obstacles
from ....analysis.aliases.points_to import PointsTo, points_to_of, summaries_in
from ....analysis.flow.ops import Op, ValueId
from ....analysis.flow.program import Function, Program
from ....analysis.lifetimes.ownership import Ownership, heap_buffers
from ....analysis.sizes.reader import SizeExpressions
from ....dialect.bindings import attribute, collect, ir_of
from ....dialect.builder import Builder
from ....dialect.handles import Operation
from ....dialect.plan import OWNED, WAS_FREED
from ....dialect.semantics import POINTER
from ..._base import Pass, run_upstream
from ..erasing import erase_all_but
from ..shapes.folds import fold_dims, keep_symbols_valid
from .free_tables import free_at_run_time
from .sinking import sink_allocs

_SUSPENDED = "bufplan.free_suspended"


def mark(op: Operation, results: Sequence[int] = (0,), marker: str = OWNED) -> None:
    """Notes that nothing frees these results of `op` yet."""
    op.attributes[marker] = ir_of(op).DenseI64ArrayAttr.get(list(results))


def place_frees(function: Function, marker: str = OWNED) -> None:
    """Frees each marked buffer that is not returned, on every path, and removes the marks."""
    makers = function.snapshot.named("memref.alloc", "func.call")
    marked = [(op, results) for op in makers if (results := attribute(op.handle, marker)) is not None]
    owned = {op.results[i]: op for op, results in marked for i in results}
    has_freed = bool(owned) and _free_all(function, owned)
    for op, _ in marked:
        del op.handle.attributes[marker]
    if marker == OWNED and WAS_FREED in function.handle.attributes:
        del function.handle.attributes[WAS_FREED]
    if has_freed:
        function.changed()


def _free_all(function: Function, owned: dict[ValueId, Op]) -> bool:
    """In the plainest way that is not late: after one op, wherever a holder dies, or by a table. True if any is."""
    ownership, values = Ownership(function, owned), function.snapshot.values
    is_linear: dict[ValueId, bool] = {}
    has_freed = False
    for buffer, maker in owned.items():
        if is_linear.get(buffer):
            continue
        last = ownership.last_use_in_block(maker, buffer)
        if buffer not in is_linear and (last is None or ownership.may_die_sooner(buffer, last)):
            frees = ownership.linear_frees(family := points_to_of(function).family(buffer))
            is_linear |= dict.fromkeys(family, frees is not None)
            for root, place in frees or ():
                Builder.before(place.handle).op("memref.dealloc", [values[root]])
                has_freed = True
        if is_linear.get(buffer) or buffer in points_to_of(function).returned:
            continue
        if last:
            Builder.after(last.handle).op("memref.dealloc", [values[buffer]])
        else:
            free_at_run_time(ownership.useranges, maker, buffer, ownership.sweeps(buffer))
        has_freed = True
    return has_freed


def tighten_heap(function: Function) -> None:
    """Takes over each heap buffer that nothing frees or keeps: it is made as late as may be, and freed as early."""
    if not function.allocs and not any(map(function.program.may_allocate, function.calls)):
        return place_frees(function)
    if heap_buffers(function).keys() - points_to_of(function).returned.keys():
        fold_dims(function, "memref.dim")  # Asking for a size would keep a buffer.
    ours = heap_buffers(function)
    for maker in dict.fromkeys(ours.values()):
        results = {i for i, result in enumerate(maker.results) if result in ours}
        mark(maker.handle, sorted(results.union(attribute(maker.handle, OWNED) or ())))
    sink_allocs(function, [b for b in ours if b in function.allocs and b not in points_to_of(function).returned])
    place_frees(function)


class BufferRewrite(Pass):
    """A pass that merges, splits or drops allocs. It sees them without their plain frees, which are put back after."""

    def rewrite(self, function: Function) -> None:
        raise NotImplementedError

    def run_on_function(self, function: Function) -> None:
        if not function.allocs:
            return
        keep_symbols_valid(function)
        points_to = points_to_of(function)
        local = (b for b in points_to.frees if b in function.allocs and points_to.is_local(b))
        direct = (b for b in local if not points_to.carriers[b] and b not in points_to.returned)
        plain = [b for b in direct if all(free.name == "memref.dealloc" for free in points_to.frees[b])]
        for buffer in plain:
            mark(function.allocs[buffer].handle, marker=_SUSPENDED)
        for free in frees_of(points_to, plain):
            free.handle.erase()
        if plain:
            function.changed()
        self.rewrite(function)
        if plain:
            place_frees(function, _SUSPENDED)


def normalize_frees(function: Function, on_heap_too: bool = False) -> None:
    """Removes the frees of the buffers that can be planned; or of all that we can follow, to place them anew."""
    snapshot, points_to = function.snapshot, points_to_of(function)
    if not points_to.frees:
        return
    sizes = None if on_heap_too else SizeExpressions(function)
    addresses = {op.point for op in snapshot.named(POINTER)}
    # Ownership tests store addresses, which looks like a capture. So assume that the tests all go, and
    # take back those that some buffer's free still needs.
    ignored, needed = addresses, None
    while True:
        if addresses:
            points_to = PointsTo(snapshot, summaries_in(function.program), ignored)
        plannable = function.allocs.keys() - obstacles(function, points_to, sizes).keys()
        needed = needed_points(points_to, plannable) if addresses else None
        if needed is None or ignored.isdisjoint(needed):
            break
        ignored = ignored - needed
    frees = frees_of(points_to, sorted(plannable))
    if not frees:
        return
    for buffer in plannable & points_to.frees.keys():
        mark(function.allocs[buffer].handle)
    function.handle.attributes[WAS_FREED] = ir_of(function.handle).UnitAttr.get()
    function.program.statistics["frees removed"] += len(frees)
    if needed is not None:
        erase_all_but(function, needed)
    else:
        for free in frees:
            free.handle.erase()
        function.changed()


def lower_deallocs(program: Program) -> None:
    """Those of upstream's deallocation, and its clones. That fails once there are conversions to tensors."""
    if collect(program.root, "bufferization.clone", "bufferization.dealloc"):
        run_upstream(program, "convert-bufferization-to-memref")
