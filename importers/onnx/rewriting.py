"""Replaces nodes of a graph by others. Each new node has the name of the old one, and so its place in an error.

A rule writes its nodes as Python, and knows the type of each at once: `site("Where", x < 0, x * 0.1, x)`.
"""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ...base.polynomial import Size, constant
from .facts import STANDARD, Facts, attributes_of
from .folding import Shape, is_symbolic

OURS = "bufplan"
"""The domain of the nodes that the converter does not see as such."""
ASSERT, FOR, WHILE = "BufplanAssert", "BufplanFor", "BufplanWhile"
"""Those of them that are no primitives. `own_ops.py` lowers them."""
ENDLESS = (1 << 63) - 1
"""The count of a loop that only its condition ends."""
Operand = str | np.ndarray | np.generic | float
"""The name of a value, or a constant. A Python number gets the type of the last value beside it."""


class Refusal(Exception):
    """The converter would get a node wrong. It holds the reason."""


def _operator(op: str, is_reflected: bool = False) -> Callable[[Value, Operand], Value]:
    return lambda self, other: self.site(op, other, self) if is_reflected else self.site(op, self, other)


class Value(str):
    """Its operators add nodes, but for `==`. It is false if it stands for an operand that is left out."""

    site: Site

    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)  # type: ignore[assignment]
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __floordiv__, __rfloordiv__ = __truediv__, __rtruediv__
    """For integers that are not negative."""
    __mod__ = _operator("Mod")
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")  # type: ignore[assignment]
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")  # type: ignore[assignment]
    __and__, __or__ = _operator("And"), _operator("Or")

    def __neg__(self) -> Value:
        return self.site("Neg", self)


Count = int | Value
"""A size. A value is a scalar of `int64`."""


