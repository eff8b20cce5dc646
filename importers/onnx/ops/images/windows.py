"""Convolutions in the forms that the converter lacks, and the ops that write to computed places."""

import math

import numpy as np
from onnx import TensorProto

from ...rewriting import Count, Refusal, Site, Value, integers

_BEFORE_THE_START = -(1 << 62)


def window_settings(site: Site, rank: int) -> tuple[list[int], list[int], list[int]]:
    """The strides, the dilations and the padding."""
    steps, gaps = (site.attribute(name, [1] * rank) for name in ("strides", "dilations"))
    return steps, gaps, site.attribute("pads", [0] * 2 * rank)


def _spread(site: Site, x: Value, axis: int, step: int) -> Value:
    """Each element is followed by zeros."""
    sizes, rank = site.dims(x), site.rank(x) + 1
    pads = np.zeros(2 * rank, np.int64)
    pads[rank + axis + 1] = step - 1
    return site.reshape(
        site("Pad", site.unsqueeze(x, axis + 1), pads), *sizes[:axis], sizes[axis] * step, *sizes[axis + 1 :]
    )


def transposed_convolution(site: Site) -> str | None:
    """With groups, or a padding that is uneven or implied, it is a convolution of the spread input."""
    x, weights, bias = site.inputs(3)
    rank, groups, mode = site.rank(weights) - 2, site.attribute("group", 1), site.attribute("auto_pad", "NOTSET")
    wanted = site.attribute("output_shape")
    (steps, gaps, pads), extras = window_settings(site, rank), site.attribute("output_padding", [0] * rank)
    if groups == 1 and mode == "NOTSET" and wanted is None and pads[:rank] == pads[rank:]:
        return None
    kernel, lows, highs = [site.static(weights, 2 + d) for d in range(rank)], [0, 0], [0, 0]
    for d, (step, gap, extra, size) in enumerate(zip(steps, gaps, extras, kernel)):
        reach, low, high = (size - 1) * gap, pads[d], pads[rank + d]
        if wanted or mode.startswith("SAME"):
            total = extra + reach + 1 - step + (site.static(x, 2 + d) * step - wanted[d - rank] if wanted else 0)
            low = max(total, 0) // 2 if mode == "SAME_UPPER" else max(total, 0) - max(total, 0) // 2
            high = total - low
        x = _spread(site, x, 2 + d, step) if step > 1 else x
        lows.append(reach - low)
        highs.append(reach - high + extra - (step - 1))
    channels, outputs = site.static(weights, 0) // groups, site.static(weights, 1)
    grouped = site("Transpose", site.reshape(weights, groups, channels, outputs, -1), perm=[0, 2, 1, 3])
    flipped = site("Slice", grouped, integers(-1), integers(_BEFORE_THE_START), integers(3), integers(-1))
    padded = site("Pad", x, integers(*lows, *highs))
    return site("Conv", padded, site.reshape(flipped, -1, channels, *kernel), bias, group=groups, dilations=gaps)


def _put_rows(site: Site, target: Value, rows: Value, indices: Value, axis: int, adds: bool = False) -> Value:
    like = (site.element(target), site.sizes(target))
    return site.primitive("put_rows", [like], target, rows, site.reshape(indices, -1), axis, int(adds))[0]


def columns_to_image(site: Site) -> str:
    """The columns are added into the padded image, whose border is then cut off."""
    columns, image_shape, block_shape = site.inputs(3)
    if (block := site.constant(block_shape)) is None:
        raise Refusal("the shape of its blocks must be a constant")
    rank, terms = len(block), int(block.prod())
    (steps, gaps, pads), batch, channels = (
        window_settings(site, rank),
        site.dim(columns, 0),
        site.dim(columns, 1) // terms,
    )
    sizes = [site.item(image_shape, d) + (pads[d] + pads[rank + d]) for d in range(rank)]
    places = site.value(0)
    for d, (size, step, gap, length) in enumerate(zip(sizes, steps, gaps, block.tolist())):
        starts = site.numbers((size - gap * (length - 1) - 1) // step + 1) * step
        places = places * size + site.along(site.numbers(length) * gap, 2 * rank, d) + site.along(starts, rank, d)
    image = site.zeros(site.element(columns), batch, channels, math.prod(sizes))
    image = _put_rows(site, image, site.reshape(columns, batch, channels, -1), places, 2, adds=True)
    ends = site.vector(*(size - pad for size, pad in zip(sizes, pads[rank:])))
    return site(
        "Slice", site.reshape(image, batch, channels, *sizes), integers(*pads[:rank]), ends, 2 + np.arange(rank)
    )


def unpool(site: Site) -> str:
    x, indices, wanted = site.inputs(3)
    (batch, channels, *sizes), kernel = site.dims(x), site.attribute("kernel_shape")
    steps, _, pads = window_settings(site, rank := len(kernel))
    shape: list[Count] = [(n - 1) * steps[d] + kernel[d] - pads[d] - pads[rank + d] for d, n in enumerate(sizes)]
    shape = [site.item(wanted, d) for d in range(2 + rank)] if wanted else [batch, channels, *shape]
    zeros = site.zeros(site.element(x), math.prod(shape))
    return site.reshape(_put_rows(site, zeros, site.reshape(x, -1), indices, 0), *shape)


def scatter_to_cache(site: Site) -> str:
    """Each sequence of the batch has its own first row, so the batch and the rows become one axis."""
    cache, update, firsts = site.inputs(3)
    axis = site.attribute("axis", -2) % site.rank(cache)
    order = [0, axis, *(d for d in range(1, site.rank(cache)) if d != axis)]
    cache, update = (site("Transpose", x, perm=order) for x in (cache, update))
    batch, length, *rest = site.dims(cache)
    places = site.unsqueeze(site.numbers(site.dim(update, 1)), 0)
    places = places + site.unsqueeze(site.cast(firsts, TensorProto.INT64), 1) if firsts else places
    places = places % length if site.attribute("mode") == "circular" else places
    joined = site(
        "Where", (places >= 0) & (places < length), site.unsqueeze(site.numbers(batch), 1) * length + places, -1
    )
    new = _put_rows(site, site.reshape(cache, -1, *rest), site.reshape(update, -1, *rest), joined, 0)
    return site("Transpose", site.reshape(new, batch, length, *rest), perm=np.argsort(order).tolist())
