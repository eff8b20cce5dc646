"""A kernel whose body holds a `bufplan.sum` is a reduction into registers, between a start and a finish."""

from dataclasses import replace
from typing import cast

from ..dialect.handles import Type
from ..dialect.plan import SUM
from .kernel import Body, KernelCall, Step


def _part(body: Body, first_step: int, wanted: int, given: dict[int, int], output: int) -> Body:
    """The steps that one value needs. The values that are `given` have those new numbers, and the steps follow them."""
    needed = {wanted}
    for number, step in reversed([*enumerate(body.steps, first_step)]):
        if number in needed and number not in given:
            needed.update(step.operands)
    numbers, steps = dict(given), list[Step]()
    for number in sorted(needed - given.keys()):
        step = body.steps[number - first_step]
        numbers[number] = first_step + 1 + len(steps)
        steps.append(step._replace(operands=tuple(numbers[operand] for operand in step.operands)))
    return Body(tuple(steps), (numbers[wanted],), (output,))


def with_sum_in_registers(call: KernelCall) -> KernelCall:
    """The sums become one more memref, the last. It moves as the output does, and is never loaded or stored."""
    kernel, (steps, (result,), (output,)) = call.kernel, call.kernel.body
    first, sums = kernel.first_step, len(kernel.elements)
    position, total = next((position, step) for position, step in enumerate(steps) if step.name == SUM)
    given = {number: number + (number >= sums) for number in range(first)}
    start, term = (_part(kernel.body, first, operand, given, sums) for operand in total.operands)
    addition = Step("arith.addi", (sums, *term.yields), total.type, ())
    body = Body((*term.steps, addition), (first + 1 + len(term.steps),), (sums,))
    finish = _part(kernel.body, first, result, given | {first + position: sums}, output)
    loops = tuple(loop._replace(strides=(*loop.strides, loop.strides[output])) for loop in kernel.loops)
    elements = (*kernel.elements, cast(Type, total.type))
    parted = replace(kernel, loops=loops, elements=elements, body=body, start=start, finish=finish, stores_sums=False)
    return KernelCall(parted, [*call.arguments, call.arguments[output]], call.scalars)
