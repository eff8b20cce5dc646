"""What a layout says of symbolic sizes holds for all their values."""

import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bufplan.dialect.layout import Layout
from bufplan.dialect.polynomial import at_most, symbol

N, M = symbol("n"), symbol("m")
SIZES = st.sampled_from([1, 2, 3, N, M])
STEPS = st.sampled_from([0, 1, 2, 3, 6, N, M, N * M, 2 * N, 3 * M, N + 1])
CALLS = [{"n": n, "m": m} for n in (0, 1, 2, 3) for m in (1, 2, 5)]


@st.composite
def layouts(draw):
    sizes = draw(st.lists(SIZES, max_size=3))
    if draw(st.booleans()):
        return Layout(draw(STEPS), tuple(sizes), tuple(draw(STEPS) for _ in sizes))
    dense, order = Layout.dense(tuple(sizes)), draw(st.permutations(range(len(sizes))))
    return Layout(0, tuple(dense.sizes[d] for d in order), tuple(dense.strides[d] for d in order))


def value(size, call):
    return size if isinstance(size, int) else sum(c * math.prod(call[s] for s in symbols) for symbols, c in size.terms)


def elements(layout, call):
    offset, strides = value(layout.offset, call), [value(stride, call) for stride in layout.strides]
    indices = itertools.product(*(range(value(size, call)) for size in layout.sizes))
    return [offset + sum(i * stride for i, stride in zip(index, strides)) for index in indices]


@settings(max_examples=400)
@given(layouts(), layouts())
def test_claims_against_the_elements(a, b):
    for call in CALLS:
        own = elements(a, call)
        assert value(a.count, call) == len(own)
        assert not own or value(a.end, call) == max(own) + 1
        assert not a.is_injective() or len(set(own)) == len(own)
        assert not a.covers(b.count) or sorted(own) == list(range(value(b.count, call)))
        assert a.meets(b) or set(own).isdisjoint(elements(b, call))


@pytest.mark.parametrize("sizes", [(N,), (N, 4), (3, N, M), (N, 1, N)])
def test_a_dense_layout_covers_its_own_buffer_and_no_other(sizes):
    dense = Layout.dense(sizes)
    assert dense.covers(math.prod(sizes)) and not dense.covers(math.prod(sizes) + M) and not dense.static


def test_what_is_not_known_is_neither_less_nor_apart():
    assert at_most(N + 1, N + 2) and not at_most(N, M) and not at_most(M, N)
    assert not Layout.dense((4,), N).meets(Layout.dense((4,), N + 4))
    assert Layout.dense((4,), N).meets(Layout.dense((4,), M + 4))
