"""The ops of `importers/primitives`, as PyTorch sees them while it traces. They have shapes, and no kernels."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_LIBRARY = torch.library.Library("bufplan", "DEF")


def _top(keys: Tensor, count: int, axis: int, descends: bool) -> tuple[Tensor, Tensor]:
    shape = *keys.shape[:axis], count, *keys.shape[axis + 1 :]
    return keys.new_empty(shape), keys.new_empty(shape, dtype=torch.int64)


def _attend(query: Tensor, keys: Tensor, values: Tensor, *_: object) -> Tensor:
    return query.new_empty(*query.shape[:-1], values.shape[-1])


def _by_experts(rows: Tensor, matrices: Tensor, choices: Tensor) -> Tensor:
    return rows.new_empty(rows.shape[0], matrices.shape[1])


def _chosen(flags: Tensor) -> Tensor:
    return flags.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


def _uniform(key: Tensor, digits: int, shape: Sequence[int]) -> Tensor:
    return key.new_empty(shape)


def _like_the_target(target: Tensor, *_: object) -> Tensor:
    return torch.empty_like(target)


_OPS: dict[str, Callable[..., object]] = {
    "attend(Tensor query, Tensor keys, Tensor values, Tensor mask, float scale) -> Tensor": _attend,
    "by_experts(Tensor rows, Tensor matrices, Tensor choices) -> Tensor": _by_experts,
    "chosen(Tensor flags) -> Tensor": _chosen,
    "draw_key(Tensor generator, int stream) -> Tensor": lambda generator, _: generator.new_empty(()),
    "put_rows(Tensor target, Tensor rows, Tensor indices, int axis, bool adds) -> Tensor": _like_the_target,
    "put_run(Tensor target, Tensor rows, Tensor first, int axis) -> Tensor": _like_the_target,
    "top(Tensor keys, SymInt count, int axis, bool descends) -> (Tensor, Tensor)": _top,
    "uniform(Tensor key, int digits, SymInt[] shape) -> Tensor": _uniform,
}
for _schema, _shapes in _OPS.items():
    torch.library.register_fake(f"bufplan::{_LIBRARY.define(_schema)}", _shapes, lib=_LIBRARY)

ours = torch.ops.bufplan
