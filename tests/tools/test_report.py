"""The report's figures are the allocator's, and its advice holds when it is followed."""

import json
import re

import numpy as np
import programs
import pytest
from reports import ATTENTION, MLP
from stock import STOCK
from support import INPUTS, ROOT, outcomes, tool, transform

from bufplan.analysis.aliases.obstacles import Obstacle
from bufplan.analysis.explain.cost import Cost
from bufplan.analysis.flow.program import Program
from bufplan.importers.source import load
from bufplan.runtime import jit

MLP_INPUTS = [np.ones(shape, np.float32) for shape in [(32, 16), (16, 256), (256, 256), (256, 4)]]
SMALL_PROGRAMS = [path for folder in ("cases", "flow") for path in sorted((ROOT / "tests" / folder).glob("*.mlir"))]


UPDATE = """
!t = tensor<1024xf32>
func.func @main(%state: !t, %step: !t) -> !t {
  %empty = tensor.empty() : !t
  %new = linalg.add ins(%state, %step : !t, !t) outs(%empty : !t) -> !t
  return %new : !t
}"""

EVERY_PART = """
!m = memref<100xf32>
memref.global "private" constant @table : memref<10xf32> = dense<2.0>
memref.global "private" constant @unused : memref<99xf32> = dense<2.0>
memref.global "private" @count : memref<3xf32> = dense<0.0>
func.func @main(%x: !m, %i: index) -> memref<7xf32> {
  %table = memref.get_global @table : memref<10xf32>
  %count = memref.get_global @count : memref<3xf32>
  %stack = memref.alloca() : memref<memref<50xf32>>
  %planned = memref.alloc() : !m
  %kept = memref.alloc() : memref<50xf32>
  %result = memref.alloc() : memref<7xf32>
  %a = memref.load %table[%i] : memref<10xf32>
  memref.store %a, %count[%i] : memref<3xf32>
  memref.store %kept, %stack[] : memref<memref<50xf32>>
  linalg.exp ins(%x : !m) outs(%planned : !m)
  %b = memref.load %planned[%i] : !m
  linalg.fill ins(%b : f32) outs(%result : memref<7xf32>)
  memref.dealloc %kept : memref<50xf32>
  return %result : memref<7xf32>
}"""


def report(source, *options):
    path, text = ("-", source) if isinstance(source, str) else (source, None)
    return json.loads(tool("report", path, "--json", "-", *options, stdin=text).stdout)


def measured_peak(source, *arguments, **options):
    function = jit(source, **options)
    function(*arguments)
    return function.last_call.peak_bytes


