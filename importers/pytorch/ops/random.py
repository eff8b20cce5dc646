"""Random ops, as a key that is drawn and a pure function of it. Whoever runs the graph provides the keys."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.fx import Node

from .primitives import ours

aten = torch.ops.aten

_KEYS = -(1 << 63) + 1, (1 << 63) - 1
"""A key is an `aten.randint` of one number in this range, since PyTorch's passes never merge or repeat such an op."""
_ALL_DIGITS = 63
_Shape = Sequence[int]


def is_key(node: Node) -> bool:
    return node.target == aten.randint.low and (*node.args[:2],) == _KEYS and not node.args[2]


def _integers(shape: _Shape, digits: int = _ALL_DIGITS) -> Tensor:
    return ours.uniform(aten.randint.low(*_KEYS, []), digits, shape)


def _uniform(shape: _Shape, dtype: torch.dtype) -> Tensor:
    """With no more digits than the type has, so it stays below one."""
    digits = 1 - round(math.log2(torch.finfo(dtype).eps))
    return (_integers(shape, digits).to(_wide(dtype)) * 2.0**-digits).to(dtype)


def _wide(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_complex:
        raise ValueError("complex random numbers are not lowered")
    return torch.promote_types(dtype, torch.float32)


def _inner(shape: _Shape, dtype: torch.dtype) -> Tensor:
    """Neither zero nor one, so that its logarithm is finite and negative."""
    digits = -round(math.log2(torch.finfo(_wide(dtype)).eps))
    return (_integers(shape, digits).to(_wide(dtype)) + 0.5) * 2.0**-digits


def _normal(shape: _Shape, dtype: torch.dtype) -> Tensor:
    """By the transform of Box and Muller."""
    return (-2 * _inner(shape, dtype).log()).sqrt() * (2 * math.pi * _inner(shape, dtype)).cos()


def _between(low: int, high: int, shape: _Shape, dtype: torch.dtype) -> Tensor:
    if (low, high) == _KEYS and not shape:
        return NotImplemented
    if high - low >= 1 << _ALL_DIGITS:
        raise ValueError(f"its range is wider than {_ALL_DIGITS} bits")
    return (_integers(shape) % (high - low) + low).to(dtype)


def _new(draw: Callable[..., Tensor], default: torch.dtype | None = None) -> Callable[..., Tensor]:
    """The op whose last operand is a shape."""

    def new(*operands: object, dtype: torch.dtype | None = None, **_: object) -> Tensor:
        drawn = draw(*operands, dtype := dtype or default or torch.get_default_dtype())
        return drawn if drawn is NotImplemented else drawn.to(dtype)

    return new


def _like(draw: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The op whose first operand is an example."""

    def like(x: Tensor, *operands: object, dtype: torch.dtype | None = None, **_: object) -> Tensor:
        return draw(*operands, x.shape, dtype or x.dtype).to(dtype or x.dtype)

    return like


def _scaled_normal(mean: Tensor | float, std: Tensor | float = 1.0, **_: object) -> Tensor:
    example = mean + std
    assert isinstance(example, Tensor)
    return (mean + std * _normal(example.shape, example.dtype)).to(example.dtype)


def _bernoulli(x: Tensor, chance: Tensor | float | None = None, **_: object) -> Tensor:
    return (_uniform(x.shape, _wide(x.dtype)) < (x if chance is None else chance)).to(x.dtype)


def _dropout(x: Tensor, chance: float, trains: bool | None) -> tuple[Tensor, Tensor]:
    if trains is False or not chance:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    is_kept = _uniform(x.shape, torch.float32) >= chance
    return x * is_kept * (0.0 if chance == 1 else 1 / (1 - chance)), is_kept


def _multinomial(weights: Tensor, count: int, replacement: bool = False, **_: object) -> Tensor:
    """Each choice has an exponential clock that runs as fast as its weight, and the first to ring are taken."""
    is_valid = ((weights >= 0) & (weights < math.inf)).all() & (weights.sum(-1) > 0).all()
    torch._assert_async(is_valid, "the weights of a multinomial must be finite, not negative and not all zero")
    if replacement and count != 1:
        limits = weights.double().cumsum(-1)
        points = _inner([*weights.shape[:-1], count], torch.float64) * limits[..., -1:]
        return (limits.unsqueeze(-2) < points.unsqueeze(-1)).sum(-1)
    return ours.top(weights / -_inner(weights.shape, weights.dtype).log(), count, weights.ndim - 1, True)[1]


def _filling(draw: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The functional form of an op such as `x.uniform_()`. `draw` gets the shape and the type first."""
    return lambda x, *settings, generator=None, **named: draw(x.shape, x.dtype, *settings, **named).to(x.dtype)


RANDOM: dict[OpOverload, Callable[..., object]] = {
    aten.rand.default: _new(_uniform),
    aten.rand_like.default: _like(_uniform),
    aten.randn.default: _new(_normal),
    aten.randn_like.default: _like(_normal),
    aten.randint.default: _new(partial(_between, 0), torch.int64),
    aten.randint.low: _new(_between, torch.int64),
    aten.randint_like.default: _like(partial(_between, 0)),
    aten.randint_like.low_dtype: _like(_between),
    aten.randperm.default: _new(lambda n, _: ours.top(_integers([n]), n, 0, False)[1], torch.int64),
    aten.normal.float_float: _new(lambda mean, std, shape, dtype: mean + std * _normal(shape, dtype)),
    **dict.fromkeys((aten.normal.Tensor_float, aten.normal.float_Tensor, aten.normal.Tensor_Tensor), _scaled_normal),
    **dict.fromkeys((aten.bernoulli.default, aten.bernoulli.p, aten.bernoulli.Tensor), _bernoulli),
    aten.native_dropout.default: _dropout,
    aten.multinomial.default: _multinomial,
    aten.uniform.default: _filling(lambda s, t, low=0.0, high=1.0: low + (high - low) * _uniform(s, t)),
    aten.normal_functional.default: _filling(lambda s, t, mean=0.0, std=1.0: mean + std * _normal(s, t)),
    aten.log_normal.default: _filling(lambda s, t, mean=1.0, std=2.0: (mean + std * _normal(s, t)).exp()),
    aten.exponential.default: _filling(lambda s, t, lambd=1.0: _inner(s, t).log() / -lambd),
    aten.geometric.default: _filling(lambda s, t, p: (_inner(s, t).log() / math.log1p(-p)).ceil()),
    aten.cauchy.default: _filling(
        lambda s, t, median=0.0, sigma=1.0: median + sigma * (math.pi * (_inner(s, t) - 0.5)).tan()
    ),
}
