"""Reads an ONNX file, and hands it to torch-mlir."""

import copy
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from torch_mlir import ir
from torch_mlir.extras import onnx_importer

from ...base.calls import GENERATOR
from ...base.errors import BufplanError, reason_of
from ...base.sources import InputFile
from ...dialect.bindings import collect
from ...dialect.handles import Module
from ...dialect.locations import layer_location, layer_place
from ..converters.torch_dialect import lower_torch, new_context, refused_ops
from ..entry import (
    NEW_GENERATOR,
    NamedWeight,
    Port,
    Update,
    bind_weights,
    describe,
    entry_of,
    locate_entry,
    mark_updates,
)
from ..job import Job
from ..refusals import Refused, cannot_lower
from .declared_sizes import check_declared_sizes, distrust_declared_sizes
from .facts import STANDARD
from .initializers import take_weights
from .microsoft.rules import claim_own_ops
from .numbers.unsigned import as_signed
from .numbers.wide_types import UNSIGNED, cast_returned_bytes, compute_in_wide_types
from .ops.images.resize import keep_old_rounding
from .ops.random import add_generator
from .ops.repairs import repair
from .own_ops import lower_own_ops
from .rewriting import OURS, Site, bodies_of, graphs_in, rewrite
from .rules import expand
from .wire import read_slim

_TO_BACKEND = "torch-onnx-to-torch-backend-pipeline"
_OLDEST_OPSET = 17  # The converter's patterns start from recent versions of each op.

_OLDEST_IR = 4  # Before it, each initializer had to be an input too.
_ITS_OWN_OP = re.compile(r"^cannot lower '[^']*'(: )?")


class _UsersNode(NamedTuple):
    """One of the user's."""

    op: str
    """With its domain."""
    layer: str
    number: int
    file: str

    @property
    def place(self) -> str:
        return layer_place(self.layer, self.file, self.number)

    def refusal(self, reason: str) -> Refused:
        return Refused(self.op, self.place, reason)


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
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        return model, take_weights(model.graph, file, job.beside)
    except (OSError, ValueError, KeyError, TypeError, onnx.checker.ValidationError) as error:
        raise BufplanError(f"cannot read the weights: {error}", job.name) from None


def _named(model: onnx.ModelProto, file: str) -> dict[str, _UsersNode]:
    """Gives each node a name of its own, which the converter puts into its location."""
    nodes: dict[str, _UsersNode] = {}
    for node in (node for graph in graphs_in(model.graph) for node in graph.node):
        layer = node.name or next(filter(None, node.output), node.op_type)
        node.name = layer if layer not in nodes else f"{layer} #{len(nodes) + 1}"
        nodes[node.name] = _UsersNode(f"{node.domain or 'onnx'}.{node.op_type}", layer, len(nodes) + 1, file)
    return nodes


def _up_to_date(model: onnx.ModelProto, nodes: Mapping[str, _UsersNode]) -> onnx.ModelProto:
    """A copy. A node that the version converter makes gets the name of the one whose results it leads to."""
    version = min((opset.version for opset in model.opset_import if opset.domain in STANDARD), default=None)
    model.ir_version = max(model.ir_version, _OLDEST_IR)
    claim_own_ops(model, version or _OLDEST_OPSET)
    if version is None or version >= _OLDEST_OPSET:
        new = copy.deepcopy(model)
    elif version < 9 and (scans := [node for node in model.graph.node if node.op_type == "Scan"]):
        reason = "before version 9 it has a batch dimension, which the version converter drops"
        raise cannot_lower(nodes[node.name].refusal(reason) for node in scans)
    else:
        new = onnx.version_converter.convert_version(model, _OLDEST_OPSET)
        names = {name: node.name for graph in graphs_in(model.graph) for node in graph.node for name in node.output}
        for node in (node for graph in graphs_in(new.graph) for node in reversed(graph.node)):
            node.name = node.name or next((names[name] for name in node.output if name in names), "")
            names |= {name: node.name for name in node.input if name not in names}
            if version == 10:
                keep_old_rounding(node)
    new.opset_import.append(onnx.helper.make_opsetid(OURS, 1))
    if version is None:
        new.opset_import.append(onnx.helper.make_opsetid("", _OLDEST_OPSET))
    return new


