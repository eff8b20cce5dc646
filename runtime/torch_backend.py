"""`torch.compile(model, backend="bufplan")`. PyTorch finds it by an entry point."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from ..importers.extras import require
from .jit.front import jit

if TYPE_CHECKING:
    from torch.fx import GraphModule


def _compile_aten(graph_module: GraphModule, example: Sequence[object], options: Mapping) -> Callable:
    """The weights stay arguments, since they may change between calls."""
    import torch

    from ..importers.pytorch import graphs as pytorch
    from ..importers.pytorch.calls import as_array

    graph = pytorch.copy_of(graph_module.graph)
    results = pytorch.keep_results(graph)
    if not any(isinstance(result, torch.fx.Node) for result in results):
        return torch._functorch.aot_autograd.make_boxed_func(lambda *_: results)
    function = jit(graph, **options)

    def call(*arguments: object) -> list[object]:
        returned = function(*(as_array(a) if isinstance(a, torch.Tensor) else a for a in arguments))
        values = iter(returned if isinstance(returned, tuple) else [returned])
        return [pytorch.as_result(next(values), node) if isinstance(node, torch.fx.Node) else node for node in results]

    return torch._functorch.aot_autograd.make_boxed_func(call)


def compile_graph(graph_module: GraphModule, example: Sequence[object], options: Mapping | None = None) -> Callable:
    """`options` are keywords of `jit`, such as `threads`."""
    require("torch", "a graph of PyTorch's", None, "torch_mlir")
    from torch._dynamo.backends.common import aot_autograd

    from ..importers.pytorch.decompositions import decompositions

    compiler = partial(_compile_aten, options=options or {})
    return aot_autograd(fw_compiler=compiler, decompositions=decompositions())(graph_module, example)
