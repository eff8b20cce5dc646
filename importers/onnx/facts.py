"""What is known of the values of a graph: their types, their sizes as polynomials, and the contents of small ones.

The names that a file gives its dimensions are not trusted, so each size that only a call tells gets a symbol of ours.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections import ChainMap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ...base.polynomial import Size, is_natural, symbol
from .folding import SHAPES, Shape, Unknown, folded, is_symbolic, plainest

STANDARD = ("", "ai.onnx")
_numbers = itertools.count()


def _unknown_size() -> Size:
    return symbol(f"u{next(_numbers)}", 0)


@cache
def schema_of(op: str, opset: int, domain: str = "") -> Any:
    """None if the standard has no such op. The stubs of `OpSchema` lack most of it."""
    try:
        return onnx.defs.get_schema(op, opset, domain)
    except onnx.defs.SchemaError:
        return None


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    def plain(value: object) -> object:
        if isinstance(value, list):
            return [*map(plain, value)]
        is_tensor = isinstance(value, onnx.TensorProto)
        return numpy_helper.to_array(value) if is_tensor else value.decode() if isinstance(value, bytes) else value  # type: ignore[arg-type]

    return {given.name: plain(helper.get_attribute_value(given)) for given in node.attribute}


def _declared_shape(type_: onnx.TypeProto | None) -> list[int | None] | None:
    if type_ is None or not type_.tensor_type.HasField("shape"):
        return None
    return [size.dim_value if size.HasField("dim_value") else None for size in type_.tensor_type.shape.dim]


@dataclass(frozen=True)
class Facts:
    opset: int
    types: ChainMap[str, onnx.TypeProto] = field(default_factory=ChainMap)
    contents: ChainMap[str, np.ndarray] = field(default_factory=ChainMap)
    origins: ChainMap[Size, tuple[str, int]] = field(default_factory=ChainMap)
    """For a size, a value and a dimension that have it."""
    _names: dict[Size, str] = field(default_factory=dict)
    _sizes: dict[str, Size] = field(default_factory=dict)

    def inner(self) -> Facts:
        """For the body of a node."""
        return replace(
            self, types=self.types.new_child(), contents=self.contents.new_child(), origins=self.origins.new_child()
        )

    def _size(self, dimension: onnx.TensorShapeProto.Dimension) -> Size | None:
        if dimension.HasField("dim_value"):
            return dimension.dim_value
        return self._sizes.get(name := dimension.dim_param) or (symbol(name, 0) if name else None)

    def _shape_in(self, type_: onnx.TypeProto | None) -> Shape | None:
        has_rank = type_ is not None and type_.tensor_type.HasField("shape")
        return [*map(self._size, type_.tensor_type.shape.dim)] if type_ and has_rank else None

    def shape(self, value: str) -> list[Size] | None:
        """None if its rank is not known."""
        shape = self._shape_in(self.types.get(value))
        return None if shape is None else [_unknown_size() if n is None else n for n in shape]

    def element(self, value: str) -> int:
        """Zero if it is not known."""
        return self.types[value].tensor_type.elem_type if value in self.types else 0

    def declare(self, value: str, element: int, shape: Shape | None) -> None:
        dimensions: list[int | str] = []
        for axis, size in enumerate(shape or ()):
            if size is None or (isinstance(size, int) and size < 0):
                size = _unknown_size()
            if not isinstance(size, int):
                self._sizes[self._names.setdefault(size, f"s{next(_numbers)}")] = size
                self.origins.setdefault(size, (value, axis))
            dimensions.append(size if isinstance(size, int) else self._names[size])
        self.types[value] = helper.make_tensor_type_proto(element, None if shape is None else dimensions)

    def _by_the_standard(self, node: onnx.NodeProto) -> dict[str, onnx.TypeProto]:
        given = [*filter(None, node.input)]
        schema = schema_of(node.op_type, self.opset) if node.domain in STANDARD else None
        if schema is None or not all(name in self.types for name in given):
            return {}
        known = (name for name in given if name in self.contents and not is_symbolic(self.contents[name]))
        data = {name: numpy_helper.from_array(self.contents[name]) for name in known}
        types = {name: self.types[name] for name in given} | {"": onnx.TypeProto()}
        with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            return onnx.shape_inference.infer_node_outputs(schema, node, types, data)
        return {}

    def _operands(self, names: Iterable[str]) -> list[np.ndarray | None]:
        if not all(name in self.contents for name in filter(None, names)):
            raise Unknown
        return [self.contents.get(name) for name in names]

    def _symbolic_shape(self, node: onnx.NodeProto) -> Shape | None:
        """Of the first result, where it follows from values that the standard's inference cannot take."""
        op, shape = node.op_type, self.shape(node.input[0]) if node.input else None
        with contextlib.suppress(Unknown, IndexError, ValueError):
            if op == "ConstantOfShape":
                return self._operands(node.input)[0].tolist()  # type: ignore[union-attr]
            if op == "Range" and self.element(node.input[0]) == onnx.TensorProto.INT64:
                start, limit, step = (one.item() for one in self._operands(node.input))  # type: ignore[union-attr]
                return [limit - start if step == 1 and is_natural(limit - start) else None]
            if op == "Concat" and shape and None not in (shapes := [*map(self.shape, node.input)]):
                axis = attributes_of(node)["axis"] % len(shape)
                return [sum(own[d] for own in shapes if own) if d == axis else None for d in range(len(shape))]
            if op in SHAPES and shape is not None:
                return SHAPES[op](attributes_of(node), shape, *self._operands(node.input[1:]))
        return self._shape_by_rank(node, shape)

    def _shape_by_rank(self, node: onnx.NodeProto, shape: Shape | None) -> Shape | None:
        """Where the values that give the sizes are not known."""
        if node.op_type == "Slice" and shape is not None:
            axes = self.contents.get([*node.input, ""][3])
            cut = range(len(shape)) if axes is None or is_symbolic(axes) else axes % len(shape)
            return [None if d in cut else size for d, size in enumerate(shape)]
        vector = self.shape(node.input[-1]) if node.op_type in ("Reshape", "Expand", "ConstantOfShape") else None
        if vector and isinstance(count := vector[0], int):
            return [None] * max(count, len(shape or ()) if node.op_type == "Expand" else 0)
        return None

    def infer(self, node: onnx.NodeProto) -> None:
        """A size that the file declares counts where inference has no other."""
        inferred, first = self._by_the_standard(node), self._symbolic_shape(node) if node.domain in STANDARD else None
        for position, name in enumerate(node.output):
            declared, found = self.types.get(name), inferred.get(name)
            if not position and first is not None and not found and not declared and node.op_type in SHAPES:
                found = helper.make_tensor_type_proto(self.element(node.input[0]), None)
            if not name or not (type_ := found if found and found.WhichOneof("value") else declared):
                continue
            if not type_.HasField("tensor_type"):
                self.types[name] = type_
                continue
            shapes = None if position else first, self._shape_in(found), _declared_shape(declared)
            self.declare(name, type_.tensor_type.elem_type, _most_telling([s for s in shapes if s is not None]))

    def evaluate(self, node: onnx.NodeProto) -> np.ndarray | None:
        """After `infer`. It notes the contents of the node's one result, if they are few and follow from the facts."""
        if node.domain not in STANDARD or len(node.output) != 1 or not self.element(result := node.output[0]):
            return None
        op, attributes, dtype = node.op_type, attributes_of(node), helper.tensor_dtype_to_np_dtype(self.element(result))
        found = None
        if op == "Constant":
            found = np.asarray(*attributes.values()) if "sparse_value" not in attributes else None
        elif op in ("Shape", "Size") and (shape := self.shape(node.input[0])) is not None:
            sizes = shape[attributes.get("start") : attributes.get("end")]
            found = plainest(np.array(sizes if op == "Shape" else math.prod(sizes), object))
        elif dtype.kind in "bif" or op == "Identity":
            with contextlib.suppress(Unknown):
                found = folded(op, attributes, self._operands(node.input))
        if found is not None:
            self.contents[result] = found = found if is_symbolic(found) else found.astype(dtype)
            self.declare(result, self.element(result), found.shape)
        return found


def _most_telling(shapes: Sequence[Shape]) -> Shape | None:
    """For each dimension, the first that knows it."""
    if not shapes:
        return None
    alike = [shape for shape in shapes if len(shape) == len(shapes[0])]
    return [next((size for size in sizes if size is not None), None) for sizes in zip(*alike)] if shapes[0] else []
