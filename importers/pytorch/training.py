"""Chooses what a forward pass keeps for the backward one: as few bytes as it can, without repeating most products.

PyTorch's minimum cut keeps the result of each product. Here one that is larger than its factors is computed again, so
attention scores, the inside of an MLP and logits are never kept. The backward pass then makes them tile by tile.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch import config, partitioners
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.utils.checkpoint import CheckpointPolicy

aten = torch.ops.aten


def _is_widening(node: Node) -> bool:
    """Whether it is a product with fewer terms in each sum than it has columns."""
    if node.target not in (aten.mm.default, aten.bmm.default):
        return False
    terms, columns = node.all_input_nodes[-1].meta["val"].shape[-2:]
    return optimization_hint(terms) < optimization_hint(columns)


def _may_differ(node: Node) -> bool:
    """If it ran again. So may a random op, and one of a user's own."""
    if not isinstance(op := node.target, torch._ops.OpOverload):
        return False
    return torch.Tag.nondeterministic_seeded in op.tags or op.namespace not in ("aten", "prims", "bufplan")


def partition(joint: GraphModule, inputs: Sequence[object], **settings: Any) -> tuple[GraphModule, GraphModule]:
    """A product that the user has marked for a checkpoint stays as it is."""
    for node in joint.graph.nodes:
        if _may_differ(node):
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
        elif _is_widening(node) and node.meta.get("partitioner_tag") != "is_backward" and "recompute" not in node.meta:
            node.meta |= {"recompute": CheckpointPolicy.PREFER_RECOMPUTE, "ac_graph_id": 0}
    with config.patch(aggressive_recomputation=True):
        return partitioners.min_cut_rematerialization_partition(joint, inputs, **settings)
