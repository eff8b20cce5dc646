"""Reads an ONNX file, and hands it to torch-mlir."""

import math
import os

import onnx
from google.protobuf.message import DecodeError
from torch_mlir import ir
from torch_mlir.extras import onnx_importer

from ...dialect.bindings import collect
from ...dialect.errors import BufplanError, first_line
from ...dialect.handles import Module
from ...dialect.locations import layer_location
from ..converters.torch_dialect import lower_torch, new_context
from ..entry import Port, Weight, bind_weights, describe, entry_of
from ..job import Job

_TO_BACKEND = "torch-onnx-to-torch-backend-pipeline"
_OLDEST_OPSET = 17  # The converter's patterns start from recent versions of each op.
_MOST_INLINE = 64  # Elements. A smaller constant may be a shape or a scale, which the converter must see.
_UNSIGNED = (onnx.TensorProto.UINT8, onnx.TensorProto.UINT16, onnx.TensorProto.UINT32, onnx.TensorProto.UINT64)


def _take_weights(graph: onnx.GraphProto, folder: str) -> list[Weight]:
    """Makes the large initializers the last inputs, and reads the others if they lie in other files."""
    initializers, weights = {tensor.name: tensor for tensor in graph.initializer}, []
    inputs = [given for given in graph.input if given.name not in initializers]
    small = []
    for name, tensor in initializers.items():
        array = onnx.numpy_helper.to_array(tensor, folder)
        if math.prod(tensor.dims) > _MOST_INLINE:
            weights.append(Weight(name, array))
            inputs.append(onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
        else:
            small.append(onnx.numpy_helper.from_array(array, name))
    for field, items in (("initializer", small), ("input", inputs)):
        graph.ClearField(field)
        getattr(graph, field).extend(items)
    return weights


def _fix_shapes(graph: onnx.GraphProto, job: Job) -> None:
    """A dimension with a name is fixed in all inputs. What does not fit is left, for the error of any other program."""
    named: dict[str, int] = {}
    shapes = [given.type.tensor_type.shape.dim for given in graph.input]
    for position, (given, dimensions) in enumerate(zip(graph.input, shapes)):
        sizes = job.shapes.get(position) or job.shapes.get(given.name) or ()
        for dimension, size in zip(dimensions, sizes) if len(sizes) == len(dimensions) else ():
            if isinstance(size, int) and 0 < size < 1 << 62 and dimension.dim_value <= 0:
                named[dimension.dim_param] = size
                dimension.dim_value = size
    for dimension in (dimension for dimensions in shapes for dimension in dimensions):
        if dimension.dim_param.isidentifier() and dimension.dim_param in named:
            dimension.dim_value = named[dimension.dim_param]


def _port(value: onnx.ValueInfoProto) -> Port:
    type_ = value.type.tensor_type
    return Port(value.name, [dimension.dim_param for dimension in type_.shape.dim], type_.elem_type in _UNSIGNED)


def _read(data: bytes, job: Job) -> tuple[onnx.ModelProto, list[Weight]]:
    try:
        model = onnx.load_from_string(data)
    except DecodeError:
        raise BufplanError("the .onnx file is damaged or cut short", job.name) from None
    if not model.graph.output or not model.opset_import:
        raise BufplanError("the .onnx file is damaged or cut short", job.name)
    try:
        return model, _take_weights(model.graph, os.path.dirname(job.name))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise BufplanError(f"cannot read the weights: {error}", job.name) from None


def _as_torch_dialect(model: onnx.ModelProto, file: str) -> ir.Module:
    if any(opset.domain in ("", "ai.onnx") and opset.version < _OLDEST_OPSET for opset in model.opset_import):
        model = onnx.version_converter.convert_version(model, _OLDEST_OPSET)
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    model.graph.name = "main"
    for node in model.graph.node:
        node.name = node.name or node.output[0]
    context = new_context()
    info = onnx_importer.ModelInfo(model)
    module = info.create_module(context)
    onnx_importer.NodeImporter.define_function(info.main_graph, module.operation).import_all()
    numbers = {node.name: number for number, node in enumerate(model.graph.node, 1)}
    for op in collect(module.operation, bool):
        if isinstance(op.location, ir.NameLoc):
            name = op.location.name_str
            op.location = layer_location(context, name, file, numbers.get(name, 0))
    return module


def import_onnx(data: bytes, job: Job) -> Module:
    job.progress("loading the model")
    model, weights = _read(data, job)
    _fix_shapes(model.graph, job)
    job.progress("converting the model")
    try:
        imported = _as_torch_dialect(model, job.name)
    except Exception as error:
        raise BufplanError(f"cannot import the model: {first_line(error)}", job.name) from None
    module, count = lower_torch(imported, _TO_BACKEND, job), len(model.graph.input) - len(weights)
    with job.context, module.operation.location:
        bind_weights(entry_of(module), dict(enumerate(weights, count)))
        describe(entry_of(module), [*map(_port, model.graph.input[:count])], [*map(_port, model.graph.output)])
    return module
