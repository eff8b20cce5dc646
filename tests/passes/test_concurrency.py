"""Plans that stay right when iterations, tasks or independent ops run at once."""

import re
from itertools import combinations, starmap

import fuzz
import orders
import pytest
from flow_programs import ALTERNATIVES, ONE, made, on_top_of_each_other, peak, program, turns
from stock import STOCK
from support import outcomes, tool, transform, verdict

from bufplan.analysis import BufferLiveness, Program, register_colorer
from bufplan.dialect import BufplanError
from bufplan.importers.source import load
from bufplan.runtime import jit


def arena_bytes(plan):
    return int(re.search(r'"bufplan.arena".*memref<(\d+)xi8>', plan)[1])


def scratch(number):
    """Two buffers, one after the other. Each is read long after it is written, so sharing it by mistake shows."""
    return f"""%x = arith.index_cast {number} : index to i64
        {made("%a", "%x")}%y = HASH %a %x\nmemref.dealloc %a : !m
        {made("%b", "%y")}%z = HASH %b %y\nmemref.dealloc %b : !m\n"""


def into_rows(loop, store="memref.store %z, %out[%i, %j] : !m"):
    body = f"%row = arith.muli %i, %c16 : index\n%at = arith.addi %row, %j : index\n{scratch('%at')}{store}"
    return program(f"{made('%out', '%k')}{loop.replace('BODY', body)}\n%r = HASH %out %k\nmemref.dealloc %out : !m")


LOOPS = {
    "forall": into_rows("scf.forall (%i, %j) in (8, 16) { BODY }"),
    "parallel": into_rows("scf.parallel (%i, %j) = (%c1, %c2) to (%c8, %c15) step (%c2, %c4) { BODY }"),
    "affine": into_rows("affine.parallel (%i, %j) = (0, 0) to (8, 16) { BODY }", "affine.store %z, %out[%i, %j] : !m"),
    "few or no trips": into_rows("scf.forall (%i, %j) = (%c1, 0) to (%n, %n) step (1, %c2) { BODY }"),
    "nested": into_rows("scf.forall (%i) in (8) { scf.forall (%j) in (16) { BODY } }"),
    "around a plain loop": into_rows("scf.forall (%i) in (8) { scf.for %j = %c0 to %n step %c1 { BODY } }"),
    "a reduction": program(f"""%r = scf.parallel (%i, %j) = (%c0, %c0) to (%c7, %n) step (%c1, %c1) init (%k) -> i64 {{
        %at = arith.subi %i, %j : index\n{scratch("%at")}
        scf.reduce(%z : i64) {{ ^bb0(%p: i64, %q: i64): %s = arith.addi %p, %q : i64\nscf.reduce.return %s : i64 }} }}"""),
}  # fmt: skip


@pytest.mark.parametrize("text", LOOPS.values(), ids=LOOPS)
def test_each_worker_has_one_slot_for_all_its_scratch(text):
    plan = transform(text, "plan-memory{workers=3}")
    assert verdict(plan) == "proven" and "memref.alloc" not in plan
    assert arena_bytes(plan) == (3 + ("%out" in text)) * ONE
    expected, _ = outcomes(text, STOCK)
    main = jit(plan, pipeline="", threads=5)
    assert [main(False, 0), main(True, 1), main(False, 4), main(True, 5)] == expected


def test_with_no_count_every_iteration_may_run_at_once():
    plan = transform(LOOPS["forall"], "bufplan-plan")
    assert plan.count("may run its alloc several times at once; see plan-memory{workers}") == 2


@pytest.mark.parametrize("threads", [1, 4])
def test_the_jit_plans_for_its_threads(threads):
    main = jit(LOOPS["forall"], threads=threads)
    assert main(True, 1) == outcomes(LOOPS["forall"], STOCK)[0][1] and main.last_call == (1, (threads + 1) * ONE, 0)


def test_an_object_with_parallel_scratch_never_calls_malloc(tmp_path):
    tool("compile", "-", "--out-dir", tmp_path, stdin=LOOPS["forall"])
    assert not re.search(b"alloc|GOMP", (tmp_path / "net.o").read_bytes())


def test_workers_get_dynamic_scratch_and_that_of_their_callees():
    helper = "func.func private @f(%i: index) -> i64 attributes {no_inline} {" + scratch("%i") + "return %z : i64 }"
    body = """%size = arith.addi %n, %c127 : index
        scf.forall (%i) in (8) {
          %d = memref.alloc(%size) : !d
          %x = func.call @f(%i) : (index) -> i64
          linalg.fill ins(%x : i64) outs(%d : !d)
          %z = memref.load %d[%n] : !d
          memref.store %z, %out[%i, %n] : !m
        }"""
    text = program(f"{made('%out', '%k')}{body}\n%r = HASH %out %k", helper)
    assert verdict(transform(text, "plan-memory{workers=2}")) == "proven"
    main = jit(text, threads=2)
    assert main(True, 5) == outcomes(text, STOCK)[0][3] and main.last_call.allocations == 1
    assert main.last_call.peak_bytes < 3.2 * ONE


