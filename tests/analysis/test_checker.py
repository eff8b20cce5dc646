"""The checker covers every slot of a dynamic plan, and rejects its mutants."""

import re
from collections import Counter

import programs
import pytest
import tensor_programs
from stock import STOCK
from support import ROOT, outcomes, tool, transform, verdict

BERT = ROOT / "examples" / "models" / "bert_dynamic" / "model.mlir"
SHIFTED = re.compile(r'"bufplan.slot"\(%\w+, (?:%[\w-]+, )*(%[\w-]+)\) \{.*\boffset = (0) .*shifted')


def replaced(plan, match, group, text):
    return plan[: match.start(group)] + text + plan[match.end(group) :]


def moved(plan, pattern):
    """The plan with one slot moved to where another one is."""
    slots = list(re.finditer(pattern, plan))
    for number, slot in enumerate(slots):
        for other in sorted({earlier[1] for earlier in slots[max(0, number - 2) : number]} - {slot[1]}):
            yield replaced(plan, slot, 1, other)


def rejections(text, mutants):
    """Asserts that each mutant that is not rejected is right."""
    expected, count = outcomes(text, STOCK)[0], 0
    for mutant in mutants:
        if verdict(mutant) == "rejected":
            count += 1
        else:
            assert outcomes(mutant, "")[0] == expected
    return count


@pytest.mark.parametrize("seed", range(6))
def test_each_mutant_that_changes_a_result_is_rejected(seed):
    text = programs.generate(seed, ("branches", "loops", "graphs", "views", "pointers", "calls"))
    assert rejections(text, list(moved(transform(text, "plan-memory"), r'"bufplan.slot".*\boffset = (\d+)'))[:24])


def test_so_is_each_mutant_of_a_dynamic_plan():
    rejected = 0
    for seed in range(30):
        text = programs.generate(seed, ("loops", "views", "dynamic"))
        plan = transform(text, "plan-memory")
        assert verdict(plan) == "proven"
        rejected += rejections(text, list(moved(plan, SHIFTED))[:8])
    assert rejected >= 10


@pytest.mark.parametrize("bounded", [False, True])
def test_generated_dynamic_plans_are_proven(bounded):
    dynamic_slots = 0
    for seed in range(15):
        text = tensor_programs.generate(seed, ("dynamic", "slices", "reshapes", "branches", "loops", "calls")).text
        if bounded:
            text = text.replace("@main(%c: i1, %n: index", "@main(%c: i1, %n: index {bufplan.max = 9}")
        plan = transform(text, "bufplan-plan{verify=false heap=false}")
        assert verdict(plan) == "proven", seed
        dynamic_slots += len(re.findall(r"shifted|reserved", plan))
    assert dynamic_slots > 50


@pytest.fixture(scope="module")
def bert_plan():
    done = tool("opt", BERT, "--bufplan-plan=roll=false", "--verify-plan")
    assert done.stderr == "" and len(SHIFTED.findall(done.stdout)) > 100
    return done.stdout


def test_a_slot_of_a_model_may_not_leave_its_place(bert_plan):
    slots = list(SHIFTED.finditer(bert_plan))
    for slot in slots[::40]:
        for offset in ("4", "-64000", "1000000000"):
            assert verdict(replaced(bert_plan, slot, 2, offset)) == "rejected"


def test_a_smaller_arena_is_rejected(bert_plan):
    size = re.search(r'"bufplan.arena"\((%\w+)\)', bert_plan)[1]
    smaller = f"%c_64 = arith.constant 64 : index\n%less = arith.subi {size}, %c_64 : index\n"
    mutant = re.sub(r'(%\w+ = "bufplan.arena"\()%\w+', rf"{smaller}\1%less", bert_plan)
    assert verdict(mutant) == "rejected"


def test_a_slot_of_a_model_may_not_take_the_place_of_a_live_one(bert_plan):
    verdicts = [verdict(mutant) for mutant in list(moved(bert_plan, SHIFTED))[::20]]
    assert Counter(verdicts) == {"rejected": 10, "in doubt": 2}  # A doubt reaches the user as a remark.


def test_the_pipelines_do_not_hide_a_doubt():
    text = """func.func @main(%x: f32, %arena: memref<?xi8>) {
      %a = "bufplan.slot"(%arena) {offset = 0} : (memref<?xi8>) -> memref<4xf32>
      linalg.fill ins(%x : f32) outs(%a : memref<4xf32>)
      return
    }"""
    assert "remark: this slot is unchecked" in tool("opt", "--bufplan-plan", stdin=text).stderr


@pytest.mark.parametrize(("offset", "expected"), [(0, "rejected"), (16, "rejected"), (32, "proven")])
def test_a_write_to_one_choice_may_land_on_the_other(offset, expected):
    plan = f"""func.func @main(%flag: i1, %k: i64) -> i64 {{
      %arena = "bufplan.arena"() {{alignment = 8, pointer_width = 64, version = 1}} : () -> memref<64xi8>
      %a = "bufplan.slot"(%arena) {{alignment = 8, offset = 0}} : (memref<64xi8>) -> memref<4xi64>
      %b = "bufplan.slot"(%arena) {{alignment = 8, offset = {offset}}} : (memref<64xi8>) -> memref<4xi64>
      %c0 = arith.constant 0 : index
      %either = arith.select %flag, %a, %b : memref<4xi64>
      linalg.fill ins(%k : i64) outs(%b : memref<4xi64>)
      linalg.fill ins(%k : i64) outs(%a : memref<4xi64>)
      %read = memref.load %either[%c0] : memref<4xi64>
      return %read : i64
    }}"""
    assert verdict(plan) == expected
