"""Joins a reduction with the elementwise op that starts its output, and with the one that then reads it.

The output stays in registers from the first to the last. That runs the three tile by tile, and no longer one after
the other, so each place that one of them writes must be apart from what the others use, or be used in step with it.
"""

from collections.abc import Callable
from dataclasses import replace

from ..analysis.aliases.overlap import count_alike
from ..base.polynomial import Size, typical
from ..dialect.handles import Value
from ..planning.kernel_cost import LONG_BODY, Loop, Work
from .kernel import Body, Kernel, KernelArgument, KernelCall

AreApart = Callable[[Value, Value], bool]


def with_start(reduction: KernelCall, edge: KernelCall, are_apart: AreApart) -> KernelCall | None:
    """None unless `edge`, which runs just before, writes the whole output and nothing else."""
    if joined := _join(reduction, edge, edge.kernel.body.outputs[0], are_apart):
        call, body = joined
        return call._replace(kernel=replace(call.kernel, start=body))
    return None


def with_finish(reduction: KernelCall, edge: KernelCall, are_apart: AreApart) -> KernelCall | None:
    """None unless `edge`, which runs just after, reads each element of the output once."""
    for pivot in filter(edge.kernel.body.reads, range(len(edge.arguments))):
        if joined := _join(reduction, edge, pivot, are_apart):
            call, body = joined
            written = call.arguments[body.outputs[0]].memref
            is_in_place = body.outputs == call.kernel.body.outputs
            if is_in_place or all(are_apart(written, other.memref) for other in reduction.arguments):
                return call._replace(kernel=replace(call.kernel, finish=body))
    return None


def _is_plain(kernel: Kernel) -> bool:
    """Whether it has one output that overlaps nothing, and cannot fail."""
    return len(kernel.body.outputs) == 1 and kernel.stores_sums and not kernel.suspects and not kernel.body.may_trap


def _is_edge(kernel: Kernel) -> bool:
    """A long body gains nothing from registers that it needs itself."""
    names = [step.name for step in kernel.body.steps]
    is_short = Work.of(names, ()).operations <= LONG_BODY
    return _is_plain(kernel) and not kernel.reductions and "linalg.index" not in names and is_short


def _start_alike(a: KernelArgument, b: KernelArgument) -> bool:
    return count_alike(a.memref, b.memref) and a.offset == b.offset


def _outer_part(loop: Loop, inner: Size) -> Loop:
    """What is left of a loop once this many iterations have a loop of their own."""
    return loop._replace(size=loop.size // inner, strides=tuple(stride * inner for stride in loop.strides))


def _common_loops(reduction: Kernel, edge: Kernel, pivot: int) -> list[Loop]:
    """The reduction's loops, with the edge's strides in front of their own. Some may be split to that end.

    They are paired by their strides in the output and in the edge's memref `pivot`. Nothing if their sizes differ.
    """
    output = reduction.body.outputs[0]
    own = sorted((loop for loop in reduction.loops if loop.parallel), key=lambda loop: -typical(loop.strides[output]))
    other = sorted(edge.coalesced().loops, key=lambda loop: -typical(loop.strides[pivot]))
    loops: list[Loop] = []
    while own and other:
        a, b = own.pop(), other.pop()
        size, larger = sorted((a.size, b.size), key=typical)
        if larger % size or (a.size != size and a.number is not None):
            return []
        loops.insert(0, a._replace(size=size, strides=b.strides + a.strides))
        if a.size != size:
            own.append(_outer_part(a, size))
        if b.size != size:
            other.append(_outer_part(b, size))
    unmoved = (0,) * len(edge.elements)
    loops += (loop._replace(strides=unmoved + loop.strides) for loop in reduction.loops if not loop.parallel)
    return [] if own or other else loops


def _renumbered(body: Body, given: list[int], first_step: int) -> Body:
    """`given` has the new numbers of its memrefs and scalars."""
    numbers = [*given, *range(first_step, first_step + len(body.steps))]

    def new(values: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(numbers[value] for value in values)

    steps = tuple(step._replace(operands=new(step.operands)) for step in body.steps)
    return Body(steps, new(body.yields), new(body.outputs))


def _join(reduction: KernelCall, edge: KernelCall, pivot: int, are_apart: AreApart) -> tuple[KernelCall, Body] | None:
    """The reduction with the edge's memrefs in front of its own, and the edge's body in that numbering."""
    kernel, output = reduction.kernel, reduction.arguments[-1]
    if not (kernel.reductions and _is_plain(kernel) and _is_edge(edge.kernel)):
        return None
    loops = _common_loops(kernel, edge.kernel, pivot)

    def is_output(memref: int) -> bool:
        in_step = all(loop.strides[memref] == loop.strides[-1] for loop in loops)
        return in_step and _start_alike(edge.arguments[memref], output)

    if not loops or not is_output(pivot):
        return None
    count = len(edge.arguments)
    added = [memref for memref in range(count) if not is_output(memref)]
    if not all(are_apart(edge.arguments[pivot].memref, edge.arguments[memref].memref) for memref in added):
        return None
    arguments = [*(edge.arguments[memref] for memref in added), *reduction.arguments]
    loops = [loop._replace(strides=(*(loop.strides[m] for m in added), *loop.strides[count:])) for loop in loops]
    elements = (*(edge.kernel.elements[memref] for memref in added), *kernel.elements)

    first_edge_scalar = len(added) + kernel.first_step
    first_step = first_edge_scalar + len(edge.scalars)
    own_values = [*range(len(added), first_edge_scalar)]
    edge_values = [added.index(memref) if memref in added else len(arguments) - 1 for memref in range(count)]
    edge_values += range(first_edge_scalar, first_step)
    body, start = _renumbered(kernel.body, own_values, first_step), kernel.start
    start = start and _renumbered(start, own_values, first_step)
    joined = Kernel(tuple(loops), elements, kernel.scalars + edge.kernel.scalars, body, (), start)
    call = KernelCall(joined, arguments, reduction.scalars + edge.scalars)
    return call, _renumbered(edge.kernel.body, edge_values, first_step)
