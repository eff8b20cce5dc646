"""Sorts and masks, in terms of the primitives `top` and `chosen`."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.fx import Node

from .primitives import ours
from .rewriting import Rewriter, Rule, aten, dtype_of

_Ranked = tuple[Tensor, Tensor]
"""Values, and their indices."""


def _top(x: Tensor, count: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> _Ranked:
    if not x.ndim:
        return x.clone(), torch.zeros_like(x, dtype=torch.int64)
    values, indices = ours.top(x.int() if x.dtype == torch.bool else x, count, dim % x.ndim, largest)
    return values.to(x.dtype), indices


def _sort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> _Ranked:
    return _top(x, x.shape[dim] if x.ndim else 1, dim, descending)


def _kth(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> _Ranked:
    values, indices = _top(x, k, dim, largest=False)
    if not x.ndim:
        return values, indices
    values, indices = (part.narrow(dim, k - 1, 1) for part in (values, indices))
    return (values, indices) if keepdim else (values.squeeze(dim), indices.squeeze(dim))


def _median_along(x: Tensor, dim: int, keepdim: bool = False) -> _Ranked:
    """The lower of the two in the middle, or else the first NaN."""
    values, indices = _kth(x, (x.shape[dim] + 1) // 2 if x.ndim else 1, dim, keepdim)
    if not x.is_floating_point():
        return values, indices
    has_nan, first = (x != x).int().max(dim, keepdim)
    return torch.where(has_nan != 0, math.nan, values), torch.where(has_nan != 0, first, indices)


def _median(x: Tensor) -> Tensor:
    is_empty = any(isinstance(size, int) and not size for size in x.shape)
    return x.new_full((), math.nan) if is_empty else _median_along(x.reshape(-1), 0)[0]


SORTS: dict[OpOverload, Callable[..., object]] = {
    aten.sort.default: _sort,
    aten.sort.stable: _sort,
    aten.topk.default: _top,
    aten.kthvalue.default: _kth,
    aten.median.dim: _median_along,
    aten.median.default: _median,
}


def is_mask(index: object) -> bool:
    return dtype_of(index) in (torch.bool, torch.uint8)


def _coordinates(x: Tensor) -> list[Tensor]:
    """Of the elements that are not zero: a vector for each dimension."""
    rest, found = ours.chosen((x if x.dtype == torch.bool else x != 0).reshape(-1)), []
    for size in x.shape[:0:-1]:
        found.append(rest % size)
        rest = torch.div(rest, size, rounding_mode="trunc")
    return [rest, *found[::-1]]


def _nonzero(x: Tensor) -> Tensor:
    found = torch.stack(_coordinates(x), 1)
    return found if x.ndim else found[:, :0]


def _without_masks(indices: Sequence[Tensor | None]) -> list[Tensor | None]:
    are_masks = (index is not None and index.dtype in (torch.bool, torch.uint8) for index in indices)
    return [own for index, flag in zip(indices, are_masks) for own in (_coordinates(index) if flag else [index])]  # type: ignore[arg-type]


def _masked(x: Tensor, mask: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    return x.reshape(-1).index_select(0, ours.chosen(mask.reshape(-1)))


def _by_one_index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """The dimensions that are indexed become one. An index that is out of range stays so."""
    dims, given = zip(*((d, index) for d, index in enumerate(indices) if index is not None))
    if len(dims) == 1:
        return aten.index.Tensor(x, indices)
    position, is_inside = given[0].new_zeros((), dtype=torch.int64), given[0].new_ones((), dtype=torch.bool)
    for size, index in zip((x.shape[d] for d in dims), given):
        position = position * size + torch.where(index < 0, index.long() + size, index)
        is_inside = is_inside & (index >= -size) & (index < size)
    first = dims[0] if dims[-1] - dims[0] < len(dims) else 0
    joined = x.movedim(dims, tuple(range(first, first + len(dims)))).flatten(first, first + len(dims) - 1)
    return aten.index.Tensor(joined, [*[None] * first, torch.where(is_inside, position, joined.shape[first])])


def _index(emit: Rewriter) -> Node | list[Node] | None:
    """The converter takes no mask, and only one index of a run-time size."""
    given = [index for index in emit.node.args[1] if index is not None]
    is_dynamic = not all(isinstance(size, int) for index in given for size in index.meta["val"].shape)
    if not any(map(is_mask, given)) and not (is_dynamic and len(given) > 1):
        return None
    return emit.traced(lambda x, indices: _by_one_index(x, _without_masks(indices)))


def put_by_coordinates(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    return aten.index_put.default(x, _without_masks(indices), values, accumulate)


MASKS: dict[object, Rule] = {
    aten.index.Tensor: _index,
    aten.masked_select.default: lambda emit: emit.traced(_masked),
    aten.nonzero.default: lambda emit: emit.traced(_nonzero),
}
"""These run after PyTorch's own tracing, which wants the sizes that data decides to stay the ones that it has named."""
