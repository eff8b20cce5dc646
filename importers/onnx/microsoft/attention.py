"""Attention in its four forms, and rotary positions. *Heads* are tensors of batch, head, token and feature."""

import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np
from onnx import TensorProto

from ..rewriting import Refusal, Site, Value, integers

INT64 = TensorProto.INT64
_SWAP = [0, 2, 1, 3]
_MASK_OF_LENGTHS = "a mask of lengths has one or two numbers for each text"


def _refuse_settings(site: Site, operands: Sequence[Value], *attributes: str) -> None:
    if given := [
        *(f"'{name}'" for name in attributes if site.attribute(name)),
        *("an optional operand" for x in operands if x),
    ]:
        raise Refusal(f"it has {given[0]}")


def _as_heads(site: Site, x: Value, count: int) -> Value:
    if site.rank(x) == 4:
        return x
    return site("Transpose", site.reshape(x, 0, 0, count, site.static(x, 2) // count), perm=_SWAP)


def _joined(site: Site, heads: Value) -> Value:
    return site.reshape(site("Transpose", heads, perm=_SWAP), 0, 0, site.static(heads, 1) * site.static(heads, 3))


def _attend(site: Site, query: Value, keys: Value, values: Value, biases: Sequence[Value], seen: Value | None) -> Value:
    """Several heads of the query may share one of the keys. It joins the heads of the result."""
    (batch, heads, tokens, width), shared, count = site.dims(query), site.static(keys, 1), site.dim(keys, 2)
    groups = site.static(query, 1) // shared
    turned = site("Transpose", keys, perm=[0, 1, 3, 2])
    if groups == 1:
        scores = site("MatMul", query, turned)
    else:
        products = site("MatMul", site.reshape(query, batch, shared, groups, tokens, width), site.unsqueeze(turned, 2))
        scores = site.reshape(products, batch, heads, tokens, count)
    scores *= site.attribute("scale") or site.static(query, 3) ** -0.5
    if cap := site.attribute("softcap"):
        scores = site("Tanh", scores / cap) * cap
    scores = reduce(operator.add, filter(None, biases), scores)
    weights = site("Softmax", scores if seen is None else site("Where", seen, scores, -np.inf), axis=-1)
    if groups == 1:
        return _joined(site, site("MatMul", weights, values))
    mixed = site("MatMul", site.reshape(weights, batch, shared, groups, tokens, count), site.unsqueeze(values, 2))
    return _joined(site, site.reshape(mixed, batch, heads, tokens, site.static(values, 3)))


def _mask_bias(site: Site, mask: Value, keys: Value) -> Value:
    """A mask has flags for the keys, or for each query's; or where each text ends, and perhaps where it starts."""
    if not mask:
        return mask
    if site.rank(mask) == 1:
        batch, places, limits = site.dim(keys, 0), site.numbers(site.dim(keys, 2)), site.cast(mask, INT64)
        has_starts, texts = site("Equal", site.value(site.dim(mask, 0)), site.value(2 * batch)), site.numbers(batch)
        site.check(has_starts | site("Equal", site.value(site.dim(mask, 0)), site.value(batch)), _MASK_OF_LENGTHS)
        starts = site("Where", has_starts, site("Gather", limits, texts + (site.dim(mask, 0) - batch)), 0)
        is_kept = (places < site.unsqueeze(site("Gather", limits, texts), 1)) & (places >= site.unsqueeze(starts, 1))
    elif site.rank(mask) < 4:
        is_kept = mask > 0
    else:
        raise Refusal("its mask has four dimensions")
    hidden = site.like(keys, site.attribute("mask_filter_value", -10000.0))
    return site.unsqueeze(site("Where", is_kept, site.like(keys, 0), hidden), *[1, 2][: 4 - site.rank(is_kept)])


def _causal(site: Site, query: Value, keys: Value) -> Value | None:
    if not site.attribute("unidirectional"):
        return None
    tokens, count = site.dim(query, 2), site.dim(keys, 2)
    return site.numbers(count) <= site.unsqueeze(site.numbers(tokens) + (count - tokens), 1)


def self_attention(site: Site, projected: Value, mask: Value, past: Value, bias: Value) -> list[str]:
    """Of the three projections, side by side."""
    _refuse_settings(site, [], "do_rotary", "past_present_share_buffer")
    ends = np.cumsum([0, *site.attribute("qkv_hidden_sizes", [site.static(projected, 2) // 3] * 3)]).tolist()
    parts = (site.part(projected, 2, start, stop) for start, stop in zip(ends, ends[1:]))
    query, *cached = (_as_heads(site, part, site.attribute("num_heads")) for part in parts)
    keys, values = (site("Concat", site.item(past, i), new, axis=2) if past else new for i, new in enumerate(cached))
    output = _attend(site, query, keys, values, [_mask_bias(site, mask, keys), bias], _causal(site, query, keys))
    wants_present = any(site.node.output[1:])
    return [output, site("Concat", site.unsqueeze(keys, 0), site.unsqueeze(values, 0), axis=0) if wants_present else ""]


def attention(site: Site) -> list[str]:
    x, weights, bias, mask, past, scores_bias = site.inputs(6)
    projected = site("MatMul", x, weights)
    return self_attention(site, projected + bias if bias else projected, mask, past, scores_bias)


def multi_head_attention(site: Site) -> list[str]:
    *parts, bias, mask, scores_bias, past_keys, past_values, length, beams = site.inputs(10)
    _refuse_settings(site, [length, beams])
    if not all(parts) or max(map(site.rank, parts)) > 4:
        raise Refusal("its operands are packed into one")
    heads, start, count = [], 0, site.attribute("num_heads")
    for part in parts:
        width = site.static(part, -1) * (count if site.rank(part) == 4 else 1)
        biased = part + site.part(bias, 0, start, start + width) if bias and site.rank(part) == 3 else part
        heads.append(_as_heads(site, biased, count))
        start += width
    query, *cached = heads
    keys, values = (
        site("Concat", old, new, axis=2) if old else new for old, new in zip((past_keys, past_values), cached)
    )
    biases = [_mask_bias(site, mask, keys), scores_bias]
    return [_attend(site, query, keys, values, biases, _causal(site, query, keys)), keys, values]


def _rotated(site: Site, heads: Value, positions: Value, tables: Sequence[Value], is_interleaved: bool) -> Value:
    """It turns pairs of the first features, by the cosines and the sines in the tables."""
    width, pairs = site.static(heads, 3), site.static(tables[0], 1)
    cos, sin = (site.unsqueeze(site("Gather", table, positions), 1) for table in tables)
    if is_interleaved:
        x, y = (site("Slice", heads, integers(i), integers(2 * pairs), integers(3), integers(2)) for i in range(2))
    else:
        x, y = site.part(heads, 3, 0, pairs), site.part(heads, 3, pairs, 2 * pairs)
    turned = [x * cos - y * sin, x * sin + y * cos]
    if is_interleaved:
        turned = [
            site.reshape(site("Concat", *(site.unsqueeze(part, 4) for part in turned), axis=4), 0, 0, 0, 2 * pairs)
        ]
    return site("Concat", *turned, *([site.part(heads, 3, 2 * pairs, width)] if 2 * pairs < width else []), axis=3)


def rotary_embedding(site: Site) -> str:
    _refuse_settings(site, [], "is_packed_batching")
    x, positions, *tables = site.inputs(4)
    if turned := site.attribute("rotary_embedding_dim"):
        tables = [site.part(table, 1, 0, turned // 2) for table in tables]
    count = site.attribute("num_heads") or site.static(x, -1) // (2 * site.static(tables[0], 1))
    heads = _as_heads(site, x, count)
    if site.rank(positions) < 2:  # It is the first one.
        positions = site.unsqueeze(site.numbers(site.dim(heads, 2)) + site.reshape(positions), 0)
    result = _rotated(site, heads, positions, tables, site.attribute("interleaved"))
    return result if site.rank(x) == 4 else _joined(site, result)


def _appended(site: Site, past: Value, new: Value, starts: Value, length: Value) -> Value:
    """A cache of that length, in which each text's new rows follow its old ones. The rest is zeros."""
    (batch, heads, tokens, width), places = site.dims(new), site.along(site.numbers(length), 4, 2)
    since = places - site.unsqueeze(starts, 2, 3)
    rows = site(
        "Expand", site("Min", site("Max", since, 0), site.value(tokens - 1)), site.vector(batch, heads, length, width)
    )
    cache = site("Where", (since >= 0) & (since < tokens), site("GatherElements", new, rows, axis=2), 0)
    if not past:
        return cache
    grown = site(
        "Concat", past, site.zeros(site.element(past), batch, heads, length - site.dim(past, 2), width), axis=2
    )
    return site("Where", since < 0, grown, cache)


def group_query_attention(site: Site) -> list[str]:
    query, keys, values, past_keys, past_values, lasts, total, cos, sin, given, bias, *others = site.inputs(17)
    _refuse_settings(site, others, "sliding_window_cache", "kv_cache_bit_width", "qk_output")
    if site.attribute("smooth_softmax") == 1 or site.attribute("causal") == 0:
        raise Refusal("its softmax is smooth, or it is not causal")
    count, shared = site.attribute("num_heads"), site.attribute("kv_num_heads")
    if keys:
        query, keys, values = (
            _as_heads(site, query, count),
            _as_heads(site, keys, shared),
            _as_heads(site, values, shared),
        )
    else:
        packed, ends = _as_heads(site, query, count + 2 * shared), [0, count, count + shared, count + 2 * shared]
        query, keys, values = (site.part(packed, 1, start, stop) for start, stop in zip(ends, ends[1:]))
    tokens, total, lasts = (
        site.dim(query, 2),
        site.cast(site.reshape(total), INT64),
        site.reshape(site.cast(lasts, INT64), -1, 1),
    )
    starts = site("Where", site("Equal", total, site.value(tokens)), 0, lasts + 1 - tokens)  # A prompt may be padded.
    places, length = (
        starts + site.numbers(tokens),
        site("Max", total, site.value(site.dim(past_keys, 2) if past_keys else 0)),
    )
    site.check(
        site.reshape(site.reduce("ReduceMin", site.cast((starts >= 0) & (lasts < total), INT64), [0])) > 0,
        "its lengths disagree",
    )
    if site.attribute("do_rotary"):
        query, keys = (
            _rotated(site, x, given or places, (cos, sin), site.attribute("rotary_interleaved")) for x in (query, keys)
        )
    keys, values = (
        _appended(site, old, new, starts, length) for old, new in ((past_keys, keys), (past_values, values))
    )
    ages = site.unsqueeze(site("Min", places, lasts), 1, 3) - site.numbers(total)
    window = site.attribute("local_window_size", -1)
    seen = ages >= 0 if window < 0 else (ages >= 0) & (ages < window)
    return [
        _attend(site, query, site.part(keys, 2, 0, total), site.part(values, 2, 0, total), [bias], seen),
        keys,
        values,
    ]
