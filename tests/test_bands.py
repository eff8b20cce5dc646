"""Schedules: any that the search could find is exact, and the limit is monotone."""

import random
import re
from unittest import mock

import chains
import numpy as np
import pytest
from support import STOCK, transform, without_llvm_optimization

from bufplan.planning.schedule.graph import Node, Tensor
from bufplan.planning.schedule.machine import Machine
from bufplan.planning.schedule.memory import NO_TILES, Loan, Memory, State
from bufplan.planning.schedule.moves import moves_of
from bufplan.planning.schedule.nesting import inner_of, trip_of
from bufplan.planning.schedule.search import Schedules
from bufplan.runtime import BufplanError, jit


def any_schedule(rng):
    """In place of the search: random moves, long bands more often than short ones, and random steps."""

    def schedule(self, point, may_nest=True):
        placed, state = [], self.problem.memory.end
        while state.ahead:
            options = [move for move in moves_of(self.problem, state, 0) if np.isfinite(move.cycles).any()]
            lengths = [sum(len(own.nodes) + own.is_repeat for own in move.placed(0)) for move in options]
            (move,) = rng.choices(options, [length**2 for length in lengths])
            *late, last = move.placed(rng.choice(np.flatnonzero(np.isfinite(move.cycles))))
            if last.band and may_nest and rng.random() < 0.6 and (trip := trip_of(last.band, last.step)):
                inner, _ = schedule(Schedules(trip.graph, Machine(), is_trip=True), None, may_nest=False)
                last = last.with_inner(inner_of(last.band, trip, inner))
            placed[:0] = [*late, last]
            state = move.before
        return placed, 0

    return schedule


def check_any_schedule(seed):
    """Bands keep the order of each sum, so with `strict_fp` not a bit may change."""
    text, calls = chains.generate(seed)
    pipeline = f"{'resolve-sizes,' * bool(seed % 8)}{'fuse-elementwise,' * (seed % 2)}split-peak"
    with mock.patch.object(Schedules, "schedule", any_schedule(random.Random(seed))):
        banded = transform(text, pipeline)
    with without_llvm_optimization():
        mains = jit(banded, pipeline="bufplan-optimize{split=false}", strict_fp=True), jit(text, pipeline=STOCK)
    for inputs in calls:
        outputs = [main(*inputs) for main in mains]
        for a, b in zip(*(results if isinstance(results, tuple) else [results] for results in outputs)):
            np.testing.assert_array_equal(a, b)
    return "scf.for" in banded


@pytest.mark.parametrize("first", range(0, 12, 6))
def test_any_schedule_is_exact(first):
    assert sum(map(check_any_schedule, range(first, first + 6))) >= 3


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
            memory, state = Memory(mock.Mock(nodes=[Node(None, ())]), True), State(0, frozenset([first, second]), loans)
            sizes.add(memory.size(state, [], {}, NO_TILES).item())
    assert len(sizes) == 1