def _legalize(model: onnx.ModelProto) -> dict[str, str]:
    """It gives the name of each node that is refused, with the reason."""
    to_check = distrust_declared_sizes(model.graph)

    def first_rule(site: Site) -> str | Sequence[str] | None:
        check_declared_sizes(to_check, site)
        return expand(site)

    refused = rewrite(model, first_rule, expands=True)
    add_generator(model.graph)
    returned = {result.name for graph in graphs_in(model.graph) for result in graph.output}
    refused += rewrite(model, repair)
    refused += rewrite(model, lambda site: cast_returned_bytes(site, returned) or compute_in_wide_types(site))
    return {node.name: reason for node, reason in reversed(refused)}


def _keep_what_can_be_tried(graph: onnx.GraphProto) -> None:
    """After some nodes have been refused, their results become inputs. A node without a type to go by is dropped."""
    typed = {
        v.name: v for v in (*graph.value_info, *graph.input, *graph.output) if v.type.tensor_type.HasField("shape")
    }
    given = {"", *(value.name for value in (*graph.input, *graph.initializer))}
    kept = [n for n in graph.node if not bodies_of(n) and all(v in typed or v in given for v in (*n.input, *n.output))]
    given.update(name for node in kept for name in node.output)
    graph.input.extend(typed[name] for name in sorted({name for node in kept for name in node.input} - given))
    for field, items in (("node", kept), ("value_info", [*typed.values()]), ("output", [])):
        graph.ClearField(field)
        getattr(graph, field).extend(items)


def _as_torch_dialect(model: onnx.ModelProto) -> ir.Module:
    """The location of each op is the name of its node."""
    model.graph.name = "main"
    info = onnx_importer.ModelInfo(model)
    module = info.create_module(new_context())
    onnx_importer.NodeImporter.define_function(info.main_graph, module.operation).import_all()
    lower_own_ops(module)
    return module


def _located(module: ir.Module, nodes: Mapping[str, _UsersNode]) -> ir.Module:
    for op in collect(module.operation, bool):
        if isinstance(op.location, ir.NameLoc) and (node := nodes.get(op.location.name_str)):
            op.location = layer_location(module.context, node.layer, node.file, node.number)
    return module


def _at_the_users_op(failure: BufplanError, nodes: Mapping[str, _UsersNode]) -> BufplanError:
    """For a failure that no op has alone."""
    place, reason = failure._diagnostics[0].place, _ITS_OWN_OP.sub("", failure.message)
    there = [node.refusal(reason) for node in nodes.values() if node.place == place or len(nodes) == 1]
    return cannot_lower(there) if there else failure


def _lowered(model: onnx.ModelProto, reasons: dict[str, str], nodes: Mapping[str, _UsersNode], job: Job) -> Module:
    """`reasons` are those of the nodes that have been refused so far. It adds the rest."""
    if reasons:
        _keep_what_can_be_tried(model.graph)
        failure = BufplanError(f"cannot import the model: {next(iter(reasons.values()))}", job.name)
    else:
        try:
            return lower_torch(_located(_as_torch_dialect(model), nodes), _TO_BACKEND, job)
        except BufplanError as error:
            failure = error
    reasons |= refused_ops(_as_torch_dialect(model), _TO_BACKEND) | reasons
    raise failure


def _converted(given: onnx.ModelProto, job: Job) -> tuple[Module, bool]:
    """And whether it has a generator. An error names the model's own ops, whatever those have become."""
    nodes, reasons = _named(given, job.name), dict[str, str]()
    try:
        model = _up_to_date(given, nodes)
        reasons = _legalize(model)
        for declared, inferred in zip(given.graph.output, model.graph.output):
            declared.type.tensor_type.elem_type = inferred.type.tensor_type.elem_type
        as_signed(model)
        return _lowered(model, reasons, nodes, job), len(model.graph.input) > len(given.graph.input)
    except BufplanError as error:
        failure = error
    except Exception as error:
        failure = BufplanError(f"cannot import the model: {reason_of(error)}", job.name)
    refused = [node.refusal(reasons[name]) for name, node in nodes.items() if name in reasons]
    raise cannot_lower(refused) if refused else _at_the_users_op(failure, nodes)


def import_onnx(file: InputFile, job: Job) -> Module:
    job.progress("loading the model")
    model, weights = _read(file, job)
    _fix_shapes(model.graph, job)
    job.progress("converting the model")
    (module, draws), count = _converted(model, job), len(model.graph.input) - len(weights)
    arguments, state = (
        [*map(_port, model.graph.input[:count])],
        [Update(count, NEW_GENERATOR)] * draws,
    )
    with job.context, module.operation.location:
        bind_weights(entry_of(module), dict(enumerate(weights, count)))
        describe(entry_of(module), arguments + [Port(GENERATOR)] * draws, [*map(_port, model.graph.output)])
        mark_updates(entry_of(module), state)
    locate_entry(module, job.name)
    return module
