"""Schedules: any that the search could find is exact, and the limit is monotone."""

import re
from unittest import mock

import chains
from chain_checks import check_any_schedule
from support import transform

from bufplan.planning.bands.memory import NO_TILES, Frontier, Loan, Memory
from bufplan.planning.graph.nodes import Node, Tensor
from bufplan.runtime import BufplanError


def test_any_schedule_is_exact():
    assert sum(map(check_any_schedule, range(6))) >= 3


def test_a_window_over_an_empty_tile_is_empty():
    """Or else the checks of the banded program would find a negative size in it."""
    assert check_any_schedule(7012)


def arena(text, limit):
    """The size of the arena, or of the least one that the refusal names."""
    try:
        planned = transform(text, f"bufplan-plan{{memory-limit={limit}}}")
    except BufplanError as error:
        return False, int(re.search(r"the least found is (\d+)", str(error))[1])
    arenas = [line for line in planned.splitlines() if '"bufplan.arena"' in line and "result" not in line]
    return True, sum(int(re.search(r"memref<(\d+)xi8>", line)[1]) for line in arenas)


def is_monotone_where_it_gains(seed):
    text, _ = chains.generate(seed)
    (_, least), (_, most) = arena(text, 0), arena(text, 1 << 40)
    if not 0 < least < most:
        return False
    assert arena(text, least - 1) == arena(text, least // 2) == (False, least)
    for limit in (least, (least + most) // 2, most - 1):
        fits, size = arena(text, limit)
        assert fits and size <= limit
    return True


def test_the_limit_is_monotone():
    assert sum(map(is_monotone_where_it_gains, (0, 1, 4, 5, 8, 9))) >= 3


def test_the_order_of_a_set_does_not_decide_what_borrows_a_result():
    """Of two equal tensors, only one may borrow the second result."""
    sizes = set()
    for sign in (1, -1):
        first, second = (Tensor((25,), "f32", 4, 100) for _ in range(2))
        with mock.patch.object(Tensor, "__hash__", lambda self, one=first, sign=sign: 2 + sign * (self is one)):
            loans = Loan(100, 1), Loan(100, 1, barred=frozenset([first]))
            memory, state = (
                Memory(mock.Mock(nodes=[Node(None, ())]), True),
                Frontier(0, frozenset([first, second]), loans),
            )
            sizes.add(memory.size(state, [], {}, NO_TILES).item())
    assert len(sizes) == 1
