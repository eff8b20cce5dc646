"""What PyTorch rewrites into simpler ops before torch-mlir sees them: the ops that torch-mlir lacks, or gets wrong.

Each of ours may return `NotImplemented`, which keeps the op.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._decomp.decompositions import upsample_compute_output_size
from torch._ops import OpOverload
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from .algorithms import ALGORITHMS, grouped_products
from .caches import attend_to_a_cache
from .convolutions import convolve
from .grid_sample import sample_grid
from .primitives import ours
from .random import RANDOM
from .selection import SORTS

_Decomposition = TypeVar("_Decomposition", bound=Callable[..., object])

aten = torch.ops.aten
_ATTENTION = aten.scaled_dot_product_attention.default

_OURS: dict[OpOverload, Callable[..., object]] = ALGORITHMS | RANDOM | SORTS
_OURS |= {aten.grid_sampler_2d.default: sample_grid, aten.convolution.default: convolve}


def _decomposes(*ops: OpOverload) -> Callable[[_Decomposition], _Decomposition]:
    def register(function: _Decomposition) -> _Decomposition:
        _OURS.update(dict.fromkeys(ops, function))
        return function

    return register


_theirs = cache(get_decomposition_table)


def decompositions(has_caches: bool = False) -> dict[OpOverload, Callable[..., object]]:
    return {**_theirs(), **_OURS, **grouped_products(), **({_ATTENTION: _attention_to_a_cache} if has_caches else {})}


def _as_usual(op: OpOverload, *arguments: object, **named: object) -> Any:
    usual = _theirs().get(op)
    return NotImplemented if usual is None else usual(*arguments, **named)


def _attention_to_a_cache(*arguments: Any, **named: Any) -> Tensor:
    found = attend_to_a_cache(*arguments, **named)
    return _as_usual(_ATTENTION, *arguments, **named) if found is NotImplemented else found


@_decomposes(aten._scaled_dot_product_flash_attention_for_cpu.default)
def _attention(query: Tensor, *others: object, **named: object) -> tuple[Tensor, ...]:
    """PyTorch's decomposition gives other strides than the real op, on which a later `view` may count."""
    plain = _theirs()[aten._scaled_dot_product_flash_attention_for_cpu.default]
    (output, *rest), order = plain(query, *others, **named), query.dim_order()
    return _laid_out(output, order), *rest


def _laid_out(x: Tensor, order: Sequence[int]) -> Tensor:
    return x.permute([*order]).contiguous().permute([order.index(d) for d in range(len(order))])


