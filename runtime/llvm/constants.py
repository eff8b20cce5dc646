"""Takes large globals out of the module, so that their bytes never pass through LLVM.

    llvm.mlir.addressof @w

becomes

    llvm.getelementptr (llvm.mlir.addressof @net.constants)[offset]

Whoever links the code puts the images of the constants and of the variables at those two symbols.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ...analysis.sizes.intervals import bits_of
from ...base.errors import BufplanError, Location
from ...base.units import largest_size
from ...base.weights import LEAST_ELEMENTS, Image, Weight
from ...dialect.bindings import attribute, children, collect, int_attribute, ir_of, symbol_name
from ...dialect.builder import Builder, replace_op
from ...dialect.constants import is_resource, is_weight, weight_in
from ...dialect.handles import Attribute, Operation, Value
from ...kernels.vectors.memory import advance
from ..host.buffer_info import ALIGNMENT
from .images import Images

_INTEGERS = ("i1", "i8", "i16", "i32", "i64", "index")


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
    if str(type_) not in _INTEGERS:
        return None
    bits = bits_of(type_, pointer_width)
    return (int(splat.get_splat_value().value) % (1 << bits)).to_bytes(max(bits // 8, 1), "little")


def stored_weight(contents: Attribute, place: Location, pointer_width: int) -> Weight:
    """As the target has it. There an `index` may be the low half of what the IR has."""
    weight, width = weight_in(contents, place), pointer_width // 8
    if str(contents.type.element_type) != "index" or weight.width == width:
        return weight
    return Weight.of(weight.array("<i8").astype(f"<i{width}"))


def _data(op: Operation, pointer_width: int) -> Weight | None:
    """None for a global that LLVM keeps: a short list, whose elements it can fold, or zeros, which take no room."""
    if (value := attribute(op, "value")) is None:
        return None
    if is_resource(value) or is_weight(value):
        return stored_weight(value, op.location, pointer_width)
    is_splat = isinstance(value, ir_of(op).DenseElementsAttr) and value.is_splat
    if not is_splat or math.prod(value.type.shape) <= LEAST_ELEMENTS:
        return None
    element = _splat_bytes(value, pointer_width)
    return Weight.repeating(element, value.type.shape) if element and any(element) else None


def _has_a_place_of_its_own(op: Operation) -> bool:
    return bool(int_attribute(op, "addr_space")) or "section" in op.attributes or "thread_local_" in op.attributes


def _declare(root: Operation, symbol: str, image: Image, is_constant: bool, is_near: bool) -> None:
    """One that `is_near` ends up in the same object as the code, which then needs no table to reach it."""
    b = Builder.at_start(root)
    attributes = {
        "sym_name": symbol,
        "global_type": b.ir.Type.parse(f"!llvm.array<{image.size} x i8>"),
        "linkage": b.ir.Attribute.parse("#llvm.linkage<external>"),
        "alignment": image.alignment,
        "visibility_": int(is_near),  # Hidden.
    }
    b.op(
        "llvm.mlir.global",
        attributes=attributes | ({"constant": b.ir.UnitAttr.get()} if is_constant else {}),
        regions=1,
    )


def _address(use: Operation, symbol: str | None, offset: int) -> Value:
    """That of a paged weight is its offset: only reads use it."""
    b, pointer = Builder.before(use), use.result.type
    number = b.value("llvm.mlir.constant", [], b.integer(64), value=offset)
    if symbol is None:
        return b.value("llvm.inttoptr", [number], pointer)
    start = b.value("llvm.mlir.addressof", [], pointer, global_name=b.ir.FlatSymbolRefAttr.get(symbol))
    return advance(b, start, number, b.integer(8))


def move_out(
    root: Operation, images: Images, order: Sequence[str], paged: Mapping[str, int], pointer_width: int, is_near: bool
) -> None:
    """Fills the constants and the variables, first with the globals in `order`. `paged` has the others' offsets."""
    found = {symbol_name(op): op for op in children(root) if op.name == "llvm.mlir.global"}
    places: dict[str, tuple[str | None, int]] = {name: (None, offset) for name, offset in paged.items()}
    uses = {use: use.attributes["global_name"].value for use in collect(root, "llvm.mlir.addressof")}
    used = {*uses.values()}
    for name in (name for name in dict.fromkeys([*order, *found]) if name in found and name not in paged):
        if name not in used:
            found.pop(name).erase()
            continue
        if (weight := _data(op := found[name], pointer_width)) is None:
            continue
        if _has_a_place_of_its_own(op) or not weight.size:
            op.attributes["global_type"] = Builder.before(op).attr(
                ir_of(op).Type.parse(f"!llvm.array<{weight.size} x i8>")
            )
            op.attributes["value"] = ir_of(op).StringAttr.get(b"".join(piece.data for piece in weight.pieces()))
            continue
        if name not in images.places:
            kind = "constants" if "constant" in op.attributes else "variables"
            offset = getattr(images, kind).add(weight, int_attribute(op, "alignment", ALIGNMENT), kind == "constants")
            images.places[name] = f"{images.stem}.{kind}", offset
        places[name] = images.places[name]
    if (size := images.constants.size + images.variables.size) > largest_size(pointer_width):
        message = f"{size:,} bytes of weights are too many for {pointer_width}-bit addresses; --page-weights takes more"
        raise BufplanError(message, root.location)
    for use, name in uses.items():
        if place := places.get(name):
            replace_op(use, [_address(use, *place)])
    for name in places.keys() & found.keys():
        found[name].erase()
    for symbol, image in images.by_symbol.items():
        _declare(root, symbol, image, image is images.constants, is_near)
