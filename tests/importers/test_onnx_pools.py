"""Pools with any padding, against a plain reading of the standard. onnxruntime leaves dilations out of `auto_pad`."""

import itertools
import math

import numpy as np
import pytest
from onnx_graphs import check, one_node, reals, whole

from bufplan.runtime import jit


def windows(length, axis, settings):
    """For each, the places that it reads in the input, and how many taps lie in that or in the node's padding."""
    rank, mode = len(settings["kernel_shape"]), settings.get("auto_pad", "")
    taps, step, gap = (settings.get(name, [1] * rank)[axis] for name in ("kernel_shape", "strides", "dilations"))
    (low, high), extent = settings.get("pads", [0] * 2 * rank)[axis::rank], (taps - 1) * gap + 1
    if mode:
        total = max((math.ceil(length / step) - 1) * step + extent - length, 0)
        low, high = sorted([total // 2, total - total // 2], reverse=mode == "SAME_LOWER")
    count = (math.ceil if settings.get("ceil_mode") else math.floor)((length + low + high - extent) / step) + 1
    for start in range(-low, min(count * step - low, length), step):
        places = range(start, start + extent, gap)
        yield [place for place in places if 0 <= place < length], sum(place < length + high for place in places)


def pooled(op, x, settings):
    axes = [[*windows(length, axis, settings)] for axis, length in enumerate(x.shape[2:])]
    results = []
    for window in itertools.product(*axes):
        places, counts = zip(*window)
        values = x[(..., *np.ix_(*places))].reshape(*x.shape[:2], -1)
        divisor = math.prod(counts) if settings.get("count_include_pad") else values.shape[-1]
        kinds = {"MaxPool": values.max(-1), "AveragePool": values.sum(-1) / divisor}
        results.append(np.linalg.norm(values, axis=-1) if op == "LpPool" else kinds[op])
    return np.stack(results, -1).reshape(*x.shape[:2], *map(len, axes))


SQUARE, ROW = {"kernel_shape": [3, 2], "strides": [2, 3]}, {"kernel_shape": [3], "strides": [3]}
CASES = [
    ("AveragePool", SQUARE | {"auto_pad": "SAME_UPPER"}),
    ("AveragePool", SQUARE | {"auto_pad": "SAME_LOWER", "count_include_pad": 1, "dilations": [2, 1]}),
    ("AveragePool", SQUARE | {"pads": [0, 1, 2, 1], "ceil_mode": 1, "count_include_pad": 1}),
    ("AveragePool", {"kernel_shape": [1], "strides": [3], "ceil_mode": 1}),
    ("MaxPool", SQUARE | {"auto_pad": "SAME_LOWER"}),
    ("MaxPool", ROW | {"pads": [1, 2]}),
    ("LpPool", ROW | {"pads": [2, 0], "ceil_mode": 1}),
]


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize(("op", "settings"), CASES, ids=[op for op, _ in CASES])
def test_a_pool(op, settings, is_dynamic):
    rank = len(settings["kernel_shape"])
    images = [reals(1, 2, *[length] * rank) - 1 for length in ([9, 7, 8] if is_dynamic else [9])]
    model, _ = one_node(op, images[:1], open_axes=[2, 3] * is_dynamic, **settings)
    main = jit(model.SerializeToString())
    for x in images:
        np.testing.assert_allclose(main(x), pooled(op, x, settings), 1e-5, strict=True)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_the_padding_of_integers_is_never_the_maximum(dtype):
    check(
        *one_node("MaxPool", [whole(dtype, 1, 9, 8, 7)], open_axes=[2, 3], auto_pad="SAME_UPPER", kernel_shape=[2, 3])
    )


@pytest.mark.parametrize(
    "settings", [{}, {"pads": [1, 1, 0, 1], "ceil_mode": 1, "open_axes": [0, 2]}, {"storage_order": 1}]
)
def test_indices_count_in_all_of_the_input(settings):
    with_ties = whole(np.int8, 2, 3, 9, 8, below=5).astype(np.float32)
    check(*one_node("MaxPool", [with_ties], results=2, **SQUARE, **settings))