BAD_SHARES = {
    "one number for all": (r'(share"\(%\w+), %\w+', r"\1, %c0"),
    "more trips than shares": ("workers = 3", "workers = 2"),
    "a block that is too small": ("workers = 3", "workers = 4"),
    "a slot on the block": ("offset = 3072", "offset = 0"),
    "a slot past its share": (r'(slot"\(%\d\d?\) \{alignment = 64 : i64, offset = )0( : i64\} : \(memref<1024)', r"\g<1>64\2"),
    "misaligned": (r'(share".*alignment = )64', r"\g<1>128"),
}  # fmt: skip


@pytest.mark.parametrize(("old", "new"), BAD_SHARES.values(), ids=BAD_SHARES)
def test_the_checker_rejects_shares_that_meet(old, new):
    plan, count = re.subn(old, new, transform(LOOPS["forall"], "plan-memory{workers=3}"))
    assert count and verdict(plan) == "rejected"


def test_the_checker_knows_that_iterations_overwrite_at_once():
    text = program("""%a = memref.alloc() : !m\n%b = memref.alloc() : !m
        scf.forall (%i) in (2) { FILL %a %k\n%x = HASH %a %k\nFILL %b %l\n%y = HASH %b %l }
        %r = arith.addi %k, %l : i64""")
    assert verdict(transform(text, "plan-memory")) == "proven" and verdict(on_top_of_each_other(text)) == "rejected"


WORK = "%v = HASH %a %k\nmemref.store %v, %result[] : memref<i64>\n"
EXECUTE = f"%t = async.execute {{ {WORK} async.yield }}\n"
TASK = f"omp.task {{ {WORK} omp.terminator }}\n"
JOINS = {
    "await": (EXECUTE, "async.await %t : !async.token {last}"),
    "a task that follows": (EXECUTE + "%u = async.execute [%t] { async.yield }\n", "async.await %u : !async.token {last}"),
    "a group": (f"%g = async.create_group %c1 : !async.group\n{EXECUTE}%rank = async.add_to_group %t, %g : !async.token\n", "async.await_all %g {last}"),
    "taskwait": (TASK, "omp.taskwait {last}"),
    "barrier": (TASK, "omp.barrier {last}"),
}  # fmt: skip
NO_JOINS = {
    "none": (EXECUTE, ""),
    "under a condition": (EXECUTE, "scf.if %c { async.await %t : !async.token }"),
    "of another task": (EXECUTE + "%u = async.execute { async.yield }\n", "async.await %u : !async.token"),
    "added under a condition": (f"%g = async.create_group %c1 : !async.group\n{EXECUTE}scf.if %c {{ %rank = async.add_to_group %t, %g : !async.token }}\n", "async.await_all %g"),
    "added too late": (f"%g = async.create_group %c1 : !async.group\n{EXECUTE}async.await_all %g\n", "%rank = async.add_to_group %t, %g : !async.token"),
    "of a parent task": (f"omp.task {{ {TASK} omp.terminator }}\n", "omp.taskwait"),
    "that does not wait": (TASK, "omp.taskwait nowait"),
}  # fmt: skip


def beside_a_task(launch, join):
    """One buffer is made while the task may run, and one after it has ended."""
    return program(f"""%result = memref.alloca() : memref<i64>
        {made("%a", "%k")}{launch}{made("%b", "%l")}%y = HASH %b %l
        {join}
        %x = memref.load %result[] : memref<i64>
        {made("%d", "%x")}%r = HASH %d %y""")


@pytest.mark.parametrize(("launch", "join"), JOINS.values(), ids=JOINS)
@pytest.mark.parametrize("pipeline", ["plan-memory,verify-plan", "bufplan-plan"])
def test_what_a_task_uses_lives_until_it_is_awaited(launch, join, pipeline):
    text = beside_a_task(launch, join)
    plan = transform(text, pipeline)
    assert arena_bytes(plan) == 2 * ONE and "memref.alloc(" not in plan
    assert outcomes(orders.with_late_tasks(plan), "")[0] == outcomes(beside_a_task(WORK, ""), STOCK)[0]
    assert verdict(on_top_of_each_other(text)) == "rejected"