def integers(*numbers: int) -> np.ndarray:
    return np.array(numbers, np.int64)


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph itself, and the bodies of its nodes at any depth."""
    yield graph
    for body in (body for node in graph.node for body in bodies_of(node)):
        yield from graphs_in(body)


def bodies_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


class Site:
    """A node that may be replaced. Calling it adds a node, and gives that one's first result."""

    def __init__(self, node: onnx.NodeProto, scope: Scope) -> None:
        self.node, self.scope, self.opset = node, scope, scope.facts.opset

    def __call__(self, op: str, *operands: Operand, **attributes: object) -> Value:
        return self.several(op, 1, *operands, **attributes)[0]

    def several(self, op: str, count: int, *operands: Operand, **attributes: object) -> list[Value]:
        self.scope.add(node := self.new_node(op, count, operands, attributes))
        return [*map(self.value, node.output)]

    def again(self, *operands: Operand, **changes: object) -> list[Value]:
        """The node itself on other operands, which no rule is asked about. An attribute that is None is left out."""
        attributes = {given.name: helper.get_attribute_value(given) for given in self.node.attribute} | changes
        self.scope.keep(node := self.new_node(self.node.op_type, len(self.node.output), operands, attributes))
        return [*map(self.value, node.output)]

    def primitive(self, name: str, results: Sequence[tuple[int, Shape]], *operands: str | int) -> list[Value]:
        """One of `importers/primitives`, with the element type and the shape of each result."""
        tensors = [np.int64(operand) if isinstance(operand, int) else operand for operand in operands]
        node = self.new_node(f"{OURS}.{name}", len(results), tensors, {"domain": OURS})
        for result, (element, shape) in zip(node.output, results):
            self.scope.facts.declare(result, element, shape)
        self.scope.nodes.append(node)
        return [*map(self.value, node.output)]

    def new_node(self, op: str, count: int, operands: Sequence[Operand], attributes: dict) -> onnx.NodeProto:
        def typed(operand: Operand) -> Operand:
            if type(operand) not in (int, float):
                return operand
            return self.like([one for one in operands if isinstance(one, str) and one][-1], cast(float, operand))

        inputs = [str(self.value(typed(operand))) for operand in operands]
        while inputs and not inputs[-1]:
            inputs.pop()
        return helper.make_node(op, inputs, [self.new_name() for _ in range(count)], self.node.name, **attributes)

    def new_name(self) -> str:
        return next(self.scope.names)

    def value(self, operand: Operand) -> Value:
        """A Python integer becomes an `int64`."""
        if not isinstance(operand, str):
            return self("Constant", value=numpy_helper.from_array(np.asarray(operand)))
        value = Value(operand)
        value.site = self
        return value

    def inputs(self, count: int) -> list[Value]:
        """One that is left out has an empty name."""
        return [*map(self.value, [*self.node.input, *[""] * count][:count])]

    def attribute(self, name: str, default: object = None) -> Any:
        return attributes_of(self.node).get(name, default)

    def type(self, value: str) -> onnx.TypeProto:
        return self.scope.facts.types.get(value) or onnx.TypeProto()

    def element(self, value: str) -> int:
        """Zero if it is not known."""
        return self.scope.facts.element(value)

    def sizes(self, value: str) -> list[Size]:
        if (shape := self.scope.facts.shape(value)) is None:
            raise Refusal("the rank of an operand is not known")
        return shape

    def shape(self, value: str) -> list[int | None]:
        return [*map(constant, self.sizes(value))]

    def rank(self, value: str) -> int:
        return len(self.sizes(value))

    def dim(self, value: str, axis: int) -> Count:
        size = self.shape(value)[axis]
        return self("Gather", self("Shape", value), np.int64(axis % self.rank(value))) if size is None else size

    def dims(self, value: str) -> list[Count]:
        return [self.dim(value, axis) for axis in range(self.rank(value))]

    def static(self, value: str, axis: int) -> int:
        if (size := self.shape(value)[axis]) is None:
            raise Refusal(f"dimension {axis} of an operand must be static")
        return size

    def like(self, value: str, number: float) -> np.ndarray:
        if not self.element(value):
            raise Refusal("the type of an operand is not known")
        return np.array(number, helper.tensor_dtype_to_np_dtype(self.element(value)))

    def maker(self, value: str) -> onnx.NodeProto | onnx.TensorProto | None:
        return self.scope.makers.get(value)

    def constant(self, value: str) -> np.ndarray | None:
        found = self.scope.facts.contents.get(value)
        return None if found is None or is_symbolic(found) else found

    def depends_on_data(self, *values: str) -> bool:
        """And not only on constants and sizes."""
        pending, seen = [*values], set[str]()
        while pending:
            if (value := pending.pop()) and value not in seen:
                seen.add(value)
                if (maker := self.maker(value)) is None:
                    return True
                if isinstance(maker, onnx.NodeProto) and maker.op_type not in ("Shape", "Size"):
                    pending += maker.input
        return False

    def cast(self, value: Operand, element: int) -> Value:
        given = self.value(value)
        return given if self.element(given) == element else self("Cast", given, to=element)

    def real(self, value: str) -> Value:
        """In a type to compute in: a double stays one, and all else becomes a float."""
        return self.cast(value, TensorProto.DOUBLE if self.element(value) == TensorProto.DOUBLE else TensorProto.FLOAT)

    def reduce(self, op: str, value: str, axes: Sequence[int]) -> Value:
        """It keeps the dimensions."""
        return self(op, value, integers(*axes)) if self.opset >= 18 or op == "ReduceSum" else self(op, value, axes=axes)

    def vector(self, *counts: Count) -> Value:
        if all(isinstance(count, int) for count in counts):
            return self.value(integers(*cast(Sequence[int], counts)))
        return self("Concat", *(self.unsqueeze(self.value(count), 0) for count in counts), axis=0)

    def reshape(self, value: str, *counts: Count) -> Value:
        return self("Reshape", value, self.vector(*counts))

    def unsqueeze(self, value: str, *axes: int) -> Value:
        return self("Unsqueeze", value, integers(*axes)) if axes else self.value(value)

    def squeeze(self, value: str, *axes: int) -> Value:
        return self("Squeeze", value, integers(*axes))

    def along(self, vector: str, rank: int, axis: int) -> Value:
        """In a shape that broadcasts along one axis."""
        return self.unsqueeze(vector, *range(1, rank - axis % rank))

    def part(self, value: str, axis: int, start: Count, stop: Count) -> Value:
        return self("Slice", value, self.vector(start), self.vector(stop), integers(axis))

    def item(self, value: str, index: int, axis: int = 0) -> Value:
        """It loses that dimension."""
        return self.squeeze(self.part(value, axis, index, index + 1), axis)

    def numbers(self, count: Count) -> Value:
        return self("Range", np.int64(0), self.value(count), np.int64(1))

    def zeros(self, element: int, *counts: Count) -> Value:
        zero = numpy_helper.from_array(np.zeros(1, helper.tensor_dtype_to_np_dtype(element)))
        return self("ConstantOfShape", self.vector(*counts), value=zero)

    def check(self, holds: str, message: str) -> None:
        """ONNX has no assertions, so they come to the torch dialect as ops of our own."""
        if self.constant(holds) is None or not self.constant(holds):
            self.scope.nodes.append(self.new_node(ASSERT, 0, [holds], {"domain": OURS, "message": message}))


OnnxRule = Callable[[Site], str | Sequence[str] | None]
"""It gives what takes the place of the node's results; or None, which keeps the node, after what the rule has added."""