def evaluate(formula, **dimensions):
    return eval(formula, {"align": lambda x, n: -(-x // n) * n, **dimensions})


def ones(tokens):
    return np.ones((tokens, 16), np.float32)


def test_a_static_peak_is_the_allocators():
    (call,) = report(MLP, "--no-advice")["calls"]
    assert call["after"]["peak"] == measured_peak(MLP, *MLP_INPUTS) < call["before"]["peak"]
    assert call["after"]["arguments"] == sum(array.nbytes for array in MLP_INPUTS)


def test_before_is_a_peak_too():
    found = report(MLP, "--no-advice")
    stock = "bufferize,optimize-allocation-liveness,convert-linalg-to-loops"
    assert found["calls"][0]["before"]["peak"] == measured_peak(MLP, *MLP_INPUTS, pipeline=stock)


def test_a_dynamic_peak_is_the_allocators_at_each_shape():
    function, peaks = jit(ATTENTION), set()
    for tokens in (7, 300):
        found = report(ATTENTION, "--no-advice", "--at", f"tokens={tokens}")
        (call,), (arena, *_) = found["calls"], (arena for arena in found["arenas"] if arena["kind"] == "arena")
        function(ones(tokens))
        assert call["after"]["peak"] == function.last_call.peak_bytes == arena["at_call"]["size"]
        assert max(b["call_offset"] + b["call_size"] for b in arena["buffers"]) <= arena["at_call"]["size"]
        assert call["after"]["results"] == ones(tokens).nbytes and found["arena_bytes"] is None
        peaks.add(call["after"]["peak"])
    assert len(peaks) == 2
    for tokens in (1, 2, 63, 64, 65, 5000):
        assert evaluate(call["formula"], tokens=tokens) == function.arena_bytes_for(ones(tokens))


@pytest.mark.parametrize(("flag", "keyword"), [("--shape", "shapes"), ("--max-shape", "max_shapes")])
def test_with_a_shape_the_formula_is_told_too(flag, keyword):
    (call,) = report(ATTENTION, flag, "0=90x16")["calls"]
    assert call["after"]["peak"] == measured_peak(ATTENTION, ones(90), **{keyword: {0: (90, 16)}})
    other = call["any_shape"]
    assert other["arena"] == evaluate(other["formula"], tokens=90) == measured_peak(ATTENTION, ones(90))


def test_a_peak_with_buffers_on_the_heap_and_every_other_part():
    found = report(EVERY_PART, "--pipeline=plan-memory", "--no-advice")
    cost = found["calls"][0]["after"]
    assert cost["peak"] == measured_peak(EVERY_PART, np.ones(100, np.float32), 1, pipeline="plan-memory")
    parts = {"stack": 40, "results": 28, "arguments": 400, "constants": 40, "globals": 12}
    assert {part: cost[part] for part in parts} == parts and cost["heap"] == 200 and cost["arena"] >= 400
    assert cost["total"] == cost["peak"] + sum(parts.values())
    (left,) = (left for left in found["left_out"] if left["type"] == "memref<50xf32>")
    assert (left["call_size"], left["remedy"]) == (cost["heap"], Obstacle.CAPTURED.value[1])


def predictions(planned):
    module = load(planned)
    with module.context, module.operation.location:
        entry = Program(module.operation)["main"]
        return [Cost.of(entry, {(0, None): int(flag), (1, None): n}) for flag, n in INPUTS]


@pytest.mark.parametrize("pipeline", [STOCK, "bufplan-plan"])
@pytest.mark.parametrize("path", SMALL_PROGRAMS, ids=lambda path: path.stem)
def test_a_peak_is_exact_or_says_that_it_is_not(path, pipeline):
    planned = transform(path.read_text(), pipeline)
    for cost, use in zip(predictions(planned), outcomes(planned, "")[1]):
        assert cost.peak == use.peak_bytes or cost.doubt and "memref.load" in planned


def test_the_peaks_of_generated_programs():
    exact = 0
    for seed in range(24):
        planned = transform(programs.generate(seed, frees=True), "plan-memory" if seed % 2 else STOCK)
        for cost, use in zip(predictions(planned), outcomes(planned, "")[1]):
            assert cost.doubt or cost.peak == use.peak_bytes, seed
            exact += not cost.doubt
    assert exact >= 24


def test_the_text_and_the_runner_agree():
    text, run = tool("report", MLP, "--no-split").stdout, tool("run", MLP, "--no-split", "--random-inputs").stdout
    assert "after:  65,536 bytes" in text and "lower bound: 65,536 bytes" in text
    assert re.search("private memory: .*\nmapped memory: .*", text)[0] in run
    assert re.search("before: (.*) at the peak", text)[1] in run
    assert len(re.findall(r"32,768  memref<32x256xf32>  linalg.matmul  .*mlp.mlir:1[13]:\d+", text)) == 2


def test_a_saved_plan():
    plan = tool("opt", MLP, "--bufplan-plan=split=false").stdout
    found = json.loads(tool("report", "-", "--json", stdin=plan).stdout)
    (arena,), (call,) = found["arenas"], found["calls"]
    assert sorted(arena["buffers"][i]["offset"] for i in arena["at_peak"]) == [0, 32768]
    assert (found["version"], arena["size"], call["after"]["peak"], call["before"]) == (1, 65536, 65536, None)


def test_a_buffer_has_the_name_of_its_layer_and_op():
    buffers = [buffer for arena in report(ATTENTION, "--no-advice")["arenas"] for buffer in arena["buffers"]]
    assert "attention.scores: linalg.matmul" in {buffer["name"] for buffer in buffers}


def test_few_buffers_of_a_model_are_named_after_a_fill():
    source = ROOT / "examples" / "models" / "resnet18" / "model.mlir"
    found, lines = report(source, "--no-advice"), source.read_text().splitlines()
    buffers = [buffer for arena in found["arenas"] for buffer in arena["buffers"]]
    places = [re.fullmatch(r".*model.mlir:(\d+):\d+", buffer["computed_at"]) for buffer in buffers]
    vague = [place for place in places if not place or re.search("linalg.fill|tensor.empty", lines[int(place[1]) - 1])]
    assert len(buffers) > 40 and len(vague) <= len(buffers) / 20
    (arena,) = (arena for arena in found["arenas"] if arena["kind"] == "arena")
    assert all(arena["buffers"][i]["why"] for i in arena["at_peak"])
    assert all(loop["band"]["ends_because"] for loop in found["loops"]["main"] if loop["band"])


def test_results_that_serve_as_scratch_are_told():
    text = tool("report", "-", "--no-advice", "--no-split", stdin=MLP.read_text().replace("x4xf32", "x256xf32")).stdout
    assert "results serve as scratch for 1 buffer, before" in text
    assert "scratch" not in tool("report", MLP, "--no-advice", "--no-split").stdout


def test_what_stops_a_band():
    """Each tile of the scores needs all the keys."""
    found = report(ATTENTION, "--no-advice", "--shape", "0=512x16")
    (band,) = (loop for loop in found["loops"]["main"] if loop["band"])
    buffers = {buffer["name"]: buffer for arena in found["arenas"] for buffer in arena["buffers"]}
    assert "only a tile" in buffers["attention.scores: linalg.matmul"]["why"] and band["trips"] > 1
    stop = "'linalg.matmul' of attention.scores reads all of it for each tile that it makes"
    assert buffers["attention.keys: linalg.matmul"]["why"] == band["band"]["starts_because"] == stop


def test_a_band_that_sums_is_a_band_too():
    source = ATTENTION.replace("ins(%shares", "ins(%scores")
    (loop,) = report(source, "--no-advice", "--shape", "0=512x16")["loops"]["main"]
    assert "adds to all of it" in loop["band"]["ends_because"] and loop["name"] == "linalg.matmul"


def test_the_limits_of_the_front_can_be_kept():
    front = report(MLP)["calls"][0]["front"]
    limits, slowdowns = ([point[key] for point in front] for key in ("memory_limit", "slowdown"))
    assert len(front) > 2 and limits == sorted(set(limits), reverse=True) and slowdowns == sorted(set(slowdowns))
    arenas = [report(MLP, "--no-advice", f"--memory-limit={limit}")["arena_bytes"] for limit in limits]
    assert all(arena <= limit for arena, limit in zip(arenas, limits)) and arenas[0] > arenas[-1] == limits[-1]
    assert arenas == [point["arena"] for point in front]


@pytest.mark.parametrize(
    ("source", "flag"),
    [(UPDATE, "--donate"), (UPDATE, "--io-in-arena"), (ATTENTION, "--max-shape")],
    ids=["donate", "io", "bound"],
)
def test_an_option_gains_what_was_promised(source, flag):
    (call,) = report(source)["calls"]
    gain = next(gain for gain in call["gains"] if gain["option"].startswith(flag))
    (then,) = report(source, *gain["option"].split(), "--no-advice")["calls"]
    assert (then["after"]["arena"], then["after"]["total"]) == (gain["arena"], call["after"]["total"] - gain["saved"])
    assert gain["saved"] == 4096 if source is UPDATE else gain["makes_static"] and not then["is_dynamic"]


def test_an_option_that_the_compiler_refuses_is_not_advised(tmp_path):
    source = UPDATE.replace("1024", "?").replace("%empty = tensor.empty() : !t", "").replace("%empty", "%state")
    tool("compile", "-", "--io-in-arena", "--out-dir", tmp_path, stdin=source, status=1)
    assert "--io-in-arena" not in [gain["option"] for gain in report(source)["calls"][0]["gains"]]
    bounded = report(source, "--max-shape", "0=1024", "--max-shape", "1=1024")
    assert "--io-in-arena" in [gain["option"] for gain in bounded["calls"][0]["gains"]]


def test_an_option_that_gains_nothing_is_not_advised():
    assert not report(UPDATE.replace("1024", "1"), "--io-in-arena", "--stream=0")["calls"][0]["gains"]


@pytest.mark.parametrize("obstacle", Obstacle)
def test_each_reason_finds_its_own_remedy(obstacle):
    reason, remedy = obstacle.value
    assert Obstacle.remedy_for(reason.format("'some.op' at a.mlir:1:2")) == remedy


def test_what_is_left_out_is_told_with_its_bytes_and_remedy():
    text = tool("report", ROOT / "tests" / "cases" / "stored_in_memory.mlir").stdout
    assert re.search(r"may keep a pointer to it\n +[\d,]+ bytes for .*--op-semantics", text)


@pytest.mark.parametrize(
    ("option", "message"), [("length=3", "the dimensions are tokens"), ("tokens", "a dimension's name with a size")]
)
def test_a_wrong_dimension(option, message):
    status = 1 if "=" in option else 2
    assert message in tool("report", "-", "--at", option, stdin=ATTENTION, status=status).stderr
