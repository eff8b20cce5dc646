"""Where the converter's TOSA does not compute what the `.tflite` file says, we repair it."""

import numpy as np

from ...dialect.bindings import collect, defining_op
from ...dialect.builder import Builder
from ...dialect.handles import Operation, Value


def maker_of(value: Value, name: str) -> Operation | None:
    op = defining_op(value)
    return op if op is not None and op.name == name else None


def shape_numbers(shape: Value) -> list[int]:
    maker = maker_of(shape, "tosa.const_shape")
    return [] if maker is None else np.array(maker.attributes["values"]).astype(np.int64).tolist()


def _round_down(resize: Operation) -> None:
    """RESIZE_NEAREST_NEIGHBOR with neither of its flags takes the pixel before, and TOSA's the nearest."""
    source, (scale, offset, border) = resize.operands[0], map(shape_numbers, list(resize.operands)[1:])
    if "NEAREST" not in str(resize.attributes["mode"]) or offset != [0, 0] or not scale or not border:
        return
    ratios = zip(scale[::2], scale[1::2], source.type.shape[1:3], resize.result.type.shape[1:3])
    if all(numerator * old == denominator * new for numerator, denominator, old, new in ratios):
        b, halves = Builder.before(resize), [numerator // 2 for numerator in scale[::2]]
        for position, numbers in ((2, offset), (3, border)):
            values = b.ir.Attribute.parse(f"dense<{[n - half for n, half in zip(numbers, halves)]}> : tensor<2xindex>")
            resize.operands[position] = b.value("tosa.const_shape", [], resize.operands[position].type, values=values)


def repair(root: Operation) -> None:
    for op in collect(root, "tosa.resize"):
        _round_down(op)
