"""Reads an ONNX file, and hands it to torch-mlir."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError
from torch_mlir import ir
from torch_mlir.extras import onnx_importer

from ...base.errors import BufplanError, reason_of
from ...base.sources import InputFile
from ...dialect.bindings import collect
from ...dialect.handles import Module
from ...dialect.locations import layer_location, layer_place
from ..converters.torch_dialect import lower_torch, new_context
from ..entry import NamedWeight, Port, bind_weights, describe, entry_of
from ..job import Job
from .declared_sizes import distrust_declared_sizes, lower_assertions
from .functions import inline_definition
from .initializers import take_weights
from .repairs import repair
from .rewriting import Refusal, graphs_in, rewrite
from .unsigned import as_signed
from .wide_types import UNSIGNED, compute_in_wide_types
from .wire import read_slim

_TO_BACKEND = "torch-onnx-to-torch-backend-pipeline"
_OLDEST_OPSET = 17  # The converter's patterns start from recent versions of each op.
_CANNOT_LOWER = re.compile(r"^cannot lower '[^']*'(: )?")


class _UsersNode(NamedTuple):
    """One of the user's."""

    op: str
    layer: str
    number: int
    file: str

    @property
    def place(self) -> str:
        return layer_place(self.layer, self.file, self.number)

    def refusal(self, reason: str) -> BufplanError:
        return BufplanError(f"cannot lower 'onnx.{self.op}'{reason and ': '}{reason}", self.place)


def _fix_shapes(graph: onnx.GraphProto, job: Job) -> None:
    """A dimension with a name is fixed in all inputs. What does not fit is left, for the error of any other program."""
    named: dict[str, int] = {}
    shapes = [given.type.tensor_type.shape.dim for given in graph.input]
    for position, (given, dimensions) in enumerate(zip(graph.input, shapes)):
        sizes = job.shapes.get(position) or job.shapes.get(given.name) or ()
        if len(sizes) == len(dimensions):
            for dimension, size in zip(dimensions, sizes):
                if isinstance(size, int) and 0 < size < 1 << 62 and dimension.dim_value <= 0:
                    named[dimension.dim_param] = size
                    dimension.dim_value = size
    for dimension in (dimension for dimensions in shapes for dimension in dimensions):
        if dimension.dim_param.isidentifier() and dimension.dim_param in named:
            dimension.dim_value = named[dimension.dim_param]


def _port(value: onnx.ValueInfoProto) -> Port:
    type_ = value.type.tensor_type
    return Port(value.name, [dimension.dim_param for dimension in type_.shape.dim], type_.elem_type in UNSIGNED)


def _read(file: InputFile, job: Job) -> tuple[onnx.ModelProto, list[NamedWeight]]:
    try:
        model = read_slim(file)
    except DecodeError:
        raise BufplanError("the .onnx file is damaged or cut short", job.name) from None
    if not model.graph.output or not model.opset_import:
        raise BufplanError("the .onnx file is damaged or cut short", job.name)
    try:
        return model, take_weights(model.graph, file, job.beside)
    except (OSError, ValueError, KeyError, TypeError, onnx.checker.ValidationError) as error:
        raise BufplanError(f"cannot read the weights: {error}", job.name) from None


def _named(model: onnx.ModelProto, file: str) -> dict[str, _UsersNode]:
    """Gives each node a name of its own, which the converter puts into its location."""
    nodes: dict[str, _UsersNode] = {}
    for node in (node for graph in graphs_in(model.graph) for node in graph.node):
        layer = node.name or next(filter(None, node.output), node.op_type)
        node.name = layer if layer not in nodes else f"{layer} #{len(nodes) + 1}"
        nodes[node.name] = _UsersNode(node.op_type, layer, len(nodes) + 1, file)
    return nodes


def _legalized(model: onnx.ModelProto) -> onnx.ModelProto:
    """A definition may hold an op that has one too."""
    opsets = [opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")]
    if not opsets:
        model.opset_import.append(onnx.helper.make_opsetid("", _OLDEST_OPSET))
    elif min(opsets) < _OLDEST_OPSET:
        if min(opsets) < 9 and (scans := [node for node in model.graph.node if node.op_type == "Scan"]):
            refusal = Refusal("before version 9 it has a batch dimension, which the version converter drops")
            refusal.node = scans[0]
            raise refusal
        model = onnx.version_converter.convert_version(model, _OLDEST_OPSET)
    model = distrust_declared_sizes(model)
    for rule in (inline_definition, inline_definition, repair, compute_in_wide_types):
        model = rewrite(model, rule)
    return as_signed(model)


def _as_torch_dialect(model: onnx.ModelProto, nodes: Mapping[str, _UsersNode]) -> ir.Module:
    model.graph.name = "main"
    context = new_context()
    info = onnx_importer.ModelInfo(model)
    module = info.create_module(context)
    onnx_importer.NodeImporter.define_function(info.main_graph, module.operation).import_all()
    for op in collect(module.operation, bool):
        if isinstance(op.location, ir.NameLoc) and (node := nodes.get(op.location.name_str)):
            op.location = layer_location(context, node.layer, node.file, node.number)
    with context:
        lower_assertions(module)
    return module


def _origin(node: onnx.NodeProto, model: onnx.ModelProto, nodes: Mapping[str, _UsersNode]) -> _UsersNode:
    """One that the version converter has made has no name, but it keeps the results of the one that it replaces."""
    own = (old for graph in graphs_in(model.graph) for old in graph.node)
    name = node.name or next((old.name for old in own if {*old.output} & {*node.output}), "")
    return nodes.get(name) or _UsersNode(node.op_type, node.output[0], 0, next(iter(nodes.values())).file)


def _converted(model: onnx.ModelProto, job: Job) -> Module:
    """An error names the model's own op, whatever that has become."""
    nodes = _named(model, job.name)
    try:
        imported = _as_torch_dialect(_legalized(model), nodes)
    except Refusal as refusal:
        raise _origin(refusal.node, model, nodes).refusal(str(refusal)) from None
    except Exception as error:
        reason = reason_of(error)
        if len(nodes) == 1:
            raise next(iter(nodes.values())).refusal(reason) from None
        raise BufplanError(f"cannot import the model: {reason}", job.name) from None
    try:
        return lower_torch(imported, _TO_BACKEND, job)
    except BufplanError as error:
        place = error._diagnostics[0].place
        if (node := next((node for node in nodes.values() if node.place == place or len(nodes) == 1), None)) is None:
            raise
        raise node.refusal(_CANNOT_LOWER.sub("", error.message)) from None


def import_onnx(file: InputFile, job: Job) -> Module:
    job.progress("loading the model")
    model, weights = _read(file, job)
    _fix_shapes(model.graph, job)
    job.progress("converting the model")
    module, count = _converted(model, job), len(model.graph.input) - len(weights)
    with job.context, module.operation.location:
        bind_weights(entry_of(module), dict(enumerate(weights, count)))
        describe(entry_of(module), [*map(_port, model.graph.input[:count])], [*map(_port, model.graph.output)])
    return module
