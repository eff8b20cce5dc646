"""Large constants. LLVM IR travels as text, where a list of floats is very slow, and even a string is slow."""

import numpy as np

from ...analysis.sizes.intervals import bits_of
from ...dialect.bindings import attribute, children, int_attribute, ir_of, symbol_name
from ...dialect.constants import resource_bytes
from ...dialect.handles import Attribute, Operation
from ..host.buffer_info import ALIGNMENT

_LARGE = 1024  # Elements. A smaller constant stays a list, whose elements LLVM can fold.
_IN_NUMPY = ("f16", "f32", "f64", "i8", "i16", "i32", "i64")


def _splat_bytes(splat: Attribute, pointer_width: int) -> bytes | None:
    """Of one element."""
    type_ = splat.type.element_type
    if str(type_) in ("bf16", "f16", "f32", "f64"):
        number = splat.get_splat_value().value
        return (
            np.float32(number).tobytes()[2:]
            if str(type_) == "bf16"
            else np.array(number, f"<f{type_.width // 8}").tobytes()
        )
    if str(type_) not in (*_IN_NUMPY, "i1", "index"):
        return None
    bits = bits_of(type_, pointer_width)
    return (int(splat.get_splat_value().value) % (1 << bits)).to_bytes(max(bits // 8, 1), "little")


def _data(op: Operation, pointer_width: int) -> bytes | memoryview | None:
    ir, value = ir_of(op), attribute(op, "value")
    if value is not None and (data := resource_bytes(value, op.location)) is not None:
        if isinstance(value.type.element_type, ir.IndexType):  # A resource has 64 bits for each, on any target.
            return np.frombuffer(data, "<i8").astype(f"<i{pointer_width // 8}").tobytes()
        return data
    if value is None or not isinstance(value, ir.DenseElementsAttr) or len(value) <= _LARGE:
        return None
    if value.is_splat:
        element = _splat_bytes(value, pointer_width)
        return element * len(value) if element and any(element) else None  # Zeros take no room as they are.
    return np.asarray(value).tobytes() if str(value.type.element_type) in _IN_NUMPY else None


def move_constants(root: Operation, pointer_width: int, out_of_module: bool) -> dict[str, np.ndarray]:
    """Turns large LLVM globals into strings; or into declarations, whose memory it returns by symbol."""
    ir, memory = ir_of(root), {}
    for op in (op for op in children(root) if op.name == "llvm.mlir.global"):
        if (data := _data(op, pointer_width)) is None:
            continue
        alignment = int_attribute(op, "alignment", ALIGNMENT)
        op.attributes["alignment"] = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), alignment)
        op.attributes["global_type"] = ir.TypeAttr.get(ir.Type.parse(f"!llvm.array<{len(data)} x i8>"))
        if out_of_module:
            block = np.empty(len(data) + alignment, np.uint8)
            aligned = memory[symbol_name(op)] = block[-block.ctypes.data % alignment :][: len(data)]
            aligned[:] = np.frombuffer(data, np.uint8)
            del op.attributes["value"]
            op.attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<external>")
        else:
            op.attributes["value"] = ir.StringAttr.get(bytes(data))
    return memory
