"""Has PyTorch compute each elementwise op on splats, since torch-mlir's folders get some wrong, as in `ones(3) > 0`."""

from typing import cast

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Node
from torch.fx.node import map_arg

from .rewriting import CASTS, Rewriter, aten

_FILLERS = {"full": 1, "full_like": 1, "new_full": 2, "scalar_tensor": 0}
"""With the position of the number that each fills in."""
_FIXED = dict.fromkeys(("zeros", "zeros_like", "new_zeros"), 0) | dict.fromkeys(("ones", "ones_like", "new_ones"), 1)


def _number_of(node: Node) -> bool | float | None:
    """None unless all its elements are one number that is known now."""
    if not isinstance(op := node.target, torch._ops.OpOverload) or not isinstance(node.meta["val"], torch.Tensor):
        return None
    name = op.overloadpacket.__name__
    if op.is_view and op != aten.view.dtype or name in ("clone", "repeat", "_unsafe_view"):
        return _number_of(node.all_input_nodes[0])
    number = node.args[_FILLERS[name]] if name in _FILLERS else _FIXED.get(name)
    return number if isinstance(number, int | float) else None


def _sample(node: Node) -> torch.Tensor:
    """One element. It has a dimension if the splat has any, which counts when types are promoted."""
    example = node.meta["val"]
    return torch.full([1][: example.ndim], cast(float, _number_of(node)), dtype=example.dtype)


def fold_splats(emit: Rewriter) -> Node | None:
    node, result = emit.node, emit.node.meta.get("val")
    is_elementwise = torch.Tag.pointwise in node.target.tags or node.target in CASTS
    if not is_elementwise or not isinstance(result, torch.Tensor) or result.is_complex():
        return None
    is_static = all(isinstance(size, int) for size in result.shape)
    if not is_static or any(_number_of(operand) is None for operand in node.all_input_nodes):
        return None
    with unset_fake_temporarily():
        arguments, named = map_arg((node.args, node.kwargs), _sample)
        number = node.target(*arguments, **named).item()
    return emit(aten.full.default, [*result.shape], number, dtype=result.dtype)