@pytest.mark.parametrize(("launch", "join"), NO_JOINS.values(), ids=NO_JOINS)
def test_a_task_that_may_go_on_keeps_its_buffers_on_the_heap(launch, join):
    plan = transform(beside_a_task(launch, join), "plan-memory,verify-plan")
    assert plan.count("may keep a pointer to it") == 1 and "dealloc" not in plan


def test_the_scratch_of_a_task_is_its_own_until_then():
    work = f"{made('%own', '%l')}%w = HASH %own %k\nmemref.dealloc %own : !m\n{WORK.replace('%k', '%w')}"
    text = beside_a_task(f"%t = async.execute {{ {work} async.yield }}\n", JOINS["await"][1])
    plan = transform(text, "plan-memory,verify-plan")
    assert arena_bytes(plan) == 3 * ONE and "memref.alloc(" not in plan
    assert outcomes(orders.with_late_tasks(plan), "")[0] == outcomes(beside_a_task(work, ""), STOCK)[0]


def test_tasks_of_a_loop_keep_what_is_made_outside_it_and_leave_the_rest():
    launch = f"""%g = async.create_group %n : !async.group
        scf.for %i = %c0 to %n step %c1 {{
          %view = memref.cast %a : !m to memref<?x16xi64>
          {made("%each", "%k")}
          %t = async.execute {{
            {made("%own", "%k")}%e = memref.load %view[%i, %i] : memref<?x16xi64>
            memref.copy %each, %own : !m to !m
            async.yield
          }}
          %rank = async.add_to_group %t, %g : !async.token
        }}\n"""
    plan = transform(beside_a_task(launch, "async.await_all %g"), "plan-memory{workers=2},verify-plan")
    assert arena_bytes(plan) == 2 * ONE
    assert plan.count("may keep a pointer to it") == plan.count("may run its alloc several times at once") == 1


def test_a_team_has_ended_with_its_region_and_no_access_crosses_its_barriers():
    team = """omp.parallel {
        scf.for %i = %c0 to %n step %c1 {
          %own = memref.alloc() : !m
          memref.copy %a, %own : !m to !m
          omp.barrier
          %v = HASH %own %k
          memref.store %v, %result[] : memref<i64>
          memref.dealloc %own : !m
        }
        omp.terminator
      }\n"""
    plan = transform(beside_a_task(team, ""), "bufplan-plan{heap=false}")
    assert arena_bytes(plan) == ONE and re.search(r"memref.copy.*\n\s*omp.barrier", plan)


def chain(name, seed):
    """Three buffers, each computed from the last."""
    steps = [made(f"%{name}0", seed)]
    for i in (1, 2):
        steps.append(f"%{name}_{i} = HASH %{name}{i - 1} {seed}\n" + made(f"%{name}{i}", f"%{name}_{i}"))
    return "".join(steps) + f"%{name} = HASH %{name}2 {seed}\n"


BRANCHES = program(chain("p", "%k") + chain("q", "%l") + "%r = arith.subi %p, %q : i64")


def results_in_random_orders(plan):
    return {tuple(outcomes(orders.shuffled(plan, seed), f"lower-plan,{STOCK}")[0]) for seed in range(4)}


def test_a_plan_for_dependences_is_right_in_any_legal_order():
    plan = transform(BRANCHES, "plan-memory{ordering=dependency}")
    assert arena_bytes(plan) == 2 * ONE and verdict(plan) == "proven"
    assert results_in_random_orders(plan) == {tuple(outcomes(BRANCHES, STOCK)[0])}
    assert verdict(re.sub(r"offset = \d+", "offset = 0", plan)) == "rejected"


def test_but_the_sequential_plan_is_not():
    plan = transform(BRANCHES, "plan-memory,verify-plan")
    assert arena_bytes(plan) == ONE and results_in_random_orders(plan) != {tuple(outcomes(BRANCHES, STOCK)[0])}
    with pytest.raises(BufplanError, match="may run at once, on slots that share bytes"):
        transform(plan, "verify-plan{ordering=dependency}")


def test_ops_that_never_run_are_in_no_race():
    text = """func.func @main(%k: i64) {
      return
    ^never(%old: memref<4xi64>):
      %c0 = arith.constant 0 : index
      memref.store %k, %old[%c0] : memref<4xi64>
      %new = memref.alloc() : memref<4xi64>
      linalg.fill ins(%k : i64) outs(%new : memref<4xi64>)
      cf.br ^never(%new : memref<4xi64>)
    }"""
    assert verdict(transform(text, "plan-memory{ordering=dependency}")) == "proven"


