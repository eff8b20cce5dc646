"""Rewrites a decomposed graph in place, where the new ops include the one that is replaced."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import Graph, Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.node import Argument, map_arg

aten, prims = torch.ops.aten, torch.ops.prims

CASTS = (aten._to_copy.default, prims.convert_element_type.default)
SOURCE = "bufplan_source"
"""In the `meta` of a node: the name of the one that it stands for, in the graph as it was given."""
_KEPT_META = ("stack_trace", "nn_module_stack", "original_aten", "from_node", SOURCE)
"""What tells the user's op, and its place."""
Decompositions = Mapping[Any, Callable[..., object]]


def dtype_of(value: object) -> torch.dtype | None:
    """None unless it is the node of one tensor."""
    example = value.meta.get("val") if isinstance(value, Node) else None
    return example.dtype if isinstance(example, torch.Tensor) else None


class Rewriter:
    """Adds ops ahead of a node, with its place in the model."""

    def __init__(self, node: Node, mode: FakeTensorMode, table: Decompositions) -> None:
        self.node: Any = node
        """What its arguments are follows from its op, which no type tells."""
        self._mode, self._table = mode, table

    def __call__(self, target: Callable[..., object], *arguments: Argument, **named: Argument) -> Node:
        graph = self.node.graph
        with graph.inserting_before(self.node):
            new = graph.call_function(target, arguments, named)
        new.meta = self._origin()
        examples, named_examples = map_arg((arguments, named), lambda operand: operand.meta["val"])
        with self._mode:
            new.meta["val"] = target(*examples, **named_examples)
        return new

    def traced(self, function: Callable[..., object]) -> Node | list[Node] | None:
        """Adds the decomposed ops of a function of the node's arguments. None if that returns `NotImplemented`."""
        node, operands = self.node, self.node.all_input_nodes

        def on_examples(*examples: Any) -> object:
            arguments, named = map_arg((node.args, node.kwargs), dict(zip(operands, examples)).__getitem__)
            results = function(*arguments, **named)
            return None if results is NotImplemented else results

        with self._mode, enable_python_dispatcher():
            # Tracing tells tensors apart by their identity, and operands may share an example.
            examples = [v.detach() if isinstance(v := one.meta["val"], torch.Tensor) else v for one in operands]
            inner = make_fx(torch.func.functionalize(on_examples), self._table)(*examples).graph
        inner.eliminate_dead_code()
        copies = dict(zip(inner.find_nodes(op="placeholder"), operands))
        with node.graph.inserting_before(node):
            results = node.graph.graph_copy(inner, copies)
        for new in (new for old, new in copies.items() if old.op != "placeholder"):
            if new.op != "call_function":
                raise ValueError("its decomposition holds a constant tensor")
            new.meta = {"val": new.meta.get("val")} | self._origin()
        return [*results] if isinstance(results, tuple | list) else results

    def _origin(self) -> dict[str, object]:
        return {key: self.node.meta[key] for key in _KEPT_META if key in self.node.meta}

    def convert(self, tensor: Node, dtype: torch.dtype) -> Node:
        return tensor if dtype_of(tensor) == dtype else self(prims.convert_element_type.default, tensor, dtype)

    def size(self, tensor: Node, dimension: int) -> Node | int:
        size = tensor.meta["val"].shape[dimension]
        return size if isinstance(size, int) else self(aten.sym_size.int, tensor, dimension)


Rule = Callable[[Rewriter], Node | list[Node] | None]
"""It gives what takes the place of the rewriter's node, or of each of its results; or None, which keeps the node."""


def _replace(node: Node, new: Node | list[Node]) -> None:
    if isinstance(new, Node):
        node.replace_all_uses_with(new)
    if isinstance(new, list):
        for item in [*node.users]:
            item.replace_all_uses_with(new[item.args[1]])  # type: ignore[index]
            node.graph.erase_node(item)
    node.graph.erase_node(node)


def rewrite(graph: Graph, rule: Rule, table: Decompositions) -> None:
    """A rule is not asked about the ops that it adds."""
    mode = detect_fake_mode([node.meta.get("val") for node in graph.nodes])
    for node in [node for node in graph.nodes if isinstance(node.target, torch._ops.OpOverload)]:
        if mode is not None and (new := rule(Rewriter(node, mode, table))) is not None:
            _replace(node, new)
