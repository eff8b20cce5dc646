"""Sorts, masks and indices, in terms of the primitives `top`, `chosen` and `put_rows`."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.fx import Node

from .primitives import ours
from .rewriting import Rewriter, Rule, aten, dtype_of

PUTS = aten.index_put.default, aten._unsafe_index_put.default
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


class _Joined(NamedTuple):
    """A tensor whose indexed dimensions have become one. An index that was out of range still is."""

    tensor: Tensor
    axis: int
    positions: Tensor
    dims: tuple[int, ...]

    @classmethod
    def of(cls, x: Tensor, indices: Sequence[Tensor | None]) -> "_Joined":
        dims, given = zip(*((d, index) for d, index in enumerate(_without_masks(indices)) if index is not None))
        counted = [torch.where(index < 0, index.long() + x.shape[d], index) for d, index in zip(dims, given)]
        position, are_inside = counted[0], [(index >= 0) & (index < x.shape[d]) for d, index in zip(dims, counted)]
        for d, index in zip(dims[1:], counted[1:]):
            position = position * x.shape[d] + index
        axis = dims[0] if dims[-1] - dims[0] < len(dims) else 0
        joined = x.movedim(dims, tuple(range(axis, axis + len(dims)))).flatten(axis, axis + len(dims) - 1)
        return cls(joined, axis, torch.where(reduce(torch.logical_and, are_inside), position, joined.shape[axis]), dims)


def _get(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    joined, axis, index, _ = _Joined.of(x, indices)
    return aten.index.Tensor(joined, [*[None] * axis, index])


def _put(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    joined, axis, index, dims = _Joined.of(x, indices)
    before, after = joined.shape[:axis], joined.shape[axis + 1 :]
    shape = *before, *index.shape, *after
    rows = values.reshape(values.shape[-len(shape) :] if shape else ()).to(x.dtype).expand(shape)
    new = ours.put_rows(joined, rows.reshape(*before, index.numel(), *after), index.reshape(-1), axis, accumulate)
    return new.unflatten(axis, [x.shape[d] for d in dims]).movedim(tuple(range(axis, axis + len(dims))), dims)


def _index(emit: Rewriter) -> Node | list[Node] | None:
    """The converter takes no mask, and only one index of a run-time size."""
    given = [index for index in emit.node.args[1] if index is not None]
    is_dynamic = not all(isinstance(size, int) for index in given for size in index.meta["val"].shape)
    if not any(map(is_mask, given)) and not (is_dynamic and len(given) > 1):
        return None
    return emit.traced(_get)


def _index_put(emit: Rewriter) -> Node | list[Node] | None:
    """The converter makes an index for each element, and at least one. A mask alone needs none."""
    given = [index for index in emit.node.args[1] if index is not None]
    return None if len(given) == 1 and is_mask(given[0]) else emit.traced(_put)


_RULES: dict[object, Rule] = {
    aten.index.Tensor: _index,
    **dict.fromkeys(PUTS, _index_put),
    aten.masked_select.default: lambda emit: emit.traced(_masked),
    aten.nonzero.default: lambda emit: emit.traced(_nonzero),
}


def resolve_indices(emit: Rewriter) -> Node | list[Node] | None:
    """After PyTorch's own tracing, which wants the sizes that data decides to stay the ones that it has named."""
    rule = _RULES.get(emit.node.target)
    return None if rule is None else rule(emit)
