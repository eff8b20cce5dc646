"""Programs on which some band would be wrong, but for one condition. Each band that the search is offered must be right."""

import copy
from unittest import mock

import numpy as np
import pytest
from support import transform, without_llvm_optimization
from tracing import Program

from bufplan.planning.bands.choices import choices_of
from bufplan.planning.bands.nesting import inner_of, trip_of
from bufplan.planning.bands.search import Schedules
from bufplan.planning.machine import Machine
from bufplan.runtime import BufplanError, jit


class Stages:
    def users_need_it_whole(p):
        a = p.mix(p.input(6))
        return p.einsum("i,j->ij", a, a)

    def user_takes_part_of_a_row(p):
        return p.mix(p.mix(p.input(6, 5)).reshape(30)[:28])

    def users_move_along_two_axes(p):
        flat = p.mix(p.input(3, 8)).reshape(24)
        return p.concat(flat[:5], flat[3:])

    def users_move_at_two_speeds(p):
        a = p.mix(p.input(16))
        return p.mix(a[:8], a[::2])

    def user_is_a_narrowed_sum(p):
        return p.einsum("ij->i", p.mix(p.input(4, 6)), sums="narrowed", element="i8")

    def user_runs_across_periods(p):
        return p.mix(p.mix(p.input(4, 6)).reshape(24)[2:22].reshape(5, 4))


class TilesInPlace:
    def older_rows_are_still_needed(p):
        a = p.mix(p.input(9))
        return p.einsum("i,ij->ij", p.mix(a, p.pad(p.mix(a), 1)[:9]), p.input(9, 2))

    def user_reads_it_twice(p):
        a = p.mix(p.input(3, 4, 4))
        return p.einsum("ijk->i", p.einsum("ijk,ikj->ijk", a, a))

    def user_has_another_type(p):
        return p.einsum("ij->i", p.mix(p.mix(p.input(4, 3)), element="i8"))

    def user_keeps_the_last_term(p):
        return p.einsum("i,ij->ij", p.einsum("ij->i", p.mix(p.input(4, 3)), sums=False), p.input(4, 2))

    def two_inputs_for_one_place(p):
        return p.einsum("ij->i", p.mix(p.mix(p.input(4, 3)), p.mix(p.input(4, 3))))


class ResultsOverInputs:
    def result_accumulates(p):
        return p.einsum("ij->j", p.einsum("i,ij->ij", p.temporary(6), p.input(6, 6)))

    def input_is_needed_whole(p):
        t = p.temporary(6)
        return p.einsum("ij->i", p.einsum("i,j->ij", t, t))

    def result_has_another_type(p):
        return p.mix(p.mix(p.temporary(6)), element="i8")

    def periods_differ(p):
        return p.einsum("kj,ij->ij", p.mix(p.temporary(3, 16)[:, :12]), p.input(4, 12))

    def reader_is_slower(p):
        return p.mix(p.einsum("i,ik->ik", p.temporary(12)[:6], p.input(6, 2)).reshape(12))

    def reader_is_behind(p):
        return p.mix(p.pad(p.temporary(8), 1)[:8])

    def reader_comes_after_the_writer(p):
        t, a = p.temporary(6), p.mix(p.input(6))
        return a, p.einsum("i,i,ij->ij", a, t, p.input(6, 2))

    def writer_reads_across_a_row(p):
        return p.einsum("ik,ij->ij", p.temporary(4, 4), p.mix(p.input(4, 4)))

    def two_results_for_one_input(p):
        a = p.einsum("ij->i", p.einsum("i,ij->ij", p.temporary(6), p.input(6, 2)))
        return a, p.mix(a)

    def input_lives_on(p):
        t = p.temporary(6)
        return p.einsum("i,j->ij", p.opaque(p.mix(p.mix(t))), t)

    def input_is_the_unread_init_of_a_later_op(p):
        t = p.temporary(6)
        return p.mix(p.opaque(p.mix(p.mix(t))), p.mix(p.input(6), into=t))

    def input_shares_its_init_with_a_later_op(p):
        empty = p.op([6], "tensor.empty() : $")
        a = p.mix(p.mix(p.mix(p.input(6), into=empty)))
        return p.mix(p.opaque(a), p.mix(p.input(6), into=empty))

    def input_is_the_callers_buffer(p):
        return p.mix(p.mix(p.tensor_of(p.input(6, kind="memref"))))


