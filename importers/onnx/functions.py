"""The standard defines many ops as functions of simpler ones. Each is inlined, unless the converter does as well."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx

from .facts import schema_of
from .rewriting import Refusal, Site, bodies_of, graphs_in

_LEFT_TO_THE_CONVERTER = """
BlackmanWindow Celu Clip DynamicQuantizeLinear Elu Gelu Gemm GreaterOrEqual
GroupNormalization HannWindow HardSigmoid HardSwish LayerNormalization LeakyRelu LessOrEqual LogSoftmax Mish PRelu Range
Relu Selu Shrink Softmax Softplus Softsign ThresholdedRelu
""".split()


def _body(site: Site, schema: Any) -> onnx.FunctionProto:
    versions = schema.context_dependent_function_opset_versions or schema.function_opset_versions
    version = max((version for version in versions if version <= site.opset), default=min(versions))
    if not schema.has_context_dependent_function:
        return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(version))
    types = [site.type(value).SerializeToString() for value in site.node.input]
    text = schema.get_context_dependent_function_with_opset_version(version, site.node.SerializeToString(), types)
    if not text:
        raise Refusal("the standard has no definition for these operands")
    return onnx.FunctionProto.FromString(text)


def _renamed(node: onnx.NodeProto, names: Mapping[str, str]) -> onnx.NodeProto:
    """A copy. Its bodies may use the names around it."""
    copy = onnx.NodeProto()
    copy.CopyFrom(node)
    graphs = [graph for body in bodies_of(copy) for graph in graphs_in(body)]
    for own in (copy, *(inner for graph in graphs for inner in graph.node)):
        own.input[:], own.output[:] = ([names.get(name, name) for name in side] for side in (own.input, own.output))
    for value in (value for graph in graphs for value in (*graph.input, *graph.output, *graph.initializer)):
        value.name = names.get(value.name, value.name)
    return copy


def _inline(site: Site, nodes: Iterable[onnx.NodeProto], names: dict[str, str], are_the_users: bool) -> None:
    for node in nodes:
        names |= {name: site.new_name() for name in node.output if name}
        (site.scope.visit if are_the_users else site.scope.add)(_renamed(node, names))


def inline_graph(site: Site, graph: onnx.GraphProto, arguments: Sequence[str]) -> list[str]:
    """The body of a branch or a loop. The sizes that it declares are dropped, and inferred again."""
    names = {tensor.name: str(site("Constant", value=tensor)) for tensor in graph.initializer}
    names |= {given.name: str(argument) for given, argument in zip(graph.input, arguments)}
    _inline(site, graph.node, names, are_the_users=True)
    return [names.get(result.name, result.name) for result in graph.output]


def _specialize(nodes: Iterable[onnx.NodeProto], given: Mapping[str, onnx.AttributeProto], name: str) -> None:
    for node in nodes:
        node.name = name
        for attribute in [attribute for attribute in node.attribute if attribute.ref_attr_name]:
            if (found := given.get(attribute.ref_attr_name)) is not None:
                node.attribute.append(found)
                node.attribute[-1].name = attribute.name
            node.attribute.remove(attribute)
        for body in bodies_of(node):
            _specialize(body.node, given, name)


def inline_definition(site: Site) -> list[str] | None:
    node, schema = site.node, schema_of(site.node.op_type, site.opset)
    if node.op_type in _LEFT_TO_THE_CONVERTER or not (schema.has_function or schema.has_context_dependent_function):
        return None
    body = _body(site, schema)
    given = {name: about.default_value for name, about in schema.attributes.items() if about.default_value.type}
    _specialize(body.node, given | {attribute.name: attribute for attribute in node.attribute}, node.name)
    names = dict(zip(body.input, map(str, site.inputs(len(body.input)))))
    _inline(site, body.node, names, are_the_users=False)
    return [names.get(name, "") for name in body.output]
