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
    from torch._functorch.aot_autograd import make_boxed_func

    from ..importers.pytorch.pieces import compile_in_pieces

    return make_boxed_func(compile_in_pieces(graph_module, jit, options))


def compile_graph(graph_module: GraphModule, example: Sequence[object], options: Mapping | None = None) -> Callable:
    """`options` are keywords of `jit`, such as `threads`."""
    require("torch", "a graph of PyTorch's", None, "torch_mlir")
    from torch._dynamo.backends.common import aot_autograd

    from ..importers.pytorch.ops.decompositions import decompositions
    from ..importers.pytorch.training import partition

    compiler = partial(_compile_aten, options=options or {})
    backend = aot_autograd(fw_compiler=compiler, decompositions=decompositions(), partition_fn=partition)
    return backend(graph_module, example)