@dataclass(frozen=True)
class Scope:
    """A graph while it is written anew."""

    rule: OnnxRule
    expands: bool
    """Whether the rule is asked about the nodes that it adds too, and those that give constants are replaced."""
    facts: Facts
    names: Iterator[str]
    refused: list[tuple[onnx.NodeProto, str]]
    makers: ChainMap[str, onnx.NodeProto | TensorProto] = field(default_factory=ChainMap)
    nodes: list[onnx.NodeProto] = field(default_factory=list)

    def inner(self) -> Scope:
        return replace(self, facts=self.facts.inner(), makers=self.makers.new_child(), nodes=[])

    def keep(self, node: onnx.NodeProto, has_types: bool = False) -> None:
        if not has_types:
            self.facts.infer(node)
        is_constant = node.op_type == "Constant"
        found = self.facts.evaluate(node) if self.expands or is_constant or node.op_type == "Identity" else None
        if self.expands and found is not None and not is_symbolic(found):
            node = helper.make_node("Constant", [], node.output, node.name, value=numpy_helper.from_array(found))
        self.makers.update(dict.fromkeys(node.output, node))
        self.nodes.append(node)

    def add(self, node: onnx.NodeProto) -> None:
        (self._replace if self.expands else self.keep)(node)

    def _replace(self, node: onnx.NodeProto) -> None:
        results = self.rule(Site(node, self)) if self.expands or node.domain in STANDARD else None
        if results is None:
            return self.keep(node, has_types=not self.expands and all(name in self.facts.types for name in node.output))
        results = [results] if isinstance(results, str) else results
        if any(old and not new for new, old in itertools.zip_longest(results, node.output)):
            raise Refusal("one of its optional results is not lowered")
        for new, old in zip(results, node.output):
            if old:
                self.keep(helper.make_node("Identity", [str(new)], [old], node.name))

    def visit(self, node: onnx.NodeProto) -> None:
        """One that is refused is left out, so that the rest can still be tried."""
        try:
            self._replace(node)
        except Refusal as refusal:
            has_types = all(self.facts.shape(name) is not None for name in node.input if name)
            if has_types or not self.refused or not str(refusal):  # Or else it may only follow from an earlier one.
                self.refused.append((node, str(refusal)))
            for name in (name for name in node.output if name in self.facts.types):
                self.facts.declare(name, self.facts.element(name), self.facts.shape(name))

    def rewrite(self, graph: onnx.GraphProto) -> None:
        facts = self.facts
        facts.types.update((value.name, value.type) for value in (*graph.value_info, *graph.output, *graph.input))
        for given in graph.input if self.expands else ():
            if given.type.HasField("tensor_type"):
                facts.declare(given.name, facts.element(given.name), facts.shape(given.name))
        for tensor in graph.initializer:
            facts.declare(tensor.name, tensor.data_type, tensor.dims)
            self.makers[tensor.name], facts.contents[tensor.name] = tensor, numpy_helper.to_array(tensor)
        for node in graph.node:
            for body in () if self.expands else bodies_of(node):
                self.inner().rewrite(body)
            self.visit(node)
        self.finish(graph)

    def finish(self, graph: onnx.GraphProto) -> None:
        """Gives it the nodes that its results and its assertions need, and all their types."""
        needed, kept = {result.name for result in graph.output}, list[onnx.NodeProto]()
        for node in reversed(self.nodes):
            if node.op_type == ASSERT or not needed.isdisjoint(node.output):
                kept.append(node)
                inner = (own for body in bodies_of(node) for own in graphs_in(body))
                needed.update(node.input, *(user.input for own in inner for user in own.node))
                needed.discard("")
        ports, types = [*graph.input, *graph.output], self.facts.types
        for port in (port for port in ports if port.name in types):
            port.type.CopyFrom(types[port.name])
        named = {name for node in kept for name in (*node.input, *node.output)} - {port.name for port in ports}
        infos = [helper.make_value_info(name, types[name]) for name in sorted(named) if name in types]
        for name, items in (("node", kept[::-1]), ("value_info", infos)):
            graph.ClearField(name)
            getattr(graph, name).extend(items)


def rewrite(model: onnx.ModelProto, rule: OnnxRule, expands: bool = False) -> list[tuple[onnx.NodeProto, str]]:
    """In place. It gives the nodes that the rule has refused, each with its reason."""
    opset = next(entry.version for entry in model.opset_import if entry.domain in STANDARD)
    taken = {name for graph in graphs_in(model.graph) for node in graph.node for name in (*node.input, *node.output)}
    taken.update(value.name for graph in graphs_in(model.graph) for value in (*graph.input, *graph.value_info))
    names = (name for number in itertools.count() if (name := f"bufplan_{number}") not in taken)
    (scope := Scope(rule, expands, Facts(opset), names, [])).rewrite(model.graph)
    return scope.refused
