"""Replaces nodes of a graph by others. Each new node has the name of the old one, and so its place in an error."""

import itertools
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np
import onnx
from onnx import helper, numpy_helper

NameOrConstant = str | np.ndarray | np.generic
"""The name of a value, or a constant."""


class Refusal(Exception):
    """The converter would get a node wrong. It holds the reason."""

    node: onnx.NodeProto


class Site:
    """A node that may be replaced. Calling it adds a node, and gives the name of that one's first result."""

    def __init__(
        self, node: onnx.NodeProto, opset: int, types: ChainMap, makers: ChainMap, names: Iterator[str]
    ) -> None:
        self.node, self.opset, self.added = node, opset, list[onnx.NodeProto]()
        self.declared = list[onnx.ValueInfoProto]()
        """The types of new values that inference would not find."""
        self._types, self._makers, self._names = types, makers, names

    def __call__(self, op: str, *operands: NameOrConstant, **attributes: object) -> str:
        return self.several(op, 1, *operands, **attributes)[0]

    def several(self, op: str, count: int, *operands: NameOrConstant, **attributes: object) -> list[str]:
        inputs, outputs = [*map(self._named, operands)], [self.new_name() for _ in range(count)]
        self.added.append(helper.make_node(op, inputs, outputs, self.node.name, **cast(dict, attributes)))
        return outputs

    def again(self, *operands: NameOrConstant, **changes: object) -> list[str]:
        """The node itself on other operands. An attribute that is changed to None is left out."""
        attributes = {given.name: self.attribute(given.name) for given in self.node.attribute} | changes
        return self.several(self.node.op_type, len(self.node.output), *operands, **attributes)

    def new_name(self) -> str:
        return next(self._names)

    def _named(self, operand: NameOrConstant) -> str:
        return (
            operand
            if isinstance(operand, str)
            else self("Constant", value=numpy_helper.from_array(np.asarray(operand)))
        )

    def inputs(self, count: int) -> list[str]:
        """One that is left out has an empty name."""
        return [*self.node.input, *[""] * count][:count]

    def attribute(self, name: str, default: object = None) -> Any:
        found = next(
            (helper.get_attribute_value(given) for given in self.node.attribute if given.name == name), default
        )
        return found.decode() if isinstance(found, bytes) else found

    def type(self, value: str) -> onnx.TypeProto:
        return self._types.get(value) or onnx.TypeProto()

    def element(self, value: str) -> int:
        """Zero if it is not known."""
        return self.type(value).tensor_type.elem_type

    def shape(self, value: str) -> list[int | None]:
        tensor = self.type(value).tensor_type
        if not tensor.HasField("shape"):
            raise Refusal(f"the rank of '{value}' is not known")
        return [size.dim_value if size.HasField("dim_value") else None for size in tensor.shape.dim]

    def like(self, value: str, number: float) -> np.ndarray:
        return np.array(number, helper.tensor_dtype_to_np_dtype(self.element(value)))

    def maker(self, value: str) -> onnx.NodeProto | onnx.TensorProto | None:
        return self._makers.get(value)

    def constant(self, value: str) -> np.ndarray | None:
        maker = self.maker(value)
        if not isinstance(maker, onnx.NodeProto):
            return maker and numpy_helper.to_array(maker)
        if maker.op_type != "Constant":
            return self.constant(maker.input[0]) if maker.op_type == "Identity" else None
        contents = helper.get_attribute_value(maker.attribute[0])
        return numpy_helper.to_array(contents) if isinstance(contents, onnx.TensorProto) else np.array(contents)

    def cast(self, value: NameOrConstant, element: int) -> str:
        return self("Cast", value, to=element)

    def reduce(self, op: str, value: str, axes: Sequence[int]) -> str:
        """It keeps the dimensions."""
        return self(op, value, integers(*axes)) if self.opset >= 18 or op == "ReduceSum" else self(op, value, axes=axes)


OnnxRule = Callable[[Site], str | Sequence[str] | None]
"""It gives what takes the place of the node's results; or None, which keeps the node, after what the rule has added."""


def integers(*numbers: int) -> np.ndarray:
    return np.array(numbers, np.int64)


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph itself, and the bodies of its nodes at any depth."""
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        yield from graphs_in(attribute.g)


def _rewrite_graph(graph: onnx.GraphProto, rule: OnnxRule, outer: Site) -> bool:
    types = outer._types.new_child(
        {value.name: value.type for value in (*graph.input, *graph.value_info, *graph.output)}
    )
    types.update((t.name, helper.make_tensor_type_proto(t.data_type, t.dims)) for t in graph.initializer)
    makers = outer._makers.new_child({tensor.name: tensor for tensor in graph.initializer})
    nodes, has_changed = list[onnx.NodeProto](), False
    for node in graph.node:
        site = Site(node, outer.opset, types, makers, outer._names)
        for attribute in (attribute for attribute in node.attribute if attribute.HasField("g")):
            has_changed |= _rewrite_graph(attribute.g, rule, site)
        try:
            results = rule(site) if node.domain in ("", "ai.onnx") else None
        except Refusal as refusal:
            refusal.node = node
            raise
        pairs = zip([results] if isinstance(results, str) else results or (), node.output)
        ends = [helper.make_node("Identity", [new], [old], node.name) for new, old in pairs if old]
        nodes += [*site.added, node] if results is None else [*site.added, *ends]
        graph.value_info.extend(site.declared)
        makers.update(dict.fromkeys(node.output, node))
        has_changed |= results is not None or bool(site.added)
    if has_changed:
        graph.ClearField("node")
        graph.node.extend(nodes)
    return has_changed


def rewrite(model: onnx.ModelProto, rule: OnnxRule) -> onnx.ModelProto:
    """The model must have its types inferred, and keeps them. A rule is not asked about the nodes that it adds."""
    opset = next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 0)
    taken = {name for graph in graphs_in(model.graph) for node in graph.node for name in (*node.input, *node.output)}
    names = (name for number in itertools.count() if (name := f"bufplan_{number}") not in taken)
    has_changed = _rewrite_graph(model.graph, rule, Site(onnx.NodeProto(), opset, ChainMap(), ChainMap(), names))
    return onnx.shape_inference.infer_shapes(model, data_prop=True) if has_changed else model
