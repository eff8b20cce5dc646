"""The converter spreads a dilated kernel out with zeros, through which a NaN of the image reaches other pixels.

    %spread = tensor.insert_slice %kernel into %zeros[0] [3] [2]
    linalg.generic ins(%image[i + k], %spread[k])

becomes a convolution over the taps alone:

    %taps = tensor.extract_slice %spread[0] [3] [2]
    linalg.generic ins(%image[i + 2 * k], %taps[k])
"""

from ...base.errors import Location
from ...dialect.bindings import collect, defining_op, reassociation
from ...dialect.builder import Builder
from ...dialect.handles import Operation, Value
from ...dialect.structured import Linear, Structured


def _dilations(kernel: Value, convolution: Location) -> list[int] | None:
    """For each dimension. Only the ops that were made of the convolution count: zeros of the user's are terms."""
    op = defining_op(kernel)
    if op is None or op.location != convolution:
        return None
    if op.name == "tensor.insert_slice":
        return list(op.attributes["static_strides"])
    if op.name == "linalg.generic":  # It copies the kernel, or reverses it.
        return _dilations(op.operands[0], convolution)
    if op.name != "tensor.expand_shape" or (steps := _dilations(op.operands[0], convolution)) is None:
        return None
    return [step for step, group in zip(steps, reassociation(op)) for _ in group]


def _skip_zeros(convolution: Structured, steps: list[int]) -> None:
    op, b = convolution.op, Builder.before(convolution.op)
    image, kernel, result = convolution.maps
    step_of = {subscript.loop: step for subscript, step in zip(kernel, steps)}
    spread = [Linear(s.constant, tuple((loop, c * step_of.get(loop, 1)) for loop, c in s.terms)) for s in image]
    op.attributes["indexing_maps"] = b.indexing_maps([spread, kernel, result], convolution.loops)
    taps = [(size - 1) // step + 1 for size, step in zip(op.operands[1].type.shape, steps)]
    op.operands[1] = b.leading_part(op.operands[1], taps, steps)


def skip_zeros_of_dilated_kernels(root: Operation) -> None:
    for op in filter(None, map(Structured.of, collect(root, "linalg.generic"))):
        if op.inputs == 2 and not op.is_elementwise and op.op.operands[1].type.has_static_shape:
            steps = _dilations(op.op.operands[1], op.op.location)
            if steps and max(steps) > 1:
                _skip_zeros(op, steps)