class ResultsOverInputsOfOtherSizes:
    def result_is_larger(p):
        return p.einsum("i,ij->ij", p.mix(p.temporary(8)), p.input(8, 3))

    def result_is_smaller(p):
        return p.einsum("ij->i", p.mix(p.temporary(8, 3)))

    def reads_start_late(p):
        return p.einsum("ij->i", p.mix(p.pad(p.temporary(10), 6)).reshape(8, 2))

    def reads_end_early(p):
        return p.einsum("i,ij->ij", p.mix(p.temporary(12)[:6]), p.input(6, 4))

    def a_second_reader_is_behind(p):
        t = p.temporary(9)
        return p.einsum("i,ij->ij", p.mix(t[3:], t[:6]), p.input(6, 2))

    def writer_reads_it_too(p):
        return p.einsum("i,ik,ij->ij", p.mix(p.input(6)), p.temporary(6, 3), p.input(6, 2))

    def it_is_also_needed_whole(p):
        t = p.temporary(6)
        return p.einsum("i,ij->ij", p.einsum("i,j->i", t, t), p.input(6, 3))

    def it_has_another_type(p):
        return p.einsum("i,ij->ij", p.mix(p.temporary(8)), p.input(8, 3), element="i8")

    def it_is_read_by_columns(p):
        return p.einsum("j,jk->jk", p.einsum("ij->j", p.temporary(3, 6)), p.input(6, 2))

    def result_is_written_by_columns(p):
        return p.einsum("j,ij->ij", p.einsum("ij->i", p.temporary(6, 4)), p.input(3, 6))

    def it_is_the_init_of_a_later_op(p):
        t = p.temporary(6, 2)
        sums = p.opaque(p.einsum("ij->i", p.mix(t)))
        return p.einsum("i,ij->ij", sums, p.mix(p.input(6, 2), into=t))


class Effects:
    def unused_rows_are_checked(p):
        return p.mix(p.nonzero(p.input(9, ends_in_zero=True))[:6])

    def unused_columns_are_checked(p):
        return p.mix(p.nonzero(p.input(9, ends_in_zero=True))[:3])

    def assertion_guards_a_division(p):
        x = p.input(6, ends_in_zero=True)
        checked, empty = p.nonzero(x), p.op([6], "tensor.empty() : $")
        quotients = p.op([6], f"linalg.div ins({p.input(6).name}, {x.name} : $, $) outs({empty}) -> $")
        return p.mix(checked, p.opaque(quotients))

    def buffer_changes_between_stages(p):
        a = p.mix(p.tensor_of(buffer := p.input(6, kind="memref")))
        p.clear(buffer)
        return p.mix(a)

    def buffer_changes_between_pieces(p):
        a = p.mix(p.tensor_of(buffer := p.input(9, kind="memref")))
        p.clear(buffer)
        return p.mix(p.mix(a)[:3])

    def result_is_expected_in_a_buffer(p):
        return p.einsum("ij->i", p.mix(p.input(4, 3), into=p.tensor_of(p.input(4, 3, kind="memref"))))

    def parted_tensor_is_returned_whole(p):
        a = p.mix(p.input(9))
        return a, p.mix(a[:3])


