"""What a decoder does with a cache of a static length: it writes a few rows, and attends to those that are filled."""

import math

import torch
from torch import Tensor
from torch.fx import Node

from ...primitives.attention import BLOCK
from .primitives import ours
from .rewriting import Rewriter, aten, dtype_of


def attend_to_a_cache(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """A decomposition of `scaled_dot_product_attention`, for a mask over more keys than there are queries."""
    if attn_mask is None or dropout_p or is_causal or not query.ndim == key.ndim == value.ndim == 4:
        return NotImplemented
    mask = attn_mask[(None,) * (4 - attn_mask.ndim)]
    sizes = *key.shape[1:], *value.shape[1:], query.shape[1], mask.shape[-1]
    if not all(isinstance(size, int) for size in sizes) or key.shape[:3] != value.shape[:3]:
        return NotImplemented
    (batch, heads, count, features), queries = key.shape, query.shape[2]
    is_longer = count > BLOCK and not (isinstance(queries, int) and queries >= count)
    if not is_longer or mask.shape[-1] != count or query.shape[0] != batch or query.shape[1] % heads:
        return NotImplemented
    masks = mask.unsqueeze(1) if mask.shape[1] == 1 else mask.unflatten(1, (heads, -1))
    factor = 1 / math.sqrt(features) if scale is None else scale
    return ours.attend(query.unflatten(1, (heads, -1)), key, value, masks, factor).flatten(1, 2)


def _unrepeated(heads: Node) -> Node | None:
    """The tensor of which each head has been repeated, as `repeat_kv` does it."""
    steps, source = list[Node](), heads
    while source.target in (aten.view.default, aten._unsafe_view.default, aten.clone.default):
        steps.append(source := source.all_input_nodes[0])
    if not steps or source.target != aten.expand.default:
        return None
    spread = source.all_input_nodes[0]
    if spread.target != aten.unsqueeze.default or spread.args[1] != 2:
        return None
    once, repeated, joined = (node.meta["val"].shape for node in (spread, source, heads))
    is_plain = len(once) == len(repeated) == 5 and (*once[:2], *once[3:]) == (*repeated[:2], *repeated[3:])
    return spread.all_input_nodes[0] if is_plain and (joined[0], *joined[2:]) == (once[0], *once[3:]) else None


def share_heads(emit: Rewriter) -> Node | None:
    """Queries read their keys and values where those lie, and not in a copy for each head."""
    query, *repeated, mask, scale = emit.node.args
    keys, values = map(_unrepeated, repeated)
    if keys is None or values is None or (heads := keys.meta["val"].shape[1]) != values.meta["val"].shape[1]:
        return None

    def regrouped(node: Node, count: int) -> Node:
        if (total := math.prod(node.meta["val"].shape[1:3])) == 1:
            return node
        return emit(aten.unflatten.int, emit(aten.flatten.using_ints, node, 1, 2), 1, [count, total // count])

    result = emit(ours.attend.default, regrouped(query, heads), keys, values, regrouped(mask, heads), scale)
    return regrouped(result, query.meta["val"].shape[1])


def _start_of_run(indices: Node) -> Node | None:
    """If each index is one more than the one before: a tensor of one element that holds the first."""
    if all(isinstance(size, int) and size == 1 for size in indices.meta["val"].shape):
        return indices
    if indices.target != aten.add.Tensor or indices.kwargs or len(indices.all_input_nodes) != 2:
        return None
    for counted, start in (indices.all_input_nodes, indices.all_input_nodes[::-1]):
        is_from_zero = counted.target == aten.arange.start_step and counted.args[0] == 0 and len(counted.args) == 2
        is_counted = is_from_zero and counted.meta["val"].shape == indices.meta["val"].shape
        if is_counted and dtype_of(start) == dtype_of(counted) == torch.int64 and not start.meta["val"].ndim:
            return start
    return None


def put_as_run(emit: Rewriter) -> Node | None:
    target, rows, indices, axis, adds = emit.node.args
    start = None if adds else _start_of_run(indices)
    return start and emit(ours.put_run.default, target, rows, start, axis)
