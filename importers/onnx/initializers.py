"""Turns the large tensors of an ONNX graph into its last inputs, and finds where their bytes lie."""

import math
import os
from collections.abc import Iterator
from itertools import count

import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper

from ...base.sources import FileRange, InputFile, Source
from ...base.weights import LEAST_ELEMENTS, Weight
from ..entry import NamedWeight
from .microsoft.block_weights import BlockWeights
from .rewriting import graphs_in
from .wire import IN_THIS_FILE

_MOST_INLINE = 64  # Elements. A smaller initializer may be a shape or a scale, which the converter must see.
_MOST_ZERO_POINTS = 1 << 16  # Those of the channels are mostly zeros, and then cost nothing if the rules see that.


class _Data:
    """That of a model's tensors. Raises what `onnx` raises for external data that it refuses."""

    def __init__(self, model: InputFile, beside: list[InputFile]) -> None:
        self._beside, self._folder = beside, os.path.dirname(model.name)
        self._files: dict[str, InputFile] = {IN_THIS_FILE: model}

    def _file(self, location: str, tensor: str) -> InputFile:
        """`onnx` opens it, since it knows which paths a model may name."""
        if location not in self._files:
            path = os.path.join(self._folder, location)
            with open(external_data_helper._open_external_data_fd(self._folder, location, tensor, True), "rb") as file:
                self._files[location] = InputFile(path, FileRange.whole(path, file.fileno()))
            self._beside.append(self._files[location])
        return self._files[location]

    def _source(self, tensor: onnx.TensorProto) -> Source:
        info = external_data_helper.ExternalDataInfo(tensor)
        file, start = self._file(info.location, tensor.name), info.offset or 0
        stop = max(file.size, start) if info.length is None else start + info.length
        if stop > file.size:
            raise ValueError(f"'{tensor.name}' ends at byte {stop:,}, and {file.name} has {file.size:,}")
        return file.part(start, stop - start)

    def bring_in(self, tensor: onnx.TensorProto) -> None:
        if external_data_helper.uses_external_data(tensor):
            source = self._source(tensor)
            tensor.raw_data = Weight.dense(source, 1, [source.size]).array(np.uint8).tobytes()
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")

    def weight(self, tensor: onnx.TensorProto) -> Weight:
        """Elements that are packed, into less than a byte or into varints, must be unpacked now."""
        if external_data_helper.uses_external_data(tensor) and min(tensor.dims, default=0) > 0:
            source, width = self._source(tensor), helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
            if source.size == width * math.prod(tensor.dims):
                return Weight.dense(source, width, tensor.dims)
        self.bring_in(tensor)
        return Weight.of(numpy_helper.to_array(tensor))


def _new_names(graph: onnx.GraphProto) -> Iterator[str]:
    taken = {name for own in graphs_in(graph) for node in own.node for name in (*node.input, *node.output)}
    taken.update(value.name for value in (*graph.input, *graph.initializer))
    return (name for number in count() if (name := f"constant_{number}") not in taken)


def _is_large(tensor: onnx.TensorProto) -> bool:
    return math.prod(tensor.dims) >= LEAST_ELEMENTS and tensor.data_type != onnx.TensorProto.STRING


def _hoist(main: onnx.GraphProto) -> None:
    """Large `Constant` nodes, and the large initializers of bodies, become initializers of the main graph."""
    names = _new_names(main)

    def stand_in(tensor: onnx.TensorProto, result: str, node_name: str) -> onnx.NodeProto:
        main.initializer.append(tensor)
        main.initializer[-1].name = next(names)
        return helper.make_node("Identity", [main.initializer[-1].name], [result], node_name)

    for graph in [*graphs_in(main)][::-1]:
        for node in (node for node in graph.node if node.op_type == "Constant" and node.domain in ("", "ai.onnx")):
            if len(node.attribute) == len(node.output) == 1 and _is_large(node.attribute[0].t):
                node.CopyFrom(stand_in(node.attribute[0].t, node.output[0], node.name))
        if graph is not main:
            arguments = {value.name for value in graph.input}
            for tensor in [t for t in graph.initializer if _is_large(t) and t.name not in arguments]:
                graph.node.insert(0, stand_in(tensor, tensor.name, tensor.name))
                graph.initializer.remove(tensor)


def take_weights(main: onnx.GraphProto, file: InputFile, beside: list[InputFile]) -> list[NamedWeight]:
    """All other tensors end up in the graph itself. It adds the files of external data to `beside`."""
    _hoist(main)
    data, initializers = _Data(file, beside), {tensor.name: tensor for tensor in main.initializer}
    inputs = [given for given in main.input if given.name not in initializers]
    blocks = BlockWeights(main, initializers, data.weight)
    blocks.fuse_products(_new_names(main))
    blocks.widen_the_rest()
    weights, small = [NamedWeight(name, made.weight) for name, made in blocks.made.items()], []
    inputs += (helper.make_tensor_value_info(name, own.element, own.weight.shape) for name, own in blocks.made.items())
    for name, tensor in initializers.items():
        may_be_zero_points = len(tensor.dims) == 1 and tensor.data_type in (
            onnx.TensorProto.INT8,
            onnx.TensorProto.UINT8,
        )
        if math.prod(tensor.dims) > (_MOST_ZERO_POINTS if may_be_zero_points else _MOST_INLINE):
            weights.append(NamedWeight(name, data.weight(tensor)))
            inputs.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
        else:
            data.bring_in(tensor)
            small.append(numpy_helper.from_array(numpy_helper.to_array(tensor), name))
    for field, items in (("initializer", small), ("input", inputs)):
        main.ClearField(field)
        getattr(main, field).extend(items)
    for graph in graphs_in(main):
        for tensor in (*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)):
            data.bring_in(tensor)
    return weights
