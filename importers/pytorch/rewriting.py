"""Rewrites a decomposed graph in place, where the new ops include the one that is replaced."""

from collections.abc import Callable
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import Graph, Node
from torch.fx.node import Argument, map_arg

aten, prims = torch.ops.aten, torch.ops.prims

CASTS = (aten._to_copy.default, prims.convert_element_type.default)
_KEPT_META = ("stack_trace", "nn_module_stack")


def dtype_of(value: object) -> torch.dtype | None:
    """None unless it is the node of one tensor."""
    example = value.meta.get("val") if isinstance(value, Node) else None
    return example.dtype if isinstance(example, torch.Tensor) else None


class Rewriter:
    """Adds ops ahead of a node, with its place in the model."""

    def __init__(self, node: Node, mode: FakeTensorMode) -> None:
        self.node: Any = node
        """What its arguments are follows from its op, which no type tells."""
        self._mode = mode

    def __call__(self, target: Callable[..., object], *arguments: Argument, **named: Argument) -> Node:
        graph = self.node.graph
        with graph.inserting_before(self.node):
            new = graph.call_function(target, arguments, named)
        new.meta = {key: self.node.meta[key] for key in _KEPT_META if key in self.node.meta}
        examples, named_examples = map_arg((arguments, named), lambda operand: operand.meta["val"])
        with self._mode:
            new.meta["val"] = target(*examples, **named_examples)
        return new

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


def rewrite(graph: Graph, rule: Rule) -> None:
    """A rule is not asked about the ops that it adds."""
    mode = detect_fake_mode([node.meta.get("val") for node in graph.nodes])
    for node in [node for node in graph.nodes if isinstance(node.target, torch._ops.OpOverload)]:
        if mode is not None and (new := rule(Rewriter(node, mode))) is not None:
            _replace(node, new)
