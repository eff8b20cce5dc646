"""Lets kernels share code that differ only in numbers which do not shape it. Those numbers become arguments."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..base.polynomial import constant, symbol
from ..planning.kernel_cost import Loop
from ..planning.machine import Machine
from .kernel import Kernel
from .schedule import Schedule

_PASSED = symbol("passed")


class Code(NamedTuple):
    """All that a kernel's function is made from."""

    kernel: Kernel
    schedule: Schedule


def _shape(code: Code, machine: Machine) -> Hashable:
    """What two kernels must have in common. One that tests its operands for overlap shares only with its equals."""
    kernel, schedule = code
    if kernel.suspects:
        return code
    loops = []
    for d, loop in enumerate(kernel.loops):
        size = ("rest", schedule.rest(kernel, d)) if schedule.rolls(kernel, d) else loop.size
        is_inner = d in schedule.tile or not loop.parallel
        is_built_in = d == schedule.vector or (is_inner and not machine.has_spare_registers)
        strides = tuple(constant(stride) if is_built_in else stride != 0 for stride in loop.strides)
        loops.append((size, strides, loop.parallel, loop.number))
    return replace(kernel, loops=()), tuple(loops), schedule


def _common_loop(loops: Sequence[Loop]) -> Loop:
    columns = zip(*(loop.numbers for loop in loops))
    return loops[0].with_numbers([column[0] if len(set(column)) == 1 else _PASSED for column in columns])


def _common(family: Sequence[Code]) -> Code:
    kernel, schedule = family[0]
    if kernel.suspects:
        return family[0]
    loops = tuple(map(_common_loop, zip(*(code.kernel.loops for code in family))))
    rests = ((d, schedule.rest(kernel, d)) for d, loop in enumerate(loops) if not isinstance(loop.size, int))
    known = tuple((d, rest) for d, rest in rests if rest is not None)
    return Code(replace(kernel, loops=loops), replace(schedule, rests=known))


def shared_code(codes: Sequence[Code], machine: Machine) -> list[Code]:
    """For each, the code that it calls. A number stays a constant there if all its callers agree on it."""
    shapes, families = [_shape(code, machine) for code in codes], defaultdict(list)
    for shape, code in zip(shapes, codes):
        families[shape].append(code)
    common = {shape: _common(family) for shape, family in families.items()}
    return [common[shape] for shape in shapes]
