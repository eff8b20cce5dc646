"""Attention to a cache, block by block of its rows. It visits only those from the first to the last that a query sees.

So its work follows the filled part of the cache, and its scratch is that of one block. The softmax is the online one
of Milakov and Gimelshein (2018): each block scales the sums so far to its new maximum.

The letters are b for the batch, h for a head of the keys, g for one of the heads that share it, q for a query, k for a
key, and e for a feature.
"""

import math

from ...dialect.bindings import constant_of
from ...dialect.builder import Builder
from ...dialect.handles import Type, Value
from .tensors import add_product, as_float, compute, element, generate, rows_of, sizes_of, sum_type

BLOCK = 32
"""Rows. The work of a call is rounded up to it, and each block also rescales a row of results."""


def _bias(b: Builder, mask: Value, real: Type) -> Value:
    if isinstance(mask.type, b.ir.FloatType):
        return as_float(b, mask, real)
    return b.select(mask, b.constant(0, real), b.constant(-math.inf, real))


def _seen_range(b: Builder, mask: Value, real: Type) -> tuple[Value, Value]:
    """The first key that is not hidden from all queries, and the one past the last."""
    count, word = mask.type.shape[-1], b.integer(32)

    def is_seen(b: Builder, flag: Value, so_far: Value) -> Value:
        return b.binary("ori", so_far, b.compare_floats("une", _bias(b, flag, real), b.constant(-math.inf, real)))

    seen = compute(b, "bhgqk->k", [mask], b.filled([count], b.constant(0, b.integer(1))), is_seen)
    numbers = generate(b, [count], word, lambda b, at: b.cast_index(at[0], word))

    def extreme(name: str, start: int) -> Value:
        def step(b: Builder, flag: Value, number: Value, so_far: Value) -> Value:
            return b.binary(name, so_far, b.select(flag, number, b.constant(start, word)))

        found = compute(b, "k,k->", [seen, numbers], b.filled([], b.constant(start, word)), step)
        return b.cast_index(element(b, found), b.index)

    return b.binary("maxsi", extreme("minsi", count), 0), b.binary("addi", extreme("maxsi", -1), 1)


def _larger(b: Builder, x: Value, y: Value) -> Value:
    return b.binary("maximumf", x, y)


def _weight(b: Builder, most: Value, score: Value) -> Value:
    """Zero while all scores are hidden."""
    is_hidden = b.compare_floats("oeq", most, b.constant(-math.inf, most.type))
    return b.value("math.exp", [b.binary("subf", score, b.select(is_hidden, b.constant(0, most.type), most))])


def attend(b: Builder, query: Value, keys: Value, values: Value, mask: Value, scale: Value) -> list[Value]:
    """A query that sees nothing gets zeros. The mask is added, unless it is of flags; it may be broadcast."""
    narrow, count = query.type.element_type, keys.type.shape[2]
    real = sum_type(b, narrow)
    factor, zero, hidden = (b.constant(number or 0, real) for number in (constant_of(scale), 0, -math.inf))
    of_mask = "".join("0" if size == 1 else letter for letter, size in zip("bhgq", mask.type.shape)) + "k"
    lines, (first, end) = sizes_of(b, query)[:-1], _seen_range(b, mask, real)

    def visit(b: Builder, wanted: Value, carried: list[Value]) -> list[Value]:
        old_most, total, sums = carried
        start = b.binary("minsi", wanted, count - BLOCK)  # The last block may overlap the one before it.
        overlap = b.binary("subi", wanted, start)

        def repeats(b: Builder, at: list[Value]) -> Value:
            return b.select(b.compare("slt", at[0], overlap), hidden, zero)

        def score(b: Builder, product: Value, flag: Value, once: Value) -> Value:
            return b.binary("addf", b.binary("mulf", product, factor), b.binary("addf", _bias(b, flag, real), once))

        block, flags = rows_of(b, keys, 2, start, BLOCK), rows_of(b, mask, 4, start, BLOCK)
        products = compute(b, "bhgqe,bhke->bhgqk", [query, block], b.filled([*lines, BLOCK], zero), add_product)
        terms = [products, flags, generate(b, [BLOCK], real, repeats)]
        scores = compute(b, f"bhgqk,{of_mask},k->bhgqk", terms, real, score)
        here = compute(b, "bhgqk->bhgq", [scores], b.filled(lines, hidden), _larger)
        most = compute(b, "bhgq,bhgq->bhgq", [here, old_most], real, _larger)
        decay = compute(b, "bhgq,bhgq->bhgq", [most, old_most], real, _weight)
        weights = compute(b, "bhgq,bhgqk->bhgqk", [most, scores], real, _weight)
        total = compute(b, "bhgq->bhgq", [decay], total, lambda b, x, y: b.binary("mulf", x, y))
        sums = compute(b, "bhgq->bhgqe", [decay], sums, lambda b, x, y: b.binary("mulf", x, y))
        total = compute(b, "bhgqk->bhgq", [weights], total, lambda b, x, y: b.binary("addf", x, y))
        block = rows_of(b, values, 2, start, BLOCK)
        return [most, total, compute(b, "bhgqk,bhke->bhgqe", [weights, block], sums, add_product)]

    def average(b: Builder, weighted: Value, total: Value) -> Value:
        mean = b.select(b.compare_floats("oeq", total, zero), zero, b.binary("divf", weighted, total))
        return as_float(b, mean, narrow)

    starts = [b.filled(lines, hidden), b.filled(lines, zero), b.filled([*lines, b.dim(values, 3)], zero)]
    _, total, sums = b.loop(first, end, BLOCK, visit, starts)
    return [compute(b, "bhgqe,bhgq->bhgqe", [sums, total], narrow, average)]
