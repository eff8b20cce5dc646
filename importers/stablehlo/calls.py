"""A call as JAX takes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jax.tree_util import PyTreeDef


def flatten_call(
    structure: PyTreeDef, given: Sequence[object], named: Mapping[str, object]
) -> tuple[list[object], dict[str, object]]:
    """A call may instead give just the leaves, as the function's own arguments. Raises ValueError."""
    from jax import tree_util

    positional, keywords = structure.children()
    if tree_util.all_leaves([*given, *named.values()]):
        return [*given], {**named}
    if len(given) == len(positional.children()) and keywords.num_leaves:
        return structure.flatten_up_to((tuple(given), dict(named))), {}
    if len(given) > len(trees := positional.children()):
        raise ValueError(f"it takes {len(trees)} arguments, and got {len(given)}")
    return [leaf for tree, argument in zip(trees, given) for leaf in tree.flatten_up_to(argument)], {**named}
