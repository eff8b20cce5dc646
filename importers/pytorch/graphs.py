"""The results of a graph that `torch.compile` hands us."""

import numpy as np
import torch


def as_result(value: np.ndarray, node: torch.fx.Node) -> np.ndarray | torch.Tensor:
    """In the type and the layout that the code after a graph counts on."""
    if not isinstance(expected := node.meta["val"], torch.Tensor):
        return value
    bits = value.view(np.int16) if expected.dtype == torch.bfloat16 else value
    tensor = torch.from_numpy(bits).view(expected.dtype)
    if expected.is_contiguous():
        return tensor
    return torch.empty_permuted(tensor.shape, expected.dim_order(), dtype=tensor.dtype).copy_(tensor)


def copy_of(graph: torch.fx.Graph) -> torch.fx.Graph:
    copy = torch.fx.Graph(graph.owning_module)
    copy.output(copy.graph_copy(graph, {}))
    return copy
