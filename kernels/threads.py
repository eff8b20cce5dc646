"""Divides a kernel's tiles among threads. Each output element stays with one, so the results do not change."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ..base.polynomial import typical
from ..planning.machine import Machine
from .kernel import Kernel
from .schedule import Schedule, footprint, typical_size

_Ways = dict[int, int]
"""For some parallel loops, into how many runs of tiles each is cut."""


def _prime_factors(number: int) -> Iterator[int]:
    """The largest first."""
    factor = next((factor for factor in range(2, number + 1) if number % factor == 0), None)
    if factor:
        yield from _prime_factors(number // factor)
        yield factor


def _largest_run(kernel: Kernel, schedule: Schedule, loop: int, ways: int) -> float:
    """As a share of the loop. The first run has the most whole tiles, and the last has the rest."""
    size, span = typical_size(kernel, loop), schedule.span(loop)
    tiles, rest = divmod(size, span)
    return max(-(-tiles // ways) * span, tiles // ways * span + rest) / size


def _cycles(kernel: Kernel, schedule: Schedule, machine: Machine, ways: _Ways) -> float:
    """Of the slowest thread: to compute, to fetch its operands, and to fight for the lines where two outputs meet."""
    runs = {loop: _largest_run(kernel, schedule, loop, count) for loop, count in ways.items()}
    cycles = schedule.cycles * math.prod(runs.values())
    for memref in range(len(kernel.elements)):
        share = math.prod(run for loop, run in runs.items() if kernel.loops[loop].strides[memref] != 0)
        cycles += footprint(kernel, memref) * share / machine.cached_bytes
    strides = {d: abs(typical(kernel.loops[d].strides[-1])) for d in schedule.order}
    for loop in ways:
        borders = math.prod(typical_size(kernel, d) for d in schedule.order if strides[d] > strides[loop])
        cycles += borders * machine.line_transfer
    return cycles


def _divided(kernel: Kernel, schedule: Schedule, machine: Machine, parts: int) -> _Ways:
    ways: _Ways = {}
    for factor in _prime_factors(parts):
        options = [{**ways, loop: ways.get(loop, 1) * factor} for loop in schedule.order]
        ways = min(options, key=lambda option: _cycles(kernel, schedule, machine, option))
    return ways


def on_threads(kernel: Kernel, schedule: Schedule, machine: Machine, threads: int) -> Schedule:
    """Where sizes are known only at run time, the kernel then tests whether it has enough work."""
    alone, is_static = _cycles(kernel, schedule, machine, {}), all(isinstance(loop.size, int) for loop in kernel.loops)
    most = min(threads, int(alone // machine.least_share)) if is_static else threads
    if most < 2 or not schedule.order:
        return schedule
    options = (_divided(kernel, schedule, machine, parts) for parts in range(most // 2 + 1, most + 1))
    ways = min(options, key=lambda option: _cycles(kernel, schedule, machine, option))
    gain = alone - _cycles(kernel, schedule, machine, ways)
    if gain <= (machine.least_share if is_static else 0) / 2:
        return schedule
    iterations = math.prod(typical_size(kernel, d) for d in range(len(kernel.loops)))
    least = 0 if is_static else 1 << math.ceil(iterations * machine.least_share / gain).bit_length()
    return replace(schedule, ways=tuple(sorted(ways.items())), least_iterations=least)
