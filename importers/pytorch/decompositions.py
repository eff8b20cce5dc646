"""What PyTorch rewrites into simpler ops before torch-mlir sees them: the ops that torch-mlir lacks, or gets wrong.

Each of ours may return `NotImplemented`, which keeps the op.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

Decomposition = Callable[..., Any]

aten = torch.ops.aten

_BY_PYTORCH = """
isclose logaddexp logaddexp2 var_mean std_mean _softmax_backward_data
"""
"""PyTorch's own decompositions of these are right."""
_OURS: dict[Any, Decomposition] = {}


def _decomposes(*ops: Any) -> Callable[[Decomposition], Decomposition]:
    def register(function: Decomposition) -> Decomposition:
        _OURS.update(dict.fromkeys(ops, function))
        return function

    return register


@cache
def decompositions() -> dict[Any, Decomposition]:
    theirs = get_decompositions([getattr(aten, name) for name in _BY_PYTORCH.split()])
    return {**get_decomposition_table(), **theirs, **_OURS}


@_decomposes(aten._scaled_dot_product_flash_attention_for_cpu.default)
def _attention(query: Tensor, *others: Any, **named: Any) -> tuple[Tensor, ...]:
    """PyTorch's decomposition gives other strides than the real op, on which a later `view` may count."""
    plain = get_decomposition_table()[aten._scaled_dot_product_flash_attention_for_cpu.default]
    (output, *rest), order = plain(query, *others, **named), query.dim_order()
    return output.permute(order).contiguous().permute([order.index(d) for d in range(len(order))]), *rest


def _promoted(*operands: Any) -> Sequence[Tensor]:
    dtype = torch.result_type(*operands)
    return [x.to(dtype) if isinstance(x, Tensor) else torch.full((), x, dtype=dtype) for x in operands]


def _in_f32(x: Tensor) -> Tensor:
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


@_decomposes(aten.fmod.Tensor, aten.fmod.Scalar)
def _fmod(a: Any, b: Any) -> Tensor:
    a, b = _promoted(a, b)
    if not a.is_floating_point():
        return a - torch.div(a, b, rounding_mode="trunc") * b
    rest = torch.remainder(a.abs(), b.abs())
    return torch.where(a < 0, -rest, rest)


@_decomposes(aten.floor_divide.default, aten.floor_divide.Scalar)
def _floor_divide(a: Any, b: Any) -> Tensor:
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
def _divide(a: Any, b: Any, *, rounding_mode: str | None) -> Any:
    return _floor_divide(a, b) if rounding_mode == "floor" else NotImplemented


@_decomposes(aten._softmax.default)
def _softmax(x: Tensor, dim: int, half_to_float: bool) -> Any:
    """The converter never ends on a scalar."""
    return NotImplemented if x.ndim else (x - x).exp()


@_decomposes(*(getattr(aten.linspace, name) for name in ("default", "Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor")))
def _linspace(start: Any, end: Any, steps: int, *, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    """Each half counts from its own end. For integers, PyTorch first rounds both ends."""
    dtype = dtype or torch.get_default_dtype()
    first, last = ((x if isinstance(x, Tensor) else torch.full((), x, dtype=torch.float64)) for x in (start, end))
    first, last, at = first.to(dtype).double(), last.to(dtype).double(), torch.arange(steps, dtype=torch.float64)
    step = (last - first) / max(steps - 1, 1)
    return torch.where(at < max(steps // 2, 1), first + step * at, last - step * (steps - 1 - at)).to(dtype)


@_decomposes(aten.gelu.default)
def _gelu(x: Tensor, *, approximate: str = "none") -> Any:
    """The converter's `tanh` form takes 22/7 for pi."""
    if approximate != "tanh":
        return NotImplemented
    wide = _in_f32(x)
    return (0.5 * wide * (1 + torch.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide)))).to(x.dtype)