class Nests:
    def inner_band_reads_across_its_writes(p):
        return p.mix(p.einsum("bji->bij", p.temporary(2, 3, 3)))

    def input_is_read_again_after_the_write(p):
        a = p.mix(p.temporary(2, 4))
        first = p.mix(a)
        return first, p.einsum("bi,bj->bij", a, first)

    def result_has_a_halo(p):
        a = p.mix(p.input(7, 2))
        return a, p.mix(a[:6, :], a[1:, :])

    def assertion_has_a_halo(p):
        return p.mix(p.nonzero(p.input(9, ends_in_zero=True))[:6])

    def result_has_a_halo_before_it(p):
        a = p.mix(p.input(7))
        return a, p.mix(a, p.pad(a, 1)[:7])

    def halos_add_up(p):
        a = p.mix(p.temporary(8))
        b = p.mix(a[:7], a[1:])
        return p.mix(p.pad(p.mix(b[:6], b[1:]), 2))

    def input_is_overwritten_under_a_halo(p):
        a = p.pad(p.mix(p.temporary(6)), 1)
        return p.mix(a[:6], a[1:])


class Joins:
    def user_needs_it_whole(p):
        return p.opaque(p.concat(p.input(7), p.input(1)))

    def user_reads_it_along_two_loops(p):
        joined = p.concat(p.input(3), p.input(1))
        return p.einsum("i,j->ij", joined, joined)

    def user_reads_rows_ahead(p):
        joined = p.concat(p.input(3, 4), p.input(1, 4))
        return p.mix(joined.reshape(16)[1:13].reshape(4, 3))

    def user_reads_columns_as_rows(p):
        return p.mix(p.concat(p.input(3, 2), p.input(1, 2)).reshape(2, 4))

    def order_of_terms_matters(p):
        return p.einsum("ij,j->", p.input(3, 4), p.concat(p.input(3), p.input(1)), sums="in order")

    def sum_over_the_pieces_is_narrowed(p):
        return p.einsum("ij->j", p.concat(p.input(7, 3), p.input(1, 3)), sums="narrowed", element="i8")

    def piece_changes_before_its_user(p):
        joined = p.concat(p.tensor_of(buffer := p.input(7, kind="memref")), p.input(1))
        p.clear(buffer)
        return p.mix(joined)

    def pieces_are_read_in_place(p):
        joined = p.concat(p.input(7, 3)[::2, :], p.input(1, 3))
        return p.einsum("ij->j", joined), p.mix(joined)


class Siblings:
    def sum_beside_rows(p):
        d = p.shared(6, 4)
        return p.einsum("ij->j", d, sums="in order"), p.einsum("ij->i", d)

    def two_sums(p):
        d = p.shared(6, 4)
        return p.einsum("ij,ik->jk", d, p.input(6, 2)), p.einsum("ij->j", p.mix(d))

    def a_chain_of_them(p):
        d = p.shared(6, 4)
        return p.einsum("ij->j", p.mix(p.mix(d))), p.einsum("ij,ik->jk", d, p.input(6, 2))

    def its_sum_has_a_user_ahead(p):
        d = p.shared(6, 6)
        return p.einsum("i,ij->ij", p.einsum("ij->j", d), p.input(6, 2)), p.einsum("ij->i", d)

    def the_band_needs_its_sum(p):
        d = p.shared(6, 4)
        return p.einsum("ij,j->i", d, p.einsum("ij->j", d))

    def it_reads_what_a_later_stage_repeats(p):
        d = p.shared(4, 128)
        e = p.mix(p.input(4, 128))
        return p.einsum("ij,ij->j", d, e), p.einsum("ij,ij->i", d, e)

    def its_producer_reads_what_a_stage_repeats(p):
        d = p.shared(4, 128)
        e = p.mix(p.input(4, 128))
        return p.einsum("ij,ij->j", d, p.mix(e)), p.einsum("ij,ij->i", d, e)

    def it_goes_the_other_way(p):
        d = p.shared(6, 6)
        return p.einsum("ji,jk->ik", d, p.input(6, 2), sums="narrowed", element="i8"), p.einsum("ij->i", d)

    def a_buffer_changes_behind_it(p):
        d = p.shared(6, 4)
        first = p.einsum("ij,ij->j", d, p.tensor_of(buffer := p.input(6, 4, kind="memref")))
        p.clear(buffer)
        return first, p.einsum("ij->i", d)

    def its_assertion_guards_a_division(p):
        d, x = p.shared(6, 4), p.input(6, ends_in_zero=True)
        checked = p.einsum("i,ij->j", x, d, first=["%ok = arith.cmpi ne, %in0, %zero : i32", 'cf.assert %ok, "a zero"'])
        empty = p.op([6], "tensor.empty() : $")
        quotients = p.op([6], f"linalg.div ins({p.input(6).name}, {x.name} : $, $) outs({empty}) -> $")
        return checked, p.opaque(quotients), p.einsum("ij->i", d)


