"""Weights that a file dequantizes only to multiply floats by them. They stay integers, as those of `MatMulNBits` do.

    MatMul(x, DequantizeLinear(weights, scales, zeros))

becomes

    MatMulNBits(x, packed, scales, zeros)
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ....base.weights import LEAST_ELEMENTS, Weight
from ..facts import STANDARD, attributes_of
from ..rewriting import graphs_in
from .rules import DOMAIN

_BITS: dict[int, int] = {TensorProto.INT2: 2, TensorProto.INT4: 4, TensorProto.INT8: 8}
_BITS |= {TensorProto.UINT2: 2, TensorProto.UINT4: 4, TensorProto.UINT8: 8}
_SIGNED = (TensorProto.INT2, TensorProto.INT4, TensorProto.INT8)


class TypedWeight(NamedTuple):
    weight: Weight
    element: int

    @classmethod
    def of(cls, array: np.ndarray) -> "TypedWeight":
        return cls(Weight.of(np.ascontiguousarray(array)), helper.np_dtype_to_tensor_dtype(array.dtype))


def _is(node: onnx.NodeProto, op: str) -> bool:
    return node.op_type == op and node.domain in STANDARD


def _packed(numbers: np.ndarray, bits: int) -> np.ndarray:
    """Along the last dimension, from the lowest bits of a byte up."""
    fields = numbers.reshape(*numbers.shape[:-1], -1, 8 // bits)
    return np.bitwise_or.reduce(fields << np.arange(0, 8, bits, dtype=np.uint8), -1)


class BlockWeights:
    """It removes the tensors that it replaces from `initializers`."""

    def __init__(
        self, main: onnx.GraphProto, initializers: dict[str, TensorProto], weight: Callable[[TensorProto], Weight]
    ) -> None:
        self._main, self._initializers, self._weight = main, initializers, weight
        self.made: dict[str, TypedWeight] = {}

    def _uses(self) -> Counter[str]:
        graphs = [*graphs_in(self._main)]
        results = (value.name for graph in graphs for value in graph.output)
        return Counter([*results, *(name for graph in graphs for node in graph.node for name in node.input)])

    def _array(self, name: str) -> np.ndarray:
        tensor = self._initializers[name]
        return self._weight(tensor).array(helper.tensor_dtype_to_np_dtype(tensor.data_type))

    def _block_size(self, node: onnx.NodeProto) -> int | None:
        """Of a large constant matrix whose scales are the same for so many rows. None for any other."""
        if not all(name in self._initializers for name in filter(None, node.input)):
            return None
        weights, scales, *zeros = (self._initializers[name] for name in filter(None, node.input))
        if weights.data_type not in _BITS or len(weights.dims) != 2 or np.prod(weights.dims) < LEAST_ELEMENTS:
            return None
        (terms, columns), settings = weights.dims, attributes_of(node)
        size, axis = settings.get("block_size", 0), settings.get("axis", 1) % 2
        shapes = [[-(-terms // size), columns]] * (axis == 0) if size > 0 else [[], [1], *[[columns]] * axis]
        fields = 8 // _BITS[weights.data_type]
        if size % fields or not all([*tensor.dims] in shapes for tensor in (scales, *zeros)):
            return None
        return size or terms + -terms % fields

    def _operands(self, node: onnx.NodeProto, size: int) -> Iterator[TypedWeight]:
        """Those of `MatMulNBits`. Its fields have no sign, so signed ones move up by half their range."""
        tensor, (_, scales, zeros) = self._initializers[node.input[0]], [*node.input, ""][:3]
        (terms, columns), bits, is_signed = tensor.dims, _BITS[tensor.data_type], tensor.data_type in _SIGNED
        blocks, middle = -(-terms // size), 1 << bits - 1
        if bits == 8 and terms == blocks * size:
            yield TypedWeight(self._weight(tensor).transposed([1, 0]), tensor.data_type)
            shift, usual_zero = 0, 0 if is_signed else middle
        else:
            shift, usual_zero = middle * is_signed, middle
            numbers = self._array(tensor.name).astype(np.uint8).T + np.uint8(shift)
            yield TypedWeight.of(_packed(np.pad(numbers, [(0, 0), (0, blocks * size - terms)]), bits))
        yield TypedWeight.of(np.broadcast_to(self._array(scales), (blocks, columns)).T)
        points = (self._array(zeros) if zeros else np.zeros(())).astype(np.float32) + shift
        if (points != usual_zero).any():
            yield TypedWeight.of(np.broadcast_to(points, (blocks, columns)).T)

    def _products(self, graph: onnx.GraphProto, uses: Counter[str]) -> Iterator[list[onnx.NodeProto]]:
        """Each `DequantizeLinear` that only products of floats use, and then those."""
        dequantized = {node.output[0]: [node] for node in graph.node if _is(node, "DequantizeLinear")}
        for node in (node for node in graph.node if _is(node, "MatMul") and len(node.input) == 2):
            left, right = node.input
            if right in dequantized and left not in dequantized:
                dequantized[right].append(node)
        return (nodes for name, nodes in dequantized.items() if 0 < uses[name] == len(nodes) - 1)

    def _fuse(self, node: onnx.NodeProto, products: list[onnx.NodeProto], size: int, names: Iterator[str]) -> None:
        made = {next(names): operand for operand in self._operands(node, size)}
        self.made |= made
        tensor = self._initializers[node.input[0]]
        settings = {"K": tensor.dims[0], "N": tensor.dims[1], "bits": _BITS[tensor.data_type], "block_size": size}
        for old in products:
            operands = [old.input[0], *made]
            old.CopyFrom(helper.make_node("MatMulNBits", operands, old.output, old.name, domain=DOMAIN, **settings))

    def fuse_products(self, names: Iterator[str]) -> None:
        uses = self._uses()
        for graph in graphs_in(self._main):
            for node, *products in self._products(graph, uses):
                if size := self._block_size(node):
                    self._fuse(node, products, size, names)
                    graph.node.remove(node)
        for name in uses.keys() - self._uses().keys():
            self._initializers.pop(name, None)

    def widen_the_rest(self) -> None:
        """The converter has no type of under eight bits. If such numbers are only dequantized, bytes will do."""
        nodes = (node for graph in graphs_in(self._main) for node in graph.node if _is(node, "DequantizeLinear"))
        dequantized = Counter(name for node in nodes if node.input[0] in self._initializers for name in node.input)
        for name, count in self._uses().items():
            tensor = self._initializers.get(name)
            if tensor and _BITS.get(tensor.data_type, 8) < 8 and dequantized[name] == count:
                bytes_ = self._array(name).astype(np.int8 if tensor.data_type in _SIGNED else np.uint8)
                self._initializers[name] = numpy_helper.from_array(bytes_, name)