@_decomposes(aten._scaled_dot_product_flash_attention_for_cpu_backward.default)
def _attention_backward(
    gradient: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    logsumexp: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    """It computes the weights again. That op has no dropout, and its forward decomposition no true `logsumexp`."""
    groups, factor = query.shape[1] // key.shape[1], 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    g, q, k, v, y = map(_in_f32, (gradient, query, key, value, output))
    k, v = (x if groups == 1 else x.repeat_interleave(groups, 1) for x in (k, v))
    scores = q @ k.mT * factor if attn_mask is None else q @ k.mT * factor + attn_mask
    if is_causal:
        scores = torch.where(torch.arange(k.shape[2]) <= torch.arange(q.shape[2])[:, None], scores, -math.inf)
    most = scores.amax(-1, keepdim=True)
    powers = (scores - torch.where(most == -math.inf, 0, most)).exp()
    weights = powers / powers.sum(-1, keepdim=True).clamp(min=1)  # A query that sees nothing has no weights.
    of_scores = weights * (g @ v.mT - (g * y).sum(-1, keepdim=True)) * factor
    shared = (x if groups == 1 else x.unflatten(1, (-1, groups)).sum(2) for x in (of_scores.mT @ q, weights.mT @ g))
    return tuple(_laid_out(x.to(query.dtype), (0, 2, 1, 3)) for x in (of_scores @ k, *shared))


@_decomposes(aten.nll_loss_backward.default, aten.nll_loss2d_backward.default)
def _loss_backward(
    gradient: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, total: Tensor
) -> Tensor:
    """PyTorch scatters into zeros, which are then whole. The forward pass has checked the labels."""
    scores, mean = x if x.ndim > 1 else x[None], reduction == 1
    labels, pixels = target.long().reshape(scores.shape[0], 1, *scores.shape[2:]), [1] * (scores.ndim - 2)
    each = gradient / total if mean else gradient.reshape(labels.shape) if gradient.ndim else gradient
    weighted = each if weight is None else each * weight.view(-1, *pixels)
    is_label = (labels == torch.arange(scores.shape[1]).view(-1, *pixels)) & (labels != ignored)
    return torch.where(is_label, -weighted, 0).reshape(x.shape)


@_decomposes(aten.linear.default)
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The same ops as PyTorch's. With run-time sizes, that takes a third of a model's time to choose them."""
    if x.ndim < 3 or weight.ndim != 2 or (bias is not None and bias.ndim != 1) or not x.is_contiguous():
        return _as_usual(aten.linear.default, x, weight, bias)
    factors = x.view(math.prod(x.shape[:-1]), x.shape[-1]), weight.permute(1, 0)
    return (aten.mm(*factors) if bias is None else aten.addmm(bias, *factors)).view(*x.shape[:-1], weight.shape[0])


def _promoted(a: Tensor, b: Tensor) -> Sequence[Tensor]:
    """Either may be a number."""
    dtype = torch.result_type(a, b)
    return [x.to(dtype) if isinstance(x, Tensor) else torch.full((), x, dtype=dtype) for x in (a, b)]


def _in_f32(x: Tensor) -> Tensor:
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


@_decomposes(aten.fmod.Tensor, aten.fmod.Scalar)
def _fmod(a: Tensor, b: Tensor) -> Tensor:
    a, b = _promoted(a, b)
    if not a.is_floating_point():
        return a - torch.div(a, b, rounding_mode="trunc") * b
    rest = torch.remainder(a.abs(), b.abs())
    return torch.where(a < 0, -rest, rest)


@_decomposes(aten.floor_divide.default, aten.floor_divide.Scalar)
def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    """As in Python, it is the quotient that goes with the exact remainder."""
    a, b = _promoted(a, b)
    if not a.is_floating_point():
        quotient = torch.div(a, b, rounding_mode="trunc")
        return quotient - ((quotient * b != a) & ((a < 0) != (b < 0))).to(a.dtype)
    x, y = _in_f32(a), _in_f32(b)
    rest = _fmod(x, y)
    near = (x - rest) / y - ((rest != 0) & ((y < 0) != (rest < 0))).to(x.dtype)
    whole = near.floor()
    return torch.where(y == 0, x / y, whole + (near - whole > 0.5).to(x.dtype)).to(a.dtype)


@_decomposes(aten.div.Tensor_mode, aten.div.Scalar_mode)
def _divide(a: Tensor, b: Tensor, *, rounding_mode: str | None) -> Tensor:
    return _floor_divide(a, b) if rounding_mode == "floor" else NotImplemented


@_decomposes(aten._softmax.default)
def _softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    """The converter never ends on a scalar."""
    return NotImplemented if x.ndim else (x - x).exp()


@_decomposes(*(getattr(aten.linspace, name) for name in ("default", "Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor")))
def _linspace(start: float, end: float, steps: int, *, dtype: torch.dtype | None = None, **_: object) -> Tensor:
    """Each half counts from its own end. For integers, PyTorch first rounds both ends."""
    dtype = dtype or torch.get_default_dtype()
    first, last = ((x if isinstance(x, Tensor) else torch.full((), x, dtype=torch.float64)) for x in (start, end))
    first, last, at = first.to(dtype).double(), last.to(dtype).double(), torch.arange(steps, dtype=torch.float64)
    step = (last - first) / max(steps - 1, 1)
    return torch.where(at < max(steps // 2, 1), first + step * at, last - step * (steps - 1 - at)).to(dtype)


@_decomposes(aten.gelu.default)
def _gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    """The converter's `tanh` form takes 22/7 for pi."""
    if approximate != "tanh":
        return NotImplemented
    wide = _in_f32(x)
    return (0.5 * wide * (1 + torch.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide)))).to(x.dtype)


@_decomposes(aten.sign.default)
def _sign(x: Tensor) -> Tensor:
    """The converter compares a float with the integer zero, which it folds wrongly where the float is constant."""
    return (x > 0.0).to(x.dtype) - (x < 0.0).to(x.dtype) if x.is_floating_point() else NotImplemented


@_decomposes(aten.isfinite.default)
def _is_finite(x: Tensor) -> Tensor:
    if x.is_complex():
        return NotImplemented
    return x.abs() < math.inf if x.is_floating_point() else torch.ones_like(x, dtype=torch.bool)


