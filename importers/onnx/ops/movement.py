"""Ops that only move elements, in the forms that the converter lacks: most of all, with run-time sizes."""

import numpy as np

from ..rewriting import Site, Value


def depth_to_space(site: Site) -> Value:
    (x,), block = site.inputs(1), site.attribute("blocksize")
    batch, channels, height, width = site.dims(x)
    channels //= block * block
    if site.attribute("mode") == "CRD":
        parts, order = (channels, block, block), [0, 1, 4, 2, 5, 3]
    else:
        parts, order = (block, block, channels), [0, 3, 4, 1, 5, 2]
    moved = site("Transpose", site.reshape(x, batch, *parts, height, width), perm=order)
    return site.reshape(moved, batch, channels, height * block, width * block)


def space_to_depth(site: Site) -> Value:
    (x,), block = site.inputs(1), site.attribute("blocksize")
    batch, channels, height, width = site.dims(x)
    rows, columns = height // block, width // block
    order = [0, 1, 3, 5, 2, 4] if site.attribute("mode") == "CRD" else [0, 3, 5, 1, 2, 4]
    moved = site("Transpose", site.reshape(x, batch, channels, rows, block, columns, block), perm=order)
    return site.reshape(moved, batch, channels * block * block, rows, columns)


def broadcast(site: Site) -> Value | None:
    """The converter takes no shape that is shorter than the operand's."""
    x, shape = site.inputs(2)
    rank, lengths = len(site.scope.facts.shape(x) or ()), site.scope.facts.shape(shape)
    if not lengths or not isinstance(lengths[0], int) or lengths[0] >= rank:
        return None
    return site.again(x, site("Concat", np.ones(rank - lengths[0], np.int64), shape, axis=0))[0]


def gather_in_batches(site: Site) -> Value | None:
    """The converter takes only a static batch. So the place in the batch becomes the start of each index."""
    (x, indices), count = site.inputs(2), site.attribute("batch_dims", 0)
    if not count or None not in (*site.shape(x)[:count], *site.shape(indices)[:count]):
        return None
    one_for_each_index, places = site.vector(*site.dims(indices)[:-1], 1), []
    for axis in range(count):
        site.check(site("Equal", *(site.value(site.dim(own, axis)) for own in (x, indices))), "its batches differ")
        numbers = site.along(site.numbers(site.dim(indices, axis)), site.rank(indices), axis)
        places.append(site("Expand", numbers, one_for_each_index))
    return site.again(x, site("Concat", *places, indices, axis=-1), batch_dims=None)[0]