NEAR_MISSES = {
    name: build
    for group in (
        Stages,
        TilesInPlace,
        ResultsOverInputs,
        ResultsOverInputsOfOtherSizes,
        Effects,
        Nests,
        Joins,
        Siblings,
    )
    for name, build in vars(group).items()
    if not name.startswith("_")
}


def schedules_with_one_choice(problem, may_nest):
    """Each move that the search is offered, with its two smallest steps, among nodes that run whole."""
    problem.peak, problem.least_shared = 1 << 30, 0  # So that no band is given up for its size.

    def options(state):
        for move in choices_of(problem, state, 0):
            for variant in np.flatnonzero(np.isfinite(move.cycles))[:2]:
                *late, last = move.placed(variant)
                yield move.before, [*late, last]
                if may_nest and last.band and (trip := trip_of(last.band, last.step)):
                    for inner in schedules_with_one_choice(
                        Schedules(trip.graph, Machine(), is_trip=True).problem, False
                    ):
                        yield move.before, [*late, last.with_inner(inner_of(last.band, trip, inner))]

    def whole(state):
        before, placed = next(options(state)) if state.ahead else (None, None)
        return [*whole(before), *placed] if state.ahead else []

    state, after = problem.memory.end, []
    yield whole(state)
    while state.ahead:
        (earlier, plain), *others = options(state)
        yield from ([*whole(before), *placed, *after] for before, placed in others)
        state, after = earlier, [*plain, *after]


def rewritten(text, may_nest):
    """What `split-peak` writes for each of those schedules."""
    texts, count = [], 1

    def schedule(self, point):
        nonlocal count
        found = list(schedules_with_one_choice(self.problem, may_nest))
        count = len(found)
        return found[len(texts)], 0

    with (
        mock.patch.object(Schedules, "schedule", schedule),
        mock.patch.object(Schedules, "_add_nested_choices", lambda _: False),
    ):
        while len(texts) < count:
            texts.append(transform(text, "split-peak"))
    return texts


def outcome(text, inputs):
    """The results and the arguments after a call, or that an assertion failed."""
    arguments = copy.deepcopy(inputs)
    with without_llvm_optimization():
        main = jit(text, pipeline="bufferize,lower-plan,convert-linalg-to-loops")
    try:
        results = main(*arguments)
    except BufplanError as error:
        return str(error).rpartition("error: ")[2]
    return [array.tolist() for array in (*(results if isinstance(results, tuple) else [results]), *arguments)]


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_each_band_is_right(name):
    program = Program()
    text = program.text(NEAR_MISSES[name](program))
    expected, variants = outcome(text, program.inputs), set(rewritten(text, may_nest=name in vars(Nests)))
    assert variants
    for variant in variants:
        assert outcome(variant, program.inputs) == expected, variant


@pytest.mark.parametrize("name", ["sum_beside_rows", "two_sums", "a_chain_of_them"])
def test_some_band_takes_in_the_siblings(name):
    program = Program()
    variants = rewritten(program.text(NEAR_MISSES[name](program)), may_nest=False)
    assert any(text.count("scf.for") == 1 and "tensor.empty" not in text for text in variants)
