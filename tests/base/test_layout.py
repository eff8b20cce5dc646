"""What a layout says of symbolic sizes holds for all their values."""

import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bufplan.base.layout import Layout, moved, reshaped
from bufplan.base.polynomial import at_most, common_factor, divide, floor_quotient, symbol

N, M = symbol("n", least=0), symbol("m", least=0)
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
    return (
        size
        if isinstance(size, int)
        else sum(c * math.prod(call[s.name] for s in symbols) for symbols, c in size.terms)
    )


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


SIGNED = symbol("s")
NUMBERS = st.builds(
    lambda a, b, c: a * b + c, STEPS, STEPS | st.just(SIGNED), st.sampled_from([0, 0, 1, -1, -2, N, -M])
)


@settings(max_examples=400)
@given(NUMBERS, NUMBERS.filter(bool))
def test_arithmetic_against_the_numbers(a, b):
    (quotient, remainder), floor, common = divide(a, b), floor_quotient(a, b), common_factor(a or 1, b)
    assert quotient * b + remainder == a and (a or 1) % common == b % common == 0
    for call in ({**call, "s": s} for call in CALLS for s in (-2, 0, 3)):
        x, y = value(a, call), value(b, call)
        assert not at_most(a, b) or x <= y
        assert not at_most(a, b, nonzero=b) or x <= y or y == 0
        assert floor is None or y <= 0 or floor * y <= x


@settings(max_examples=400)
@given(st.lists(SIZES, min_size=1, max_size=3), st.data())
def test_a_moved_or_reshaped_view_has_the_same_elements(sizes, data):
    source, view = Layout.dense(tuple(sizes)), data.draw(layouts())
    target = Layout(data.draw(STEPS), source.sizes, tuple(data.draw(STEPS) for _ in sizes))
    new, flat = moved(view, source, target), reshaped(view, data.draw(st.permutations(view.sizes).map(tuple)))
    for call in CALLS:
        places, own = elements(target, call), elements(view, call)
        assert not new or max(own, default=0) >= len(places) or elements(new, call) == [places[i] for i in own]
        assert not flat or elements(flat, call) == own