@_decomposes(aten.isclose.default)
def _is_close(a: Tensor, b: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """An infinity is close to itself alone."""
    if a.is_complex():
        return NotImplemented
    same = (a == b) | (a != a) & (b != b) if equal_nan else a == b
    if not rtol and not atol:
        return same
    x, y = (a, b) if a.is_floating_point() else (a.float(), b.float())
    error = (x - y).abs()
    return same | (error < math.inf) & (error <= atol + (rtol * y).abs())


def _log_of_sum(a: Tensor, b: Tensor, log_of_base: float) -> Tensor:
    dtype = torch.result_type(a, b)
    x, y = map(_in_f32, _promoted(a, b))
    gap = torch.where(x == y, 0, (x - y).abs())
    return (torch.maximum(x, y) + torch.log1p(torch.exp(-gap * log_of_base)) / log_of_base).to(dtype)


_decomposes(aten.logaddexp.default)(partial(_log_of_sum, log_of_base=1.0))
_decomposes(aten.logaddexp2.default)(partial(_log_of_sum, log_of_base=math.log(2)))


def _spread(
    op: OpOverload, x: Tensor, dim: list[int] | None = None, *, keepdim: bool = False, **named: object
) -> Tensor | tuple[Tensor, ...]:
    """Of no elements, a variance and a mean are NaN."""
    if not any(isinstance(size, int) and size == 0 for size in x.shape):
        return _as_usual(op, x, dim, keepdim=keepdim, **named)
    results = tuple(x.new_full(x.sum(dim, keepdim).shape, math.nan) for _ in op._schema.returns)
    return results if len(results) > 1 else results[0]


def _with_natural_indices(
    op: OpOverload, x: Tensor, dim: int, index: Tensor, *others: object, **named: object
) -> Tensor:
    """It becomes an `index_put`, where a negative one would count from the end. Here that is an error."""
    return _as_usual(op, x, dim, torch.where(index < 0, x.shape[dim] if x.ndim else 1, index), *others, **named)


@_decomposes(aten.index_copy.default)
def _copy_rows(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    if not x.ndim or not source.ndim:
        return _with_natural_indices(aten.index_copy.default, x, dim, index, source)
    return ours.put_rows(x, source, index.reshape(-1) if index.ndim != 1 else index, dim % x.ndim, False)


@_decomposes(aten.scatter_reduce.two)
def _scatter(x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True) -> Tensor:
    """A mean of integers is rounded down."""
    if reduce != "mean" or x.is_floating_point():
        return NotImplemented
    sums = x.scatter_reduce(dim, index, source, "sum", include_self=include_self)
    counts = torch.ones_like(x).scatter_reduce(dim, index, torch.ones_like(source), "sum", include_self=include_self)
    return sums // counts


def _pad_with_own_elements(x: Tensor, padding: Sequence[int], mirrors: bool) -> Tensor:
    """The converter mirrors and repeats only along static sizes."""
    if all(isinstance(size, int) for size in x.shape):
        return NotImplemented
    for axis, before, after in zip(reversed(range(x.ndim)), padding[::2], padding[1::2]):
        last, places = x.shape[axis] - 1, torch.arange(x.shape[axis] + before + after) - before
        x = x.index_select(axis, -(places.abs() - last).abs() + last if mirrors else places.clamp(0, last))
    return x


for _rank in (1, 2, 3):
    _decomposes(getattr(aten, f"reflection_pad{_rank}d").default)(partial(_pad_with_own_elements, mirrors=True))
    _decomposes(getattr(aten, f"replication_pad{_rank}d").default)(partial(_pad_with_own_elements, mirrors=False))


def _resize(op: OpOverload, x: Tensor, size: list[int] | None, aligns: bool, scales: list[float] | None) -> Tensor:
    """It calls the plain op itself, since `op.decompose` may lead back here."""
    if x.dtype == torch.uint8:
        raise ValueError("its resizing of uint8 in fixed point is not lowered; call float() first")
    return op.overloadpacket.default(x, upsample_compute_output_size(x.shape, size, scales), aligns, *scales or ())


for _function, _ops in (
    (_spread, (aten.var.correction, aten.std.correction, aten.var_mean.correction)),
    (_with_natural_indices, (aten.index_add.default,)),
    (_resize, (aten.upsample_bilinear2d.vec, aten.upsample_bicubic2d.vec)),
):
    _OURS.update({op: partial(_function, op) for op in _ops})


@_decomposes(aten.multilabel_margin_loss_forward.default)
def _margin_loss_of_labels(scores: Tensor, target: Tensor, reduction: int) -> tuple[Tensor, Tensor]:
    """PyTorch's kernel passes over a margin that is NaN. A row's labels end at its first negative one."""
    x, labels = torch.atleast_2d(scores), torch.atleast_2d(target)
    counts = ((labels < 0).long().cumsum(1) == 0)[:, :, None]
    is_target = ((labels[:, :, None] == torch.arange(x.shape[1])) & counts).any(1)
    margins = 1 - x.gather(1, labels.clamp(min=0))[:, :, None] + x[:, None]
    losses = torch.where((margins > 0) & counts & ~is_target[:, None], margins, 0).sum((1, 2)) / x.shape[1]
    none, mean = reduction == 0 and scores.ndim > 1, reduction == 1
    return losses if none else losses.mean() if mean else losses.sum(), is_target.to(x.dtype).reshape(target.shape)
