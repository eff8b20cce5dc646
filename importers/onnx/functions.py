"""The standard defines some ops as functions of simpler ones. That takes the place of a lowering that is wrong."""

from typing import Any

import onnx

from .rewriting import Refusal, Site

_BY_DEFINITION = ("HammingWindow", "SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss")


def _body(site: Site, schema: Any) -> onnx.FunctionProto:
    """The stubs of `OpSchema` lack all of this."""
    versions = schema.context_dependent_function_opset_versions or schema.function_opset_versions
    version = max(version for version in versions if version <= site.opset)
    if not schema.has_context_dependent_function:
        return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(version))
    types = [site.type(value).SerializeToString() for value in site.node.input]
    text = schema.get_context_dependent_function_with_opset_version(version, site.node.SerializeToString(), types)
    if not text:
        raise Refusal("the types of its operands are not known")
    return onnx.FunctionProto.FromString(text)


def inline_definition(site: Site) -> list[str] | None:
    node = site.node
    if node.op_type not in _BY_DEFINITION:
        return None
    schema = onnx.defs.get_schema(node.op_type, site.opset)
    body = _body(site, schema)
    given = {name: about.default_value for name, about in schema.attributes.items() if about.default_value.type}
    given |= {attribute.name: attribute for attribute in node.attribute}
    names = {"": "", **dict(zip(body.input, site.inputs(len(body.input))))}
    for inner in body.node:
        names |= {name: site.new_name() for name in inner.output if name}
        site.added.append(copy := onnx.NodeProto(name=node.name, op_type=inner.op_type, domain=inner.domain))
        copy.input.extend(names[name] for name in inner.input)
        copy.output.extend(names[name] for name in inner.output)
        for attribute in (one for one in inner.attribute if not one.ref_attr_name or one.ref_attr_name in given):
            copy.attribute.append(given[attribute.ref_attr_name] if attribute.ref_attr_name else attribute)
            copy.attribute[-1].name = attribute.name
    return [names.get(name, "") for name in body.output]
