"""Runs a graph that `torch.compile` hands us: compiled, but for the nodes that have to run in PyTorch."""

import operator
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import groupby
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from ...base.errors import BufplanError
from .calls import as_array
from .graphs import as_result, copy_of
from .lowering import UnsupportedOps
from .ops.random import is_key
from .origins import op_of

Compiler = Callable[..., Callable[..., object]]
"""`jit`."""
_BY_STRIDES = ("as_strided", "as_strided_copy", "as_strided_scatter")


def _is_tensor(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.Tensor)


def _is_view(node: Node) -> bool:
    maker = node.all_input_nodes[0] if node.target is operator.getitem else node
    return getattr(maker.target, "is_view", False)


def _piece(nodes: Sequence[Node]) -> tuple[Graph, list[Node], list[Node]]:
    """Some nodes as a graph of their own, with what that takes and what it gives."""
    graph, inside = Graph(nodes[0].graph.owning_module), {*nodes}
    takes = [*dict.fromkeys(operand for node in nodes for operand in node.all_input_nodes if operand not in inside)]
    copies = {node: graph.create_node("placeholder", node.name, name=node.name) for node in takes}
    for node, copy in copies.items():
        copy.meta["val"] = node.meta.get("val")
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    gives = [node for node in nodes if not inside.issuperset(node.users)]
    graph.output(tuple(copies[node] for node in gives))
    return graph, takes, gives


def _on_tensors(function: Callable[..., Any], results: Sequence[Node]) -> Callable[..., list[object]]:
    def compiled(*arguments: object) -> list[object]:
        returned = function(*(as_array(a) if isinstance(a, torch.Tensor) else a for a in arguments))
        return [*map(as_result, returned if isinstance(returned, tuple) else [returned], results)]

    return compiled


def _with_what_goes_along(nodes: Collection[Node]) -> set[Node]:
    """The items of their results; and the views under an op that looks at strides, which only PyTorch's have."""
    found = {*nodes, *(user for node in nodes for user in node.users if user.target is operator.getitem)}
    for node in nodes:
        if getattr(node.target, "_opname", None) in _BY_STRIDES:
            while _is_view(node := node.all_input_nodes[0]):
                found |= _with_what_goes_along([node])
    return found


def _is_foreign(node: Node) -> bool:
    """Whether it takes or gives what has no array: a subgraph, or a tensor that is sparse or on another device."""
    values = torch.utils._pytree.tree_leaves([one.meta.get("val") for one in (node, *node.all_input_nodes)])
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    is_odd = any(t.layout != torch.strided or t.device.type != "cpu" or t.is_quantized for t in tensors)
    return is_odd or isinstance(node.target, torch._ops.HigherOrderOperator)


class _Splitter:
    def __init__(self, compile_: Compiler, options: Mapping[str, object]) -> None:
        self._compile, self._options = compile_, options
        self.left: dict[str, None] = {}
        """The ops that run in PyTorch, though their user would not expect it."""

    def replace_runs(self, nodes: Sequence[Node], in_pytorch: Collection[Node]) -> None:
        """Each run of the others becomes a call."""
        self.left |= dict.fromkeys(op_of(node) for node in nodes if node in in_pytorch)
        in_pytorch = _with_what_goes_along(in_pytorch)
        for run in [[*run] for is_theirs, run in groupby(nodes, in_pytorch.__contains__) if not is_theirs]:
            self._replace(run)

    def _is_to_blame(self, graph: Graph) -> bool:
        """For an error. If the options are, the user must hear of it."""
        try:
            if self._options:
                self._compile(graph)
        except BufplanError:
            return True
        return not self._options

    def _replace(self, run: Sequence[Node]) -> None:
        graph, takes, gives = _piece(run)
        if not any(map(_is_tensor, gives)):
            return
        try:
            function = _on_tensors(self._compile(graph, **self._options), gives)
        except UnsupportedOps as error:
            return self.replace_runs(run, {node for node in run if node.name in error.nodes})
        except BufplanError as error:
            if not self._is_to_blame(graph):
                raise
            self.left[f"all of a graph of {len(run)} ops ({error.message})"] = None
            return
        outer = run[0].graph
        with outer.inserting_before(run[-1].next):
            call = outer.call_function(function, tuple(takes))
            for position, node in enumerate(gives):
                item = outer.call_function(operator.getitem, (call, position))
                item.meta["val"] = node.meta.get("val")
                node.replace_all_uses_with(item)
        for node in reversed(run):
            outer.erase_node(node)


def compile_in_pieces(module: GraphModule, compile_: Compiler, options: Mapping[str, object]) -> GraphModule:
    """Random keys come from PyTorch's own generator, so `torch.manual_seed` holds."""
    graph, splitter = copy_of(module.graph), _Splitter(compile_, options)
    ahead = [node for node in graph.nodes if node.op == "get_attr" or is_key(node)]
    nodes = [node for node in graph.nodes if node.op == "call_function" and not is_key(node)]
    for node in ahead if nodes else []:
        nodes[0].prepend(node)
    splitter.replace_runs(nodes, {*filter(_is_foreign, nodes)})
    if splitter.left:
        warnings.warn(f"bufplan cannot compile these, so they run in PyTorch: {', '.join(splitter.left)}", stacklevel=2)
    return GraphModule(module, graph)