def test_an_older_instance_may_still_be_read_when_the_next_is_written():
    text = program(f"""{made("%first", "%k")}
        %last, %s = scf.for %i = %c0 to %n step %c1 iter_args(%old = %first, %x = %k) -> (!m, i64) {{
          %y = HASH %old %x
          {made("%new", "%x")}
          scf.yield %new, %y : !m, i64
        }}
        %r = HASH %last %s""")
    plan = transform(text, "plan-memory{ordering=dependency},verify-plan")
    assert "members" in plan and peak(text, "plan-memory{ordering=dependency}") > peak(text)
    apart = re.sub(r"(slot.*offset = )0(.*\n.*fill ins\(%c77)", r"\g<1>1024\2", transform(text, "plan-memory"))
    apart = apart.replace("memref<1024xi8>", "memref<2048xi8>")
    assert verdict(apart) == "proven"
    with pytest.raises(BufplanError, match="may run at once"):
        transform(apart, "verify-plan{ordering=dependency}")


def test_dynamic_sizes_pins_and_capacities_follow_the_ordering():
    def use(name):
        return f"""%{name} = memref.alloc(%size) : !d\nlinalg.fill ins(%k : i64) outs(%{name} : !d)
            %{name}_x = memref.load %{name}[%n] : !d\n"""

    text = program(f"%size = arith.addi %n, %c127 : index\n{use('a')}{use('b')}%r = arith.addi %a_x, %b_x : i64")
    assert peak(text) < 1.2 * ONE and peak(text, "plan-memory{ordering=dependency},verify-plan") > 2 * ONE
    with pytest.raises(BufplanError, match="found no packing within 1024 bytes: the best takes 2048"):
        transform(BRANCHES, "plan-memory{ordering=dependency capacity=1024}")
    pinned = BRANCHES.replace("memref.alloc()", "memref.alloc() {bufplan.offset = 0}")
    assert arena_bytes(transform(pinned, "plan-memory")) == ONE
    with pytest.raises(BufplanError, match="overlap"):
        transform(pinned, "plan-memory{ordering=dependency}")


@pytest.mark.parametrize("seed", [1, 2, 3, 6])
def test_generated_plans_are_right_in_any_legal_order(seed):
    fuzz.check_order_seed(seed)


@register_colorer("secret")
def is_secret(buffer):
    return "secret" in buffer.owner.attributes


def test_buffers_of_different_colours_share_no_bytes():
    text = BRANCHES.replace("%q1 = memref.alloc()", "%q1 = memref.alloc() {secret}")
    plan = transform(text, "plan-memory{colorer=secret},verify-plan")
    assert arena_bytes(plan) == 2 * ONE == peak(text, "plan-memory{colorer=secret}")
    with pytest.raises(BufplanError, match="have different colours"):
        transform(re.sub(r"offset = \d+", "offset = 0", plan), "verify-plan")
    with pytest.raises(BufplanError, match="unknown colorer 'nothing'; there are memory-space, secret"):
        transform(text, "plan-memory{colorer=nothing}")


@pytest.mark.parametrize("ordering", ["sequential", "dependency"])
def test_no_two_slots_overlap_that_users_are_told_interfere(ordering):
    verdicts = []
    for text in (BRANCHES, turns("FILL %a %x"), *map(program, ALTERNATIVES.values())):
        module = load(transform(text, f"plan-memory{{ordering={ordering}}}"))
        with module.context:
            main = Program(module.operation)["main"]
            starts = {op.results[0]: op.handle.attributes["offset"] for op in main.snapshot.named("bufplan.slot")}
            alike = (pair for pair in combinations(starts, 2) if starts[pair[0]] == starts[pair[1]])
            verdicts += starmap(BufferLiveness(main, ordering).may_interfere, alike)
    assert len(verdicts) > 6 and not any(verdicts)


def test_a_pool_has_one_colour():
    text = program(f"""%first = memref.alloc() {{secret}} : !m\nFILL %first %k
        %last = scf.for %i = %c0 to %n step %c1 iter_args(%old = %first) -> !m {{
          {made("%new", "%l")}%y = HASH %old %k
          memref.store %y, %new[%c0, %c0] : !m
          scf.yield %new : !m
        }}
        %r = HASH %last %k""")
    assert peak(text) == 2 * ONE and peak(text, "plan-memory{colorer=secret},verify-plan") == 3 * ONE


def test_loops_that_exclude_each_other_have_their_own_shares():
    loop = f"scf.forall (%i) in (8) {{ {scratch('%i')} memref.store %z, %out[%i, %i] : !m }}"
    text = program(f"{made('%out', '%k')}scf.if %c {{ {loop} }} else {{ {loop} }}\n%r = HASH %out %k")
    assert peak(text, "plan-memory{workers=2},verify-plan") == 3 * ONE
