"""The transposed convolutions that torch-mlir lacks, or writes in a form that cannot run in tiles."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad


def _spread(x: Tensor, axis: int, step: int) -> Tensor:
    """Each element is followed by zeros."""
    return pad(x.unsqueeze(axis + 1), [*[0, 0] * (x.ndim - 1 - axis), 0, step - 1]).flatten(axis, axis + 1)


def convolve(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    strides: Sequence[int],
    padding: Sequence[int],
    dilations: Sequence[int],
    is_transposed: bool,
    extras: Sequence[int],
    groups: int,
) -> Any:
    """With groups or dilation, a transposed one is an ordinary one of the spread input."""
    if not is_transposed or (groups == 1 and max(dilations) == 1):
        return NotImplemented
    rank, pads = weights.ndim - 2, list[int]()
    settings = ([*numbers] * (rank // len(numbers)) for numbers in (strides, padding, dilations, extras))
    for axis, (step, lost, gap, extra) in enumerate(zip(*settings), 2):
        x, low = _spread(x, axis, step), (weights.shape[axis] - 1) * gap - lost
        pads[:0] = low, low + extra - (step - 1)
    flipped = weights.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1).flip([*range(2, 2 + rank)])
    return torch.convolution(pad(x, pads), flipped, bias, [1] * rank, [0] * rank, dilations, False, [0] * rank, groups)
