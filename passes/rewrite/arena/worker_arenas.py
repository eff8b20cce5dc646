"""Gives each worker of a parallel loop, and each task, an arena of its own: a share of one block made outside.

    scf.parallel (%worker) { %a = memref.alloc() }

becomes

    %block = memref.alloc()
    scf.parallel (%worker) { %own = "bufplan.share"(%block, %worker); %a = "bufplan.slot"(%own) }
"""

from collections.abc import Iterator

from ....analysis.aliases.plannable import obstacles
from ....analysis.aliases.points_to import points_to_of
from ....analysis.arena.demands import Demands
from ....analysis.arena.placement import Placement
from ....analysis.flow.ops import Op
from ....analysis.flow.parallel_loops import enclosing_scopes, is_parallel_loop, worker_count
from ....analysis.flow.program import Function, Program
from ....analysis.sizes.expressions import Expr
from ....analysis.sizes.reader import SizeExpressions
from ....dialect.bindings import body_of
from ....dialect.builder import Builder
from ....dialect.handles import Type, Value
from ....dialect.plan import Share
from ....dialect.types import byte_buffer_type
from ..._base import run_upstream
from ..frees.heap import mark
from ..shapes.size_emitter import SizeEmitter
from .workers import share_among


def _loops_with_scratch(function: Function) -> list[Op]:
    """Inner ones come first."""
    scopes = {scope for alloc in function.allocs.values() for scope in enclosing_scopes(alloc)}
    stuck = obstacles(function, points_to_of(function), SizeExpressions(function), scopes) if scopes else {}
    found = {scope for buffer, op in function.allocs.items() if buffer not in stuck for scope in enclosing_scopes(op)}
    return sorted(filter(is_parallel_loop, found), key=lambda loop: -loop.point)


def limit_workers(function: Function, workers: int) -> None:
    """Of the parallel loops whose allocs can be planned. One that stands in another has a single worker."""
    if any(loop.name == "affine.parallel" for loop in _loops_with_scratch(function)):
        run_upstream(Program(function.handle), "lower-affine")
        function.changed()
    for loop in (loops := _loops_with_scratch(function)):
        share_among(loop.handle, 1 if any(map(is_parallel_loop, enclosing_scopes(loop))) else workers)
    if loops:
        function.changed()


def _workers_of(function: Function, scope: Op) -> int | None:
    if function.snapshot.tasks.runs_alone(scope):
        return 1
    return worker_count(scope.handle) if is_parallel_loop(scope) else None


def scopes_by_depth(function: Function, most_workers: int) -> Iterator[list[Op]]:
    """Those whose workers can be told apart, the deepest first. The function may change between the lists."""
    deepest = max((len(enclosing_scopes(alloc)) for alloc in function.allocs.values()), default=0)
    for depth in range(deepest, 0, -1):
        nests = map(enclosing_scopes, function.allocs.values())
        scopes = dict.fromkeys(nest[0] for nest in nests if len(nest) == depth)
        limits = ((op, 1 if op.traits.is_task else most_workers) for op in scopes)
        if found := [op for op, limit in limits if 0 < (_workers_of(function, op) or 0) <= limit]:
            yield found


def block_size(problem: Demands, placement: Placement, scope: Op) -> int | Expr:
    workers = _workers_of(problem.function, scope) or 1
    size = placement.size
    return size * workers if isinstance(size, int) else problem.bytes.product([size, workers])


def make_share(problem: Demands, placement: Placement, scope: Op, emit: SizeEmitter) -> Value:
    def typed(size: int | Expr) -> tuple[Type, list[Value]]:
        if isinstance(size, int):
            return byte_buffer_type(placement.like, size), []
        return byte_buffer_type(placement.like, None), [emit(size)]

    block = Builder.before(scope.handle).alloc(
        *typed(block_size(problem, placement, scope)), alignment=placement.alignment
    )
    mark(block.owner)
    inside, (type_, sizes) = Builder.at_start(scope.handle), typed(placement.size)
    worker = inside.constant(0) if scope.traits.is_task else body_of(scope.handle).arguments[0]
    workers = _workers_of(problem.function, scope) or 1
    return Share(block, sizes, worker, workers, placement.alignment, problem.pointer_width).create(inside, type_)
