"""Lets kernels share code that differ only in numbers which do not shape it. Those numbers become arguments."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..planning.schedule.nest import Loop
from .kernel import Kernel
from .schedule import Schedule


class Code(NamedTuple):
    """All that a kernel's function is made from."""

    kernel: Kernel
    schedule: Schedule


def _shape(code: Code) -> Hashable:
    """What two kernels must have in common. One that tests its operands for overlap shares with none."""
    kernel, schedule = code
    if kernel.suspects:
        return kernel
    loops = []
    for d, loop in enumerate(kernel.loops):
        size = ("rest", schedule.rest(kernel, d)) if schedule.rolls(kernel, d) else loop.size
        strides = loop.strides if d == schedule.vector else tuple(stride != 0 for stride in loop.strides)
        loops.append((size, strides, loop.parallel, loop.number))
    return replace(kernel, loops=()), tuple(loops), schedule


def _common_loop(loops: Sequence[Loop]) -> Loop:
    columns = zip(*((loop.size, *loop.strides) for loop in loops))
    size, *strides = (column[0] if len(set(column)) == 1 else None for column in columns)
    return loops[0]._replace(size=size, strides=tuple(strides))


def _common(family: Sequence[Code]) -> Code:
    kernel, schedule = family[0]
    loops = tuple(map(_common_loop, zip(*(code.kernel.loops for code in family))))
    passed = (d for d, loop in enumerate(loops) if loop.size != kernel.loops[d].size)
    rests = tuple((d, schedule.rest(kernel, d)) for d in passed)
    return Code(replace(kernel, loops=loops), replace(schedule, rests=rests))


def shared_code(codes: Sequence[Code]) -> list[Code]:
    """For each, the code that it calls. A number stays a constant there if all its callers agree on it."""
    shapes, families = [*map(_shape, codes)], defaultdict(list)
    for shape, code in zip(shapes, codes):
        families[shape].append(code)
    common = {shape: _common(family) for shape, family in families.items()}
    return [common[shape] for shape in shapes]
