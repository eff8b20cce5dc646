"""Ops for which torch-mlir has an algorithm that overflows, does not pivot or ignores an argument, written anew."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch._ops import OpOverload

from .primitives import ours

aten = torch.ops.aten

_MOST_ROWS = 64  # Of a matrix whose elimination is unrolled.
_MEAN, _MAX = 1, 2  # Modes of a bag.


def _cumulative_log_sum_exp(x: Tensor, dim: int) -> Tensor:
    """After each step, an element holds twice as many of those before it."""
    if not x.ndim:
        return x.clone()
    if not isinstance(length := x.shape[dim], int):
        raise ValueError("logcumsumexp along a dynamic dimension is not lowered")
    sums, reach = x.movedim(dim, 0).to(torch.promote_types(x.dtype, torch.float32)), 1
    while reach < length:
        sums = torch.cat([sums[:reach], torch.logaddexp(sums[reach:], sums[:-reach])])
        reach *= 2
    return sums.movedim(0, dim).to(x.dtype)


def _pivots(matrices: Tensor) -> Tensor:
    """Of a Gaussian elimination, negated where it swaps rows. Their product is the determinant.

    Like PyTorch's, it runs on the transposes. That decides whether an infinity survives it.
    """
    if not isinstance(rows := matrices.shape[-1], int) or rows > _MOST_ROWS or matrices.is_complex():
        raise ValueError(f"a determinant is lowered only for real matrices of a static size up to {_MOST_ROWS}")
    pivots, rest = [matrices.new_ones(matrices.shape[:-2])], matrices.mT
    for left in range(rows, 0, -1):
        best = rest[..., :1].abs().argmax(-2, keepdim=True)
        chosen = rest.gather(-2, best.expand(*best.shape[:-1], left))
        others = torch.where(torch.arange(left)[:, None] == best, rest[..., :1, :], rest)[..., 1:, :]
        pivot = chosen[..., :1]
        pivots.append(torch.where(best == 0, pivot, -pivot)[..., 0, 0])
        rest = others[..., 1:] - torch.where(pivot == 0, 0, others[..., :1] / pivot) * chosen[..., 1:]
    return torch.stack(pivots, -1)


def _sign_and_log_of_determinant(matrices: Tensor) -> tuple[Tensor, Tensor]:
    pivots = _pivots(matrices)
    return pivots.sign().prod(-1), pivots.abs().log().sum(-1)


def _bags(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scales_gradients: bool = False,
    mode: int = 0,
    is_sparse: bool = False,
    factors: Tensor | None = None,
    has_last_offset: bool = False,
    padding: int | None = None,
) -> tuple[Tensor, ...]:
    """Its other results serve only PyTorch's own backward pass."""
    if mode == _MAX:
        raise ValueError("an embedding bag of the mode 'max' is not lowered")
    count, wide = offsets.shape[0] - has_last_offset, torch.promote_types(table.dtype, torch.float32)
    bags = (torch.arange(indices.shape[0])[:, None] >= offsets[:count]).sum(1) - 1
    counts = (indices != (-1 if padding is None else padding % table.shape[0]))[:, None]
    rows = table.index_select(0, indices).to(wide) * (1 if factors is None else factors[:, None])
    sums = torch.zeros(count, table.shape[1], dtype=wide).index_add(0, bags, torch.where(counts, rows, 0))
    if mode == _MEAN:
        sums = sums / torch.zeros(count, 1, dtype=wide).index_add(0, bags, counts.to(wide)).clamp(min=1)
    return sums.to(table.dtype), bags, torch.zeros_like(offsets), torch.zeros_like(offsets)


def _histogram(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    if min == max:
        return NotImplemented
    values = x.reshape(-1, 1)
    places = ((values - min) * bins / (max - min)).long().clamp(max=bins - 1)
    return ((places == torch.arange(bins)) & (values >= min) & (values <= max)).sum(0).to(x.dtype)


def _grouped_product(
    rows: Tensor, matrices: Tensor, offs: Tensor | None = None, bias: Tensor | None = None, out_dtype: object = None
) -> Tensor:
    """`offs` has the end of each matrix's run of rows. Rows past the last are zeros."""
    if (rows.ndim, matrices.ndim) != (2, 3) or offs is None or bias is not None or out_dtype not in (None, rows.dtype):
        return NotImplemented
    choices = (torch.arange(rows.shape[0])[:, None] >= offs).sum(1)
    return torch.where(choices[:, None] < matrices.shape[0], ours.by_experts(rows, matrices.mT, choices), 0)


def grouped_products() -> dict[OpOverload, Callable[..., object]]:
    """`transformers` has that op again, for the types that PyTorch's lacks."""
    ops = aten._grouped_mm, getattr(torch.ops.transformers, "grouped_mm_fallback", None)
    return {op.default: _grouped_product for op in ops if op is not None}


ALGORITHMS: dict[OpOverload, Callable[..., object]] = {
    aten.histc.default: _histogram,
    aten.logcumsumexp.default: _cumulative_log_sum_exp,
    aten.linalg_det.default: lambda matrices: _pivots(matrices).prod(-1),
    aten.linalg_slogdet.default: _sign_and_log_of_determinant,
    aten.embedding_bag.default: _bags,
    aten.embedding_bag.padding_idx: _bags,
}
