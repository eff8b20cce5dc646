"""A call as JAX takes it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from jax.tree_util import PyTreeDef


def _as_data(leaf: object) -> object:
    """A typed random key is its words."""
    import jax

    is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(cast("jax.Array", leaf)) if is_key else leaf


def flatten_call(
    structure: PyTreeDef, given: Sequence[object], named: Mapping[str, object]
) -> tuple[list[object], dict[str, object]]:
    """A call may instead give just the leaves, as the function's own arguments. Raises ValueError."""
    from jax import tree_util

    given, named = tree_util.tree_map(_as_data, ([*given], {**named}))
    positional, keywords = structure.children()
    if tree_util.all_leaves([*given, *named.values()]):
        return [*given], {**named}
    if len(given) == len(positional.children()) and keywords.num_leaves:
        return structure.flatten_up_to((tuple(given), dict(named))), {}
    if len(given) > len(trees := positional.children()):
        raise ValueError(f"it takes {len(trees)} arguments, and got {len(given)}")
    return [leaf for tree, argument in zip(trees, given) for leaf in tree.flatten_up_to(argument)], {**named}
